//! Sorts one worker's rows: in memory, or as runs on disk when they outgrow it.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::records::{Records, key_and_row};
use super::{Order, SortKey};
use crate::data::{Batch, Column, Failures, Specials, Type};
use crate::ops::cells;
use crate::ops::expr::Program;
use crate::ops::spill::{Budget, Claim, Disk, TempFile};

const WRITE_BYTES: usize = 256 << 10;

/// What the rows look like.
#[derive(Default)]
pub struct Shape {
    /// Each one's type, and the bytes that its text lacks.
    pub columns: Vec<(Option<Type>, Specials)>,
    pub position_words: usize,
}

impl Shape {
    pub fn include(
        &mut self,
        columns: impl ExactSizeIterator<Item = (Option<Type>, Specials)>,
        words: usize,
    ) {
        self.position_words = self.position_words.max(words);
        self.columns.resize(self.columns.len().max(columns.len()), (None, Specials::ALL));
        for ((ty, lacks), other) in self.columns.iter_mut().zip(columns) {
            (*ty, *lacks) = (ty.or(other.0), *lacks & other.1);
        }
    }
}

type RunsOnDisk = (Box<dyn TempFile>, Vec<Range<u64>>);

/// One worker's rows, as runs that are each in order.
pub struct Sorted {
    pub(super) shape: Shape,
    pub(super) in_memory: Records,
    pub(super) on_disk: Option<RunsOnDisk>,
    pub(super) claim: Claim,
}

/// A record's key ends with the words of its position, so ties go by that.
pub struct Sorter {
    keys: Program,
    orders: Vec<Order>,
    limit: usize,
    /// No key from this one on can be within the limit.
    cutoff: Option<Vec<u8>>,
    disk: Arc<dyn Disk>,
    held: Sorted,
}

impl Sorter {
    pub fn new(keys: &[SortKey], limit: usize, budget: &Budget) -> Self {
        let (exprs, orders) = keys.iter().map(|key| (key.expr.clone(), key.order)).unzip();
        let (shape, in_memory) = Default::default();
        Self {
            keys: Program::new(exprs),
            orders,
            limit,
            cutoff: None,
            disk: budget.disk.clone(),
            held: Sorted { shape, in_memory, on_disk: None, claim: budget.claim() },
        }
    }

    /// Rows that fail are left out.
    pub fn push(&mut self, batch: &Batch, failures: &mut Failures) -> io::Result<()> {
        let mut own = Failures::default();
        let columns = self.keys.eval(batch, &mut own);
        let mut failed = own.into_rows().into_iter().peekable();
        let shape = |column: &Column| match column {
            Column::Text(text) => (column.ty(), text.lacks()),
            _ => (column.ty(), Specials::ALL),
        };
        self.held.shape.include(batch.columns.iter().map(shape), batch.positions.len());
        let mut first = Vec::new();
        for row in 0..batch.rows {
            if let Some((_, reason)) = failed.next_if(|(failed, _)| *failed as usize == row) {
                failures.push(row, reason);
                continue;
            }
            if let (Some(cutoff), Some(order)) = (&self.cutoff, self.orders.first()) {
                // No value's bytes are a prefix of another's, so the first alone can rule a row out.
                first.clear();
                order.write(&columns[0], row, &mut first);
                if first
                    .iter()
                    .zip(cutoff)
                    .find(|(own, bar)| own != bar)
                    .is_some_and(|(own, bar)| own > bar)
                {
                    continue;
                }
            }
            let write_key = |out: &mut Vec<u8>| {
                for (order, column) in self.orders.iter().zip(&columns) {
                    order.write(column, row, out);
                }
                for words in &batch.positions {
                    out.extend_from_slice(&words[row].to_be_bytes());
                }
            };
            self.held.in_memory.push(self.cutoff.as_deref(), write_key, |out| {
                batch.columns.iter().for_each(|column| cells::pack(out, column, row));
            });
        }
        if self.held.in_memory.len() / 2 > self.limit {
            self.cut_to_limit();
        }
        let Sorted { in_memory, claim, .. } = &mut self.held;
        let bytes = in_memory.footprint();
        let is_refused = !claim.hold(bytes) && bytes > claim.least();
        if is_refused || in_memory.is_full() { self.spill() } else { Ok(()) }
    }

    fn cut_to_limit(&mut self) {
        let mut all = std::mem::take(&mut self.held.in_memory);
        all.sort();
        self.cutoff = Some(all.key(self.limit).to_vec());
        for (key, row) in (0..self.limit).map(|index| key_and_row(all.get(index))) {
            self.held.in_memory.push(None, |out| out.extend(key), |out| out.extend(row));
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut records = std::mem::take(&mut self.held.in_memory);
        records.sort();
        let (file, runs) = match &mut self.held.on_disk {
            Some(on_disk) => on_disk,
            none => none.insert((self.disk.create()?, Vec::new())),
        };
        let (mut run, mut bytes) = (file.append(&[])?, Vec::new());
        for index in 0..records.len() {
            bytes.extend_from_slice(records.get(index));
            if bytes.len() >= WRITE_BYTES || index + 1 == records.len() {
                run.end = file.append(&bytes)?.end;
                bytes.clear();
            }
        }
        runs.push(run);
        Ok(())
    }

    /// If any run is on disk, all are, which leaves the memory to the merge.
    pub fn finish(mut self) -> io::Result<Sorted> {
        if self.held.on_disk.is_some() {
            self.spill()?;
        }
        self.held.in_memory.sort();
        Ok(self.held)
    }

    #[cfg(test)]
    pub fn footprint(&self) -> usize {
        self.held.in_memory.footprint()
    }
}
