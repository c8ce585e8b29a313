//! Writes the receipts and the manifest.

use foldhash::HashSet;

use crate::data::codec;
use crate::error::Result;
use crate::protocol::ledger::{Ledger, ReceiptId, Record};
use crate::protocol::manifest::Manifest;
use crate::storage::disk::Writer;
use crate::storage::log::Log;
use crate::storage::state::{StateFolder, log_name};

const RECORDS_PER_BLOCK: usize = 4096;

pub struct Checkpoints {
    state: StateFolder,
    /// As last committed.
    pub manifest: Manifest,
    receipts: Log,
    stored_records: usize,
    may_have_unused_logs: bool,
}

impl Checkpoints {
    pub fn resume(state: &StateFolder, manifest: Manifest) -> Result<(Self, Ledger)> {
        let (ledger, stored_records) = state.ledger(&manifest)?;
        let (state, receipts) = (state.clone(), Log::new(state.path(), manifest.receipts.clone()));
        Ok((Self { state, manifest, receipts, stored_records, may_have_unused_logs: true }, ledger))
    }

    /// Logs the ledger's changes, or all of it if most of the log is outdated. Returns the log if it
    /// has to be synced.
    pub fn record(
        &mut self,
        ledger: &mut Ledger,
        deferred: &HashSet<ReceiptId>,
        next: &mut Manifest,
    ) -> Result<Option<Writer>> {
        let mut records = ledger.take_changes(deferred);
        if deferred.is_empty() && self.stored_records > 2 * ledger.size() + RECORDS_PER_BLOCK {
            self.receipts.start_anew();
            (records, self.stored_records) = (ledger.all_records().collect(), 0);
        }
        self.stored_records += records.len();
        for block in records.chunks(RECORDS_PER_BLOCK) {
            let bytes: Vec<u8> = block.iter().flat_map(codec::encode::<Record>).collect();
            self.receipts.append(&log_name(next.token, next.commit, "receipts"), &bytes)?;
        }
        let (log, written) = self.receipts.seal();
        next.receipts = log;
        Ok(written)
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
            true => self.state.sweep(&self.manifest),
            false => Ok(()),
        }
    }
}
