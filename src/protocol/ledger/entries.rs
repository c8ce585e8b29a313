//! Stores the ledger as one sorted map in layers: changes that are not committed, recent entries,
//! and runs. Only the first two are in memory. Changes that outgrow it are spilled to temporary
//! runs, which the next commit takes in whole.
//!
//! A read that fails finds nothing, and leaves a fault. A caller must check [`Entries::take_fault`]
//! before it acts on what it has read.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashSet;
use serde::{Serialize, de::DeserializeOwned};

use super::temporary::TemporaryRun;
use crate::data::codec;
use crate::ops::shared::spill::Disk;
use crate::protocol::ReceiptId;
use crate::protocol::sorted::{Block, Entry, Merged, Run, Unreadable};

/// A change takes about this much memory.
const CHANGE_BYTES: usize = 256;

#[derive(Default)]
struct Layers {
    /// Each uncommitted value names the receipt that it must not be committed ahead of.
    changed: BTreeMap<Vec<u8>, (Vec<u8>, Option<ReceiptId>)>,
    recent: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The oldest run comes first, so a later run overrides an earlier one.
    runs: Vec<Arc<dyn Run>>,
    /// The last runs are temporary, and this list has the number of entries in each.
    spilled: Vec<usize>,
}

impl Layers {
    /// Merges the runs from `first` on with the entries in memory that lie within a range of keys.
    fn merged(
        &self,
        first: usize,
        from: &[u8],
        is_within: impl Fn(&[u8]) -> bool,
    ) -> Result<Merged, Unreadable> {
        let (mut recent, mut changed) = (Block::default(), Block::default());
        let range = (Included(from), Unbounded);
        let own = self.recent.range::<[u8], _>(range).take_while(|(key, _)| is_within(key));
        own.for_each(|(key, value)| recent.push(key, value));
        let own = self.changed.range::<[u8], _>(range).take_while(|(key, _)| is_within(key));
        own.for_each(|(key, (value, _))| changed.push(key, value));
        let mut runs = self.runs[first..].to_vec();
        runs.extend([recent, changed].map(|block| Arc::new(Arc::new(block)) as Arc<dyn Run>));
        Merged::new(&runs, from)
    }

    /// Counts the runs that are not temporary.
    fn stored(&self) -> usize {
        self.runs.len() - self.spilled.len()
    }
}

#[derive(Default)]
pub struct Entries {
    layers: RwLock<Layers>,
    fault: Mutex<Option<Unreadable>>,
}

impl Entries {
    fn read(&self) -> RwLockReadGuard<'_, Layers> {
        self.layers.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Layers> {
        self.layers.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_fault(&self) -> Option<Unreadable> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(super) fn or_fault<T>(&self, read: Result<T, impl Into<Unreadable>>) -> Option<T> {
        let fault = || self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        read.map_err(|error| _ = fault().get_or_insert(error.into())).ok()
    }

    fn decode<T: DeserializeOwned>(&self, mut value: &[u8]) -> Option<T> {
        if value.is_empty() { None } else { self.or_fault(codec::decode(&mut value)) }
    }

    /// Finds a run's greatest key that is not above `key`, and returns its block and its index
    /// there.
    fn floor_in(&self, run: &dyn Run, key: &[u8]) -> Option<(Arc<Block>, usize)> {
        let block = self.or_fault(run.block(run.find(key)?))??;
        block.floor(key).map(|index| (block, index))
    }

    fn in_runs<T>(&self, layers: &Layers, key: &[u8], read: impl Fn(&[u8]) -> T) -> Option<T> {
        layers.runs.iter().rev().filter(|run| run.may_have(key)).find_map(|run| {
            let (block, index) = self.floor_in(&**run, key)?;
            block.get(index).filter(|(found, _)| *found == key).map(|(_, value)| read(value))
        })
    }

    /// `T` may be a prefix of the type that was stored, such as the first field of a tuple.
    pub(super) fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Option<T> {
        let layers = self.read();
        match layers.changed.get(key).map(|(value, _)| value).or_else(|| layers.recent.get(key)) {
            Some(value) => self.decode(value),
            None => self.in_runs(&layers, key, |value| self.decode(value))?,
        }
    }

    /// Finds the entry of the same kind with the greatest key that is not above `key`. No entry of
    /// that kind may have been removed, since a removal would hide the entries below it.
    pub(super) fn floor<T: DeserializeOwned>(&self, key: &[u8]) -> Option<(Vec<u8>, T)> {
        let (layers, up_to) = (self.read(), (Unbounded, Included(key)));
        let stored: Vec<_> =
            layers.runs.iter().filter_map(|run| self.floor_in(&**run, key)).collect();
        let recent = layers.recent.range::<[u8], _>(up_to).next_back();
        let changed = layers.changed.range::<[u8], _>(up_to).next_back();
        let (found, value) = (stored.iter().filter_map(|(block, index)| block.get(*index)))
            .chain(recent.map(|(key, value)| (&key[..], &value[..])))
            .chain(changed.map(|(key, (value, _))| (&key[..], &value[..])))
            .max_by_key(|(key, _)| *key)
            .filter(|(found, _)| found.first() == key.first())?;
        Some((found.to_vec(), self.decode(value)?))
    }

    /// Iterates over a snapshot of the entries, from the key `from` until `is_within` is false.
    pub(super) fn range<T: DeserializeOwned>(
        &self,
        from: Vec<u8>,
        is_within: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (Vec<u8>, T)> {
        let mut merged = self.or_fault(self.read().merged(0, &from, &is_within));
        std::iter::from_fn(move || self.or_fault(merged.as_mut()?.next_entry())?)
            .take_while(move |(key, _)| is_within(key))
            .filter_map(|(key, value)| Some((key, self.decode(&value)?)))
    }

    pub(super) fn with_prefix<T: DeserializeOwned>(
        &self,
        prefix: Vec<u8>,
    ) -> impl Iterator<Item = (Vec<u8>, T)> {
        self.range(prefix.clone(), move |key| key.starts_with(&prefix))
    }

    /// The entry is committed no sooner than `receipt`.
    pub(super) fn put(
        &self,
        key: Vec<u8>,
        value: &impl Serialize,
        receipt: impl Into<Option<ReceiptId>>,
    ) {
        self.write().changed.insert(key, (codec::encode(value), receipt.into()));
    }

    pub(super) fn remove(&self, key: Vec<u8>) {
        self.write().changed.insert(key, (Vec::new(), None));
    }

    pub(super) fn has_changes_below(&self, key: &[u8]) -> bool {
        self.has_spilled()
            || self.read().changed.first_key_value().is_some_and(|(first, _)| **first < *key)
    }

    /// Moves the changes to disk if they take more than `most_bytes`. The next commit can then defer
    /// none of them.
    pub fn spill(&self, disk: &dyn Disk, most_bytes: usize) {
        if self.read().changed.len() * CHANGE_BYTES <= most_bytes {
            return;
        }
        let layers = &mut *self.write();
        // Runs of like size are merged, so that their number grows with the logarithm of the entries.
        let (mut count, mut kept) =
            (layers.changed.len() + layers.recent.len(), layers.spilled.len());
        while kept > 0 && layers.spilled[kept - 1] <= count {
            kept -= 1;
            count += layers.spilled[kept];
        }
        let first = layers.stored() + kept;
        let run = (layers.merged(first, &[], |_| true))
            .and_then(|entries| TemporaryRun::write(disk, entries, count));
        if let Some(run) = self.or_fault(run) {
            layers.runs.splice(first.., [Arc::new(run) as Arc<dyn Run>]);
            layers.spilled.splice(kept.., [count]);
            (layers.changed, layers.recent) = Default::default();
        }
    }

    /// Whether the next commit has to write a run, since changes were spilled.
    pub fn has_spilled(&self) -> bool {
        !self.read().spilled.is_empty()
    }

    /// Returns the changes and moves them to the recent layer, except those of the `deferred`
    /// receipts.
    pub fn take_changes(&self, deferred: &HashSet<ReceiptId>) -> Vec<Entry> {
        let layers = &mut *self.write();
        let due = (layers.changed)
            .extract_if(.., |_, (_, receipt)| receipt.is_none_or(|id| !deferred.contains(&id)));
        let changes: Vec<Entry> = due.map(|(key, (value, _))| (key, value)).collect();
        layers.recent.extend(changes.iter().cloned());
        changes
    }

    pub fn restore(&self, block: &Block) {
        self.write().recent.extend(block.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
    }

    /// Visits the recent and the spilled entries in order. A removal may be left out if no run has its key.
    pub fn for_each_recent<E>(
        &self,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let layers = self.read();
        if !layers.spilled.is_empty() {
            let mut merged = self.or_fault(layers.merged(layers.stored(), &[], |_| true));
            return std::iter::from_fn(|| self.or_fault(merged.as_mut()?.next_entry())?)
                .try_for_each(|(key, value)| visit(&key, &value));
        }
        let is_stored = |key| self.in_runs(&layers, key, |old| !old.is_empty()) == Some(true);
        let mut needed =
            layers.recent.iter().filter(|(key, value)| !value.is_empty() || is_stored(key));
        needed.try_for_each(|(key, value)| visit(key, value))
    }

    /// The run takes the place of the recent and the spilled entries.
    pub fn add_run(&self, run: Arc<dyn Run>) {
        let mut layers = self.write();
        let stored = layers.stored();
        layers.runs.splice(stored.., [run]);
        layers.spilled.clear();
        layers.recent.clear();
    }

    pub fn runs(&self) -> Vec<Arc<dyn Run>> {
        self.read().runs.clone()
    }

    pub fn replace_runs(&self, old: std::ops::Range<usize>, merged: Arc<dyn Run>) {
        self.write().runs.splice(old, [merged]);
    }
}
