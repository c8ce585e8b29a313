//! Rows copied into records, so that they pin no read block and come back with one cache miss each.
//! What is sorted is one number for each record: twelve bytes of its key, and its address.

use std::ops::Range;

use crate::data::{LOOKAHEAD, prefetch};

const CHUNK_BYTES: usize = 256 << 10;
/// A record starts with the lengths of its key and of its row.
pub const HEADER: usize = 8;
/// Records start at multiples of this, so that 32 bits reach 16 GiB.
const ALIGN: usize = 4;
const CHUNK_ADDRESSES: usize = CHUNK_BYTES / ALIGN;
/// This limit leaves addresses for one more batch.
const MAX_CHUNKS: usize = u32::MAX as usize / CHUNK_ADDRESSES / 4 * 3;
const PREFIX_BYTES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(u128);

impl Entry {
    /// `key` is the part that is being sorted on.
    #[inline]
    fn new(key: &[u8], address: u32) -> Self {
        Self(key_start(key) >> 32 << 32 | u128::from(address))
    }

    #[inline]
    fn address(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    fn ties_with(&self, other: &Self) -> bool {
        self.0 >> 32 == other.0 >> 32
    }
}

#[derive(Default)]
pub struct Records {
    chunks: Vec<Vec<u8>>,
    entries: Vec<Entry>,
    /// This many entries have their key's prefix filled in. Reading a key just after writing it
    /// would stall.
    loaded: usize,
    bytes: usize,
}

impl Records {
    /// Adds a record, unless its key is at or past `cutoff`.
    #[inline]
    pub fn push(
        &mut self,
        cutoff: Option<&[u8]>,
        write_key: impl FnOnce(&mut Vec<u8>),
        write_row: impl FnOnce(&mut Vec<u8>),
    ) {
        if self.chunks.last().is_none_or(|chunk| chunk.len() >= CHUNK_BYTES) {
            self.load_new();
            let room = if self.chunks.is_empty() { 0 } else { CHUNK_BYTES + 4096 };
            self.chunks.push(Vec::with_capacity(room));
        }
        let last = self.chunks.len() - 1;
        let chunk = &mut self.chunks[last];
        let start = chunk.len();
        prefetch(chunk, start + 1024);
        chunk.extend_from_slice(&[0; HEADER]);
        write_key(chunk);
        let key = start + HEADER..chunk.len();
        if cutoff.is_some_and(|cutoff| chunk[key.clone()] >= *cutoff) {
            return chunk.truncate(start);
        }
        write_row(chunk);
        let end = chunk.len();
        let lengths = key.len() as u64 | ((end - key.end) as u64) << 32;
        chunk[start..key.start].copy_from_slice(&lengths.to_le_bytes());
        chunk.extend_from_slice(&[0; ALIGN]);
        chunk.truncate(end.next_multiple_of(ALIGN));
        self.bytes += chunk.len() - start;
        self.entries.push(Entry::new(&[], (last * CHUNK_ADDRESSES + start / ALIGN) as u32));
    }

    fn load_new(&mut self) {
        for index in std::mem::replace(&mut self.loaded, self.entries.len())..self.loaded {
            let entry = self.entries[index];
            self.entries[index] = Entry::new(self.key_of(entry), entry.address());
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn footprint(&self) -> usize {
        self.bytes + 2 * size_of_val(&self.entries[..])
    }

    pub fn is_full(&self) -> bool {
        self.chunks.len() >= MAX_CHUNKS
    }

    /// Returns a whole record, and prefetches a later one, since callers read them in order.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let record = self.from(self.entries[index]);
        let record = &record[..size(record)];
        if let Some(&later) = self.entries.get(index + LOOKAHEAD) {
            // The later record's size is not known yet, but is likely to be near this one's.
            let (later, reach) = (self.from(later), record.len().min(184) + 8);
            [0, 64.min(reach), 128.min(reach), reach].iter().for_each(|&at| prefetch(later, at));
        }
        record
    }

    pub fn key(&self, index: usize) -> &[u8] {
        self.key_of(self.entries[index])
    }

    /// Finds the first of the sorted records in `range` whose key comes after `key`.
    pub fn first_past(&self, key: &[u8], range: Range<usize>) -> usize {
        range.start + self.entries[range].partition_point(|&entry| self.key_of(entry) <= key)
    }

    #[inline]
    fn key_of(&self, entry: Entry) -> &[u8] {
        key_and_row(self.from(entry)).0
    }

    #[inline]
    fn from(&self, entry: Entry) -> &[u8] {
        let address = entry.address() as usize;
        &self.chunks[address / CHUNK_ADDRESSES][address % CHUNK_ADDRESSES * ALIGN..]
    }

    /// Each round sorts the entries that are still tied by the next bytes of their keys.
    pub fn sort(&mut self) {
        let (mut ties, mut depth) = (Vec::new(), 0);
        self.load_new();
        self.sort_run(0..self.entries.len(), &mut ties);
        while !ties.is_empty() {
            depth += PREFIX_BYTES;
            let runs = std::mem::take(&mut ties);
            let mut ahead = runs.iter().flat_map(Range::clone).skip(LOOKAHEAD);
            for run in runs.iter().map(|run| run.start as usize..run.end as usize) {
                let mut has_more = false;
                for index in run.clone() {
                    if let Some(later) = ahead.next() {
                        let later = self.from(self.entries[later as usize]);
                        prefetch(later, 0);
                        prefetch(later, HEADER + depth + PREFIX_BYTES);
                    }
                    let entry = self.entries[index];
                    let rest = self.key_of(entry).get(depth..).unwrap_or_default();
                    has_more |= !rest.is_empty();
                    self.entries[index] = Entry::new(rest, entry.address());
                }
                if has_more {
                    self.sort_run(run, &mut ties);
                }
            }
        }
    }

    fn sort_run(&mut self, run: Range<usize>, ties: &mut Vec<Range<u32>>) {
        let mut start = run.start as u32;
        let entries = &mut self.entries[run];
        entries.sort_unstable();
        for len in entries.chunk_by(Entry::ties_with).map(|tied| tied.len() as u32) {
            if len > 1 {
                ties.push(start..start + len);
            }
            start += len;
        }
    }
}

#[inline]
fn lengths(record: &[u8]) -> (usize, usize) {
    let both = u64::from_le_bytes(*record.first_chunk().unwrap_or(&[0; HEADER]));
    (both as u32 as usize, (both >> 32) as usize)
}

/// Returns the size of the record that starts with these bytes.
#[inline]
pub fn size(header: &[u8]) -> usize {
    let (key, row) = lengths(header);
    HEADER + key + row
}

#[inline]
pub fn key_and_row(record: &[u8]) -> (&[u8], &[u8]) {
    record[HEADER..size(record)].split_at(lengths(record).0)
}

/// Returns the key's first sixteen bytes, as a number that compares as they do.
#[inline(always)]
pub fn key_start(key: &[u8]) -> u128 {
    match (key.first_chunk(), key.first_chunk().zip(key.last_chunk())) {
        (Some(start), _) => u128::from_be_bytes(*start),
        (None, Some((first, last))) => {
            let [first, last] = [first, last].map(|word| u128::from(u64::from_be_bytes(*word)));
            first << 64 | last << (8 * (16 - key.len()))
        }
        _ => (key.iter().zip((0..16).rev()))
            .fold(0, |start, (&byte, at)| start | u128::from(byte) << (8 * at)),
    }
}
