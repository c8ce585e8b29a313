//! Merges sorted runs, from memory and from disk, into batches.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::records::{self, HEADER, key_and_row, word_at};
use super::sorter::Shape;
use super::{Sorted, Unpacker};
use crate::data::Batch;
use crate::ops::operator::{BATCH_BYTES, BATCH_ROWS};
use crate::ops::spill::ReadAhead;

/// How much of a run on disk is read at once.
const WINDOW: Range<usize> = 4 << 10..128 << 10;

struct Run {
    /// Whose it is.
    worker: usize,
    /// What is left of it: records in memory, or bytes on disk.
    rest: Range<u64>,
    /// With the size of the record in hand.
    on_disk: Option<(ReadAhead, u64)>,
}

pub struct Merge {
    workers: Vec<Sorted>,
    shape: Shape,
    runs: Vec<Run>,
    /// A binary heap of the unfinished runs, each with the start of its next key.
    heap: Vec<(u128, usize)>,
    window: u64,
    rows_left: usize,
}

impl Merge {
    pub fn new(mut workers: Vec<Sorted>, limit: usize) -> io::Result<Self> {
        let (mut shape, mut runs, mut room) = (Shape::default(), Vec::new(), 0);
        for (worker, sorted) in workers.iter_mut().enumerate() {
            shape.include(sorted.shape.columns.iter().copied(), sorted.shape.position_words);
            runs.push(Run { worker, rest: 0..sorted.in_memory.len() as u64, on_disk: None });
            if let Some((_, places)) = &sorted.on_disk {
                let on_disk = || Some(Default::default());
                runs.extend(places.iter().map(|rest| Run {
                    worker,
                    rest: rest.clone(),
                    on_disk: on_disk(),
                }));
                room += sorted.claim.room() / 2;
            }
        }
        let window = (room / runs.len().max(1)).clamp(WINDOW.start, WINDOW.end) as u64;
        let mut merge = Self { workers, shape, runs, heap: Vec::new(), window, rows_left: limit };
        for run in 0..merge.runs.len() {
            let start = merge.fetch(run)?;
            merge.heap.extend(start.map(|start| (start, run)));
        }
        (0..merge.heap.len() / 2).rev().for_each(|parent| merge.sift_down(parent));
        Ok(merge)
    }

    /// Gets a run's next record in hand, and returns the start of its key.
    #[inline]
    fn fetch(&mut self, number: usize) -> io::Result<Option<u128>> {
        let Run { worker, rest, on_disk } = &mut self.runs[number];
        if rest.is_empty() {
            return Ok(None);
        }
        if let (Some((ahead, size)), Some((file, _))) = (on_disk, &self.workers[*worker].on_disk) {
            let until = rest.end.min(rest.start + self.window);
            let header = ahead.read(&**file, rest.start..rest.start + HEADER as u64, until)?;
            *size = records::size(header) as u64;
            ahead.read(&**file, rest.start..rest.start + *size, until)?;
        }
        let key = key_and_row(self.record(number)).0;
        Ok(Some(u128::from(word_at(key, 0)) << 64 | u128::from(word_at(key, 8))))
    }

    #[inline]
    fn record(&self, run: usize) -> &[u8] {
        let Run { worker, rest, on_disk } = &self.runs[run];
        match on_disk {
            Some((ahead, size)) => ahead.last_read(rest.start..rest.start + size),
            None => self.workers[*worker].in_memory.get(rest.start as usize),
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

    pub fn next_batch(&mut self) -> io::Result<Option<Batch>> {
        let most = BATCH_ROWS.min(self.rows_left);
        let mut cells = Unpacker::new(self.shape.columns.len(), most);
        let mut positions: Vec<_> =
            (0..self.shape.position_words).map(|_| Vec::with_capacity(most)).collect();
        let mut rows = 0;
        while let Some(&(_, run)) = self.heap.first()
            && rows < most
            && cells.byte_len() < BATCH_BYTES
        {
            let (words, row) = key_and_row(self.record(run)).1.split_at(8 * positions.len());
            for (positions, word) in positions.iter_mut().zip(words.as_chunks().0) {
                positions.push(u64::from_le_bytes(*word));
            }
            cells.push(row);
            rows += 1;
            let Run { rest, on_disk, .. } = &mut self.runs[run];
            rest.start += on_disk.as_ref().map_or(1, |(_, size)| *size);
            match self.fetch(run)? {
                Some(start) => self.heap[0].0 = start,
                None => _ = self.heap.swap_remove(0),
            }
            self.sift_down(0);
        }
        self.rows_left -= rows;
        Ok((rows > 0).then(|| Batch {
            rows,
            columns: cells.finish(self.shape.columns.iter().copied()),
            positions: positions.into_iter().map(Arc::new).collect(),
            ..Batch::default()
        }))
    }
}
