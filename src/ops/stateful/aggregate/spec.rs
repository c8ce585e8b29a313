//! What an aggregate is asked to do.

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
    /// How its input rows are spilled.
    pub input: Layout,
    pub streaming: bool,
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

    /// By worker: those of `keys` that it owns.
    pub(super) fn by_owner(&self, keys: &Keys, workers: usize) -> Vec<Vec<u32>> {
        let mut owned = vec![Vec::new(); workers];
        (0..).zip(self.owners(keys, workers)).for_each(|(key, owner)| owned[owner].push(key));
        owned
    }

    /// The call whose states serve this one.
    pub(super) fn state_of(&self, call: usize) -> usize {
        self.calls[call].shares().unwrap_or(call)
    }

    pub(super) fn accumulators(&self) -> Vec<Box<dyn Accumulator>> {
        self.calls.iter().map(Call::accumulator).collect()
    }
}
