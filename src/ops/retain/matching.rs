//! Pairs the rows of a file's new version with equal rows of its old version, as many as there are.
//!
//! Rows are compared by a hash of 128 bits. Most files change in a few places, so the two versions are
//! first walked side by side. Only the rows that this leaves are sorted by their hashes, which finds
//! the rows that have moved. The pairs do not depend on how much memory there is.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::sorter::{Sorted, Sorter};
use crate::data::Batch;
use crate::ops::shared::cells;
use crate::ops::shared::spill::Disk;
use crate::ops::shared::state::StoredColumn;

/// After a difference, the walk looks this many rows ahead in each version for an equal pair.
const WINDOW: usize = 16;

pub type Fingerprint = [u64; 2];

/// Hashes each row's cells in these columns, as they are spelled.
pub fn fingerprints(batch: &Batch, columns: &[StoredColumn]) -> Vec<Fingerprint> {
    let mut packed = Vec::new();
    let of_row = |row: usize| {
        packed.clear();
        columns.iter().for_each(|it| cells::pack(&mut packed, &batch.columns[it.index], row));
        let hash = XxHash3_128::oneshot(&packed);
        [hash as u64, (hash >> 64) as u64]
    };
    (0..batch.rows).map(of_row).collect()
}

#[derive(Clone, Copy)]
pub struct OldRow {
    pub fingerprint: Fingerprint,
    pub position: [u64; 2],
}

/// A row is named by its index in its version.
pub struct Matches {
    /// Each pair has the new row, the two words of the old row's position, and the old row.
    pub(super) pairs: Sorted<4>,
    /// These old rows have no equal in the new version.
    pub(super) removed: Sorter<1>,
    pub(super) new_rows: u64,
}

/// The next rows of one version.
struct Window<T, I> {
    rows: VecDeque<T>,
    /// The first of `rows` has this index.
    index: u64,
    batches: I,
}

impl<T, I: Iterator<Item = io::Result<Vec<T>>>> Window<T, I> {
    fn new(batches: I) -> Self {
        Self { rows: VecDeque::new(), index: 0, batches }
    }

    /// Returns how many rows are in view.
    #[inline]
    fn fill(&mut self) -> io::Result<usize> {
        while self.rows.len() < WINDOW
            && let Some(batch) = self.batches.next()
        {
            self.rows.extend(batch?);
        }
        Ok(self.rows.len().min(WINDOW))
    }

    #[inline]
    fn pop(&mut self) -> (u64, T) {
        self.index += 1;
        (self.index - 1, self.rows.pop_front().expect("the row is in view"))
    }
}

impl Matches {
    /// Each version comes in batches, in the order of its lines. About `room` bytes are used.
    pub fn find(
        old: impl Iterator<Item = io::Result<Vec<OldRow>>>,
        new: impl Iterator<Item = io::Result<Vec<Fingerprint>>>,
        (disk, room): (&Arc<dyn Disk>, usize),
    ) -> io::Result<Self> {
        let (mut old, mut new) = (Window::new(old.fuse()), Window::new(new.fuse()));
        let (mut pairs, mut removed) = (Sorter::new(disk, room / 2), Sorter::new(disk, room / 16));
        let (mut old_left, mut new_left) =
            (Sorter::new(disk, room / 4), Sorter::new(disk, room / 8));
        loop {
            let in_view = (old.fill()?, new.fill()?);
            if in_view == (0, 0) {
                break;
            }
            let are_equal =
                |at_old: usize, at_new: usize| old.rows[at_old].fingerprint == new.rows[at_new];
            let nearest = nearest_pair(in_view, are_equal);
            let (skipped_old, skipped_new) = nearest.unwrap_or(in_view);
            for _ in 0..skipped_old {
                let (index, OldRow { fingerprint: [low, high], position: [anchor, word] }) =
                    old.pop();
                old_left.push([low, high, index, anchor, word])?;
            }
            for _ in 0..skipped_new {
                let (index, [low, high]) = new.pop();
                new_left.push([low, high, index])?;
            }
            if nearest.is_some() {
                let (index, OldRow { position: [anchor, word], .. }) = old.pop();
                pairs.push([new.pop().0, anchor, word, index])?;
            }
        }
        let (mut old_left, mut new_left) = (old_left.finish()?, new_left.finish()?);
        while let Some([low, high, index, anchor, word]) = old_left.pop()? {
            while new_left.peek().is_some_and(|new| new[..2] < [low, high][..]) {
                new_left.pop()?;
            }
            match new_left.peek() {
                Some(&[a, b, new_index]) if [a, b] == [low, high] => {
                    new_left.pop()?;
                    pairs.push([new_index, anchor, word, index])?;
                }
                _ => removed.push([index])?,
            }
        }
        Ok(Self { pairs: pairs.finish()?, removed, new_rows: new.index })
    }
}

/// Finds the equal pair that skips the fewest rows, among the rows in view of each version.
#[inline]
fn nearest_pair(
    (old, new): (usize, usize),
    are_equal: impl Fn(usize, usize) -> bool,
) -> Option<(usize, usize)> {
    for skipped in 0..old + new {
        for at_old in (skipped + 1).saturating_sub(new)..old.min(skipped + 1) {
            if are_equal(at_old, skipped - at_old) {
                return Some((at_old, skipped - at_old));
            }
        }
    }
    None
}
