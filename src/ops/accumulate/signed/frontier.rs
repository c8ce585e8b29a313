//! Keeps the best few rows of a large group in order, for `min`, `max` and the like.
//!
//! When the best row is retracted, the next is at hand. The group is gone through again only after a
//! fixed share of its rows has been retracted, so a retraction costs a constant on average.

use std::collections::btree_map::{BTreeMap, Entry};

use crate::ops::shared::cells;

/// One in this many of a group's rows is kept.
const SHARE: usize = 64;
const LEAST_KEPT: usize = 16;

/// A row starts with its rank, as a packed cell. The rank's first byte is the row's class.
fn rank_of(row: &[u8]) -> &[u8] {
    cells::split(row).0
}

pub struct Frontier {
    /// Each rank and row has the number of times that it is there. A row that is updated keeps its rank,
    /// so the rank alone would not tell the two versions apart.
    best: BTreeMap<(Vec<u8>, Vec<u8>), i64>,
    /// A class of which some rows were left out has the last rank that is kept here.
    limits: Vec<Vec<u8>>,
    most: usize,
}

impl Frontier {
    pub fn new(mut rows: Vec<&[u8]>) -> Self {
        let kept = LEAST_KEPT.max(rows.len() / SHARE);
        let mut frontier = Self { best: BTreeMap::new(), limits: Vec::new(), most: 0 };
        rows.sort_by_key(|row| rank_of(row)[0]);
        for class in rows.chunk_by_mut(|a, b| rank_of(a)[0] == rank_of(b)[0]) {
            if class.len() > kept {
                let last = class.select_nth_unstable_by_key(kept, |row| rank_of(row)).1;
                frontier.limits.push(rank_of(last).to_vec());
            }
            class.iter().for_each(|row| frontier.add(row, 1));
        }
        Self { most: 2 * (frontier.best.len() + kept), ..frontier }
    }

    /// A row must be added before it is taken away.
    pub fn add(&mut self, row: &[u8], count: i64) {
        let rank = rank_of(row);
        if self.limits.iter().any(|limit| limit[0] == rank[0] && &limit[..] < rank) {
            return;
        }
        match self.best.entry((rank.to_vec(), row.to_vec())) {
            Entry::Occupied(own) if *own.get() + count == 0 => _ = own.remove(),
            own => *own.or_default() += count,
        }
    }

    /// Whether the frontier still has the best row of each class, and is still small.
    pub fn is_usable(&self) -> bool {
        let has_class = |limit: &Vec<u8>| self.best_rows().any(|row| rank_of(row)[0] == limit[0]);
        self.best.len() <= self.most && self.limits.iter().all(has_class)
    }

    /// Gives the best row of each class.
    pub fn best_rows(&self) -> impl Iterator<Item = &[u8]> {
        let first_from =
            |class: u8| Some(&self.best.range((vec![class], Vec::new())..).next()?.0.1[..]);
        std::iter::successors(first_from(0), move |row| first_from(rank_of(row)[0].checked_add(1)?))
    }
}

/// Gives the best row of each class, for a group that is too small to need a frontier.
pub fn best_rows(mut rows: Vec<&[u8]>) -> Vec<&[u8]> {
    rows.sort_unstable_by_key(|row| rank_of(row));
    rows.dedup_by_key(|row| rank_of(row)[0]);
    rows
}
