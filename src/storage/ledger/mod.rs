//! The ledger's files. A commit appends its changes to a short log. When that is full, its entries
//! become a sorted run, and runs are merged between commits.

mod merge;
mod run;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use foldhash::HashSet;
use merge::Merge;
use run::{RunFile, RunWriter};

use super::disk::{self, Writer};
use super::log::{self, Log};
use super::state::StateFolder;
use crate::error::Result;
use crate::protocol::ledger::{Ledger, ReceiptId};
use crate::protocol::manifest::{LedgerRefs, Manifest};
use crate::protocol::sorted::{Block, Merged};

/// The short log is full with this many entries. Tests have few.
const RECENT_ENTRIES: usize = if cfg!(test) { 14 } else { 4096 };
/// A slice of a merge takes about a millisecond.
const SLICE_BYTES: usize = if cfg!(test) { 1000 } else { 128 << 10 };
/// A slice is longer by this many times what was committed since the last, so that merging keeps up.
const PACE: usize = 16;

pub struct LedgerFiles {
    folder: PathBuf,
    pub ledger: Ledger,
    refs: LedgerRefs,
    recent_entries: usize,
    bytes_since_slice: usize,
    merge: Option<Merge>,
}

impl LedgerFiles {
    /// Reads only the short log, and the index of each run.
    pub fn open(state: &StateFolder, refs: &LedgerRefs) -> Result<Self> {
        let (ledger, mut recent_entries) = (Ledger::default(), 0);
        for run in &refs.runs {
            ledger.entries().add_run(RunFile::open(state.fetch(&run.log)?, run)?);
        }
        if let Some(recent) = &refs.recent {
            log::replay(state.fetch(recent)?, recent, |record| {
                let block = Block::parse(record.to_vec())?;
                recent_entries += block.iter().count();
                ledger.entries().restore(&block);
                Ok(())
            })?;
        }
        let (folder, refs) = (state.local()?.to_owned(), refs.clone());
        Ok(Self { folder, ledger, refs, recent_entries, bytes_since_slice: 0, merge: None })
    }

    /// Opens the ledger, and also checks every block of every run.
    pub fn open_verified(state: &StateFolder, refs: &LedgerRefs) -> Result<Self> {
        let verify = |log| log::replay(state.fetch(log)?, log, |_| Ok(()));
        refs.runs.iter().try_for_each(|run| verify(&run.log))?;
        Self::open(state, refs)
    }

    /// Writes the ledger's changes, but for those of the `deferred` receipts, and takes up a merge
    /// that is done. Returns the files that must be synced before `next` is committed.
    pub fn record(
        &mut self,
        deferred: &HashSet<ReceiptId>,
        next: &mut Manifest,
    ) -> Result<Vec<Writer>> {
        let (entries, mut written) = (self.ledger.entries(), Vec::new());
        let (changes, name) =
            (entries.take_changes(deferred), |owner| log::name(next.token, next.commit, owner));
        self.recent_entries += changes.len();
        self.bytes_since_slice +=
            changes.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        if self.recent_entries >= RECENT_ENTRIES || entries.has_spilled() {
            let mut output = RunWriter::new(&self.folder, name("sorted"));
            entries.for_each_recent(|key, value| output.push(key, value))?;
            let (run, file) = output.finish()?;
            entries.add_run(RunFile::open(&self.folder, &run)?);
            self.refs.runs.push(run);
            (self.refs.recent, self.recent_entries) = (None, 0);
            written.extend(file);
        } else if !changes.is_empty() {
            let (mut log, mut block) =
                (Log::new(&self.folder, self.refs.recent.take()), Block::default());
            changes.iter().for_each(|(key, value)| block.push(key, value));
            log.append(&name("receipts"), block.bytes())?;
            let (recent, file) = log.seal();
            self.refs.recent = recent;
            written.extend(file);
        }
        if let Some(Merge { inputs, output, .. }) = self.merge.take_if(|merge| merge.is_done) {
            let (run, file) = output.finish()?;
            entries.replace_runs(inputs.clone(), RunFile::open(&self.folder, &run)?);
            self.refs.runs.splice(inputs, [run]);
            written.extend(file);
        }
        next.receipts = self.refs.clone();
        Ok(written)
    }

    /// Does a slice of merging, after `last` has been committed. Gives false if there is none to do.
    pub fn merge(&mut self, last: &Manifest) -> Result<bool> {
        let bytes = SLICE_BYTES + PACE * std::mem::take(&mut self.bytes_since_slice);
        if let Some(inputs) = Merge::choose(&self.refs.runs).filter(|_| self.merge.is_none()) {
            let entries = Merged::new(&self.ledger.entries().runs()[inputs.clone()], &[])?;
            let output =
                RunWriter::new(&self.folder, log::name(last.token, last.commit + 1, "merged"));
            self.merge = Some(Merge { inputs, entries, output, is_done: false });
        }
        let Some(merge) = &mut self.merge else { return Ok(false) };
        merge.advance(bytes).map(|()| true)
    }

    /// Whether a merge waits for a commit to take it up.
    pub fn has_merged(&self) -> bool {
        self.merge.as_ref().is_some_and(|merge| merge.is_done)
    }

    /// The name of the log that a merge is writing.
    pub fn unfinished(&self) -> Option<&str> {
        self.merge.as_ref().map(|merge| merge.output.name.as_str())
    }

    pub fn abandon_merge(&mut self) -> Result<()> {
        self.merge.take().map_or(Ok(()), |merge| disk::remove(&self.folder.join(merge.output.name)))
    }
}
