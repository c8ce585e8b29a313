//! Rows copied into records, so that they pin no read block and come back with one cache miss each.
//! What is sorted is a small entry per record, by eight bytes of key at a time.

use std::ops::Range;

use crate::data::{LOOKAHEAD, prefetch};

const CHUNK_BYTES: usize = 256 << 10;
/// The lengths of a record's key and of its row, which follow.
pub const HEADER: usize = 8;

#[derive(Clone, Copy)]
struct Entry {
    /// The part of its key that is being sorted on.
    word: u64,
    chunk: u32,
    offset: u32,
}

#[derive(Default)]
pub struct Records {
    chunks: Vec<Vec<u8>>,
    entries: Vec<Entry>,
    bytes: usize,
}

impl Records {
    pub fn push(&mut self, key: &[u8], write_row: impl FnOnce(&mut Vec<u8>)) {
        if self.chunks.last().is_none_or(|chunk| chunk.len() >= CHUNK_BYTES) {
            let room = if self.chunks.is_empty() { 0 } else { CHUNK_BYTES + 4096 };
            self.chunks.push(Vec::with_capacity(room));
        }
        let last = self.chunks.len() - 1;
        let chunk = &mut self.chunks[last];
        let offset = chunk.len();
        self.entries.push(Entry {
            word: word_at(key, 0),
            chunk: last as u32,
            offset: offset as u32,
        });
        chunk.extend_from_slice(&(key.len() as u64).to_le_bytes());
        chunk.extend_from_slice(key);
        write_row(chunk);
        let row_len = (chunk.len() - offset - 8 - key.len()) as u32;
        chunk[offset + 4..offset + 8].copy_from_slice(&row_len.to_le_bytes());
        self.bytes += chunk.len() - offset;
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn footprint(&self) -> usize {
        self.bytes + 2 * size_of_val(&self.entries[..])
    }

    /// A whole record. Those a little further on are asked for.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        self.prefetch(index + LOOKAHEAD, 0);
        self.prefetch(index + LOOKAHEAD, 64);
        let record = self.from(index);
        &record[..size(record)]
    }

    #[inline]
    fn from(&self, index: usize) -> &[u8] {
        let entry = self.entries[index];
        &self.chunks[entry.chunk as usize][entry.offset as usize..]
    }

    #[inline]
    fn prefetch(&self, index: usize, skip: usize) {
        if let Some(entry) = self.entries.get(index) {
            prefetch(&self.chunks[entry.chunk as usize], entry.offset as usize + skip);
        }
    }

    pub fn sort(&mut self) {
        let mut runs = Vec::new();
        self.sort_run(0..self.entries.len(), 0, &mut runs);
        while let Some((run, depth)) = runs.pop() {
            let mut has_more = false;
            for index in run.clone() {
                self.prefetch(index + LOOKAHEAD, 8 + depth);
                let key = key_and_row(self.from(index)).0;
                has_more |= key.len() > depth;
                self.entries[index].word = word_at(key, depth);
            }
            if has_more {
                self.sort_run(run, depth, &mut runs);
            }
        }
    }

    /// Sorts by the words loaded, and notes the runs that those leave tied, the first on top.
    fn sort_run(&mut self, run: Range<usize>, depth: usize, runs: &mut Vec<(Range<usize>, usize)>) {
        let mut end = run.end;
        let entries = &mut self.entries[run];
        entries.sort_unstable_by_key(|entry| entry.word);
        for tied in entries.chunk_by(|left, right| left.word == right.word).rev() {
            if tied.len() > 1 {
                runs.push((end - tied.len()..end, depth + 8));
            }
            end -= tied.len();
        }
    }
}

#[inline]
fn lengths(record: &[u8]) -> (usize, usize) {
    let both = u64::from_le_bytes(*record.first_chunk().unwrap_or(&[0; HEADER]));
    (both as u32 as usize, (both >> 32) as usize)
}

/// Of the record that starts with these bytes.
#[inline]
pub fn size(header: &[u8]) -> usize {
    let (key, row) = lengths(header);
    HEADER + key + row
}

#[inline]
pub fn key_and_row(record: &[u8]) -> (&[u8], &[u8]) {
    record[HEADER..size(record)].split_at(lengths(record).0)
}

#[inline]
pub fn word_at(key: &[u8], depth: usize) -> u64 {
    let rest = key.get(depth..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => (rest.iter().zip((0..8).rev()))
            .fold(0, |word, (&byte, at)| word | u64::from(byte) << (8 * at)),
    }
}
