//! Finds the stored row that a retraction takes back.
//!
//! The row is looked for along its key's chain. A store whose chains prove long gets an index by
//! position, so that a retraction never costs as much as its key's history.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;

use super::{HashTable, NONE, Ref, Store};
use crate::data::Batch;
use crate::ops::shared::keys::Keyed;

/// A search follows this many links before it turns to the index.
const LONGEST_WALK: usize = 64;

#[derive(Debug, Default)]
pub struct PositionIndex {
    /// This maps the hash of a position to the newest row that has it.
    rows: HashMap<u64, Ref>,
    /// The rows before this address are in the index.
    end: Ref,
}

impl PositionIndex {
    pub fn footprint(&self) -> usize {
        2 * self.rows.capacity() * size_of::<(u64, Ref)>()
    }

    fn hash(&self, position: impl Iterator<Item = u64>) -> u64 {
        let mut hasher = self.rows.hasher().build_hasher();
        position.for_each(|word| word.hash(&mut hasher));
        hasher.finish()
    }
}

impl Store {
    /// Removes the rows of earlier epochs that have the key and the position of one of these.
    /// Returns each one's address, at which it can be read until the next save, or else [`NONE`].
    pub fn retract(&mut self, Keyed { batch, keys }: &Keyed) -> Vec<Ref> {
        let heads = HashTable::lookup(&[&self.table], keys).into_iter().enumerate();
        let remove = |(row, head): (usize, super::Hit)| {
            let found = self.find_saved(head.at, batch, row);
            found.inspect(|&at| self.remove(at)).unwrap_or(NONE)
        };
        heads.map(remove).collect()
    }

    fn find_saved(&mut self, head: Ref, batch: &Batch, row: usize) -> Option<Ref> {
        let position = || batch.positions.iter().map(|words| words[row]);
        let is_wanted = |store: &Self, at: Ref| {
            at < store.fresh_from && !store.table.is_dead(at) && store.position(at).eq(position())
        };
        for (walked, at) in self.table.whole_chain(head).enumerate() {
            if is_wanted(self, at) {
                return Some(at);
            } else if walked == LONGEST_WALK {
                break;
            }
        }
        self.table.whole_chain(head).nth(LONGEST_WALK)?;
        self.index_saved_rows();
        let at = *self.by_position.rows.get(&self.by_position.hash(position()))?;
        // Two positions may share a hash, and then only the chain can tell.
        match self.position(at).eq(position()) {
            true => is_wanted(self, at).then_some(at),
            false => self.table.whole_chain(head).find(|&at| is_wanted(self, at)),
        }
    }

    fn index_saved_rows(&mut self) {
        let start = self.by_position.end.max(HashTable::FIRST);
        for at in self.table.live_from(start).take_while(|&at| at < self.fresh_from) {
            let hash = self.by_position.hash(self.position(at));
            self.by_position.rows.insert(hash, at);
        }
        self.by_position.end = self.fresh_from;
    }
}
