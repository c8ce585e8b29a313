//! Keeps what must outlast a session of `watch`, and retries after the errors that a new session
//! can avoid.
//!
//! Rejected rows are counted for the summary. Faulty files and spilled nodes are remembered, so
//! that the next attempt does not fail in the same way.

use std::sync::atomic::Ordering::Relaxed;

use super::notifier::Notifier;
use super::spill_policy::SpillPolicy;
use crate::error::{Error, Result};
use crate::inspect::{self, report::Status};
use crate::job::Job;
use crate::protocol::{FileKey, Stamp};
use crate::runtime::Summary;
use crate::stage::{RejectCause, Work};

/// A file whose fault showed only when its rows were read, with that fault.
pub type FaultyFile = (FileKey, Stamp, String);

#[derive(Default)]
pub struct SessionStats {
    pub has_committed: bool,
    pub rejected: u64,
    /// The causes are those of the last epoch that rejected rows.
    pub causes: Vec<RejectCause>,
    pub faulty: Vec<FaultyFile>,
    pub spill_policy: SpillPolicy,
    pub notifier: Option<Notifier>,
}

impl SessionStats {
    pub fn summary(&self, job: &Job) -> Result<Summary> {
        let status = Status { running: false, ..inspect::status_of(job)? };
        let (rejected, causes) =
            (self.rejected + job.sinks.refused.load(Relaxed), self.causes.clone());
        Ok(Summary { status, rejected, causes, mismatches: Vec::new() })
    }

    /// Makes another attempt after each error that the next one can avoid. State in memory may hold
    /// rows of the abandoned epoch, so each attempt has to start from the last commit.
    pub fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            let faulty_before = self.faulty.len();
            match attempt(self) {
                Err(changed @ Error::Changed { .. }) => {
                    tracing::warn!("{changed}; going back to the last commit")
                }
                Err(Error::BadFile { .. }) if self.faulty.len() > faulty_before => {}
                Err(Error::OverBudget { node }) => self.spill_policy.spill(node),
                outcome => return outcome,
            }
        }
    }

    /// Notes the file that an epoch failed on, so that the next attempt holds it.
    pub fn blame(&mut self, work: &Work, error: &Error) {
        let Error::BadFile { file: name, reason } = error else { return };
        let files = work.files().filter_map(|file| file.version().ok());
        let faulty = files.filter(|(key, _)| key.name.to_string_lossy() == *name);
        self.faulty.extend(faulty.map(|(key, stamp)| (key, stamp, reason.clone())));
    }

    pub fn note_rejects(&mut self, work: &Work, rows: u64) {
        if rows > 0 {
            (self.rejected, self.causes) = (self.rejected + rows, work.rejects.causes());
        }
    }
}
