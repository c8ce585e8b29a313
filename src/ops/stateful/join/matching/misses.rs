//! Explains why most rows of a `run` found no partner, by looking for near misses in a sample of
//! their keys.

use super::shards::Shards;
use crate::data::Counts;
use crate::ops::operator::Emit;
use crate::ops::shared::keys::Keys;
use crate::ops::shared::near_miss;
use crate::ops::shared::state::HashTable;
use crate::ops::shared::unmatched_keys::{BUCKETS, RowSummary, Tally, UnmatchedKeys};
use crate::ops::stateful::join::spec::JoinSpec;

const SAMPLE_ROWS: usize = 1000;

/// The sample has the keys of one worker's first unmatched rows.
#[derive(Default)]
pub struct UnmatchedSample(Vec<Vec<u8>>);

impl UnmatchedSample {
    pub fn add(&mut self, keys: &Keys, rows: &[u32]) {
        let wanted = rows.iter().take(SAMPLE_ROWS - self.0.len());
        self.0.extend(wanted.filter_map(|&row| keys.text.get(row as usize)).map(Vec::from));
    }

    /// Each worker decides alone: if most rows of a join are unmatched, so are most rows of some
    /// worker.
    pub fn explain(&self, spec: &JoinSpec, right: &Shards, counts: &Counts) -> Option<Emit> {
        let has_sample = !self.0.is_empty() && !spec.key_types.is_empty();
        if spec.streaming || !has_sample || 2 * counts.unmatched <= counts.rows_in {
            return None;
        }
        let types = &spec.key_types;
        let only = self.0.iter().map(|key| near_miss::loose_hash(key, types)).collect();
        let mut keys_seen = UnmatchedKeys::new(types, Some(&only));
        for (key, position) in self.0.iter().zip(0..) {
            keys_seen.add(key, RowSummary { count: 1, arrived_at: 0, position });
        }
        let shards = right.all();
        let tables = shards.iter().map(|shard| shard.rows.table());
        let others = tables
            .flat_map(|table| table.live_from(HashTable::FIRST).map(|at| table.key_and_rest(at).0));
        let mut others = others.peekable();
        let stranger = others.peek().map(|key| key.to_vec());
        others.for_each(|key| keys_seen.add_other(key));

        let Tally { mut misses, oldest, .. } = Tally::new(&[keys_seen], 0..BUCKETS, 1);
        let alone = oldest.into_iter().find(|group| group.partner.is_none());
        misses.strangers = alone.zip(stranger).map(|(own, other)| [own.key, other]);
        Some(Emit::Misses(Box::new(misses)))
    }
}
