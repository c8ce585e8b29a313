//! The plan's description of an aggregate, which its combiners and reducers share.

use crate::data::{Micros, Type};
use crate::ops::accumulate::{Accumulator, Call};
use crate::ops::custom::Placement;
use crate::ops::shared::keys::{Keys, owner};
use crate::ops::shared::state::Layout;

#[derive(Debug)]
pub struct AggregateSpec {
    pub node: usize,
    pub key_types: Vec<Type>,
    pub calls: Vec<Call>,
    pub position_words: usize,
    /// Input rows are packed and spilled in this layout.
    pub input: Layout,
    pub streaming: bool,
    /// The input is a table, so the calls are those of [`Call::signed`].
    pub retracts: bool,
    pub keep: Option<Micros>,
    pub placement: Option<Placement>,
}

impl AggregateSpec {
    pub(super) fn owners(&self, keys: &Keys, workers: usize) -> Vec<usize> {
        match &self.placement {
            Some(placement) => placement.owners(keys, &self.key_types, workers),
            None => keys.hashes.iter().map(|&hash| owner(hash, workers)).collect(),
        }
    }

    /// Returns, for each worker, the indexes of the keys that it owns.
    pub(super) fn by_owner(&self, keys: &Keys, workers: usize) -> Vec<Vec<u32>> {
        let mut owned = vec![Vec::new(); workers];
        (0..).zip(self.owners(keys, workers)).for_each(|(key, owner)| owned[owner].push(key));
        owned
    }

    /// Returns the call whose accumulator stores the states of `call`.
    pub(super) fn state_of(&self, call: usize) -> usize {
        self.calls[call].shares().unwrap_or(call)
    }

    /// Gives the numbers of the calls that track the key columns' forms over a table. The calls before
    /// them are those that the topology has.
    pub(super) fn form_calls(&self) -> std::ops::Range<usize> {
        let end = self.calls.len() - usize::from(self.retracts);
        end - if self.retracts { self.key_types.len() } else { 0 }..end
    }

    pub(super) fn accumulators(&self) -> Vec<Box<dyn Accumulator>> {
        self.calls.iter().map(Call::accumulator).collect()
    }
}
