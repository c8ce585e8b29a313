//! Sets of stored or spooled rows. A row is known by its number in its run, so a set takes one bit a row.

use std::borrow::Cow;
use std::ops::Range;

use super::segments::{Run, Store};
use crate::error::Result;
use crate::protocol::stored_table::RowHead;
use crate::stage::table::rows::{self, Row};

/// Some rows of a run.
#[derive(Clone, Default)]
pub struct RowSet(Vec<u64>);

static NO_ROWS: RowSet = RowSet(Vec::new());

impl RowSet {
    pub fn insert(&mut self, row: u64) {
        let word = (row / 64) as usize;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (row % 64);
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own &= !other);
    }

    pub fn contains(&self, row: u64) -> bool {
        self.0.get((row / 64) as usize).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn count(&self, rows: Range<u64>) -> u64 {
        rows.filter(|&row| self.contains(row)).count() as u64
    }

    /// Gives those of the packed rows that are in the set, or with `are_in` false, those that are not.
    /// `next` is the number of the first row, and is moved past the last.
    pub fn pick<'a>(
        &self,
        (bytes, head): (&'a [u8], RowHead),
        are_in: bool,
        next: &mut u64,
    ) -> Cow<'a, [u8]> {
        let first = *next;
        *next += rows::split(bytes, head).count() as u64;
        if !are_in && (self.0.is_empty() || self.count(first..*next) == 0) {
            return Cow::Borrowed(bytes);
        }
        let mut picked = Vec::new();
        for (row, number) in rows::split(bytes, head).zip(first..) {
            if self.contains(number) == are_in {
                picked.extend_from_slice(row.bytes);
            }
        }
        Cow::Owned(picked)
    }
}

/// Some rows of some runs.
pub struct Selection<'a> {
    pub head: RowHead,
    pub runs: Vec<(Run<'a>, &'a RowSet)>,
    /// The selection has the rows that are in each run's set, or else those that are not.
    pub are_in: bool,
}

impl<'a> Selection<'a> {
    pub fn all(head: RowHead, runs: &[Run<'a>]) -> Self {
        Self { head, runs: runs.iter().map(|&run| (run, &NO_ROWS)).collect(), are_in: false }
    }

    pub fn only(head: RowHead, runs: &[Run<'a>], sets: &'a [RowSet]) -> Self {
        Self { head, runs: runs.iter().copied().zip(sets).collect(), are_in: true }
    }

    pub fn without(head: RowHead, runs: &[Run<'a>], sets: &'a [RowSet]) -> Self {
        Self { are_in: false, ..Self::only(head, runs, sets) }
    }

    pub fn rows_of(&self, run: usize) -> u64 {
        let (run, set) = self.runs[run];
        if self.are_in { set.len() } else { run.rows() - set.len() }
    }

    pub fn rows(&self) -> u64 {
        (0..self.runs.len()).map(|run| self.rows_of(run)).sum()
    }

    /// Visits one run's selected rows, some at a time, each with its number.
    pub fn scan(
        &self,
        store: &Store,
        run: usize,
        mut visit: impl FnMut(&[(Row, u64)]) -> Result<()>,
    ) -> Result<()> {
        if self.rows_of(run) == 0 {
            return Ok(());
        }
        let ((run, set), mut numbers) = (self.runs[run], 0..);
        run.scan(store, |bytes| {
            let all = rows::split(bytes, self.head).zip(&mut numbers);
            visit(&Vec::from_iter(all.filter(|(_, number)| set.contains(*number) == self.are_in)))
        })
    }
}
