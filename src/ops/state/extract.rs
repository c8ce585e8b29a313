//! Rows on their way to a copy of their store in another process.
//!
//! A whole copy takes every record in order, dead ones too, so its addresses are the original's.

use serde::{Deserialize, Serialize};

use super::journal::{next_unchecked, write_body};
use super::{Ref, Store, Table};
use crate::data::Specials;
use crate::ops::batching::BATCH_BYTES;
use crate::ops::operator::OpError;
use crate::ops::{cells, keys};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extract {
    /// The addresses have changed, so the copy starts empty.
    restarts: bool,
    lacks: Vec<Specials>,
    /// Each after four bytes of length.
    #[serde(with = "serde_bytes")]
    bodies: Vec<u8>,
    dead: Vec<Ref>,
    /// On the last extract of an epoch: where that epoch's rows start.
    fresh_from: Option<Ref>,
}

impl Store {
    /// What has changed since the last call, as at least one extract.
    pub fn extract_changes(&mut self) -> Vec<Extract> {
        let copied = self.copied.replace((self.table.end(), Vec::new()));
        let mut current = Extract { restarts: copied.is_none(), ..Extract::default() };
        let (mut at, dead) = copied.unwrap_or((Table::FIRST, Vec::new()));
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
        all.push(Extract {
            lacks: self.lacks.clone(),
            fresh_from: Some(self.fresh_from),
            ..current
        });
        all
    }

    /// The live rows of one key, if it has any and they are few.
    pub fn extract_key(&self, key: &[u8]) -> Option<Extract> {
        let head = self.table.find(keys::hash(key), key, key.len()).head;
        let mut chain = self.table.chain(head, Table::FIRST);
        let rows = self.one_batch(&mut chain);
        let mut bodies = Vec::new();
        rows.iter().rev().for_each(|&at| write_body(&self.table, at, &mut bodies));
        let is_whole = !rows.is_empty() && chain.next().is_none();
        is_whole.then(|| Extract { lacks: self.lacks.clone(), bodies, ..Extract::default() })
    }

    /// True if that was the last extract of an epoch.
    pub fn take_extract(&mut self, extract: &Extract) -> Result<bool, OpError> {
        if extract.restarts {
            *self = self.emptied();
        }
        self.lacks.iter_mut().zip(&extract.lacks).for_each(|(own, &other)| *own = *own & other);
        let (mut rest, mut rows) = (&extract.bodies[..], Vec::new());
        while let Some(body) = next_unchecked(&mut rest) {
            let key = cells::split(&body[8 * self.layout.words()..]).0;
            rows.push((body, key, keys::hash(key)));
        }
        self.table.reserve(rows.len());
        for (row, &(body, key, hash)) in rows.iter().enumerate() {
            self.table.prefetch_after(row, |later| rows.get(later).map(|row| row.2));
            self.insert_body(body, key, hash)?;
        }
        extract.dead.iter().for_each(|&at| self.kill(at));
        self.fresh_from = extract.fresh_from.unwrap_or(self.table.end());
        Ok(extract.fresh_from.is_some())
    }
}
