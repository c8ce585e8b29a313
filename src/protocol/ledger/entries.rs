//! Stores the ledger as one sorted map in layers: changes that are not committed, recent entries,
//! and runs. Only the first two are in memory. Changes that outgrow it are spilled to temporary
//! runs, which the next commit takes in whole.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashSet;
use serde::{Serialize, de::DeserializeOwned};

use super::temporary::TemporaryRun;
use crate::data::codec;
use crate::ops::shared::spill::Disk;
use crate::protocol::ReceiptId;
use crate::protocol::sorted::{Block, Entry, Merged, Run, Unreadable};

pub type Result<T, E = Unreadable> = std::result::Result<T, E>;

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
    ) -> Result<Merged> {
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

    fn in_runs<T>(
        &self,
        key: &[u8],
        read: impl Fn(&[u8]) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        for run in self.runs.iter().rev().filter(|run| run.may_have(key)) {
            if let Some((block, index)) = floor_in(&**run, key)?
                && let Some((_, value)) = block.get(index).filter(|(found, _)| *found == key)
            {
                return read(value);
            }
        }
        Ok(None)
    }

    /// Counts the runs that are not temporary.
    fn stored(&self) -> usize {
        self.runs.len() - self.spilled.len()
    }
}

/// Finds a run's greatest key that is not above `key`, and returns its block and its index there.
fn floor_in(run: &dyn Run, key: &[u8]) -> Result<Option<(Arc<Block>, usize)>> {
    let block = run.find(key).map_or(Ok(None), |index| run.block(index))?;
    Ok(block.and_then(|block| block.floor(key).map(|index| (block, index))))
}

/// An empty value is a removal.
fn decode<T: DeserializeOwned>(mut value: &[u8]) -> Result<Option<T>> {
    Ok(if value.is_empty() { None } else { Some(codec::decode(&mut value)?) })
}

#[derive(Default)]
pub struct Entries {
    layers: RwLock<Layers>,
}

impl Entries {
    fn read(&self) -> RwLockReadGuard<'_, Layers> {
        self.layers.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Layers> {
        self.layers.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// `T` may be a prefix of the type that was stored, such as the first field of a tuple.
    pub(super) fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let layers = self.read();
        match layers.changed.get(key).map(|(value, _)| value).or_else(|| layers.recent.get(key)) {
            Some(value) => decode(value),
            None => layers.in_runs(key, decode),
        }
    }

    /// Finds the entry of the same kind with the greatest key that is not above `key`. No entry of
    /// that kind may have been removed, since a removal would hide the entries below it.
    pub(super) fn floor<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<(Vec<u8>, T)>> {
        let (layers, up_to) = (self.read(), (Unbounded, Included(key)));
        let stored: Vec<_> =
            layers.runs.iter().map(|run| floor_in(&**run, key)).collect::<Result<_>>()?;
        let recent = layers.recent.range::<[u8], _>(up_to).next_back();
        let changed = layers.changed.range::<[u8], _>(up_to).next_back();
        let greatest = (stored.iter().flatten().filter_map(|(block, index)| block.get(*index)))
            .chain(recent.map(|(key, value)| (&key[..], &value[..])))
            .chain(changed.map(|(key, (value, _))| (&key[..], &value[..])))
            .max_by_key(|(key, _)| *key)
            .filter(|(found, _)| found.first() == key.first());
        let Some((found, value)) = greatest else { return Ok(None) };
        Ok(decode(value)?.map(|value| (found.to_vec(), value)))
    }

    /// Iterates over a snapshot of the entries, from the key `from` until `is_within` is false. An
    /// error is the last item.
    pub(super) fn range<T: DeserializeOwned, F: Fn(&[u8]) -> bool>(
        &self,
        from: Vec<u8>,
        is_within: F,
    ) -> impl Iterator<Item = Result<(Vec<u8>, T)>> + use<T, F> {
        let mut rest = Some(self.read().merged(0, &from, &is_within));
        let mut next = move || {
            let Some(mut merged) = rest.take().transpose()? else { return Ok(None) };
            while let Some((key, value)) = merged.next_entry()?.filter(|(key, _)| is_within(key)) {
                if let Some(value) = decode(&value)? {
                    rest = Some(Ok(merged));
                    return Ok(Some((key, value)));
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }

    pub(super) fn with_prefix<T: DeserializeOwned>(
        &self,
        prefix: Vec<u8>,
    ) -> impl Iterator<Item = Result<(Vec<u8>, T)>> + use<T> {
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
    pub fn spill(&self, disk: &dyn Disk, most_bytes: usize) -> Result<()> {
        if self.read().changed.len() * CHANGE_BYTES <= most_bytes {
            return Ok(());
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
        let run = TemporaryRun::write(disk, layers.merged(first, &[], |_| true)?, count)?;
        layers.runs.splice(first.., [Arc::new(run) as Arc<dyn Run>]);
        layers.spilled.splice(kept.., [count]);
        (layers.changed, layers.recent) = Default::default();
        Ok(())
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
    pub fn for_each_recent<E: From<Unreadable>>(
        &self,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let layers = self.read();
        if !layers.spilled.is_empty() {
            let mut merged = layers.merged(layers.stored(), &[], |_| true)?;
            while let Some((key, value)) = merged.next_entry()? {
                visit(&key, &value)?;
            }
            return Ok(());
        }
        for (key, value) in &layers.recent {
            if !value.is_empty() || layers.in_runs(key, decode::<()>)?.is_some() {
                visit(key, value)?;
            }
        }
        Ok(())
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
