//! Sorts one worker's rows: in memory, or as runs on disk when they outgrow it.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::merge::{GatheredRuns, Merge, Run};
use super::records::key_and_row;
use super::runs::{SortedRuns, WINDOW};
use crate::data::{Batch, Column, Failures, Specials};
use crate::ops::expr::{Order, Program, SortKey};
use crate::ops::operator::Rejected;
use crate::ops::shared::batching::halves;
use crate::ops::shared::cells;
use crate::ops::shared::spill::{Budget, Disk, TempFile};

const WRITE_BYTES: usize = 256 << 10;

/// A record's key ends with the row's position, which breaks ties.
pub struct Sorter {
    keys: Program,
    orders: Vec<Order>,
    limit: usize,
    /// No key from this one on can be within the limit.
    cutoff: Option<Vec<u8>>,
    disk: Arc<dyn Disk>,
    sorted: SortedRuns,
    /// No record on disk is larger than this many bytes.
    largest: usize,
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
            sorted: SortedRuns {
                shape,
                in_memory,
                on_disk: None,
                reservation: budget.reservation(),
            },
            largest: 0,
        }
    }

    /// Rows that fail are left out.
    pub fn push(&mut self, batch: &Batch, rejected: &mut Vec<Rejected>) -> io::Result<()> {
        let mut failures = Failures::default();
        let Ok(columns) = self.keys.eval(batch, &mut failures) else {
            return halves(batch).iter().try_for_each(|half| self.push(half, rejected));
        };
        let rows = failures.survivors(batch.rows);
        if !failures.is_empty() {
            rejected.push(Rejected(batch.clone(), failures));
        }
        let shape = |column: &Column| match column {
            Column::Text(text) => (column.ty(), text.lacks()),
            _ => (column.ty(), Specials::ALL),
        };
        self.sorted.shape.include(batch.columns.iter().map(shape), batch.positions.len());
        let mut first = Vec::new();
        for row in rows.into_iter().map(|row| row as usize) {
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
            self.sorted.in_memory.push(self.cutoff.as_deref(), write_key, |out| {
                batch.columns.iter().for_each(|column| cells::pack(out, column, row));
            });
        }
        if self.sorted.in_memory.len() / 2 > self.limit {
            self.cut_to_limit();
        }
        let SortedRuns { in_memory, reservation, .. } = &mut self.sorted;
        let bytes = in_memory.footprint();
        let is_refused = !reservation.try_resize(bytes) && bytes > reservation.least();
        if is_refused || in_memory.is_full() { self.spill() } else { Ok(()) }
    }

    fn cut_to_limit(&mut self) {
        let mut all = std::mem::take(&mut self.sorted.in_memory);
        all.sort();
        self.cutoff = Some(all.key(self.limit).to_vec());
        for (key, row) in (0..self.limit).map(|index| key_and_row(all.get(index))) {
            self.sorted.in_memory.push(None, |out| out.extend(key), |out| out.extend(row));
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut records = std::mem::take(&mut self.sorted.in_memory);
        records.sort();
        let (file, runs) = match &mut self.sorted.on_disk {
            Some(on_disk) => on_disk,
            none => none.insert((self.disk.create()?, Vec::new())),
        };
        let mut run = RunWriter::new(&mut **file)?;
        for record in (0..records.len()).map(|index| records.get(index)) {
            self.largest = self.largest.max(record.len());
            run.write(record)?;
        }
        runs.push(run.finish()?);
        Ok(())
    }

    /// If any run is on disk, all are, which leaves the memory to the merge. A merge has a record of
    /// each run in memory, so runs are merged beforehand until there is room for that.
    pub fn finish(mut self) -> io::Result<SortedRuns> {
        if self.sorted.on_disk.is_none() {
            self.sorted.in_memory.sort();
            return Ok(self.sorted);
        }
        self.spill()?;
        let fan_in = (self.sorted.reservation.room() / 2 / self.largest.max(WINDOW.start)).max(2);
        let mut sorted = self.sorted;
        while sorted.on_disk.as_ref().is_some_and(|(_, runs)| runs.len() > fan_in) {
            sorted = merge_pass(sorted, fan_in, &*self.disk)?;
        }
        Ok(sorted)
    }

    #[cfg(test)]
    pub fn footprint(&self) -> usize {
        self.sorted.in_memory.footprint()
    }
}

/// Merges each `fan_in` runs on disk into one run of a new file.
fn merge_pass(sorted: SortedRuns, fan_in: usize, disk: &dyn Disk) -> io::Result<SortedRuns> {
    let old = sorted.on_disk.as_ref().map(|(_, runs)| runs.clone()).unwrap_or_default();
    let (shape, window) = (Default::default(), WINDOW.start as u64);
    let all = Arc::new(GatheredRuns { workers: vec![sorted], shape, window });
    let (mut file, mut runs) = (disk.create()?, Vec::new());
    for some in old.chunks(fan_in) {
        let inputs = some.iter().map(|run| Run::on_disk(0, run.clone())).collect();
        let mut merge = Merge::new(all.clone(), inputs, usize::MAX)?;
        let mut run = RunWriter::new(&mut *file)?;
        while let Some(record) = merge.peek() {
            run.write(record)?;
            merge.advance()?;
        }
        runs.push(run.finish()?);
    }
    let sorted = Arc::into_inner(all).and_then(|mut all| all.workers.pop());
    Ok(SortedRuns { on_disk: Some((file, runs)), ..sorted.expect("the merges have ended") })
}

struct RunWriter<'a> {
    file: &'a mut dyn TempFile,
    start: u64,
    buffer: Vec<u8>,
}

impl<'a> RunWriter<'a> {
    fn new(file: &'a mut dyn TempFile) -> io::Result<Self> {
        Ok(Self { start: file.append(&[])?.start, file, buffer: Vec::new() })
    }

    #[inline]
    fn write(&mut self, record: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(record);
        if self.buffer.len() >= WRITE_BYTES {
            self.file.append(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn finish(self) -> io::Result<Range<u64>> {
        Ok(self.start..self.file.append(&self.buffer)?.end)
    }
}
