//! The files of an epoch, as pieces that any mapper may take.
//!
//! A bound file takes a few kilobytes. Where an epoch has too many for that, their proofs wait in a
//! spool, and each file is bound again when its turn comes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::bound::{BoundFile, PlacedFile};
use crate::data::Slot;
use crate::error::Result;
use crate::format::{Proof, ReadOptions};
use crate::plan::SourcePlan;
use crate::protocol::ledger::{LineCounts, ReceiptId};
use crate::protocol::{FileKey, Stamp};
use crate::storage::locked;
use crate::storage::spool::{Spool, Spooled};

/// A file, or its new end, that has been proven.
pub struct InputSplit {
    pub node: usize,
    pub receipt: ReceiptId,
    /// The file's first version had this receipt.
    pub rank: ReceiptId,
    /// The rows take the place of all rows of `rank`. Only a source with `corrections` sets this.
    pub is_replacement: bool,
    /// The file has grown, and its new rows rank directly after this slot.
    pub follows_slot: Option<Slot>,
    pub is_new_file: bool,
    /// This many lines were skipped as a footer, and are counted again now that the file has grown.
    pub former_footer: u64,
    bytes: u64,
    has_pieces: bool,
    line_counts: Mutex<LineCounts>,
    body: Body,
}

enum Body {
    Bound(Arc<BoundFile>),
    Spooled(Spooled<(PlacedFile, Proof)>, Arc<ReadOptions>),
}

impl InputSplit {
    /// The file continues the receipt `continues`, or else starts a new one.
    pub fn new(node: usize, file: BoundFile, continues: Option<ReceiptId>) -> Self {
        let receipt = continues.unwrap_or(file.file.position);
        Self {
            node,
            receipt,
            rank: receipt,
            is_replacement: false,
            follows_slot: None,
            has_pieces: file.reader.pieces() > 0,
            is_new_file: continues.is_none(),
            former_footer: file.reader.former_footer(),
            bytes: (0..file.reader.pieces()).map(|piece| file.reader.piece_bytes(piece)).sum(),
            line_counts: Mutex::default(),
            body: Body::Bound(Arc::new(file)),
        }
    }

    /// Frees the bound file, and keeps its proof in the spool.
    pub fn spool(&mut self, spool: &Arc<Spool>, proof: Proof) -> Result<()> {
        let BoundFile { file, options, .. } = self.bound();
        self.body = Body::Spooled(spool.put(&(file.clone(), proof))?, options.clone());
        Ok(())
    }

    /// Panics if the split is spooled, which it never is in a cluster.
    pub fn bound(&self) -> &BoundFile {
        match &self.body {
            Body::Bound(file) => file,
            Body::Spooled(..) => unreachable!("only a mapper binds a spooled file"),
        }
    }

    /// Returns the file's key, and the stamp that it was proven with.
    pub fn version(&self) -> Result<(FileKey, Stamp)> {
        match &self.body {
            Body::Bound(bound) => Ok((bound.file.key.clone(), bound.file.stamp)),
            Body::Spooled(spooled, _) => spooled.get().map(|(file, _)| (file.key, file.stamp)),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn has_pieces(&self) -> bool {
        self.has_pieces
    }

    pub fn line_counts(&self) -> LineCounts {
        *locked(&self.line_counts)
    }

    pub fn count(&self, lines: LineCounts) {
        *locked(&self.line_counts) += lines;
    }

    fn bind(&self, source: &SourcePlan) -> Result<Arc<BoundFile>> {
        let ((file, proof), options) = match &self.body {
            Body::Bound(file) => return Ok(file.clone()),
            Body::Spooled(spooled, options) => (spooled.get()?, options),
        };
        let input = file.open()?;
        let bound = BoundFile::again(file, Some(input), (source, options), proof)?;
        // Binding may have read all of the file, and no piece would then check it.
        if !bound.reader.needs_input() {
            bound.verify()?;
        }
        Ok(Arc::new(bound))
    }
}

/// The mappers of a source share this queue of its files.
#[derive(Default)]
pub struct SourceSplits {
    pub files: Vec<InputSplit>,
    /// No mapper has begun the files from this index on.
    next: AtomicUsize,
    /// These files have been begun and may have a piece left. Each is listed with its index.
    begun: Mutex<Vec<(usize, Arc<BoundFile>)>>,
}

impl SourceSplits {
    /// Returns a file's index, that file, and the number of a piece that no other mapper has taken.
    pub fn take_piece(
        &self,
        source: &SourcePlan,
    ) -> Result<Option<(usize, Arc<BoundFile>, usize)>> {
        let mut begun = locked(&self.begun);
        loop {
            while let Some((index, file)) = begun.last() {
                match file.take_piece() {
                    Some(piece) => return Ok(Some((*index, file.clone(), piece))),
                    None => begun.pop(),
                };
            }
            let index = self.next.fetch_add(1, Relaxed);
            let Some(split) = self.files.get(index) else { return Ok(None) };
            // A mapper that finds no piece stops, so the lock is released only for the slow
            // reopening of a spooled file.
            let guard = matches!(split.body, Body::Bound(_)).then_some(begun);
            let file = split.bind(source)?;
            begun = guard.unwrap_or_else(|| locked(&self.begun));
            begun.push((index, file));
        }
    }
}
