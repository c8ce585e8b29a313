//! An open-addressed index over an arena of records.
//!
//! A record is a link (4 bytes), its size and a dead flag (4), a fixed number of words (8 each),
//! its key as a packed cell, and whatever its owner adds. A slot has a tag, which is the high half
//! of the hash, and a record's address. A slot is never freed: a key whose records are dead goes
//! when the table is rebuilt.

use std::hint::select_unpredictable;

use super::bloom::{Bits, BloomFilter};
use crate::data::{LOOKAHEAD, Span, keep, prefetch};
use crate::ops::shared::cells::{self, array};
use crate::ops::shared::error::OpError;
use crate::ops::shared::keys::{Keys, owner};

/// A record's offset in its arena, in units of [`ALIGN`] bytes. Later records have larger ones.
pub type Ref = u32;
pub const NONE: Ref = 0;

const ALIGN: usize = 4;
const HEADER: usize = 8;
const DEAD: u32 = 1 << 31;
/// A key's search starts at a multiple of this many slots, which mostly lie in one cache line and
/// can be checked without a branch.
const BUCKET: usize = 4;

/// Tables of up to this size stay in a core's own cache.
const CACHED_BYTES: usize = 1 << 20;

/// A record in one of several tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hit {
    pub shard: u32,
    pub at: Ref,
}

/// A slot says where a key is, or would go. It is valid until the table next changes.
#[derive(Clone, Copy)]
pub struct Slot {
    index: usize,
    tag: u32,
    /// The head is the key's newest record, or [`NONE`] for a new key.
    pub head: Ref,
}

#[derive(Debug)]
pub struct HashTable {
    slots: Vec<u64>,
    /// A tag's top bits are its home slot, so growing needs no key and walks memory in order.
    shift: u32,
    keys: usize,
    arena: Vec<u8>,
    words: usize,
    /// No record is larger than this many bytes.
    largest: usize,
    bloom: BloomFilter,
}

impl HashTable {
    pub const FIRST: Ref = 1;

    pub fn new(words: usize) -> Self {
        Self {
            slots: vec![0; 16],
            shift: 28,
            keys: 0,
            arena: vec![0; ALIGN],
            words,
            largest: 0,
            bloom: BloomFilter::default(),
        }
    }

    /// Returns the address that the next record will get.
    pub fn end(&self) -> Ref {
        (self.arena.len() / ALIGN) as Ref
    }

    pub fn arena_bytes(&self) -> usize {
        self.arena.len()
    }

    /// The size is doubled, because a growing vector has its old and its new allocation at once.
    pub fn footprint(&self) -> usize {
        if self.largest == 0 { 0 } else { 2 * (self.arena.len() + size_of_val(&self.slots[..])) }
    }

    /// Says whether the tables are so small that prefetching would only cost time.
    pub fn are_cached(shards: &[&Self]) -> bool {
        shards.iter().map(|table| table.footprint()).sum::<usize>() <= 2 * CACHED_BYTES
    }

    pub fn keys(&self) -> usize {
        self.keys
    }

    pub fn largest(&self) -> usize {
        self.largest
    }

    /// Every record's key starts this many bytes into it.
    #[inline]
    pub fn key_offset(&self) -> usize {
        HEADER + 8 * self.words
    }

    /// Returns the rest of the arena, from the start of a record on.
    #[inline]
    pub fn from(&self, at: Ref) -> &[u8] {
        &self.arena[at as usize * ALIGN..]
    }

    #[inline]
    pub fn link(&self, at: Ref) -> u32 {
        u32::from_le_bytes(array(self.from(at), 0))
    }

    #[inline]
    fn size_and_flag(&self, at: Ref) -> u32 {
        u32::from_le_bytes(array(self.from(at), 4))
    }

    #[inline]
    pub fn size(&self, at: Ref) -> usize {
        (self.size_and_flag(at) & !DEAD) as usize
    }

    #[inline]
    pub fn is_dead(&self, at: Ref) -> bool {
        self.size_and_flag(at) & DEAD != 0
    }

    #[inline]
    pub fn word(&self, at: Ref, word: usize) -> u64 {
        u64::from_le_bytes(array(self.from(at), HEADER + 8 * word))
    }

    /// Returns a record without its link and size.
    pub fn body(&self, at: Ref) -> &[u8] {
        &self.from(at)[HEADER..self.size(at)]
    }

    /// Returns a record's key, and the arena after it.
    #[inline]
    pub fn key_and_rest(&self, at: Ref) -> (&[u8], &[u8]) {
        cells::split(&self.from(at)[self.key_offset()..])
    }

    /// Returns the arena from a record's key on, and that key's length.
    #[inline(always)]
    pub fn padded_key(&self, at: Ref) -> (&[u8], usize) {
        let packed = &self.from(at)[self.key_offset()..];
        let (key, end) = cells::read(packed, 0);
        (&packed[end - key.len()..], key.len())
    }

    pub fn after(&self, at: Ref) -> Ref {
        at + (self.size(at) / ALIGN) as Ref
    }

    /// Lists the live records from `start` on, oldest first.
    pub fn live_from(&self, start: Ref) -> impl Iterator<Item = Ref> + '_ {
        let within = |at: Ref| (at < self.end()).then_some(at);
        std::iter::successors(within(start), move |&at| within(self.after(at)))
            .filter(|&at| !self.is_dead(at))
    }

    /// Lists the live records of one key, newest first, down to the address `floor`.
    #[inline]
    pub fn chain(&self, head: Ref, floor: Ref) -> impl Iterator<Item = Ref> + '_ {
        let within = move |at: Ref| (at >= floor).then_some(at);
        std::iter::successors(within(head), move |&at| within(self.link(at)))
            .filter(|&at| !self.is_dead(at))
    }

    /// Lists all records of one key, newest first, with the dead ones.
    pub fn whole_chain(&self, head: Ref) -> impl Iterator<Item = Ref> + '_ {
        let some = |at: Ref| (at != NONE).then_some(at);
        std::iter::successors(some(head), move |&at| some(self.link(at)))
    }

    /// Visits the live records of several keys, each with the number of its head. The chains advance
    /// together, so that their cache misses overlap.
    pub fn walk_chains(&self, heads: &[Ref], mut visit: impl FnMut(usize, Ref)) {
        let mut open: Vec<(usize, Ref)> = heads.iter().copied().enumerate().collect();
        while !open.is_empty() {
            open.retain_mut(|(number, at)| {
                if *at != NONE {
                    if !self.is_dead(*at) {
                        visit(*number, *at);
                    }
                    *at = self.link(*at);
                    self.prefetch_record(*at);
                }
                *at != NONE
            });
        }
    }

    /// Returns the numbers of the heads whose keys have more than `count` records, dead or alive.
    pub fn longer_than(&self, heads: &[Ref], count: usize) -> Vec<usize> {
        let mut open = Vec::from_iter(heads.iter().copied().enumerate().filter(|it| it.1 != NONE));
        for _ in 0..count {
            open.retain_mut(|(_, at)| {
                *at = self.link(*at);
                self.prefetch_record(*at);
                *at != NONE
            });
        }
        open.into_iter().map(|(number, _)| number).collect()
    }

    fn overwrite(&mut self, at: Ref, offset: usize, bytes: &[u8]) {
        self.arena[at as usize * ALIGN + offset..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn mark_dead(&mut self, at: Ref) {
        self.overwrite(at, 4, &(self.size_and_flag(at) | DEAD).to_le_bytes());
    }

    pub fn set_word(&mut self, at: Ref, word: usize, value: u64) {
        self.overwrite(at, HEADER + 8 * word, &value.to_le_bytes());
    }

    /// Makes room for `keys` more keys.
    pub fn reserve(&mut self, keys: usize) {
        let wanted = (2 * (self.keys + keys)).next_power_of_two().min(1 << 31);
        if wanted <= self.slots.len() {
            return;
        }
        self.shift = 32 - wanted.trailing_zeros();
        let old = std::mem::replace(&mut self.slots, vec![0; wanted]);
        for slot in old.into_iter().filter(|&slot| slot != 0) {
            let mut index = self.home((slot >> 32) as u32);
            while self.slots[index] != 0 {
                index = (index + 1) & (wanted - 1);
            }
            self.slots[index] = slot;
        }
    }

    /// Makes room for records of this many bytes in all.
    pub fn reserve_bytes(&mut self, bytes: usize) {
        self.arena.reserve(bytes + bytes / 8);
    }

    #[inline]
    fn home(&self, tag: u32) -> usize {
        (tag >> self.shift) as usize & !(BUCKET - 1)
    }

    /// Returns the first record whose tag matches `hash`. Its key has yet to be compared.
    #[inline(always)]
    fn likely(&self, hash: u64) -> Ref {
        let tag = (hash >> 32) as u32;
        let bucket = &self.slots[self.home(tag)..][..BUCKET];
        let pick =
            |at, &slot: &u64| select_unpredictable((slot >> 32) as u32 == tag, slot as Ref, at);
        let at = bucket.iter().rev().fold(NONE, pick);
        if (at == NONE) & (bucket[BUCKET - 1] != 0) { self.search(hash, |_| true).head } else { at }
    }

    /// Finds the first slot for `hash` that is empty, or whose tag agrees and whose record `accept`
    /// takes.
    #[inline(always)]
    fn search(&self, hash: u64, accept: impl Fn(Ref) -> bool) -> Slot {
        let tag = (hash >> 32) as u32;
        let mut index = self.home(tag);
        loop {
            let slot = self.slots[index];
            if slot == 0 || (slot >> 32) as u32 == tag && accept(slot as Ref) {
                return Slot { index, tag, head: slot as Ref };
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
    }

    /// `key` may run on past `len`, which makes the comparison faster.
    #[inline(always)]
    fn has_key(&self, at: Ref, key: &[u8], len: usize) -> bool {
        let stored = &self.from(at)[self.key_offset()..];
        if let (0..16, Some(stored), Some(key)) = (len, stored.first_chunk(), key.first_chunk()) {
            let packed = u128::from_le_bytes(*key) << 8 | (len as u128 + 1);
            return (packed ^ u128::from_le_bytes(*stored)) & cells::short_mask(len) == 0;
        }
        cells::split(stored).0 == &key[..len]
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, key: &[u8], len: usize) -> Slot {
        self.search(hash, |at| self.has_key(at, key, len))
    }

    #[inline(always)]
    pub fn find_row(&self, keys: &Keys, row: usize) -> Slot {
        let span = keys.text.spans()[row];
        self.find(keys.hashes[row], &keys.text.block().padded()[span.start()..], span.len())
    }

    /// A loop that inserts rows calls this at each `row`, to prefetch what later rows will touch.
    #[inline(always)]
    pub fn prefetch_after(&self, row: usize, hash_of: impl Fn(usize) -> Option<u64>) {
        if row == 0 {
            (0..2 * LOOKAHEAD).map_while(&hash_of).for_each(|hash| self.prefetch_slot(hash));
        }
        if let Some(hash) = hash_of(row + 2 * LOOKAHEAD) {
            self.prefetch_slot(hash);
        }
        if let Some(hash) = hash_of(row + LOOKAHEAD) {
            self.prefetch_record(self.likely(hash));
        }
    }

    #[inline(always)]
    fn prefetch_slot(&self, hash: u64) {
        prefetch(&self.slots, self.home((hash >> 32) as u32));
    }

    /// Adds a record and makes it the head of its key. `write_body` appends words, key and the rest.
    #[inline(always)]
    pub fn push(
        &mut self,
        slot: Slot,
        link: u32,
        write_body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Ref, OpError> {
        let at = self.append(link, write_body)?;
        self.set_head(slot, at);
        Ok(at)
    }

    /// Adds a record that no lookup finds, unless [`HashTable::link_in`] is called for it.
    #[inline(always)]
    pub fn append(
        &mut self,
        link: u32,
        write_body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Ref, OpError> {
        let (at, start) = (self.end(), self.arena.len());
        if self.arena.capacity() - start < 2 * self.largest + 64 {
            self.grow_arena();
        }
        self.arena.extend_from_slice(&u64::from(link).to_le_bytes());
        write_body(&mut self.arena);
        let end = self.arena.len().next_multiple_of(ALIGN);
        self.arena.extend_from_slice(&[0; ALIGN]);
        self.arena.truncate(end);
        if end / ALIGN > Ref::MAX as usize || end - start >= DEAD as usize {
            return Err(OpError::TableFull);
        }
        self.overwrite(at, 4, &((end - start) as u32).to_le_bytes());
        self.largest = self.largest.max(end - start);
        Ok(at)
    }

    /// Growing copies the arena to fresh pages, while room that is never touched costs nothing. So a
    /// large arena grows in few steps. If the system refuses that much, it grows as any vector does.
    #[cold]
    fn grow_arena(&mut self) {
        if self.arena.len() > CACHED_BYTES {
            _ = self.arena.try_reserve((15 * self.arena.len()).min(1 << 30));
        }
    }

    /// Makes an appended record the head of its key. No later record may be that key's head.
    pub fn link_in(&mut self, slot: Slot, at: Ref) {
        self.overwrite(at, 0, &slot.head.to_le_bytes());
        self.set_head(slot, at);
    }

    #[inline(always)]
    fn set_head(&mut self, slot: Slot, at: Ref) {
        self.bloom.clear();
        self.keys += usize::from(slot.head == NONE);
        self.slots[slot.index] = u64::from(slot.tag) << 32 | u64::from(at);
    }

    /// Appends a row's key to a record. A null key is stored as the empty one.
    #[inline(always)]
    pub fn write_key(out: &mut Vec<u8>, keys: &Keys, row: usize) {
        let span = keys.text.spans()[row];
        cells::pack_text(out, keys.text.block().padded(), Span::new(span.start(), span.len()));
    }

    /// Finds the newest record of each key, in the shard that owns the key.
    pub fn lookup(shards: &[&Self], keys: &Keys) -> Vec<Hit> {
        if let Some(filters) =
            shards.iter().map(|table| table.bloom.bits()).collect::<Option<Vec<_>>>()
        {
            return Self::lookup_filtered(shards, &filters, keys);
        }
        let hits = Self::lookup_all(shards, keys);
        let misses = hits.iter().filter(|hit| hit.at == NONE).count();
        if misses > hits.len() / 4 * 3 {
            let share = misses.div_ceil(shards.len());
            shards.iter().for_each(|table| table.bloom.note_misses(share, &table.slots));
        }
        hits
    }

    fn misses(shards: &[&Self], hashes: &[u64]) -> Vec<Hit> {
        let miss = |&hash: &u64| Hit { shard: owner(hash, shards.len()) as u32, at: NONE };
        hashes.iter().map(miss).collect()
    }

    fn lookup_filtered(shards: &[&Self], filters: &[&Bits], keys: &Keys) -> Vec<Hit> {
        let mut hits = Self::misses(shards, &keys.hashes);
        let may_hit = |row: usize| filters[hits[row].shard as usize].may_have(keys.hashes[row]);
        let rows = keep(0..keys.len() as u32, may_hit);
        for (&row, hit) in rows.iter().zip(Self::lookup_all(shards, &keys.take(&rows))) {
            hits[row as usize] = hit;
        }
        hits
    }

    /// The lookup is pipelined to hide cache misses: it prefetches one row's slot and an earlier
    /// row's record, and compares the key of a yet earlier row.
    fn lookup_all(shards: &[&Self], keys: &Keys) -> Vec<Hit> {
        if Self::are_cached(shards) {
            return Self::lookup_cached(shards, keys);
        }
        let (hashes, confirm) = (&keys.hashes[..], Self::confirmer(shards, keys));
        let mut hits = Self::misses(shards, hashes);
        for ahead in 0..hits.len() + 2 * LOOKAHEAD {
            if let Some(hit) = hits.get(ahead) {
                shards[hit.shard as usize].prefetch_slot(hashes[ahead]);
            }
            let row = ahead.wrapping_sub(LOOKAHEAD);
            if let Some(hit) = hits.get_mut(row) {
                let table = shards[hit.shard as usize];
                hit.at = table.likely(hashes[row]);
                table.prefetch_record(hit.at);
            }
            let row = ahead.wrapping_sub(2 * LOOKAHEAD);
            if let Some(hit) = hits.get_mut(row) {
                confirm(hit, row);
            }
        }
        hits
    }

    /// The processor overlaps more rows in two short loops than in one long loop.
    fn lookup_cached(shards: &[&Self], keys: &Keys) -> Vec<Hit> {
        let likely = |&hash: &u64| {
            let shard = owner(hash, shards.len());
            Hit { shard: shard as u32, at: shards[shard].likely(hash) }
        };
        let mut hits: Vec<Hit> = match shards {
            [only] => {
                keys.hashes.iter().map(|&hash| Hit { shard: 0, at: only.likely(hash) }).collect()
            }
            _ => keys.hashes.iter().map(likely).collect(),
        };
        let confirm = Self::confirmer(shards, keys);
        if hits.iter().filter(|hit| hit.at == NONE).count() <= hits.len() / 32 {
            hits.iter_mut().enumerate().for_each(|(row, hit)| confirm(hit, row));
        } else {
            // A branch on whether each row has a record would often be mispredicted.
            let rows = keep(0..hits.len() as u32, |row| hits[row].at != NONE);
            rows.into_iter().for_each(|row| confirm(&mut hits[row as usize], row as usize));
        }
        hits
    }

    /// Returns a function that compares a row's key with its likely record, and searches on if they
    /// differ.
    #[inline(always)]
    fn confirmer(shards: &[&Self], keys: &Keys) -> impl Fn(&mut Hit, usize) {
        let (block, spans) = (keys.text.block().padded(), &keys.text.spans()[..keys.len()]);
        #[inline(always)]
        move |hit, row| {
            let (table, span) = (shards[hit.shard as usize], spans[row]);
            if hit.at != NONE && !table.has_key(hit.at, &block[span.start()..], span.len()) {
                hit.at = table.find_colliding(keys, row);
            }
        }
    }

    #[cold]
    fn find_colliding(&self, keys: &Keys, row: usize) -> Ref {
        self.find_row(keys, row).head
    }

    /// Prefetches the cache lines in which a record may lie, up to three.
    #[inline(always)]
    pub fn prefetch_record(&self, at: Ref) {
        prefetch(&self.arena, at as usize * ALIGN);
        prefetch(&self.arena, at as usize * ALIGN + self.largest.min(64).saturating_sub(1));
        if self.largest > 64 {
            prefetch(&self.arena, at as usize * ALIGN + self.largest.min(128) - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_bloom_filter_hides_no_key_not_even_one_that_came_after_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tables, mut known, mut filtered) =
            ([HashTable::new(0), HashTable::new(0)], HashMap::new(), 0);
        for _ in 0..300 {
            let (is_insert, rows) = (rng.u8(..10) == 0, rng.usize(..2000));
            let numbers: Vec<u32> = (0..rows).map(|_| rng.u32(..20_000)).collect();
            let keys = Keys::from_text(numbers.iter().map(|it| Some(it.to_string())).collect());
            for (row, number) in numbers.iter().enumerate().take(if is_insert { 50 } else { 0 }) {
                let table = &mut tables[owner(keys.hashes[row], 2)];
                table.reserve(1);
                let slot = table.find_row(&keys, row);
                let at = table.push(slot, slot.head, |out| HashTable::write_key(out, &keys, row));
                known.insert(*number, at.unwrap());
            }
            filtered += usize::from(tables.iter().all(|table| table.bloom.bits().is_some()));
            for (hit, number) in HashTable::lookup(&tables.each_ref(), &keys).iter().zip(&numbers) {
                assert_eq!(hit.at, known.get(number).copied().unwrap_or(NONE));
            }
        }
        assert!(filtered > 50);
    }

    #[test]
    fn keys_whose_hashes_collide_are_told_apart() {
        let long = "x".repeat(300);
        let names = ["a", "ab", "", "fifteen-bytes..", "sixteen-bytes...", &long, "absent"];
        let mut keys = Keys::from_text(names.iter().map(Some).collect());
        keys.hashes.fill(u64::MAX);
        let mut table = HashTable::new(0);
        table.reserve(names.len());
        let mut expected: Vec<Ref> = (0..names.len() - 1)
            .map(|row| {
                let slot = table.find_row(&keys, row);
                table.push(slot, slot.head, |out| HashTable::write_key(out, &keys, row)).unwrap()
            })
            .collect();
        expected.push(NONE);
        for keys_to_come in [1000, CACHED_BYTES] {
            table.reserve(keys_to_come);
            let found = HashTable::lookup(&[&table], &keys);
            assert_eq!(Vec::from_iter(found.iter().map(|hit| hit.at)), expected);
        }
    }
}
