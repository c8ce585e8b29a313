//! Folds rows into partial aggregates before the shuffle. When keys hardly repeat, the rows bypass
//! the table, since folding them would save nothing.

use std::sync::Arc;

use super::group_cache::GroupCache;
use super::groups::{Groups, HeldRows};
use super::message::CombinerMessage;
use super::packer::Packer;
use super::spec::AggregateSpec;
use crate::ops::operator::{Message, OpError, Port, Worker};
use crate::ops::shared::keys::Keyed;
use crate::ops::stateless::project::Unkeyed;
use crate::ops::stateless::shuffle;

/// The table is flushed at this size, which keeps it in the cache.
const MAX_GROUPS: usize = 1 << 16;
/// After a table that did not halve its rows, this many rows bypass the combiner.
const BYPASS_ROWS: usize = 64 * MAX_GROUPS;

/// Rows are packed if all groups together would exceed this size, and so outgrow the shared cache.
const PACKED_BYTES: usize = 32 << 20;

/// A function such as `arg_max` gets up to this many batches at once, so that few of their rows win.
const HELD_BATCHES: usize = 12;

pub struct Combiner {
    spec: Arc<AggregateSpec>,
    workers: usize,
    groups: Groups,
    cache: GroupCache,
    held: Vec<HeldRows>,
    rows_folded: usize,
    bypass_rows: usize,
    /// Only a `run` of one process packs rows.
    may_pack: bool,
    /// The packer takes the rows that bypass the table, if their keys are very many.
    packer: Option<Packer>,
}

impl Combiner {
    pub fn new(spec: Arc<AggregateSpec>, worker: Worker) -> Self {
        Self {
            workers: worker.count,
            groups: Groups::new(&spec),
            cache: GroupCache::default(),
            held: Vec::new(),
            may_pack: !spec.streaming && worker.processes == 1,
            packer: None,
            spec,
            rows_folded: 0,
            bypass_rows: 0,
        }
    }

    pub fn push(
        &mut self,
        rows: Unkeyed,
        max_bytes: usize,
        mut send: impl FnMut(usize, Message),
    ) -> Result<(), OpError> {
        if self.bypass_rows > 0 {
            self.bypass(rows.into_keyed(), &mut send);
            // The table is about to need the room.
            if let Some(mut packer) = self.packer.take_if(|_| self.bypass_rows == 0) {
                packer.send_all(send);
            }
            return Ok(());
        }
        self.rows_folded += rows.batch.rows;
        match self.cache.assign(&rows, &mut self.groups)? {
            Some(groups) => self.groups.accumulate(&groups, &rows.batch, Some(&mut self.held)),
            None => self.groups.add(&rows.into_keyed())?,
        }
        let held_bytes: usize = self.held.iter().map(|held| held.rows.weight()).sum();
        if self.held.len() >= HELD_BATCHES || held_bytes + self.groups.bytes() >= max_bytes {
            self.groups.add_held(&mut self.held);
        }
        if self.groups.live() >= MAX_GROUPS || self.groups.bytes() >= max_bytes {
            if self.rows_folded < 2 * self.groups.live() {
                let packs = self.may_pack
                    && max_bytes >= Packer::BYTES
                    && self.bytes_in_all() >= PACKED_BYTES;
                self.packer = packs.then(|| Packer::new(&self.spec, self.workers));
                // A packing bypass lasts longer, because a reducer that gets packed rows merges
                // other groups slowly.
                self.bypass_rows = if packs { 4 * BYPASS_ROWS } else { BYPASS_ROWS };
            }
            self.send_groups(send);
        }
        Ok(())
    }

    /// Estimates the size of all groups from how often keys have repeated, as in the birthday
    /// problem.
    fn bytes_in_all(&self) -> usize {
        let seen = self.groups.live();
        seen * self.groups.bytes() / (2 * (self.rows_folded - seen) + 1)
    }

    fn bypass(&mut self, mut rows: Keyed, send: impl FnMut(usize, Message)) {
        self.bypass_rows = self.bypass_rows.saturating_sub(rows.batch.rows);
        // No row fails from here on.
        rows.batch.raw = None;
        self.groups.drop_plain_key_columns(&mut rows.batch);
        if let Some(packer) = &mut self.packer {
            return packer.push(&rows, send);
        }
        if self.spec.placement.is_none() {
            return shuffle::to_owners(Port::Main, rows, self.workers, send);
        }
        let selections = self.spec.by_owner(&rows.keys, self.workers);
        shuffle::send_selections(Port::Main, rows, selections, send);
    }

    pub fn flush(&mut self, mut send: impl FnMut(usize, Message)) {
        self.packer.take().into_iter().for_each(|mut packer| packer.send_all(&mut send));
        self.send_groups(send);
    }

    fn send_groups(&mut self, mut send: impl FnMut(usize, Message)) {
        if self.groups.live() == 0 {
            return;
        }
        self.groups.add_held(&mut self.held);
        let groups = std::mem::replace(&mut self.groups, Groups::new(&self.spec));
        let all: Vec<u32> = (0..groups.live() as u32).collect();
        let by_owner = self.spec.by_owner(&groups.keys(&all), self.workers);
        for (worker, owned) in by_owner.iter().enumerate().filter(|(_, owned)| !owned.is_empty()) {
            send(worker, CombinerMessage::Partials(groups.partials(owned)).into());
        }
        self.rows_folded = 0;
        self.cache = GroupCache::default();
    }

    /// Packs the next `rows` rows, as if the keys had proved to be very many.
    #[cfg(test)]
    pub(super) fn pack_next(&mut self, rows: usize) {
        self.packer.get_or_insert_with(|| Packer::new(&self.spec, self.workers));
        self.bypass_rows = rows.max(1);
    }
}
