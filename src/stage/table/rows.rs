//! The packed form of a stored table's rows, in chunks and in segments alike.
//!
//! A row is the length of its cells, its position, perhaps its identity, and then the cells. Rows can thus
//! be found, compared and copied without being unpacked. The state keeps these bytes, so their form must
//! not change.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::data::{Batch, Block, Column, Failures, Specials};
use crate::ops::shared::cells;
use crate::plan::StoredPlan;
use crate::protocol::stored_table::{RowHead, RowLayout, TableColumn};

const LENGTH_BYTES: usize = 4;
const WORD_BYTES: usize = 8;

pub type Identity = u128;

pub fn position_range(head: RowHead) -> Range<usize> {
    LENGTH_BYTES..LENGTH_BYTES + head.position_words * WORD_BYTES
}

/// The cells start where this range ends.
pub fn identity_range(head: RowHead) -> Range<usize> {
    let start = position_range(head).end;
    start..start + usize::from(head.has_identity) * size_of::<Identity>()
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// These are all of the row's bytes.
    pub bytes: &'a [u8],
    pub head: RowHead,
}

impl<'a> Row<'a> {
    pub fn position_bytes(self) -> &'a [u8] {
        &self.bytes[position_range(self.head)]
    }

    pub fn word(self, index: usize) -> u64 {
        u64::from_le_bytes(cells::array(self.bytes, LENGTH_BYTES + index * WORD_BYTES))
    }

    pub fn position(self) -> impl ExactSizeIterator<Item = u64> {
        (0..self.head.position_words).map(move |index| self.word(index))
    }

    fn identity(self) -> Option<Identity> {
        Some(Identity::from_le_bytes(self.bytes[identity_range(self.head)].try_into().ok()?))
    }

    pub fn cells(self) -> &'a [u8] {
        &self.bytes[identity_range(self.head).end..]
    }
}

pub fn split(mut bytes: &[u8], head: RowHead) -> impl Iterator<Item = Row<'_>> {
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        Some(Row { bytes: bytes.split_off(..identity_range(head).end + len)?, head })
    })
}

/// Appends a row without an identity, whose cells are these bytes.
pub fn pack_bytes(out: &mut Vec<u8>, position: impl IntoIterator<Item = u64>, cells: &[u8]) {
    out.extend_from_slice(&(cells.len() as u32).to_le_bytes());
    position.into_iter().for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
    out.extend_from_slice(cells);
}

/// Appends one row of a batch. `identify` is given the bytes of the row's position.
pub fn pack(
    out: &mut Vec<u8>,
    (batch, row): (&Batch, usize),
    identify: impl FnOnce(&[u8]) -> Option<Identity>,
) {
    let start = out.len();
    pack_bytes(out, batch.position(row), &[]);
    if let Some(identity) = identify(&out[start + LENGTH_BYTES..]) {
        out.extend_from_slice(&identity.to_le_bytes());
    }
    let first_cell = out.len();
    batch.columns.iter().for_each(|column| cells::pack(out, column, row));
    let len = (out.len() - first_cell) as u32;
    out[start..][..LENGTH_BYTES].copy_from_slice(&len.to_le_bytes());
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

    /// Also gives the rows' identities, if they have any.
    pub fn unpack(&self, bytes: &[u8]) -> (Batch, Vec<Identity>) {
        let head = self.layout.head;
        let (mut positions, mut identities) = (vec![Vec::new(); head.position_words], Vec::new());
        let (mut cursors, mut start) = (Vec::new(), 0);
        for row in split(bytes, head) {
            positions.iter_mut().zip(row.position()).for_each(|(all, word)| all.push(word));
            identities.extend(row.identity());
            cursors.push((start + identity_range(head).end) as u32);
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
        (Batch { rows: cursors.len(), columns, positions, ..Batch::default() }, identities)
    }
}
