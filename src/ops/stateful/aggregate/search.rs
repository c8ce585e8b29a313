//! Reads selected groups out of an aggregate's log, without restoring the operator.

use std::sync::Arc;

use super::groups::{Groups, numbers};
use super::idle::IdleGroups;
use super::record::Record;
use super::spec::AggregateSpec;
use crate::data::codec::Malformed;
use crate::data::{Batch, Failures, Micros};

pub struct Search {
    spec: Arc<AggregateSpec>,
    groups: Groups,
    idle: IdleGroups,
}

pub struct FoundGroup {
    pub key: Vec<u8>,
    /// The batch has one row, with the keys and then each call's result.
    pub row: Batch,
    pub last_seen: Micros,
}

impl Search {
    pub fn new(spec: &Arc<AggregateSpec>) -> Self {
        Self { groups: Groups::new(spec), spec: spec.clone(), idle: IdleGroups::new(None) }
    }

    /// Replays the groups whose key `wants` accepts. A record contains its keys verbatim, so a
    /// caller may skip one that lacks a key's bytes.
    pub fn note(&mut self, record: &[u8], wants: impl Fn(&[u8]) -> bool) -> Result<(), Malformed> {
        let record = Record::decode(&self.spec, record)?;
        let mut wanted = numbers(0, record.keys().len());
        wanted.retain(|&at| wants(record.keys().text.get(at as usize).unwrap_or_default()));
        record.apply(&wanted, &mut self.groups, &mut self.idle)
    }

    /// Returns every group's row. A row's position is the hash of its key, which is the same in any
    /// state.
    pub fn rows_by_key(&self) -> impl Iterator<Item = Batch> {
        self.groups.live_batches().map(|groups| {
            let mut failures = Failures::default();
            let mut rows = self.groups.finish(&groups, &mut failures);
            rows.positions = vec![Arc::new(self.groups.keys(&groups).hashes)];
            rows.take(&failures.survivors(rows.rows))
        })
    }

    /// Returns the number of groups, and the first `limit` of them.
    pub fn finish(&self, limit: usize) -> (usize, Vec<FoundGroup>) {
        let live = (0..self.groups.numbered() as u32).filter(|&group| self.groups.is_live(group));
        let found = |group: u32| FoundGroup {
            key: self.groups.keys(&[group]).text.get(0).unwrap_or_default().into(),
            row: self.groups.finish(&[group], &mut Failures::default()),
            last_seen: self.idle.last_seen(group),
        };
        (self.groups.live(), live.take(limit).map(found).collect())
    }
}
