//! Replicates a store to another process.
//!
//! A full replica gets every record in order, dead ones too, so its addresses are the original's.

use serde::{Deserialize, Serialize};

use super::record::{Entries, RawRow, write_body};
use super::{HashTable, Ref, Store};
use crate::data::Specials;
use crate::ops::shared::batching::BATCH_BYTES;
use crate::ops::shared::error::OpError;
use crate::ops::shared::keys;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReplicaUpdate {
    /// The addresses have changed, so the replica starts empty.
    restarts: bool,
    lacks: Vec<Specials>,
    /// Each row follows four bytes of length.
    #[serde(with = "serde_bytes")]
    bodies: Vec<u8>,
    dead: Vec<Ref>,
    /// Only the last update of an epoch has this address, at which the epoch's rows start.
    fresh_from: Option<Ref>,
}

impl Store {
    /// Returns the changes since the last call, as at least one update.
    pub fn replica_updates(&mut self) -> Vec<ReplicaUpdate> {
        let replicated = self.replicated.replace((self.table.end(), Vec::new()));
        let mut current =
            ReplicaUpdate { restarts: replicated.is_none(), ..ReplicaUpdate::default() };
        let (mut at, dead) = replicated.unwrap_or((HashTable::FIRST, Vec::new()));
        let mut all = Vec::new();
        current.dead = dead;
        while at < self.table.end() {
            write_body(&self.table, at, &mut current.bodies);
            current.dead.extend(self.table.is_dead(at).then_some(at));
            if current.bodies.len() >= BATCH_BYTES {
                all.push(std::mem::take(&mut current));
            }
            at = self.table.after(at);
        }
        all.push(ReplicaUpdate {
            lacks: self.lacks.clone(),
            fresh_from: Some(self.fresh_from),
            ..current
        });
        all
    }

    /// Returns the live rows of one key, if it has any and they fit in one batch.
    pub fn replica_of_key(&self, key: &[u8]) -> Option<ReplicaUpdate> {
        let head = self.table.find(keys::hash(key), key, key.len()).head;
        let mut chain = self.table.chain(head, HashTable::FIRST);
        let rows = self.one_batch(&mut chain);
        let mut bodies = Vec::new();
        rows.iter().rev().for_each(|&at| write_body(&self.table, at, &mut bodies));
        let is_whole = !rows.is_empty() && chain.next().is_none();
        is_whole.then(|| ReplicaUpdate {
            lacks: self.lacks.clone(),
            bodies,
            ..ReplicaUpdate::default()
        })
    }

    /// Returns true if this was the last update of an epoch.
    pub fn apply_update(&mut self, update: &ReplicaUpdate) -> Result<bool, OpError> {
        if update.restarts {
            *self = self.emptied();
        }
        self.lacks.iter_mut().zip(&update.lacks).for_each(|(own, &other)| *own = *own & other);
        let mut rows = Vec::new();
        for row in (Entries { bytes: &update.bodies, id_len: 8 * self.layout.words() }).rows() {
            let RawRow { body, key, .. } = row?;
            rows.push((body, key, keys::hash(key)));
        }
        self.table.reserve(rows.len());
        for (row, &(body, key, hash)) in rows.iter().enumerate() {
            self.table.prefetch_after(row, |later| rows.get(later).map(|row| row.2));
            self.insert_body(body, key, hash)?;
        }
        update.dead.iter().for_each(|&at| self.mark_dead(at));
        self.fresh_from = update.fresh_from.unwrap_or(self.table.end());
        Ok(update.fresh_from.is_some())
    }
}
