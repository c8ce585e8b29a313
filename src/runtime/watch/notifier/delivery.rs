//! Runs the program of `[notify]` for each queued event, until it exits 0.
//!
//! An event that fails goes to the end of the queue, so that it blocks only those of its own subject, and
//! is tried again after a pause that doubles. The end of a job waits only so long, and leaves the rest
//! of the queue to the next start.

use std::collections::HashSet;
use std::io::{Seek, Write};
use std::time::{Duration, Instant};

use super::monitor::{End, Monitor};
use crate::error::{Error, IoContext, Result};
use crate::plan::topology::Notify;
use crate::stage::Control;
use crate::storage::outages::STOP_CHECK;
use crate::storage::program::Call;

const PLACE: &str = "[notify]";
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After a stop, the program has this long for what is queued.
const STOP_GRACE: Duration = Duration::from_secs(1);
/// The end of `--once` gives up after this many failures in a row, or after one that took its full time.
const ONCE_FAILURES: u32 = 4;

struct Delivery<'a> {
    monitor: Monitor,
    notify: &'a Notify,
    control: &'a Control,
    stopped_at: Option<Instant>,
    /// The program has failed this many times in a row.
    failures: u32,
    has_timed_out: bool,
    failed_at: Instant,
    /// These events have failed, or have to follow one that has.
    postponed: HashSet<String>,
}

/// Returns once the job has ended, and the queue is empty or has been given up on.
pub fn run(monitor: Monitor, notify: &Notify, control: &Control) {
    let mut delivery = Delivery {
        monitor,
        notify,
        control,
        stopped_at: None,
        failures: 0,
        has_timed_out: false,
        failed_at: Instant::now(),
        postponed: HashSet::new(),
    };
    let mut pause = Duration::ZERO;
    loop {
        delivery.monitor.update(std::mem::replace(&mut pause, STOP_CHECK));
        let (is_done, is_stopping) =
            (delivery.monitor.alerts.queue.is_empty(), delivery.is_stopping());
        let is_hopeless = delivery.is_out_of_time()
            || delivery.has_timed_out
            || delivery.failures >= if is_stopping { 1 } else { ONCE_FAILURES };
        if delivery.monitor.end.is_some() && (is_done || is_hopeless) {
            return delivery.monitor.flush();
        }
        if let Some(index) = delivery.due_event()
            && !delivery.is_out_of_time()
        {
            delivery.send(index);
            pause = Duration::ZERO;
        }
    }
}

impl Delivery<'_> {
    /// Whether the job was stopped, or has ended in any other way than `--once` does.
    fn is_stopping(&mut self) -> bool {
        if self.control.check().is_err() || self.monitor.end == Some(End::Stop) {
            self.stopped_at.get_or_insert_with(Instant::now);
        }
        self.stopped_at.is_some()
    }

    fn is_out_of_time(&mut self) -> bool {
        self.is_stopping() && self.stopped_at.is_some_and(|time| time.elapsed() > STOP_GRACE)
    }

    /// Gives the index of the event to send now. One that has not been tried goes first, and waits only
    /// for the first pause, since the program may have failed over what another event says.
    fn due_event(&mut self) -> Option<usize> {
        let has_waited = |doublings: u32| {
            let pause = FIRST_PAUSE.saturating_mul(1 << doublings.min(16)).min(LONGEST_PAUSE);
            self.failures == 0 || self.failed_at.elapsed() >= pause
        };
        let alerts = &self.monitor.alerts;
        for (index, event) in alerts.queue.iter().enumerate() {
            if !self.postponed.contains(event) {
                if !alerts.must_wait(index) {
                    return has_waited(0).then_some(index);
                }
                self.postponed.insert(event.clone());
            }
        }
        (!alerts.queue.is_empty() && has_waited(self.failures.saturating_sub(1))).then_some(0)
    }

    fn send(&mut self, index: usize) {
        let event = self.monitor.alerts.queue[index].clone();
        self.has_timed_out = false;
        let cause = match self.call(&event) {
            Ok(()) => {
                self.failures = 0;
                self.postponed.remove(&event);
                return self.monitor.note_outcome(index, None);
            }
            Err(Error::Interrupted) => return,
            Err(Error::Unavailable { cause, .. } | Error::Unwritable { reason: cause, .. }) => {
                cause
            }
            Err(other) => other.to_string(),
        };
        (self.failures, self.failed_at) = (self.failures + 1, Instant::now());
        self.postponed.insert(event);
        tracing::warn!("{PLACE}: {cause}; the event is kept, and is sent again later");
        self.monitor.note_outcome(index, Some(cause));
    }

    /// The monitor goes on while the program runs, so a program that hangs hides no event.
    fn call(&mut self, event: &str) -> Result<()> {
        let temporary = std::env::temp_dir();
        let mut input = tempfile::tempfile().context("write in", &temporary)?;
        writeln!(input, "{event}").and_then(|()| input.rewind()).context("write in", &temporary)?;
        let (Notify { words, timeout, .. }, job) = (self.notify, self.monitor.job.clone());
        let start = Instant::now();
        let call = Call { words, folder: &job.base, variables: &[], has_own_group: true };
        call.run(PLACE, input, || {
            self.monitor.update(Duration::ZERO);
            if self.is_out_of_time() {
                return Err(Error::Interrupted);
            }
            self.has_timed_out = start.elapsed() > *timeout;
            if self.has_timed_out {
                let cause = format!("`{}` was killed after {timeout:?} (see `timeout`)", words[0]);
                return Err(Error::Unavailable { place: PLACE.into(), cause });
            }
            Ok(())
        })
    }
}
