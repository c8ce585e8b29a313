//! One worker's sorted rows, as the sorter leaves them and the merge reads them.

use std::ops::Range;

use super::records::Records;
use crate::data::{Specials, Type};
use crate::ops::shared::spill::{Reservation, TempFile};

/// A run on disk is read in pieces whose size lies in this range.
pub const WINDOW: Range<usize> = 4 << 10..128 << 10;

/// A shape has what is needed to unpack records into batches.
#[derive(Default)]
pub struct RecordShape {
    /// Each column has its type, and the special bytes that its text lacks.
    pub columns: Vec<(Option<Type>, Specials)>,
    pub position_words: usize,
}

impl RecordShape {
    pub fn include(
        &mut self,
        columns: impl ExactSizeIterator<Item = (Option<Type>, Specials)>,
        words: usize,
    ) {
        self.position_words = self.position_words.max(words);
        self.columns.resize(self.columns.len().max(columns.len()), (None, Specials::ALL));
        for ((ty, lacks), other) in self.columns.iter_mut().zip(columns) {
            (*ty, *lacks) = (ty.or(other.0), *lacks & other.1);
        }
    }
}

type RunsOnDisk = (Box<dyn TempFile>, Vec<Range<u64>>);

/// One worker's rows, as runs that are each in order.
pub struct SortedRuns {
    pub(super) shape: RecordShape,
    pub(super) in_memory: Records,
    pub(super) on_disk: Option<RunsOnDisk>,
    pub(super) reservation: Reservation,
}
