//! Identifies one instance of an operator, and the keys that it owns.

use std::ops::Range;

use super::keys::{BUCKETS, owner};

#[derive(Clone, Copy, Debug)]
pub struct Worker {
    pub index: usize,
    /// The count covers the workers of all processes. Each process has an equal, contiguous range
    /// of them.
    pub count: usize,
    pub processes: usize,
}

impl Worker {
    pub const ALONE: Self = Self::of(0, 1);

    /// Makes a worker of a job that has one process.
    pub const fn of(index: usize, count: usize) -> Self {
        Self { index, count, processes: 1 }
    }

    pub fn per_process(self) -> usize {
        self.count / self.processes
    }

    pub fn process(self) -> usize {
        self.index / self.per_process()
    }

    /// Returns the workers that share this worker's process and memory, including itself.
    pub fn neighbours(self) -> Range<usize> {
        self.process() * self.per_process()..(self.process() + 1) * self.per_process()
    }

    /// Returns the worker that has the same local index in another process.
    pub fn counterpart(self, process: usize) -> usize {
        process * self.per_process() + self.index % self.per_process()
    }

    /// The buckets whose keys this worker owns.
    pub fn buckets(self) -> Range<usize> {
        let first = |index: usize| (index * BUCKETS).div_ceil(self.count);
        first(self.index)..first(self.index + 1)
    }

    pub fn owns(self, hash: u64) -> bool {
        owner(hash, self.count) == self.index
    }
}
