//! Finds the stored row that a retraction takes back.
//!
//! The row is looked for along its key's chain. A store whose chains prove long gets an index by
//! position, so that a retraction never costs as much as its key's history.

use super::{HashTable, Hit, NONE, Ref, Store};
use crate::data::Batch;
use crate::ops::shared::keys::Keyed;

/// A search follows this many links before it turns to the index.
const LONGEST_WALK: usize = 64;

impl Store {
    /// Removes the rows of earlier epochs that have the key and the position of one of these.
    /// Returns each one's address, at which it can be read until the next save, or else [`NONE`].
    pub fn retract(&mut self, Keyed { batch, keys }: &Keyed) -> Vec<Ref> {
        let heads = HashTable::lookup(&[&self.table], keys).into_iter().enumerate();
        let remove = |(row, head): (usize, Hit)| {
            let found = self.find_saved(head.at, batch, row);
            found.inspect(|&at| self.remove(at)).unwrap_or(NONE)
        };
        heads.map(remove).collect()
    }

    fn find_saved(&mut self, head: Ref, batch: &Batch, row: usize) -> Option<Ref> {
        let position = || batch.position(row);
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
