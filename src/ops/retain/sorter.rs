//! Sorts records of a few words each in a fixed amount of memory.
//!
//! Records that do not fit go to disk in sorted runs. Whenever a level has [`FAN_IN`] runs, they are
//! merged into one run of the next level, so any number of records needs few buffers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::ops::shared::cells::array;
use crate::ops::shared::spill::{Disk, TempFile};

const FAN_IN: usize = if cfg!(test) { 3 } else { 32 };

pub struct Sorter<const N: usize> {
    disk: Arc<dyn Disk>,
    /// A run of the first level has this many records.
    capacity: usize,
    records: Vec<[u64; N]>,
    levels: Vec<Option<Level>>,
}

struct Level {
    file: Box<dyn TempFile>,
    runs: Vec<Range<u64>>,
}

impl<const N: usize> Sorter<N> {
    /// The sorter uses about `room` bytes, half of them only while it sorts.
    pub fn new(disk: &Arc<dyn Disk>, room: usize) -> Self {
        let capacity = (room / 2 / (8 * N)).max(FAN_IN);
        Self { disk: disk.clone(), capacity, records: Vec::new(), levels: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, record: [u64; N]) -> io::Result<()> {
        self.records.push(record);
        if self.records.len() < self.capacity { Ok(()) } else { self.spill() }
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        let mut run = self.merge(Vec::new())?;
        for depth in 0.. {
            if depth == self.levels.len() {
                self.levels.push(None);
            }
            let level = match &mut self.levels[depth] {
                Some(level) => level,
                none => none.insert(Level { file: self.disk.create()?, runs: Vec::new() }),
            };
            level.write(run, self.capacity / FAN_IN)?;
            let Some(full) = self.levels[depth].take_if(|level| level.runs.len() == FAN_IN) else {
                break;
            };
            run = self.merge(vec![full])?;
        }
        Ok(())
    }

    /// Merges the runs of these levels with the records in memory.
    fn merge(&mut self, levels: Vec<Level>) -> io::Result<Sorted<N>> {
        // The stable sort is quick on records that came mostly in order.
        self.records.sort();
        let count: usize = levels.iter().map(|level| level.runs.len()).sum();
        let mut runs = vec![Run { records: std::mem::take(&mut self.records), ..Run::default() }];
        for (file, level) in levels.iter().enumerate() {
            runs.extend(level.runs.iter().map(|rest| Run {
                file,
                rest: rest.clone(),
                ..Run::default()
            }));
        }
        let files = levels.into_iter().map(|level| level.file).collect();
        let buffer_bytes = ((self.capacity / count.max(1)).clamp(1, 1 << 12) * 8 * N) as u64;
        let mut sorted = Sorted { files, runs, heads: BinaryHeap::new(), buffer_bytes };
        for (index, run) in sorted.runs.iter_mut().enumerate() {
            let first = run.next(&sorted.files, buffer_bytes)?;
            sorted.heads.extend(first.map(|record| Reverse((record, index))));
        }
        Ok(sorted)
    }

    pub fn finish(mut self) -> io::Result<Sorted<N>> {
        let levels = self.levels.drain(..).flatten().collect();
        self.merge(levels)
    }
}

impl Level {
    fn write<const N: usize>(&mut self, mut run: Sorted<N>, at_once: usize) -> io::Result<()> {
        let (mut bytes, mut place) = (Vec::new(), None::<Range<u64>>);
        while let Some(record) = run.pop()? {
            bytes.extend_from_slice(record.map(u64::to_le_bytes).as_flattened());
            if bytes.len() >= at_once.min(1 << 12) * 8 * N || run.peek().is_none() {
                let written = self.file.append(&bytes)?;
                place.get_or_insert(written.clone()).end = written.end;
                bytes.clear();
            }
        }
        self.runs.extend(place);
        Ok(())
    }
}

#[derive(Default)]
struct Run<const N: usize> {
    /// The records from `next` on come first, and then those at `rest` in the file with this index.
    records: Vec<[u64; N]>,
    next: usize,
    file: usize,
    rest: Range<u64>,
}

impl<const N: usize> Run<N> {
    #[inline]
    fn next(&mut self, files: &[Box<dyn TempFile>], most: u64) -> io::Result<Option<[u64; N]>> {
        if self.next == self.records.len() && !self.rest.is_empty() {
            let place = self.rest.start..self.rest.end.min(self.rest.start + most);
            let bytes = files[self.file].read_range(&place)?;
            let record = |bytes| std::array::from_fn(|at| u64::from_le_bytes(array(bytes, 8 * at)));
            self.records = bytes.chunks_exact(8 * N).map(record).collect();
            (self.next, self.rest.start) = (0, place.end);
        }
        Ok(self.records.get(self.next).copied().inspect(|_| self.next += 1))
    }
}

/// The records in ascending order.
pub struct Sorted<const N: usize> {
    files: Vec<Box<dyn TempFile>>,
    runs: Vec<Run<N>>,
    /// The heap has the least record of each run, with the run's index.
    heads: BinaryHeap<Reverse<([u64; N], usize)>>,
    buffer_bytes: u64,
}

impl<const N: usize> Sorted<N> {
    #[inline]
    pub fn peek(&self) -> Option<&[u64; N]> {
        self.heads.peek().map(|Reverse((record, _))| record)
    }

    #[inline]
    pub fn pop(&mut self) -> io::Result<Option<[u64; N]>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((record, run)) = *head;
        match self.runs[run].next(&self.files, self.buffer_bytes)? {
            Some(next) => head.0.0 = next,
            None => _ = PeekMut::pop(head),
        }
        Ok(Some(record))
    }
}
