//! Replaces one file: compares its new version with the retained one, inserts the rows that are new,
//! retracts those that are gone, and retains the new version whole.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::vec::IntoIter;

use serde_bytes::ByteBuf;

use super::rows::RetainedRows;
use super::shared::{Staged, StagedBody};
use crate::data::{Batch, Block, Change, Column, Type};
use crate::error::Result;
use crate::ops::retain::{Fingerprint, Matches, OldRow, Removed, Slots, chunk, fingerprints};
use crate::ops::shared::state::StoredColumn;
use crate::protocol::ReceiptId;
use crate::protocol::retained::ChunkRef;
use crate::storage::spool::Spooled;

/// A spooled batch has each row's record as a further column, so that a reject can still show it.
fn spooled_columns(rows: &RetainedRows) -> Vec<StoredColumn> {
    let raw =
        StoredColumn { id: String::new(), ty: Type::Text, index: rows.source_plan.wanted.len() };
    rows.plan.columns.iter().cloned().chain([raw]).collect()
}

impl Staged {
    pub fn new(rows: &RetainedRows, first_line: u64, mut batch: Batch) -> Result<Self> {
        batch.columns.push(batch.raw.clone().map_or(Column::Null, Column::Text));
        let (source, bytes) =
            (rows.source(), batch.weight() + batch.rows * size_of::<Fingerprint>());
        let body =
            match source.staging_room.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(bytes)) {
                Ok(_) => {
                    batch.columns.pop();
                    let fingerprints = fingerprints(&batch, &rows.plan.columns);
                    StagedBody::InMemory(batch, fingerprints, bytes)
                }
                Err(_) => {
                    let mut record = Vec::new();
                    chunk::encode(&mut record, &batch, &spooled_columns(rows));
                    StagedBody::Spooled(source.spool.put(&ByteBuf::from(record))?)
                }
            };
        Ok(Self { first_line, body })
    }

    fn fingerprints(&mut self, rows: &RetainedRows) -> Result<Vec<Fingerprint>> {
        match &mut self.body {
            StagedBody::InMemory(_, fingerprints, _) => Ok(std::mem::take(fingerprints)),
            StagedBody::Spooled(spooled) => {
                Ok(fingerprints(&unspool(rows, spooled)?, &rows.plan.columns))
            }
        }
    }

    fn into_batch(self, rows: &RetainedRows) -> Result<Batch> {
        match self.body {
            StagedBody::InMemory(batch, _, bytes) => {
                rows.source().staging_room.fetch_add(bytes, Relaxed);
                Ok(batch)
            }
            StagedBody::Spooled(spooled) => unspool(rows, &spooled),
        }
    }
}

fn unspool(rows: &RetainedRows, spooled: &Spooled<ByteBuf>) -> Result<Batch> {
    let (block, width) = (Block::new(spooled.get()?.into_vec()), rows.source_plan.wanted.len() + 1);
    let mut batch = chunk::decode((&block, 0), &spooled_columns(rows), width)
        .map_err(|cause| rows.malformed(cause))?;
    if let Some(Column::Text(raw)) = batch.columns.pop() {
        batch.raw = Some(raw);
    }
    Ok(batch)
}

pub(super) struct Replacement {
    rank: ReceiptId,
    new: IntoIter<Staged>,
    /// Each chunk of the old version is listed with its number of rows.
    old: IntoIter<(ChunkRef, usize)>,
    /// The slots give way to the removed rows when the last new row has been placed.
    slots: Option<Slots>,
    removed: Option<Removed>,
}

impl Replacement {
    /// Compares the two versions. `new` has all batches of the new one, in any order.
    pub fn new(rows: &RetainedRows, rank: ReceiptId, mut new: Vec<Staged>) -> Result<Self> {
        new.sort_unstable_by_key(|staged| staged.first_line);
        let (control, budget, mut old) = (rows.control, rows.budget, Vec::new());
        let old_rows = |(_, chunk)| {
            control.check()?;
            let batch = rows.read(chunk)?;
            old.push((chunk, batch.rows));
            let positions = batch.positions[0].iter().zip(&*batch.positions[1]);
            let row =
                |(fingerprint, (&anchor, &word))| OldRow { fingerprint, position: [anchor, word] };
            Ok(fingerprints(&batch, &rows.plan.columns)
                .into_iter()
                .zip(positions)
                .map(row)
                .collect())
        };
        let new_rows = |staged: &mut Staged| control.check().and(staged.fingerprints(rows));
        let matches = Matches::find(
            rows.source().index.chunks(rank)?.into_iter().map(old_rows).map(as_io),
            new.iter_mut().map(new_rows).map(as_io),
            (&budget.disk, budget.difference_bytes()),
        );
        let slots =
            Slots::new(matches.map_err(|cause| rows.failed(cause))?, rank, rows.plan.is_ordered);
        Ok(Self {
            rank,
            new: new.into_iter(),
            old: old.into_iter(),
            slots: Some(slots),
            removed: None,
        })
    }

    /// Works off one batch of either version, and gives its changes. Gives `None` at the end.
    pub fn next_changes(&mut self, rows: &RetainedRows) -> Result<Option<Batch>> {
        if let Some((slots, staged)) = self.slots.as_mut().zip(self.new.next()) {
            let (first_line, mut batch) = (staged.first_line, staged.into_batch(rows)?);
            let inserted = place(slots, &mut batch).map_err(|cause| rows.failed(cause))?;
            rows.retain((self.rank, first_line), &batch)?;
            let mut inserted = batch.take(&inserted);
            rows.source_plan.fill_delivery(&mut inserted, self.rank);
            return Ok(Some(inserted));
        }
        if let Some(slots) = self.slots.take() {
            self.removed = Some(slots.finish().map_err(|cause| rows.failed(cause))?);
        }
        let Some((removed, (chunk, count))) = self.removed.as_mut().zip(self.old.next()) else {
            return Ok(None);
        };
        Ok(Some(match &removed.among_next(count).map_err(|cause| rows.failed(cause))?[..] {
            [] => Batch::default(),
            gone => Batch { change: Change::Retract, ..rows.read(chunk)?.take(gone) },
        }))
    }
}

/// The comparison passes an error on as one of input and output, and the stage takes it out again.
fn as_io<T>(result: Result<T>) -> io::Result<T> {
    result.map_err(io::Error::other)
}

/// Gives a staged batch its final positions, and selects the rows that are new.
fn place(slots: &mut Slots, batch: &mut Batch) -> io::Result<Vec<u32>> {
    let (mut anchors, mut words) = (Vec::with_capacity(batch.rows), Vec::with_capacity(batch.rows));
    let mut inserted = Vec::new();
    for (row, &line) in (0..).zip(&*batch.positions[0]) {
        let ([anchor, word], is_new) = slots.place(line)?;
        anchors.push(anchor);
        words.push(word);
        if is_new {
            inserted.push(row);
        }
    }
    batch.positions = vec![Arc::new(anchors), Arc::new(words)];
    Ok(inserted)
}
