//! Merges sorted runs, from memory and from disk, into batches. Only the current record of each run
//! has to be in memory.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::records::{self, HEADER, key_and_row, key_start};
use super::runs::{RecordShape, SortedRuns};
use crate::data::{Batch, Block, Column};
use crate::ops::shared::batching::{BATCH_BYTES, BATCH_ROWS};
use crate::ops::shared::cells::{self, array};
use crate::ops::shared::spill::ReadAhead;

/// The rows of all workers.
pub struct GatheredRuns {
    pub workers: Vec<SortedRuns>,
    pub shape: RecordShape,
    /// A run on disk is read this many bytes at a time.
    pub window: u64,
}

pub struct Run {
    /// This worker sorted the run.
    worker: usize,
    /// The unread part is a range of records in memory, or of bytes on disk.
    rest: Range<u64>,
    /// A run on disk has a read buffer, and the size of its current record.
    on_disk: Option<(ReadAhead, u64)>,
}

impl Run {
    pub fn in_memory(worker: usize, records: Range<usize>) -> Self {
        Self { worker, rest: records.start as u64..records.end as u64, on_disk: None }
    }

    pub fn on_disk(worker: usize, bytes: Range<u64>) -> Self {
        Self { worker, rest: bytes, on_disk: Some(Default::default()) }
    }
}

pub struct Merge {
    all: Arc<GatheredRuns>,
    runs: Vec<Run>,
    /// A binary heap of the unfinished runs, each with the start of its next key.
    heap: Vec<(u128, usize)>,
    rows_left: usize,
    ready: VecDeque<Batch>,
}

impl Merge {
    pub(super) fn new(all: Arc<GatheredRuns>, runs: Vec<Run>, limit: usize) -> io::Result<Self> {
        let (heap, ready) = Default::default();
        let mut merge = Self { all, runs, heap, rows_left: limit, ready };
        for run in 0..merge.runs.len() {
            let start = merge.fetch(run)?;
            merge.heap.extend(start.map(|start| (start, run)));
        }
        (0..merge.heap.len() / 2).rev().for_each(|parent| merge.sift_down(parent));
        Ok(merge)
    }

    /// Makes batches before they are asked for, but no more than about `bytes` of them.
    pub fn work_ahead(&mut self, mut bytes: usize) -> io::Result<()> {
        while bytes > 0
            && let Some(batch) = self.merge_batch()?
        {
            bytes = bytes.saturating_sub(batch.weight());
            self.ready.push_back(batch);
        }
        Ok(())
    }

    pub fn next_batch(&mut self) -> io::Result<Option<Batch>> {
        self.ready.pop_front().map_or_else(|| self.merge_batch(), |batch| Ok(Some(batch)))
    }

    /// Loads a run's next record, and returns the start of its key.
    #[inline]
    fn fetch(&mut self, number: usize) -> io::Result<Option<u128>> {
        let Run { worker, rest, on_disk } = &mut self.runs[number];
        if rest.is_empty() {
            return Ok(None);
        }
        let sorted = &self.all.workers[*worker];
        if let (Some((ahead, size)), Some((file, _))) = (on_disk, &sorted.on_disk) {
            let until = rest.end.min(rest.start + self.all.window);
            let header = ahead.read(&**file, rest.start..rest.start + HEADER as u64, until)?;
            *size = records::size(header) as u64;
            ahead.read(&**file, rest.start..rest.start + *size, until)?;
        }
        Ok(Some(key_start(key_and_row(self.record(number)).0)))
    }

    #[inline]
    fn record(&self, run: usize) -> &[u8] {
        let Run { worker, rest, on_disk } = &self.runs[run];
        match on_disk {
            Some((ahead, size)) => ahead.last_read(rest.start..rest.start + size),
            None => self.all.workers[*worker].in_memory.get(rest.start as usize),
        }
    }

    #[inline]
    fn is_before(&self, first: usize, second: usize) -> bool {
        let (first, second) = (self.heap[first], self.heap[second]);
        if first.0 != second.0 {
            return first.0 < second.0;
        }
        key_and_row(self.record(first.1)).0 < key_and_row(self.record(second.1)).0
    }

    #[inline]
    fn sift_down(&mut self, mut parent: usize) {
        while let left = 2 * parent + 1
            && left < self.heap.len()
        {
            let child =
                left + usize::from(left + 1 < self.heap.len() && self.is_before(left + 1, left));
            if !self.is_before(child, parent) {
                return;
            }
            self.heap.swap(parent, child);
            parent = child;
        }
    }

    /// Returns the smallest record that is left.
    #[inline]
    pub(super) fn peek(&self) -> Option<&[u8]> {
        self.heap.first().map(|&(_, run)| self.record(run))
    }

    /// Moves past the record that [`Merge::peek`] returns.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> io::Result<()> {
        let run = self.heap[0].1;
        let Run { rest, on_disk, .. } = &mut self.runs[run];
        rest.start += on_disk.as_ref().map_or(1, |(_, size)| *size);
        match self.fetch(run)? {
            Some(start) => self.heap[0].0 = start,
            None => _ = self.heap.swap_remove(0),
        }
        self.sift_down(0);
        Ok(())
    }

    fn merge_batch(&mut self) -> io::Result<Option<Batch>> {
        let most = BATCH_ROWS.min(self.rows_left);
        if most == 0 || self.heap.is_empty() {
            return Ok(None);
        }
        let position_bytes = 8 * self.all.shape.position_words;
        let mut bytes = Vec::with_capacity(most * 12 * (1 + self.all.shape.columns.len().min(32)));
        let mut cursors = Vec::with_capacity(most);
        while let Some(record) = self.peek()
            && cursors.len() < most
            && bytes.len() < BATCH_BYTES
        {
            let row = key_and_row(record).1;
            cursors.push((bytes.len() + position_bytes) as u32);
            bytes.extend_from_slice(&record[record.len() - row.len() - position_bytes..]);
            self.advance()?;
        }
        self.rows_left -= cursors.len();
        Ok(Some(unpack(&self.all.shape, &Block::new(bytes), cursors)))
    }
}

/// Each of `cursors` is at a row's cells, which follow its position.
fn unpack(shape: &RecordShape, block: &Block, mut cursors: Vec<u32>) -> Batch {
    let words = |back: usize| {
        let read = |&at: &u32| u64::from_be_bytes(array(block.padded(), at as usize - 8 * back));
        Arc::new(cursors.iter().map(read).collect())
    };
    let positions = (1..=shape.position_words).rev().map(words).collect();
    let columns = shape.columns.iter().map(|&(ty, lacks)| {
        let spans = cells::read_each(block, &mut cursors);
        ty.map_or(Column::Null, |ty| cells::unpack(block, spans, ty, lacks))
    });
    Batch { columns: columns.collect(), rows: cursors.len(), positions, ..Batch::default() }
}
