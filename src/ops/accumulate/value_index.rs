//! A hash index over a list of packed cells, with which a set drops its duplicates.
//!
//! Cells are hashed and their slots prefetched a few dozen at a time, so that cache misses overlap.
//! The hash is seeded at random, so no input can be chosen to collide.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use crate::data::prefetch;
use crate::ops::shared::cells::{self, short_mask};

/// A slot has a cell's offset plus one in this many bits, and some bits of its hash above them.
const OFFSET_BITS: u32 = 40;
const AT_ONCE: usize = 32;

pub struct ValueIndex {
    slots: Vec<u64>,
    hasher: RandomState,
}

/// Gives the cell at the start of `bytes` as a number, if its length `len` is at most 16.
#[inline(always)]
fn short_cell(bytes: &[u8], len: usize) -> Option<u128> {
    let wide = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    (len <= 16).then(|| u128::from_le_bytes(wide) & short_mask(len - 1))
}

impl ValueIndex {
    /// Indexes `values`, which must all differ. There is room for twice `expected` cells in all.
    pub fn new(values: &[u8], expected: usize) -> Self {
        let mut index = Self { slots: vec![0; 3 * expected + 1], hasher: RandomState::default() };
        index
            .each_hashed(values, |slots, hash, start, _| _ = insert(slots, hash, start, |_| false));
        index
    }

    pub fn has_room(&self, cells: usize) -> bool {
        3 * cells < 2 * self.slots.len()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    /// Appends each cell of `more` that `values` lacks, and returns how many those are. The index
    /// must be that of `values`, and have room for all.
    pub fn extend(&mut self, values: &mut Vec<u8>, more: &[u8]) -> usize {
        let mut added = 0;
        self.each_hashed(
            more,
            #[inline(always)]
            |slots, hash, start, len| {
                let cell = &more[start..];
                // A cell starts with its length, so no cell is a prefix of another.
                let is_same = |at: usize| match short_cell(cell, len) {
                    None => values[at..].starts_with(&cell[..len]),
                    short => short == short_cell(&values[at..], len),
                };
                if insert(slots, hash, values.len(), is_same) {
                    cells::append::<16>(values, cell, len);
                    added += 1;
                }
            },
        );
        added
    }

    /// Calls `visit` with the slots, and with each cell's hash, start and length.
    #[inline(always)]
    fn each_hashed(&mut self, bytes: &[u8], mut visit: impl FnMut(&mut [u64], u64, usize, usize)) {
        let (slots, mut hashed, mut start) = (&mut self.slots[..], [(0, 0, 0); AT_ONCE], 0);
        while start < bytes.len() {
            let mut count = 0;
            while count < AT_ONCE && start < bytes.len() {
                let end = cells::read(bytes, start).1;
                let hash = match short_cell(&bytes[start..], end - start) {
                    Some(short) => self.hasher.hash_one(short),
                    None => self.hasher.hash_one(&bytes[start..end]),
                };
                prefetch(slots, home(slots, hash));
                hashed[count] = (hash, start, end - start);
                (count, start) = (count + 1, end);
            }
            for &(hash, start, len) in &hashed[..count] {
                visit(slots, hash, start, len);
            }
        }
    }
}

#[inline(always)]
fn home(slots: &[u64], hash: u64) -> usize {
    ((u128::from(hash) * slots.len() as u128) >> 64) as usize
}

/// Gives `offset` a slot and returns true, unless `is_same` accepts the offset of an earlier cell.
#[inline(always)]
fn insert(slots: &mut [u64], hash: u64, offset: usize, is_same: impl Fn(usize) -> bool) -> bool {
    let (tag, mut at) = (hash << OFFSET_BITS, home(slots, hash));
    while slots[at] != 0 {
        let untagged = slots[at] ^ tag;
        if untagged >> OFFSET_BITS == 0 && is_same(untagged as usize - 1) {
            return false;
        }
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
    slots[at] = tag | (offset as u64 + 1);
    true
}
