//! Packs the rows of a batch into records, and unpacks records into batches. Only the columns in
//! use are stored, and the others come back as nulls.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Chunk, HashTable, Hit, NONE};
use crate::data::{Batch, Block, Column, LOOKAHEAD, Micros, Specials, Text, Type};
use crate::ops::shared::cells::{self, array};
use crate::ops::shared::keys::{Keyed, Keys};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredColumn {
    /// The id identifies the column across plans, in which its index and even its name may change.
    pub id: String,
    pub ty: Type,
    /// The column has this index in a batch.
    pub index: usize,
}

/// A record starts with words: its position and then, in `watch`, its time of arrival. Its key and
/// its cells follow.
#[derive(Clone, Debug)]
pub struct Layout {
    /// A batch has this many columns, including those that are not stored.
    pub width: usize,
    pub columns: Vec<StoredColumn>,
    pub position_words: usize,
    pub has_arrival_time: bool,
}

impl Layout {
    pub fn words(&self) -> usize {
        self.position_words + usize::from(self.has_arrival_time)
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, batch: &Batch, keys: &Keys, row: usize, now: Micros) {
        for words in &batch.positions[..self.position_words] {
            out.extend_from_slice(&words[row].to_le_bytes());
        }
        if self.has_arrival_time {
            out.extend_from_slice(&now.to_le_bytes());
        }
        HashTable::write_key(out, keys, row);
        for column in &self.columns {
            cells::pack(out, &batch.columns[column.index], row);
        }
    }

    /// Narrows what each stored column is known to lack to what this batch lacks too.
    pub fn note_lacks(&self, batch: &Batch, lacks: &mut [Specials]) {
        for (lacks, column) in lacks.iter_mut().zip(&self.columns) {
            if let Column::Text(text) = &batch.columns[column.index] {
                *lacks = *lacks & text.lacks();
            }
        }
    }

    /// Returns where each record starts. A record of nulls leads the block.
    fn copy(&self, shards: &[&HashTable], hits: &[Hit]) -> (Block, Vec<u32>) {
        const STRIDE: usize = 64;
        let nulls = shards[0].key_offset() + 1 + self.columns.len();
        let largest = shards.iter().map(|table| table.largest()).max().unwrap_or(0);
        let size =
            |hit: &Hit| if hit.at == NONE { 0 } else { shards[hit.shard as usize].size(hit.at) };
        let room =
            if largest <= 2 * STRIDE { hits.len() * largest } else { hits.iter().map(size).sum() };
        let mut bytes = vec![0; nulls + room + STRIDE.max(Block::PADDING)];
        bytes[..shards[0].key_offset()].fill(u8::MAX);
        let (mut starts, mut end) = (vec![0; hits.len()], nulls);
        // The four copies may overlap, so that none reads past the largest record into a cache line
        // that was not prefetched.
        let quarters = [0, 16, 32, 48].map(|offset: usize| offset.min(largest.saturating_sub(16)));
        let ahead = if HashTable::are_cached(shards) { &[] } else { hits };
        for (row, (start, hit)) in starts.iter_mut().zip(hits).enumerate() {
            if let Some(later) = ahead.get(row + LOOKAHEAD) {
                shards[later.shard as usize].prefetch_record(later.at);
            }
            if hit.at == NONE {
                continue;
            }
            let (record, size) = (shards[hit.shard as usize].from(hit.at), size(hit));
            match record.first_chunk::<STRIDE>() {
                Some(stride) if size <= STRIDE => {
                    let out = &mut bytes[end..end + STRIDE];
                    for at in quarters {
                        out[at..at + 16].copy_from_slice(&stride[at..at + 16]);
                    }
                }
                _ => bytes[end..end + size].copy_from_slice(&record[..size]),
            }
            *start = end as u32;
            end += size;
        }
        bytes.truncate(end);
        (Block::new(bytes), starts)
    }

    /// Copies records into a new batch, so that it pins no table. [`NONE`] gives a row of nulls.
    /// Returns the keys too. `lacks` has an entry for each stored column.
    pub fn read(&self, shards: &[&HashTable], hits: &[Hit], lacks: &[Specials]) -> (Batch, Text) {
        let key_offset = shards[0].key_offset();
        let (block, mut cursors) = self.copy(shards, hits);
        cursors.iter_mut().for_each(|cursor| *cursor += key_offset as u32);
        self.unpack(block, cursors, lacks)
    }

    /// Unpacks rows that were spilled in this layout.
    pub fn read_chunk(&self, Chunk { bytes, lacks }: Chunk) -> Keyed {
        let cursors =
            Chunk::places(&bytes).map(|row| (row.start + 8 * self.words()) as u32).collect();
        let (batch, keys) = self.unpack(Block::new(bytes), cursors, &lacks);
        Keyed { batch, keys: Keys::from_text(keys) }
    }

    /// Each of `cursors` is at a row's key.
    fn unpack(&self, block: Block, mut cursors: Vec<u32>, lacks: &[Specials]) -> (Batch, Text) {
        let read_word = |word: usize| {
            let back = 8 * (self.words() - word);
            let read = |&key: &u32| u64::from_le_bytes(array(block.padded(), key as usize - back));
            Arc::new(cursors.iter().map(read).collect())
        };
        let positions = (0..self.position_words).map(read_word).collect();
        let keys = Text::new(block.clone(), cells::read_each(&block, &mut cursors), Specials::NONE);
        let mut columns = vec![Column::Null; self.width];
        for (column, &lacks) in self.columns.iter().zip(lacks) {
            let spans = cells::read_each(&block, &mut cursors);
            columns[column.index] = cells::unpack(&block, spans, column.ty, lacks);
        }
        (Batch { rows: cursors.len(), columns, positions, ..Batch::default() }, keys)
    }
}
