//! The packed form of a stored table's rows, in chunks and in segments alike.
//!
//! A row is the length of its cells, its position, a hash of its cells, and then the cells. Rows can thus
//! be found, compared and copied without being unpacked. The state keeps these bytes, and readers of
//! changes keep the hashes as `_row`, so neither may change.

use std::sync::Arc;

use jiff::tz::TimeZone;
use twox_hash::XxHash3_64;

use crate::data::{Batch, Block, Column, Failures, Specials};
use crate::ops::shared::cells;
use crate::plan::StoredPlan;
use crate::protocol::stored_table::{RowLayout, TableColumn};

const LENGTH_BYTES: usize = 4;
const WORD_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// These are all of the row's bytes.
    pub bytes: &'a [u8],
    words: usize,
}

impl<'a> Row<'a> {
    pub fn position_bytes(self) -> &'a [u8] {
        &self.bytes[LENGTH_BYTES..][..self.words * WORD_BYTES]
    }

    pub fn word(self, index: usize) -> u64 {
        u64::from_le_bytes(cells::array(self.bytes, LENGTH_BYTES + index * WORD_BYTES))
    }

    pub fn position(self) -> impl ExactSizeIterator<Item = u64> {
        (0..self.words).map(move |index| self.word(index))
    }

    pub fn hash(self) -> u64 {
        self.word(self.words)
    }
}

fn head_bytes(words: usize) -> usize {
    LENGTH_BYTES + (words + 1) * WORD_BYTES
}

/// Lists the rows in `bytes`, whose positions have this many words.
pub fn split(mut bytes: &[u8], words: usize) -> impl Iterator<Item = Row<'_>> {
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        Some(Row { bytes: bytes.split_off(..head_bytes(words) + len)?, words })
    })
}

/// Appends a row without cells.
pub fn pack_head(out: &mut Vec<u8>, position: impl IntoIterator<Item = u64>, hash: u64) {
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    position.into_iter().chain([hash]).for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
}

/// Appends one row of a batch. A row that was stored before keeps the `hash` that it had.
pub fn pack(out: &mut Vec<u8>, batch: &Batch, row: usize, hash: Option<u64>) {
    let start = out.len();
    pack_head(out, batch.positions.iter().map(|words| words[row]), 0);
    let first_cell = out.len();
    batch.columns.iter().for_each(|column| cells::pack(out, column, row));
    let (head, cells) = out[start..].split_at_mut(first_cell - start);
    let hash = hash.unwrap_or_else(|| XxHash3_64::oneshot(cells));
    head[..LENGTH_BYTES].copy_from_slice(&(cells.len() as u32).to_le_bytes());
    head[first_cell - start - WORD_BYTES..].copy_from_slice(&hash.to_le_bytes());
}

/// Appends a row's position and hash, which are all that a retraction needs.
pub fn pack_without_cells(out: &mut Vec<u8>, batch: &Batch, row: usize) {
    let start = out.len();
    pack(out, batch, row, None);
    out.truncate(start + head_bytes(batch.positions.len()));
    out[start..][..LENGTH_BYTES].fill(0);
}

/// Turns rows that were packed with one layout into batches of a sink's input, as it is now. A column
/// that the rows lack is null.
pub struct Unpacker<'a> {
    layout: &'a RowLayout,
    plan: &'a StoredPlan,
    /// Each column that the plan stores has its number in `layout`, if it is there.
    former: Vec<Option<usize>>,
}

impl<'a> Unpacker<'a> {
    pub fn new(layout: &'a RowLayout, plan: &'a StoredPlan) -> Self {
        let (old, new) = (&layout.columns, &plan.layout.columns);
        let is_gone = |old: &TableColumn| new.iter().all(|new| new.id != old.id);
        let find = |(index, new): (usize, &TableColumn)| match old.get(index) {
            Some(same) if same == new => Some(index),
            _ => (old.iter().position(|old| old.id == new.id))
                .or_else(|| old.iter().position(|old| old.name == new.name && is_gone(old))),
        };
        Self { layout, plan, former: new.iter().enumerate().map(find).collect() }
    }

    /// Also gives each row's hash.
    pub fn unpack(&self, bytes: &[u8]) -> (Batch, Vec<u64>) {
        let words = self.layout.position_words;
        let (mut positions, mut hashes) = (vec![Vec::new(); words], Vec::new());
        let (mut cursors, mut start) = (Vec::new(), 0);
        for row in split(bytes, words) {
            positions.iter_mut().zip(row.position()).for_each(|(all, word)| all.push(word));
            hashes.push(row.hash());
            cursors.push((start + head_bytes(words)) as u32);
            start += row.bytes.len();
        }
        let block = Block::new(bytes.to_vec());
        let unpack = |column: &TableColumn| {
            cells::unpack(&block, cells::read_each(&block, &mut cursors), column.ty, Specials::NONE)
        };
        let stored: Vec<Column> = self.layout.columns.iter().map(unpack).collect();
        let mut columns = vec![Column::Null; self.plan.width];
        let targets = self.plan.indexes.iter().zip(&self.plan.layout.columns);
        for (former, (&index, column)) in self.former.iter().zip(targets) {
            columns[index] = match former.map(|former| &stored[former]) {
                Some(cells) if cells.ty() == Some(column.ty) => cells.clone(),
                Some(cells) => cells.cast(column.ty, &TimeZone::UTC, &mut Failures::default()),
                None => Column::Null,
            };
        }
        let positions = positions.into_iter().map(Arc::new).collect();
        (Batch { rows: hashes.len(), columns, positions, ..Batch::default() }, hashes)
    }
}
