//! Waits for the remote ends of a job, such as a database or a program, while they are down.
//!
//! An end that is down fails with [`Error::Unavailable`]. The step is then tried again, after a pause that
//! doubles up to a limit. The job starts no commit meanwhile, so at most one commit is ever staged. A `watch`
//! records each cause in its state, where `status` finds it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::location::Location;
use super::{locked, log};
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A pause, or a wait for an end, looks this often whether the job was stopped.
pub const STOP_CHECK: Duration = Duration::from_millis(50);
/// After a stop, an end has this long to finish taking a commit.
const STOP_GRACE: Duration = Duration::from_secs(5);
const FILE: &str = "outages";

/// A source or a sink that does not answer, or does not take its rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outage {
    /// The end, in words that hold no secret.
    pub end: String,
    /// Why the last try failed.
    pub cause: String,
    /// The time of the first failure, in UTC.
    pub since: String,
    pub tries: u32,
}

/// Reads what the `watch` of a state has recorded.
pub fn recorded(state: &Location) -> Result<Vec<Outage>> {
    Ok(state.join(FILE).read_value()?.unwrap_or_default())
}

pub struct Outages {
    state: Option<Location>,
    /// The job gives up on an end that has been down for this long.
    patience: Option<Duration>,
    is_stopped: Box<dyn Fn() -> bool + Send + Sync>,
    /// The key is the name of a source that is polled, or `None` for the step that the job waits on.
    current: Mutex<BTreeMap<Option<String>, (Outage, Instant)>>,
}

impl Outages {
    /// Forgets what an earlier process has recorded in `state`.
    pub fn new(
        state: Option<Location>,
        patience: Option<Duration>,
        is_stopped: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        let is_stopped = Box::new(is_stopped);
        let outages = Self { state, patience, is_stopped, current: Mutex::default() };
        outages.record(Vec::new());
        outages
    }

    /// Repeats `attempt` for as long as it finds an end down. A stop ends that with [`Error::Interrupted`].
    pub fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            let outcome = attempt();
            let Err(down @ Error::Unavailable { .. }) = outcome else {
                return outcome.inspect(|_| self.end(None));
            };
            let next_try = Instant::now() + self.note(None, down)?;
            while let Some(rest) = next_try.checked_duration_since(Instant::now()) {
                if (self.is_stopped)() {
                    return Err(Error::Interrupted);
                }
                std::thread::sleep(rest.min(STOP_CHECK));
            }
        }
    }

    /// Records a failure, and gives the pause before the next try. The error comes back if it is no
    /// outage, or if the job has waited long enough.
    pub fn note(&self, source: Option<&str>, error: Error) -> Result<Duration> {
        let Error::Unavailable { place, cause } = &error else { return Err(error) };
        let mut current = locked(&self.current);
        let (outage, began) = current.entry(source.map(Into::into)).or_insert_with(|| {
            let since = format!("{:.0}", jiff::Timestamp::now());
            (Outage { end: String::new(), cause: String::new(), since, tries: 0 }, Instant::now())
        });
        if self.patience.is_some_and(|patience| began.elapsed() >= patience) {
            return Err(error);
        }
        let pause = FIRST_PAUSE.saturating_mul(1 << outage.tries.min(16)).min(LONGEST_PAUSE);
        tracing::warn!("{error}; trying again in {pause:?}");
        (outage.end, outage.cause) = (place.clone(), cause.clone());
        outage.tries += 1;
        self.record(current.values().map(|(outage, _)| outage.clone()).collect());
        Ok(pause)
    }

    /// Notes a try that has succeeded.
    pub fn end(&self, source: Option<&str>) {
        let mut current = locked(&self.current);
        if let Some((outage, _)) = current.remove(&source.map(Into::into)) {
            tracing::info!("{} is available again", outage.end);
            self.record(current.values().map(|(outage, _)| outage.clone()).collect());
        }
    }

    /// Gives a check for an end to make while it waits. The check fails some seconds after a stop.
    pub fn stop_check(&self) -> impl FnMut() -> Result<()> {
        let mut stopped_at = None;
        move || match (self.is_stopped)() {
            true if stopped_at.get_or_insert_with(Instant::now).elapsed() > STOP_GRACE => {
                Err(Error::Interrupted)
            }
            _ => Ok(()),
        }
    }

    /// The state may be as far out of reach as the end is, and that must not stop the retries.
    fn record(&self, outages: Vec<Outage>) {
        let Some(file) = self.state.as_ref().map(|state| state.join(FILE)) else { return };
        let recorded = match outages.is_empty() {
            true => file.remove(),
            false => file.replace(log::single_value(&outages)),
        };
        recorded.unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn down() -> Error {
        Error::Unavailable { place: "the queue".into(), cause: "it is full".into() }
    }

    #[test]
    fn pauses_double_up_to_a_limit_and_start_again_after_a_success() {
        let outages = Outages::new(None, None, || false);
        let pause = || outages.note(Some("a"), down()).unwrap().as_millis();
        let pauses = Vec::from_iter((0..40).map(|_| pause()));
        assert_eq!(pauses[..9], [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
        assert_eq!(pauses[39], 10_000);
        outages.end(Some("a"));
        assert_eq!(pause(), 100);
    }

    #[test]
    fn a_stop_or_the_end_of_patience_ends_the_tries() {
        let stopped = Outages::new(None, None, || true).retrying::<()>(|| Err(down()));
        assert!(matches!(stopped, Err(Error::Interrupted)));
        let impatient = Outages::new(None, Some(Duration::ZERO), || false);
        assert!(matches!(impatient.retrying::<()>(|| Err(down())), Err(Error::Unavailable { .. })));
    }
}
