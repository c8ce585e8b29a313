//! The log of a reducer whose state is in memory. It restores the operator, saves each epoch's
//! changes, and starts anew when most of it is outdated.
//!
//! Rows that the operator keeps [only in the log](crate::ops::operator::LoggedRows) are written as
//! they come, and loaded before anything needs them.

use std::io;

use super::saved::{Restore, SavedState};
use crate::error::{Error, Result};
use crate::ops::operator::{Checkpoint, OpError, Operator, Worker};
use crate::protocol::manifest::LogRef;
use crate::storage::disk::Writer;
use crate::storage::log::{self, Log};

/// This is called after each record that is read into memory, and fails if the state is too large.
pub type BudgetCheck<'a> = &'a mut dyn FnMut(&mut dyn Operator) -> Result<()>;

pub struct StateLog {
    log: Log,
    /// A file that the current epoch starts gets this name.
    name: String,
    needs_whole_save: bool,
}

fn state(operator: &mut dyn Operator) -> &mut dyn Checkpoint {
    operator.state().expect("only an operator with state has a log")
}

impl StateLog {
    /// With as many workers as before, each restores its own log. Otherwise each picks its keys out
    /// of all the logs.
    pub fn restore(
        (folder, saved @ SavedState { logs, .. }): &Restore,
        (worker, is_broadcast): (Worker, bool),
        operator: &mut dyn Operator,
        check: BudgetCheck,
    ) -> Result<Self> {
        // After a broadcast, left rows may be stored in a process that does not own their key.
        let are_alike = (logs.len(), saved.processes) == (worker.count, worker.processes)
            && (saved.processes == 1 || !saved.was_broadcast || is_broadcast)
            && logs.iter().flatten().all(|log| log.buckets.is_none());
        let own = are_alike.then(|| &logs[worker.index..=worker.index]);
        let continues = own.is_some() && saved.may_continue(worker);
        for log in own.unwrap_or(logs).iter().flatten() {
            log::scan(folder.fetch(log)?, log, |record| {
                let logged = state(operator).logged().filter(|_| continues);
                if !logged.is_some_and(|rows| rows.leave_in_log(record.bytes)) {
                    let restored = state(operator).restore(record.bytes, own.is_none());
                    restored
                        .map_err(|cause| Error::damaged(&folder.path().join(&log.name), cause))?;
                }
                check(operator)
            })?;
        }
        let needs_whole_save = state(operator).restored() || !saved.may_continue(worker);
        state(operator).logged().into_iter().for_each(|rows| rows.open());
        let current = own.filter(|_| continues).and_then(|own| own[0].first().cloned());
        let log = Log::new(folder.local()?, current);
        Ok(Self { log, name: String::new(), needs_whole_save })
    }

    pub fn begin(&mut self, name: String, must_compact: bool) {
        self.name = name;
        self.needs_whole_save |= must_compact;
    }

    /// Does what the operator's last step has asked for.
    pub fn serve(&mut self, operator: &mut dyn Operator, check: BudgetCheck) -> Result<()> {
        let Some(logged) = state(operator).logged() else { return Ok(()) };
        logged.write(|record| self.log.append(&self.name, record))?;
        if logged.is_wanted() { self.load(operator, check) } else { Ok(()) }
    }

    fn load(&mut self, operator: &mut dyn Operator, check: BudgetCheck) -> Result<()> {
        if state(operator).logged().is_none_or(|logged| logged.rows() == 0) {
            return Ok(());
        }
        self.log.scan(|path, record| {
            if state(operator).logged().is_some_and(|logged| logged.owns(record)) {
                state(operator).load(record).map_err(|cause| Error::damaged(path, cause))?;
            }
            check(operator)
        })?;
        state(operator).logged().into_iter().for_each(|rows| rows.close());
        Ok(())
    }

    /// Says whether the epoch's save will be whole, and makes the operator and the log ready for that.
    pub fn prepare_save(
        &mut self,
        operator: &mut dyn Operator,
        check: BudgetCheck,
    ) -> Result<bool> {
        let is_whole = std::mem::take(&mut self.needs_whole_save)
            || self.log.is_bloated(state(operator).live_bytes());
        // If this epoch began the file, the rows that are only there can stay, and the rest follow them.
        let has_logged = state(operator).logged().is_some_and(|logged| logged.rows() > 0);
        if is_whole && !(has_logged && self.log.has_name(&self.name)) {
            self.load(operator, check)?;
            self.log.start_anew();
        }
        Ok(is_whole)
    }

    /// Gives what a manifest should name, and the file that must be synced before it does.
    pub fn save(
        &mut self,
        operator: &mut dyn Operator,
        is_whole: bool,
    ) -> Result<(Option<LogRef>, Option<Writer>), OpError> {
        let mut write =
            |record: &[u8]| self.log.append(&self.name, record).map_err(io::Error::other);
        state(operator).save(is_whole, &mut write)?;
        Ok(self.log.seal())
    }
}
