//! Carries out the requests of `joinflow withdraw`.
//!
//! A request is removed only once its commit is published, so a crash repeats it, and the command can
//! wait for it to go. A request for rows that cannot be taken back stays for the next rebuild.

use std::collections::HashSet;

use crate::error::Result;
use crate::job::Job;
use crate::protocol::FileKey;
use crate::protocol::decision::Reversal;
use crate::protocol::ledger::Withdrawal;
use crate::runtime::intake::{Admitted, Intake};
use crate::storage::withdrawals::WithdrawalRequest;

#[derive(Default)]
pub struct Withdrawals {
    /// The requests with these names wait for a rebuild.
    deferred: HashSet<String>,
    /// These requests are done with, once the backlog is committed.
    done: Vec<WithdrawalRequest>,
    has_looked: bool,
    has_folder: bool,
}

impl Withdrawals {
    /// Returns the steps that carry out the new requests, and the files that they are about.
    pub fn take(
        &mut self,
        job: &Job,
        intake: &mut Intake,
    ) -> Result<(Vec<Admitted>, Vec<FileKey>)> {
        let (mut steps, mut keys) = (Vec::new(), Vec::new());
        // Without `corrections` no request can be carried out, and one look removes those that lapsed.
        if std::mem::replace(&mut self.has_looked, true) && !has_corrections(job) {
            return Ok((steps, keys));
        }
        for request in job.state()?.withdrawals(|name| !self.deferred.contains(name))? {
            if request.is_undo {
                intake.undo_withdrawal(&request.key)?;
                keys.push(request.key.clone());
            } else if let Some(id) = request.target(&intake.ledger)? {
                let source = job
                    .sources
                    .get(&request.key.source)
                    .filter(|it| it.config.corrections.is_some());
                let reversal = source.map(|it| it.reversal(job, &intake.ledger, id, intake.now));
                if reversal.transpose()? != Some(Reversal::Possible) {
                    tracing::warn!(
                        "{} is to be withdrawn, which needs `watch --rebuild`",
                        request.key.name.display()
                    );
                    self.deferred.insert(request.name());
                    continue;
                }
                steps.push(intake.withdraw(id, Withdrawal::Requested(request.seen))?);
                intake.holds.retry(&request.key);
                keys.push(request.key.clone());
            }
            self.done.push(request);
        }
        Ok((steps, keys))
    }

    /// Removes the requests that are done with, after a commit. Their folder is made ahead of the
    /// first, so that it can be watched.
    pub fn finish(&mut self, job: &Job) -> Result<()> {
        let state = job.state()?;
        if has_corrections(job) && !std::mem::replace(&mut self.has_folder, true) {
            state.requests_folder().create_folders()?;
        }
        self.done.drain(..).try_for_each(|request| state.withdrawal_file(&request).remove())
    }
}

fn has_corrections(job: &Job) -> bool {
    job.sources.values().any(|source| source.config.corrections.is_some())
}
