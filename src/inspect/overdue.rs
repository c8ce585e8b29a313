//! Compares the times of the last deliveries with each source's `expect` and with the clock.
//!
//! The state holds no verdict, so the answer is right whether or not `watch` is running, and follows an
//! edit of `expect` at once.

use serde::{Deserialize, Serialize};

use super::committed::{committed, manifest, now, time_text};
use super::past_values::past_values;
use crate::data::Micros;
use crate::error::Result;
use crate::job::{Job, JobSource};
use crate::plan::topology::Expect;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::Manifest;
use crate::storage::ledger::LedgerFiles;

/// A delivery that is late. Its times are in UTC, as RFC 3339 writes them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overdue {
    /// This value of `per` is late. `None` stands for the whole source.
    pub key: Option<String>,
    /// A source that has never had a file has `None`.
    pub last_seen: Option<String>,
    /// The next file was expected by this time.
    pub due: String,
}

/// What is late at one moment.
#[derive(Default)]
pub struct Lateness {
    /// Each entry has a source's name, and the time of the last delivery by the clock of `watch`.
    pub overdue: Vec<(String, Overdue, Option<Micros>)>,
    /// Nothing else is late before this time of the system's clock.
    pub next_due: Option<Micros>,
}

/// Opens the last commit. The ledger is opened only if some source has a `per`.
pub fn with_values(job: &Job) -> Result<(Manifest, Option<LedgerFiles>)> {
    let has_per = |source: &JobSource| source.config.expect.iter().any(|it| it.per.is_some());
    match job.sources.values().any(has_per) {
        true => committed(job).map(|(manifest, files)| (manifest, Some(files))),
        false => Ok((manifest(job)?, None)),
    }
}

impl Lateness {
    pub fn of_last_commit(job: &Job) -> Result<Self> {
        let (manifest, files) = with_values(job)?;
        Self::new(job, &manifest, files.as_ref().map(|files| &files.ledger))
    }

    pub fn new(job: &Job, manifest: &Manifest, ledger: Option<&Ledger>) -> Result<Self> {
        let mut lateness = Self::default();
        for source in job.sources.values() {
            if let Some(expect) = &source.config.expect {
                lateness.add((job, source, expect), manifest, ledger)?;
            }
        }
        Ok(lateness)
    }

    fn add(
        &mut self,
        (job, source, expect): (&Job, &JobSource, &Expect),
        manifest: &Manifest,
        ledger: Option<&Ledger>,
    ) -> Result<()> {
        let (now, recorded) = (now(manifest), manifest.deliveries.get(&source.name));
        let mut judge = |key: Option<String>, last: Option<Micros>, start: Micros| {
            let due = start.saturating_add(expect.within);
            if due > now {
                let due = due - manifest.clock_offset;
                self.next_due = Some(self.next_due.map_or(due, |next| next.min(due)));
            } else {
                let last_seen = last.map(|last| time_text(manifest, last));
                let overdue = Overdue { key, last_seen, due: time_text(manifest, due) };
                self.overdue.push((source.name.clone(), overdue, last));
            }
        };
        let mut has_values = false;
        if let Some((column, ledger)) = expect.column().zip(ledger) {
            let values = match recorded.is_some_and(|it| it.per.as_ref() == Some(&column)) {
                true => ledger.seen_values(&source.name).collect::<Result<_, _>>()?,
                false => past_values((job, source), (manifest, ledger), &column)?,
            };
            for (value, seen) in values.into_iter().filter(|it| !expect.except.contains(&it.0)) {
                judge(Some(value), Some(seen.at), seen.at);
                has_values = true;
            }
        }
        // A silent source has every value overdue, so it needs an entry of its own only without any.
        if !has_values {
            let title = &job.graph.nodes[source.node].title;
            let has_files = manifest.nodes.get(title).is_some_and(|node| node.files > 0);
            let last = recorded.map_or(has_files.then_some(manifest.now), |it| it.last);
            let start = last.or(recorded.map(|it| it.since));
            judge(None, last, start.unwrap_or_else(|| written_at(job, manifest)));
        }
        Ok(())
    }
}

/// A source that no commit has a record of is expected from when its topology was written.
fn written_at(job: &Job, manifest: &Manifest) -> Micros {
    let written = job.file.as_ref().and_then(|file| file.metadata().ok()?.modified().ok());
    let written = written.and_then(|time| jiff::Timestamp::try_from(time).ok());
    written.map_or(now(manifest), |time| time.as_microsecond() + manifest.clock_offset)
}
