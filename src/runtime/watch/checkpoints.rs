//! Commits manifests to the state folder, and keeps the last one beside the ledger's files.
//!
//! A log is removed only after a commit has stopped naming it, so a crash always leaves a whole
//! state.

use crate::error::Result;
use crate::protocol::manifest::Manifest;
use crate::storage::disk::Writer;
use crate::storage::ledger::LedgerFiles;
use crate::storage::state::StateFolder;

pub struct Checkpoints {
    state: StateFolder,
    /// The last commit wrote this manifest.
    pub manifest: Manifest,
    pub receipts: LedgerFiles,
    may_have_unused_logs: bool,
}

impl Checkpoints {
    pub fn resume(state: &StateFolder, manifest: Manifest) -> Result<Self> {
        let receipts = LedgerFiles::open_verified(state, &manifest.receipts)?;
        Ok(Self { state: state.clone(), manifest, receipts, may_have_unused_logs: true })
    }

    pub fn commit(&mut self, next: Manifest, written: Vec<Writer>) -> Result<()> {
        let has_other_logs =
            !next.logs().map(|log| &log.name).eq(self.manifest.logs().map(|log| &log.name));
        self.state.commit(&next, written, has_other_logs)?;
        self.may_have_unused_logs |= has_other_logs;
        self.manifest = next;
        Ok(())
    }

    /// Removes the logs that the last commit does not name.
    pub fn sweep(&mut self) -> Result<()> {
        match std::mem::take(&mut self.may_have_unused_logs) {
            true => self.state.sweep(&self.manifest, self.receipts.unfinished()),
            false => Ok(()),
        }
    }
}
