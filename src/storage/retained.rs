//! The segments in which a source with `corrections` retains its rows, for the length of one epoch.
//!
//! Chunks are only appended, so nothing that the last commit names is changed. A segment that has dead
//! chunks is compacted by copying the others to the end, and goes when a commit no longer names it.

use std::path::Path;

use super::disk::Writer;
use super::log::{self, Log};
use super::state::StateFolder;
use crate::data::codec;
use crate::error::{Error, Result};
use crate::protocol::ledger::RetainedIndex;
use crate::protocol::manifest::LogRef;
use crate::protocol::retained::{ChunkId, ChunkRef, Retained, Segment};

/// A segment is full at this size. Tests have small ones.
const SEGMENT_BYTES: u64 = if cfg!(test) { 300 } else { 32 << 20 };
/// A segment may also take this share of all, so that a manifest names few even for terabytes.
const SEGMENT_SHARE: u64 = 256;

/// The segments as they were before the epoch.
pub struct StoredSegments {
    state: StateFolder,
    retained: Retained,
}

impl StoredSegments {
    pub fn new(state: &StateFolder, retained: Retained) -> Self {
        Self { state: state.clone(), retained }
    }

    fn find(&self, number: u64) -> Option<&Segment> {
        self.retained.segments.iter().find(|segment| segment.number == number)
    }

    /// Gives the local folder, once it has what the segment had before the epoch.
    fn folder_with(&self, number: u64) -> Result<&Path> {
        self.find(number).map_or_else(|| self.state.local(), |it| self.state.fetch_own(&it.log))
    }

    /// Gives a chunk's record, which begins with its [`ChunkId`].
    pub fn read(&self, ChunkRef { segment, offset, len }: ChunkRef) -> Result<Vec<u8>> {
        let unknown = || Error::damaged(self.state.path(), "a log of retained rows is unknown");
        let log = self.find(segment).ok_or_else(unknown)?.log.clone();
        Log::new(self.state.fetch_own(&log)?, Some(log)).read(None, offset, len)
    }

    /// Each new segment is named by `name` and its number.
    pub fn writer(&self, name: String) -> SegmentWriter {
        let retained = self.retained.clone();
        let full_bytes = SEGMENT_BYTES.max(retained.bytes() / SEGMENT_SHARE);
        SegmentWriter { retained, name, full_bytes, tail: None, written: Vec::new() }
    }
}

pub struct SegmentWriter {
    retained: Retained,
    name: String,
    full_bytes: u64,
    /// The last segment is open once this epoch has added to it.
    tail: Option<Log>,
    /// Each of these segments has been added to, and is listed with its number.
    written: Vec<(u64, Writer)>,
}

impl SegmentWriter {
    pub fn retained(&mut self) -> &mut Retained {
        &mut self.retained
    }

    pub fn append(&mut self, stored: &StoredSegments, record: &[u8]) -> Result<ChunkRef> {
        if self.retained.segments.last().is_none_or(|last| last.log.len >= self.full_bytes) {
            self.start_segment();
        }
        let last = self.retained.segments.last_mut().expect("a segment has been started");
        let tail = match &mut self.tail {
            Some(tail) => tail,
            none => none.insert(Log::new(stored.folder_with(last.number)?, Some(last.log.clone()))),
        };
        let offset = tail.append_of(None, &last.log.name, record)?;
        (last.log.len, last.live_chunks) = (tail.end(), last.live_chunks + 1);
        Ok(ChunkRef { segment: last.number, offset, len: record.len() })
    }

    fn close_tail(&mut self) {
        let writer = self.tail.take().and_then(|mut tail| tail.seal().1);
        self.written.extend(self.retained.segments.last().map(|last| last.number).zip(writer));
    }

    fn start_segment(&mut self) {
        self.close_tail();
        let number = self.retained.next_number;
        let name = format!("{}-{number}.log", self.name.trim_end_matches(".log"));
        let log = LogRef { name, len: 0, buckets: None };
        self.retained.segments.push(Segment { number, log, live_chunks: 0, dead_chunks: 0 });
        self.retained.next_number += 1;
    }

    /// Notes that a chunk's rows no longer count.
    pub fn release(&mut self, chunk: ChunkRef) {
        let segments = &mut self.retained.segments;
        if let Ok(at) = segments.binary_search_by_key(&chunk.segment, |segment| segment.number) {
            segments[at].live_chunks -= 1;
            segments[at].dead_chunks += 1;
        }
    }

    pub fn drop_unused(&mut self) {
        self.close_tail();
        self.retained.segments.retain(|segment| segment.live_chunks > 0);
    }

    /// Rewrites segments that have dead chunks. It stops after a few, so that arrivals need not wait.
    pub fn compact(&mut self, stored: &StoredSegments, index: &RetainedIndex) -> Result<()> {
        let has_dead = |segment: &&Segment| segment.dead_chunks > 0;
        let (mut bytes, most_bytes) = (0, 2 * self.full_bytes);
        let is_due = |segment: &&Segment| {
            bytes += segment.log.len;
            bytes - segment.log.len < most_bytes
        };
        let due = self.retained.segments.iter().filter(has_dead).take_while(is_due);
        let due = Vec::from_iter(due.cloned());
        if self.retained.segments.last().as_ref().is_some_and(has_dead) {
            self.start_segment();
        }
        for Segment { number, log, .. } in due {
            let folder = stored.folder_with(number)?;
            log::scan(folder, &log, |record| {
                let id: ChunkId = codec::decode(&mut &*record.bytes)
                    .map_err(|cause| Error::damaged(&folder.join(&log.name), cause))?;
                let place =
                    ChunkRef { segment: number, offset: record.offset, len: record.bytes.len() };
                if index.chunk(id)? == Some(place) {
                    index.set_chunk(id, self.append(stored, record.bytes)?);
                }
                Ok(())
            })?;
            self.close_tail();
            self.retained.segments.retain(|segment| segment.number != number);
        }
        self.drop_unused();
        Ok(())
    }

    /// Gives what the manifest is to name, and the files that must be synced before it does.
    pub fn seal(&mut self) -> (Retained, Vec<Writer>) {
        self.close_tail();
        let is_named = |number: u64| self.retained.segments.iter().any(|it| it.number == number);
        let written = self.written.drain(..).filter(|(number, _)| is_named(*number));
        (self.retained.clone(), written.map(|(_, writer)| writer).collect())
    }
}
