//! Cuts the merge of all workers' rows into ranges of keys, which can be merged side by side.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::merge::{GatheredRuns, Merge, Run};
use super::runs::{RecordShape, SortedRuns, WINDOW};

/// Runs on disk cannot be searched, so with any of them all rows make a single range.
pub struct Ranges {
    all: Arc<GatheredRuns>,
    /// No range has taken these records in each worker's memory yet.
    rest: Vec<Range<usize>>,
    /// No range has taken these runs yet.
    on_disk: Vec<Run>,
    /// A range takes at most this many records from one worker.
    step: usize,
    rows_left: usize,
}

impl Ranges {
    /// A range of rows of the average size takes up to `range_bytes`.
    pub fn new(mut workers: Vec<SortedRuns>, limit: usize, range_bytes: usize) -> Self {
        let (mut shape, mut on_disk, mut room) = (RecordShape::default(), Vec::new(), 0);
        for (worker, sorted) in workers.iter_mut().enumerate() {
            shape.include(sorted.shape.columns.iter().copied(), sorted.shape.position_words);
            if let Some((_, places)) = &sorted.on_disk {
                on_disk.extend(places.iter().map(|place| Run::on_disk(worker, place.clone())));
                room += sorted.reservation.room() / 2;
            }
        }
        let window = (room / on_disk.len().max(1)).clamp(WINDOW.start, WINDOW.end) as u64;
        let rest: Vec<_> = workers.iter().map(|sorted| 0..sorted.in_memory.len()).collect();
        let bytes: usize = workers.iter().map(|sorted| sorted.in_memory.footprint()).sum();
        let row_bytes = bytes / rest.iter().map(Range::len).sum::<usize>().max(1);
        let step = (range_bytes / (row_bytes * workers.len()).max(1)).max(1);
        let all = Arc::new(GatheredRuns { workers, shape, window });
        Self { all, rest, on_disk, step, rows_left: limit }
    }

    pub fn is_empty(&self) -> bool {
        self.rows_left == 0 || self.on_disk.is_empty() && self.rest.iter().all(Range::is_empty)
    }

    /// Returns the merge of the next range.
    pub fn take(&mut self) -> io::Result<Merge> {
        let records = self.all.workers.iter().map(|sorted| &sorted.in_memory);
        let long = records.clone().zip(&self.rest).filter(|(_, rest)| rest.len() > self.step);
        let bound = long.map(|(records, rest)| records.key(rest.start + self.step - 1)).min();
        let bound = bound.filter(|_| self.on_disk.is_empty());
        let (mut runs, limit) = (std::mem::take(&mut self.on_disk), self.rows_left);
        for (worker, (records, rest)) in records.zip(&mut self.rest).enumerate() {
            let near = rest.start..rest.end.min(rest.start + self.step);
            let taken = rest.start..bound.map_or(rest.end, |key| records.first_past(key, near));
            (rest.start, self.rows_left) = (taken.end, self.rows_left.saturating_sub(taken.len()));
            runs.push(Run::in_memory(worker, taken));
        }
        Merge::new(self.all.clone(), runs, limit)
    }
}
