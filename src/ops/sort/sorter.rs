//! Sorts any number of batches.
//!
//! Rows are copied into records, so that they pin no read block and come back with one cache miss
//! each. What is sorted is a small entry per record, by eight bytes of key at a time.

use std::ops::Range;
use std::sync::Arc;

use super::{Order, SortKey, Unpacker, pack, write_position};
use crate::data::{Batch, Column, Failures, Specials, Type, prefetch};
use crate::ops::expr::Program;

const BATCH_ROWS: usize = 2048;
const BATCH_BYTES: usize = 16 << 20;
const CHUNK_BYTES: usize = 1 << 20;
/// How many records ahead memory is asked for.
const LOOKAHEAD: usize = 24;

#[derive(Clone, Copy)]
struct Entry {
    /// The part of its key that is being sorted on.
    word: u64,
    chunk: u32,
    offset: u32,
}

/// Each record is the lengths of its key and of its row, then both.
#[derive(Default)]
struct Records {
    chunks: Vec<Vec<u8>>,
    entries: Vec<Entry>,
}

impl Records {
    fn push(&mut self, key: &[u8], write_row: impl FnOnce(&mut Vec<u8>)) {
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
    }

    /// Its key and its row.
    #[inline]
    fn get(&self, index: usize) -> (&[u8], &[u8]) {
        let entry = self.entries[index];
        let record = &self.chunks[entry.chunk as usize][entry.offset as usize..];
        let lens = u64::from_le_bytes(*record.first_chunk().unwrap_or(&[0; 8]));
        let (key, rest) = record[8..].split_at(lens as u32 as usize);
        (key, &rest[..(lens >> 32) as usize])
    }

    #[inline]
    fn prefetch(&self, index: usize, skip: usize) {
        if let Some(entry) = self.entries.get(index) {
            prefetch(&self.chunks[entry.chunk as usize], entry.offset as usize + skip);
        }
    }

    fn sort(&mut self) {
        let mut runs = Vec::new();
        self.sort_run(0..self.entries.len(), 0, &mut runs);
        while let Some((run, depth)) = runs.pop() {
            let mut has_more = false;
            for index in run.clone() {
                self.prefetch(index + LOOKAHEAD, 8 + depth);
                let key = self.get(index).0;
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
fn word_at(key: &[u8], depth: usize) -> u64 {
    let rest = key.get(depth..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => (rest.iter().zip((0..8).rev()))
            .fold(0, |word, (&byte, at)| word | u64::from(byte) << (8 * at)),
    }
}

/// Ties, and all rows if there is no key, go by position.
pub struct Sorter {
    keys: Program,
    orders: Vec<Order>,
    limit: usize,
    held: Held,
}

#[derive(Default)]
struct Held {
    records: Records,
    shapes: Vec<(Option<Type>, Specials)>,
    position_words: usize,
    /// No key from this one on can be within the limit.
    cutoff: Option<Vec<u8>>,
    /// The next row to hand out, once they are sorted.
    next: Option<usize>,
}

impl Sorter {
    pub fn new(keys: Vec<SortKey>, limit: Option<usize>) -> Self {
        let (exprs, orders) = keys.into_iter().map(|key| (key.expr, key.order)).unzip();
        Self {
            keys: Program::new(exprs),
            orders,
            limit: limit.unwrap_or(usize::MAX),
            held: Held::default(),
        }
    }

    /// Rows that fail are left out.
    pub fn push(&mut self, batch: &Batch, failures: &mut Failures) {
        let mut own = Failures::default();
        let columns = self.keys.eval(batch, &mut own);
        let mut failed = own.into_rows().into_iter().peekable();
        self.held.note_shape(batch);
        let mut key = Vec::new();
        for row in 0..batch.rows {
            if let Some((_, reason)) = failed.next_if(|(failed, _)| *failed as usize == row) {
                failures.push(row, reason);
                continue;
            }
            key.clear();
            self.orders
                .iter()
                .zip(&columns)
                .for_each(|(order, column)| order.write(column, row, &mut key));
            write_position(&batch.positions, row, &mut key);
            if self.held.cutoff.as_ref().is_none_or(|cutoff| key < *cutoff) {
                self.held.records.push(&key, |out| {
                    batch
                        .positions
                        .iter()
                        .for_each(|words| out.extend_from_slice(&words[row].to_le_bytes()));
                    batch.columns.iter().for_each(|column| pack(column, row, out));
                });
            }
        }
        if self.held.records.entries.len() / 2 > self.limit {
            self.held.cut_to(self.limit);
        }
    }

    /// After the last push, the rows in order. Then the sorter is empty and can be used again.
    pub fn next_batch(&mut self) -> Option<Batch> {
        let held = &mut self.held;
        let start = held.next.unwrap_or_else(|| {
            held.records.sort();
            held.records.entries.truncate(self.limit);
            0
        });
        if start == held.records.entries.len() {
            *held = Held::default();
            return None;
        }
        let batch = held.batch_from(start);
        held.next = Some(start + batch.rows);
        Some(batch)
    }

    #[cfg(test)]
    pub fn heap_bytes(&self) -> usize {
        let Records { chunks, entries } = &self.held.records;
        chunks.iter().map(Vec::capacity).sum::<usize>() + entries.capacity() * size_of::<Entry>()
    }
}

impl Held {
    fn note_shape(&mut self, batch: &Batch) {
        self.position_words = batch.positions.len();
        self.shapes.resize(batch.columns.len(), (None, Specials::ALL));
        for ((ty, lacks), column) in self.shapes.iter_mut().zip(&batch.columns) {
            *ty = ty.or(column.ty());
            if let Column::Text(text) = column {
                *lacks = *lacks & text.lacks();
            }
        }
    }

    /// There are more than `limit` records.
    fn cut_to(&mut self, limit: usize) {
        let mut all = std::mem::take(&mut self.records);
        all.sort();
        self.cutoff = Some(all.get(limit).0.to_vec());
        for (key, row) in (0..limit).map(|index| all.get(index)) {
            self.records.push(key, |out| out.extend_from_slice(row));
        }
    }

    fn batch_from(&self, start: usize) -> Batch {
        let most = BATCH_ROWS.min(self.records.entries.len() - start);
        let mut cells = Unpacker::new(self.shapes.len(), most);
        let mut positions: Vec<_> =
            (0..self.position_words).map(|_| Vec::with_capacity(most)).collect();
        let mut rows = 0;
        while rows < most && cells.byte_len() < BATCH_BYTES {
            self.records.prefetch(start + rows + LOOKAHEAD, 0);
            self.records.prefetch(start + rows + LOOKAHEAD, 64);
            let (words, row) = self.records.get(start + rows).1.split_at(8 * positions.len());
            for (positions, word) in positions.iter_mut().zip(words.as_chunks().0) {
                positions.push(u64::from_le_bytes(*word));
            }
            cells.push(row);
            rows += 1;
        }
        let columns = cells.finish(self.shapes.iter().copied());
        Batch {
            rows,
            columns,
            positions: positions.into_iter().map(Arc::new).collect(),
            ..Batch::default()
        }
    }
}
