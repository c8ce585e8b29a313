//! The ledger's index of retained rows. For each file of a source with `corrections`, it has an entry
//! under the file's rank, an entry for each chunk, and an entry in the source's queue of expiry.

use std::ops::Range;
use std::sync::Arc;

use super::entries::{Entries, Result};
use super::keys::{self, Kind};
use super::{Ledger, Origins, ReceiptId};
use crate::data::Micros;
use crate::protocol::retained::{ChunkId, ChunkRef, RetainedFile};

#[derive(Clone, Default)]
pub struct RetainedIndex(Arc<Entries>);

impl Origins {
    pub fn retained(&self) -> RetainedIndex {
        RetainedIndex(self.entries.clone())
    }
}

impl Ledger {
    /// Says whether a file of a source with `corrections` may still be replaced or withdrawn. The
    /// source retains rows for `keep`, or for ever.
    pub fn can_take_back(
        &self,
        rank: ReceiptId,
        now: Micros,
        keep: Option<Micros>,
    ) -> Result<bool> {
        Ok(self.origins().retained().file(rank)?.is_none_or(|file| {
            !file.has_expired && keep.is_none_or(|keep| now < file.since.saturating_add(keep))
        }))
    }
}

impl RetainedIndex {
    pub fn file(&self, rank: ReceiptId) -> Result<Option<RetainedFile>> {
        self.0.get(&keys::retained_file(rank))
    }

    /// A file that has expired leaves the queue, and `None` forgets the file.
    pub fn set_file(
        &self,
        source: &str,
        rank: ReceiptId,
        file: Option<RetainedFile>,
    ) -> Result<()> {
        if let Some(old) = self.file(rank)? {
            self.0.remove(keys::expiry(source, old.since, rank));
        }
        let Some(file) = file else {
            self.0.remove(keys::retained_file(rank));
            return Ok(());
        };
        self.0.put(keys::retained_file(rank), &file, None);
        if !file.has_expired {
            self.0.put(keys::expiry(source, file.since, rank), &file.since, None);
        }
        Ok(())
    }

    /// Lists the time and the rank of each file that was read at `from` or later, the oldest first.
    pub fn by_age(
        &self,
        source: &str,
        from: Micros,
    ) -> impl Iterator<Item = Result<(Micros, ReceiptId)>> {
        let prefix = Kind::Expiry.of_source(source);
        let all = self.0.range(keys::expiry(source, from, 0), move |key| key.starts_with(&prefix));
        all.map(|entry| entry.map(|(key, since)| (since, keys::position(&key))))
    }

    /// Gives sorted, disjoint ranges that cover the first position word of every retained row of these sources.
    pub fn correctable<'a>(
        &self,
        sources: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        for entry in sources.flat_map(|source| self.by_age(source, 0)) {
            let rank = entry?.1;
            ranges.extend(self.file(rank)?.map(|file| rank..file.last_slot.anchor + 1));
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            last.end = if overlaps { last.end.max(next.end) } else { last.end };
            overlaps
        });
        Ok(ranges)
    }

    /// Lists a file's chunks in the order of its lines.
    pub fn chunks(&self, rank: ReceiptId) -> Result<Vec<(ChunkId, ChunkRef)>> {
        let all = self.0.with_prefix(keys::chunks_of(rank));
        let id = |key: &[u8]| ChunkId { rank, first_line: keys::position(key) };
        all.map(|entry| entry.map(|(key, chunk)| (id(&key), chunk))).collect()
    }

    pub fn chunk(&self, id: ChunkId) -> Result<Option<ChunkRef>> {
        self.0.get(&keys::chunk(id))
    }

    pub fn set_chunk(&self, id: ChunkId, chunk: ChunkRef) {
        self.0.put(keys::chunk(id), &chunk, None);
    }

    pub fn remove_chunk(&self, id: ChunkId) {
        self.0.remove(keys::chunk(id));
    }
}
