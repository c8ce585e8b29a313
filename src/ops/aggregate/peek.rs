//! Reads some groups out of an aggregate's records.

use std::sync::Arc;

use super::{AggregateSpec, Folded, Groups, Record, numbers};
use crate::data::codec::{self, Malformed};
use crate::data::{Batch, Failures, Micros};
use crate::ops::keys::Keys;

pub struct Search {
    spec: Arc<AggregateSpec>,
    groups: Groups,
    last_seen: Vec<Micros>,
}

pub struct FoundGroup {
    pub key: Vec<u8>,
    /// One row: the keys, then each call's result.
    pub row: Batch,
    pub last_seen: Micros,
}

impl Search {
    pub fn new(spec: &Arc<AggregateSpec>) -> Self {
        Self { groups: Groups::new(spec), spec: spec.clone(), last_seen: Vec::new() }
    }

    /// A record holds its keys as they are, so one that lacks a key's bytes may be passed over.
    pub fn note(
        &mut self,
        mut record: &[u8],
        wants: impl Fn(&[u8]) -> bool,
    ) -> Result<(), Malformed> {
        match codec::decode(&mut record)? {
            Record::Merge(seen) => {
                let folded = Folded::load(&self.spec, &mut record)?;
                let mut from = numbers(0, folded.keys.len().min(seen.len()));
                from.retain(|&at| wants(folded.keys.text.get(at as usize).unwrap_or_default()));
                let merged = self.groups.merge(&folded, &from, self.groups.numbered() as u32);
                let merged = merged.map_err(|error| Malformed(error.to_string()))?;
                self.last_seen.resize(self.groups.numbered(), 0);
                for (group, from) in merged.into_iter().zip(from) {
                    self.last_seen[group as usize] = seen[from as usize];
                }
            }
            Record::Forget(keys) => {
                let found = self.groups.find(&Keys::from_text(keys.iter().map(Some).collect()));
                found.into_iter().flatten().for_each(|group| self.groups.forget(group));
            }
        }
        Ok(())
    }

    /// How many groups there are, and the first `limit` of them.
    pub fn finish(&self, limit: usize) -> (usize, Vec<FoundGroup>) {
        let live = (0..self.groups.numbered() as u32).filter(|&group| self.groups.is_live(group));
        let found = |group: u32| FoundGroup {
            key: self.groups.keys(&[group]).text.get(0).unwrap_or_default().into(),
            row: self.groups.finish(&[group], &mut Failures::default()),
            last_seen: self.last_seen[group as usize],
        };
        (self.groups.live(), live.take(limit).map(found).collect())
    }
}
