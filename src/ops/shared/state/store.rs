//! Stores rows by key, and tracks whether each has matched and when it expires. A store remembers
//! its changes since the last save, so that a commit costs only what changed.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::position_index::PositionIndex;
use super::{HashTable, Hit, Layout, NONE, Ref};
use crate::data::{Batch, Micros, Specials};
use crate::ops::shared::batching::{BATCH_BYTES, BATCH_ROWS};
use crate::ops::shared::error::OpError;
use crate::ops::shared::keys::{self, Keyed, Keys};

/// Says which rows are kept when several have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    All,
    Latest,
    Earliest,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Lifetime {
    /// A row that has not matched expires after this time.
    pub wait: Option<Micros>,
    /// Any row expires after this time.
    pub keep: Option<Micros>,
}

/// A store keeps its id for as long as its rows keep their addresses.
#[derive(Clone, Debug, Default)]
pub struct StoreId(Arc<()>);

impl PartialEq for StoreId {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Debug)]
pub struct Store {
    id: StoreId,
    pub(super) layout: Layout,
    pub(super) lifetime: Lifetime,
    pub(super) table: HashTable,
    pub(super) lacks: Vec<Specials>,
    /// Each address has a bit that says whether its row has matched. The bits are atomic, since any
    /// worker may probe.
    marks: Vec<AtomicU64>,
    live: usize,
    live_marked: usize,
    dead_bytes: usize,
    pub(super) dead_fresh_bytes: usize,
    /// The records from this address on were added since the last save.
    pub(super) fresh_from: Ref,
    /// These rows were removed or marked since the last save.
    pub(super) removed: Vec<Ref>,
    pub(super) marked: Vec<Ref>,
    /// Replicas have the rows up to this address, and have yet to hear that the listed ones were
    /// removed.
    pub(super) replicated: Option<(Ref, Vec<Ref>)>,
    /// Records lie in order of arrival, so no row before these cursors can still expire.
    wait_cursor: Ref,
    keep_cursor: Ref,
    pub(super) by_position: PositionIndex,
    /// The rows from this address on were appended, and are not in the table's index yet.
    unindexed_from: Option<Ref>,
}

impl Store {
    pub fn new(layout: Layout, lifetime: Lifetime) -> Self {
        Self {
            id: StoreId::default(),
            table: HashTable::new(layout.words()),
            lacks: vec![Specials::ALL; layout.columns.len()],
            layout,
            lifetime,
            marks: Vec::new(),
            live: 0,
            live_marked: 0,
            dead_bytes: 0,
            dead_fresh_bytes: 0,
            fresh_from: HashTable::FIRST,
            removed: Vec::new(),
            marked: Vec::new(),
            replicated: None,
            wait_cursor: HashTable::FIRST,
            keep_cursor: HashTable::FIRST,
            by_position: PositionIndex::default(),
            unindexed_from: None,
        }
    }

    #[inline]
    pub fn table(&self) -> &HashTable {
        &self.table
    }

    /// A store that has never had a row has no id.
    pub fn id(&self) -> Option<StoreId> {
        (self.table.end() > HashTable::FIRST).then(|| self.id.clone())
    }

    #[inline]
    pub fn has_dead_rows(&self) -> bool {
        self.dead_bytes > 0
    }

    pub fn footprint(&self) -> usize {
        self.table.footprint() + self.by_position.footprint()
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn len(&self) -> usize {
        self.live
    }

    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub fn unmarked(&self) -> usize {
        self.live - self.live_marked
    }

    pub fn live_bytes(&self) -> usize {
        self.table.arena_bytes() - self.dead_bytes
    }

    /// If every key has exactly one row, a lookup need not follow any chain.
    pub fn is_unique(&self) -> bool {
        self.dead_bytes == 0 && self.live == self.table.keys()
    }

    /// Says whether a key that had rows at the last save has got another.
    pub fn has_grown_keys(&self) -> bool {
        let is_saved = |at: Ref| at != NONE && at < self.fresh_from;
        self.table.live_from(self.fresh_from).any(|at| is_saved(self.table.link(at)))
    }

    pub fn fresh_from(&self) -> Ref {
        self.fresh_from
    }

    /// Adds rows whose keys are not null. Returns each one's address, or [`NONE`] where
    /// `duplicates` kept another row.
    pub fn insert(
        &mut self,
        Keyed { batch, keys }: &Keyed,
        duplicates: Duplicates,
        now: Micros,
    ) -> Result<Vec<Ref>, OpError> {
        self.layout.note_lacks(batch, &mut self.lacks);
        if duplicates != Duplicates::All && self.dead_fresh_bytes > self.live_bytes().max(1 << 20) {
            self.drop_dead_fresh_rows();
        }
        self.table.reserve(batch.rows);
        let mut added = Vec::with_capacity(batch.rows);
        for row in 0..batch.rows {
            self.table.prefetch_after(row, |later| keys.hashes.get(later).copied());
            let slot = self.table.find_row(keys, row);
            let mut link = slot.head;
            if duplicates != Duplicates::All && slot.head != NONE {
                let rival = self.table.chain(slot.head, HashTable::FIRST).next();
                if let Some(rival) = rival {
                    let is_later = self.compare_with_row(rival, batch, row).is_lt();
                    if is_later != (duplicates == Duplicates::Latest) {
                        added.push(NONE);
                        continue;
                    }
                    self.remove(rival);
                }
                link = NONE;
            }
            let layout = &self.layout;
            added
                .push(self.table.push(slot, link, |out| layout.write(out, batch, keys, row, now))?);
            self.live += 1;
        }
        self.grow_marks();
        Ok(added)
    }

    /// Adds rows without indexing them, since most may be removed before anything looks them up.
    /// [`Store::index_appended`] must come before the next insertion.
    pub fn append(&mut self, Keyed { batch, keys }: &Keyed, now: Micros) -> Result<(), OpError> {
        self.layout.note_lacks(batch, &mut self.lacks);
        self.unindexed_from.get_or_insert(self.table.end());
        for row in 0..batch.rows {
            self.table.append(NONE, |out| self.layout.write(out, batch, keys, row, now))?;
        }
        self.live += batch.rows;
        self.grow_marks();
        Ok(())
    }

    pub fn index_appended(&mut self) {
        while let Some(from) = self.unindexed_from {
            let rows = self.one_batch(self.table.live_from(from));
            let keys = self.read_keys(&rows);
            self.table.reserve(rows.len());
            for (row, &at) in rows.iter().enumerate() {
                self.table.prefetch_after(row, |later| keys.hashes.get(later).copied());
                self.table.link_in(self.table.find_row(&keys, row), at);
            }
            self.unindexed_from = rows.last().map(|&last| self.table.after(last));
        }
    }

    /// Adds a record from another table, or from a checkpoint.
    pub(super) fn insert_body(
        &mut self,
        body: &[u8],
        key: &[u8],
        hash: u64,
    ) -> Result<Ref, OpError> {
        self.table.reserve(1);
        let slot = self.table.find(hash, key, key.len());
        let at = self.table.push(slot, slot.head, |out| out.extend_from_slice(body))?;
        self.live += 1;
        self.grow_marks();
        Ok(at)
    }

    fn grow_marks(&mut self) {
        self.marks.resize_with(self.table.end() as usize / 64 + 1, AtomicU64::default);
    }

    /// Removes a row without logging the change, which is all that a replica needs.
    pub(super) fn mark_dead(&mut self, at: Ref) {
        self.table.mark_dead(at);
        self.live -= 1;
        self.dead_bytes += self.table.size(at);
    }

    pub fn remove(&mut self, at: Ref) {
        self.mark_dead(at);
        self.live_marked -= usize::from(self.is_marked(at));
        if let Some((_, left)) = self.replicated.as_mut().filter(|(end, _)| at < *end) {
            left.push(at);
        }
        if at < self.fresh_from {
            self.removed.push(at);
        } else {
            self.dead_fresh_bytes += self.table.size(at);
        }
    }

    /// Removes the rows whose position's first word passes `test`.
    pub fn remove_where(&mut self, test: impl Fn(u64) -> bool) {
        let rows =
            self.table.live_from(HashTable::FIRST).filter(|&at| test(self.table.word(at, 0)));
        Vec::from_iter(rows).into_iter().for_each(|at| self.remove(at));
    }

    /// Lists the rows of earlier epochs that were removed since the last save.
    pub fn removed(&self) -> &[Ref] {
        &self.removed
    }

    /// Lists the rows whose mark was set or cleared since the last save.
    pub fn remarked(&self) -> &[Ref] {
        &self.marked
    }

    #[inline]
    pub fn is_marked(&self, at: Ref) -> bool {
        self.marks
            .get(at as usize / 64)
            .is_some_and(|bits| bits.load(Relaxed) >> (at % 64) & 1 == 1)
    }

    #[inline]
    pub fn prefetch_mark(&self, at: Ref) {
        crate::data::prefetch(&self.marks, at as usize / 64);
    }

    /// Returns true to the first caller only. That caller must see to it that the store's owner
    /// calls [`Store::note_marked`].
    #[inline]
    pub fn mark(&self, at: Ref) -> bool {
        let bit = 1 << (at % 64);
        !self.is_marked(at) && self.marks[at as usize / 64].fetch_or(bit, Relaxed) & bit == 0
    }

    pub fn note_marked(&mut self, at: Ref) {
        self.live_marked += 1;
        if self.layout.has_arrival_time {
            self.marked.push(at);
        }
    }

    pub fn mark_own(&mut self, at: Ref) {
        if self.mark(at) {
            self.note_marked(at);
        }
    }

    pub fn unmark(&mut self, at: Ref) {
        if self.is_marked(at) {
            *self.marks[at as usize / 64].get_mut() &= !(1 << (at % 64));
            self.live_marked -= 1;
            self.marked.push(at);
        }
    }

    pub fn position(&self, at: Ref) -> impl Iterator<Item = u64> + '_ {
        (0..self.layout.position_words).map(move |word| self.table.word(at, word))
    }

    fn compare_with_row(&self, at: Ref, batch: &Batch, row: usize) -> Ordering {
        self.position(at).cmp(batch.position(row))
    }

    pub fn sort_by_position(&self, rows: &mut [Ref]) {
        let mut ranked: SmallVec<[(u64, Ref); 16]> =
            rows.iter().map(|&at| (self.table.word(at, 0), at)).collect();
        ranked
            .sort_by(|a, b| a.0.cmp(&b.0).then_with(|| self.position(a.1).cmp(self.position(b.1))));
        rows.iter_mut().zip(ranked).for_each(|(row, (_, at))| *row = at);
    }

    pub fn arrived_at(&self, at: Ref) -> Micros {
        self.table.word(at, self.layout.position_words) as Micros
    }

    /// Takes as many of `rows` as fit in one batch.
    pub fn one_batch(&self, rows: impl Iterator<Item = Ref>) -> Vec<Ref> {
        let mut bytes = 0;
        let mut batch = Vec::new();
        for at in rows {
            batch.push(at);
            bytes += self.table.size(at);
            if batch.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                break;
            }
        }
        batch
    }

    pub fn read(&self, rows: &[Ref]) -> Keyed {
        let (batch, keys) = self.layout.read(&[&self.table], &own_hits(rows), &self.lacks);
        Keyed { batch, keys: Keys::from_text(keys) }
    }

    pub fn read_batch(&self, rows: &[Ref]) -> Batch {
        Self::read_across(&[self], &own_hits(rows))
    }

    pub fn read_keys(&self, rows: &[Ref]) -> Keys {
        Keys::from_text(rows.iter().map(|&at| Some(self.table.key_and_rest(at).0)).collect())
    }

    pub fn read_across(shards: &[&Self], hits: &[Hit]) -> Batch {
        let tables: Vec<&HashTable> = shards.iter().map(|shard| &shard.table).collect();
        let lacks_in_all =
            |column| shards.iter().fold(Specials::ALL, |all, shard| all & shard.lacks[column]);
        let lacks: Vec<Specials> = (0..shards[0].lacks.len()).map(lacks_in_all).collect();
        shards[0].layout.read(&tables, hits, &lacks).0
    }

    /// Returns the earliest deadline, and its row.
    fn next_expiry(&mut self) -> Option<(Micros, Ref)> {
        let waiting = self.lifetime.wait.and_then(|wait| {
            let oldest = self.table.live_from(self.wait_cursor).find(|&at| !self.is_marked(at));
            self.wait_cursor = oldest.unwrap_or(self.table.end());
            oldest.map(|at| (self.arrived_at(at).saturating_add(wait), at))
        });
        let kept = self.lifetime.keep.and_then(|keep| {
            let oldest = self.table.live_from(self.keep_cursor).next();
            self.keep_cursor = oldest.unwrap_or(self.table.end());
            oldest.map(|at| (self.arrived_at(at).saturating_add(keep), at))
        });
        waiting.into_iter().chain(kept).min()
    }

    pub fn next_deadline(&mut self) -> Option<Micros> {
        self.next_expiry().map(|(deadline, _)| deadline)
    }

    /// Removes rows whose time is up, and returns a batch of those that never matched. They can be
    /// read until the next save. An empty answer means that nothing more is due.
    pub fn expire(&mut self, horizon: Micros) -> Vec<Ref> {
        let (mut unmatched, mut bytes) = (Vec::new(), 0);
        while unmatched.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some((_, at)) = self.next_expiry().filter(|&(due, _)| due <= horizon) else {
                break;
            };
            if !self.is_marked(at) {
                unmatched.push(at);
                bytes += self.table.size(at);
            }
            self.remove(at);
        }
        unmatched
    }

    pub(super) fn is_mostly_dead(&self) -> bool {
        self.dead_bytes > self.live_bytes().max(1 << 16)
    }

    /// Copies the live rows to a new table, in order of arrival. Every address changes.
    pub(super) fn rebuild(&mut self) {
        let mut rows = Vec::with_capacity(self.live);
        rows.extend(self.table.live_from(HashTable::FIRST).map(|at| (self.arrived_at(at), at)));
        rows.sort_unstable();
        let mut rebuilt = Self { live: self.live, lacks: self.lacks.clone(), ..self.emptied() };
        rebuilt.table.reserve_bytes(self.live_bytes());
        for (_, row) in rows {
            let added = rebuilt.table.append(NONE, |out| out.extend(self.table.body(row)));
            let at = added.expect("the rows fitted in the other table");
            if self.is_marked(row) {
                rebuilt.grow_marks();
                rebuilt.mark_own(at);
            }
        }
        rebuilt.grow_marks();
        rebuilt.unindexed_from = Some(HashTable::FIRST);
        *self = rebuilt;
        self.index_appended();
    }

    /// Frees the rows that were both added and removed since the last save. Older rows keep their
    /// addresses, so the lists of changes to them stay valid.
    fn drop_dead_fresh_rows(&mut self) {
        let mut kept = self.emptied();
        while kept.table.end() < self.fresh_from {
            let at = kept.copy(self, kept.table.end());
            if self.table.is_dead(at) {
                kept.remove(at);
            }
        }
        self.table.live_from(self.fresh_from).for_each(|at| _ = kept.copy(self, at));
        kept.marked.retain(|&at| at >= self.fresh_from);
        kept.marked.extend(self.marked.iter().filter(|&&at| at < self.fresh_from));
        let (fresh_from, removed) = (self.fresh_from, std::mem::take(&mut self.removed));
        *self = Self { fresh_from, removed, dead_fresh_bytes: 0, ..kept };
    }

    /// Returns an empty store with the same layout and lifetime.
    pub fn emptied(&self) -> Self {
        Self::new(self.layout.clone(), self.lifetime)
    }

    /// Adds a row of another store of the same kind, with its mark.
    pub fn copy(&mut self, from: &Self, row: Ref) -> Ref {
        self.lacks.iter_mut().zip(&from.lacks).for_each(|(own, &other)| *own = *own & other);
        let key = from.table.key_and_rest(row).0;
        let added = self.insert_body(from.table.body(row), key, keys::hash(key));
        let at = added.expect("the rows fitted in the other table");
        if from.is_marked(row) {
            self.mark_own(at);
        }
        at
    }

    pub fn hash(&self, at: Ref) -> u64 {
        keys::hash(self.table.key_and_rest(at).0)
    }

    /// Lists the live rows from the address `from` on, a batch at a time.
    pub fn batches(&self, from: Ref) -> impl Iterator<Item = Vec<Ref>> {
        let mut rows = self.table.live_from(from);
        std::iter::from_fn(move || Some(self.one_batch(&mut rows)).filter(|rows| !rows.is_empty()))
    }
}

fn own_hits(rows: &[Ref]) -> Vec<Hit> {
    rows.iter().map(|&at| Hit { shard: 0, at }).collect()
}
