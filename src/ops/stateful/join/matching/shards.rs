//! Every worker's right rows, as one prober sees them during an epoch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;

use super::order::Orders;
use super::shard::Shard;
use crate::data::Batch;
use crate::ops::shared::keys::Keys;
use crate::ops::shared::state::{HashTable, Hit, NONE, Ref, Store};

pub struct Shards {
    shards: Vec<Arc<Shard>>,
    /// This worker was the first to match these rows, which are listed by owner.
    marked: Vec<Vec<Ref>>,
    pub orders: Orders,
    /// Each key and floor has its number of rows cached here, with its shared count of pairs.
    sizes: HashMap<(Hit, Ref), (u64, Arc<AtomicU64>)>,
}

impl Shards {
    pub fn new(shards: Vec<Arc<Shard>>) -> Self {
        Self {
            marked: vec![Vec::new(); shards.len()],
            shards,
            orders: Orders::default(),
            sizes: HashMap::default(),
        }
    }

    /// The handles outlast a borrow of `self`. Drop them before [`Shards::into_marked`].
    pub fn all(&self) -> Vec<Arc<Shard>> {
        self.shards.clone()
    }

    pub fn store(&self, shard: u32) -> &Store {
        &self.shards[shard as usize].rows
    }

    pub fn stores(&self) -> impl Iterator<Item = &Store> {
        self.shards.iter().map(|shard| &shard.rows)
    }

    /// Uses the borrowed rows as the shard of every owner outside `present`.
    pub fn use_borrowed(&mut self, present: std::ops::Range<usize>, borrowed: &Arc<Shard>) {
        for owner in (0..self.shards.len()).filter(|owner| !present.contains(owner)) {
            self.shards[owner] = borrowed.clone();
        }
    }

    pub fn lookup(&self, keys: &Keys) -> Vec<Hit> {
        let tables: Vec<&HashTable> = self.shards.iter().map(|shard| shard.rows.table()).collect();
        HashTable::lookup(&tables, keys)
    }

    pub fn read(&self, hits: &[Hit]) -> Batch {
        let stores: Vec<&Store> = self.shards.iter().map(|shard| &shard.rows).collect();
        Store::read_across(&stores, hits)
    }

    pub fn is_marked(&self, hit: Hit) -> bool {
        self.shards[hit.shard as usize].rows.is_marked(hit.at)
    }

    /// Returns false if the row was marked already.
    #[inline]
    pub fn mark(&mut self, hit: Hit) -> bool {
        let is_first = self.shards[hit.shard as usize].rows.mark(hit.at);
        if is_first {
            self.marked[hit.shard as usize].push(hit.at);
        }
        is_first
    }

    /// Counts the pairs that `left_rows` will make with a key's rows, or with its fresh ones.
    /// Returns their number, and the key's total so far. A key with at most `few` rows gets no total.
    #[inline]
    pub fn count_pairs(
        &mut self,
        head: Hit,
        only_fresh: bool,
        left_rows: u64,
        few: usize,
    ) -> (u64, u64) {
        let shard = &self.shards[head.shard as usize];
        let floor = if only_fresh { shard.rows.fresh_from() } else { HashTable::FIRST };
        if shard.rows.table().whole_chain(head.at).nth(few).is_none_or(|at| at < floor) {
            return (left_rows, 0);
        }
        let (size, total) = self.sizes.entry((head, floor)).or_insert_with(|| {
            let size = shard.rows.table().chain(head.at, floor).count() as u64;
            (size, shard.pairs_of(head.at))
        });
        let pairs = *size * left_rows;
        (pairs, total.fetch_add(pairs, Relaxed) + pairs)
    }

    /// Counts pairs of a join without a key, whose right rows are all in the shard of `hit`. Returns
    /// the total of all workers so far. A single right row multiplies nothing, and has no total.
    pub fn count_passed(&self, hit: Hit, pairs: usize) -> u64 {
        let shard = &self.shards[hit.shard as usize];
        let pairs = if shard.rows.is_unique() { 0 } else { pairs as u64 };
        shard.pairs_of(NONE).fetch_add(pairs, Relaxed) + pairs
    }

    pub fn into_marked(self) -> Vec<Vec<Ref>> {
        self.marked
    }
}
