//! Gives the rows of a file's new version their positions, so that the file keeps its rank.
//!
//! A row that the old version had too keeps its position. Any other row gets a slot between those of
//! the kept rows around it. Where the order of rows matters, the positions rise exactly as the new
//! version's lines do. A row then gives up its position if it has moved against the others, or if no
//! slot before it is free for a new row.

use std::collections::VecDeque;
use std::io;

use super::matching::Matches;
use super::sorter::{Sorted, Sorter};
use crate::data::Slot;

/// The rows that stay in order are chosen among this many pairs at a time. Only the first half is
/// settled, so that a row which came from far ahead cannot displace all that follow it.
const WINDOW: usize = if cfg!(test) { 16 } else { 1 << 14 };

/// New rows that follow each other get labels this far apart, if there is room.
const STEP: u64 = 16;

#[derive(Clone, Copy)]
struct Pair {
    new_index: u64,
    position: [u64; 2],
    old_index: u64,
}

pub struct Slots {
    pairs: Sorted<4>,
    removed: Sorter<1>,
    new_rows: u64,
    is_ordered: bool,
    /// These rows keep their positions, unless a slot is lacking.
    kept: VecDeque<Pair>,
    /// These pairs follow `kept`, and are not settled yet.
    unsettled: Vec<Pair>,
    /// The last row that entered `kept` has this position.
    highest: [u64; 2],
    /// The next row to be placed has this index.
    index: u64,
    /// The last row that was placed has this slot.
    previous: Slot,
    /// The rows before this index are new, and their labels are `step` apart.
    gap_end: u64,
    step: u64,
}

impl Slots {
    pub fn new(Matches { pairs, removed, new_rows }: Matches, rank: u64, is_ordered: bool) -> Self {
        Self {
            pairs,
            removed,
            new_rows,
            is_ordered,
            kept: VecDeque::new(),
            unsettled: Vec::new(),
            highest: [0; 2],
            index: 0,
            previous: Slot { anchor: rank, label: 0 },
            gap_end: 0,
            step: 0,
        }
    }

    /// Gives the position of the new version's next row, which was read at `origin`, and whether
    /// that row is to be inserted.
    #[inline]
    pub fn place(&mut self, origin: u64) -> io::Result<([u64; 2], bool)> {
        if self.index >= self.gap_end {
            match self.next_kept()? {
                Some(pair) if pair.new_index == self.index => {
                    self.kept.pop_front();
                    (self.previous, self.index) = (Slot::split(pair.position).0, self.index + 1);
                    return Ok((pair.position, false));
                }
                _ => self.open_gap()?,
            }
        }
        (self.previous, self.index) = (self.previous.advanced(self.step), self.index + 1);
        Ok((self.previous.position(origin), true))
    }

    /// Finds labels for the new rows from here to the next kept row.
    fn open_gap(&mut self) -> io::Result<()> {
        let (previous, mut is_relabelling) = (self.previous, false);
        let free = loop {
            let next = self.next_kept()?;
            self.gap_end = next.map_or(self.new_rows, |pair| pair.new_index);
            let bound = next.map(|pair| (Slot::split(pair.position).0, pair.old_index));
            let Some((slot, old_index)) = bound.filter(|it| it.0.anchor == previous.anchor) else {
                break Slot::LABELS - previous.label;
            };
            // A new row ranks after any old row of its slot, since its origin is later. Once rows
            // have to give way, enough of them do so that the next version finds room.
            let free = slot.label.saturating_sub(previous.label);
            let needed = if is_relabelling { STEP * (self.gap_end - self.index + 1) } else { 1 };
            if free >= needed || !self.is_ordered {
                break free;
            }
            self.kept.pop_front();
            self.removed.push([old_index])?;
            is_relabelling = true;
        };
        // Files tend to gain rows at the same end again, so the spare labels are left on that side.
        let places = self.gap_end - self.index + 1;
        self.step = STEP.min(free / places);
        let spare = free.saturating_sub((self.step * places).max(1));
        let before = match (self.index == 0, self.gap_end == self.new_rows) {
            (true, false) => spare,
            (false, true) => 0,
            _ => spare / 2,
        };
        self.previous = previous.advanced(before);
        Ok(())
    }

    #[inline]
    fn next_kept(&mut self) -> io::Result<Option<Pair>> {
        while self.kept.is_empty() && (self.pairs.peek().is_some() || !self.unsettled.is_empty()) {
            self.settle()?;
        }
        Ok(self.kept.front().copied())
    }

    fn settle(&mut self) -> io::Result<()> {
        while self.unsettled.len() < WINDOW
            && let Some([new_index, anchor, word, old_index]) = self.pairs.pop()?
        {
            self.unsettled.push(Pair { new_index, position: [anchor, word], old_index });
        }
        if !self.is_ordered {
            self.kept.extend(self.unsettled.drain(..));
            return Ok(());
        }
        let stays = longest_rising(&self.unsettled, self.highest);
        let settled = if self.pairs.peek().is_some() { WINDOW / 2 } else { self.unsettled.len() };
        for (pair, stays) in self.unsettled.drain(..settled).zip(stays) {
            if stays {
                self.highest = pair.position;
                self.kept.push_back(pair);
            } else {
                self.removed.push([pair.old_index])?;
            }
        }
        Ok(())
    }

    /// Gives the old rows that are to be retracted, once every new row has been placed.
    pub fn finish(self) -> io::Result<Removed> {
        Ok(Removed { indexes: self.removed.finish()?, passed: 0 })
    }
}

/// Marks a longest subsequence whose positions rise from above `floor`.
fn longest_rising(pairs: &[Pair], floor: [u64; 2]) -> Vec<bool> {
    // For each length, `ends` has the least pair that ends a subsequence of that length.
    let (mut ends, mut before) = (Vec::<usize>::new(), vec![None; pairs.len()]);
    for (index, pair) in pairs.iter().enumerate().filter(|(_, pair)| pair.position > floor) {
        let is_below = |&end: &usize| pairs[end].position < pair.position;
        let length = if ends.last().is_none_or(is_below) {
            ends.len()
        } else {
            ends.partition_point(is_below)
        };
        before[index] = length.checked_sub(1).map(|shorter| ends[shorter]);
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let mut stays = vec![false; pairs.len()];
    let chain = std::iter::successors(ends.last().copied(), |&index| before[index]);
    chain.for_each(|index| stays[index] = true);
    stays
}

/// The rows of the old version that do not keep their positions.
pub struct Removed {
    indexes: Sorted<1>,
    /// This many rows of the old version have been asked about.
    passed: u64,
}

impl Removed {
    /// Selects them among the old version's next `rows` rows.
    pub fn among_next(&mut self, rows: usize) -> io::Result<Vec<u32>> {
        let (start, mut selected) = (self.passed, Vec::new());
        self.passed += rows as u64;
        while let Some(&[index]) = self.indexes.peek().filter(|[index]| *index < self.passed) {
            selected.push((index - start) as u32);
            self.indexes.pop()?;
        }
        Ok(selected)
    }
}
