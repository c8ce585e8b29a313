//! Hands stored rows to their sink: it unpacks them, adds the columns of a change, sorts them if the sink
//! has an order, and computes the written columns and the partitions.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;

use super::segments::{Run, Store};
use super::selection::Selection;
use crate::data::{Batch, Column, Failures, Specials, Style, TextBuilder};
use crate::error::{Error, Result};
use crate::ops::operator::Rejected;
use crate::ops::shared::batching::{self, CELL_BYTES, Oversized};
use crate::ops::shared::spill::Budget;
use crate::ops::stateful::sort::LocalSort;
use crate::ops::stateless::{changelog, partition};
use crate::plan::OutputMode;
use crate::protocol::pattern::is_skipped;
use crate::protocol::stored_table::{RowLayout, StoredTable};
use crate::stage::table::rows::{Identity, Unpacker};
use crate::storage::sinks::BatchWriter;

/// Stored rows are grouped by partition, so a writer needs encoders for only a few at a time.
const OPEN_PARTITIONS: usize = 8;
/// One thread takes about this many rows at a time, which makes a full row group.
const TASK_ROWS: u64 = 128 << 10;

/// Rows for a sink, with the layout that they were packed in.
pub struct Delivery<'a> {
    pub rows: Selection<'a>,
    pub layout: &'a RowLayout,
    /// A sink of changes gets the rows with this value of `_deleted`.
    pub deleted: Option<bool>,
}

impl Delivery<'_> {
    fn write(&self, store: &Store, runs: Range<usize>, out: &mut RowWriter) -> Result<()> {
        let Selection { head, are_in, .. } = self.rows;
        let unpacker = Unpacker::new(self.layout, store.sink.stored());
        for run in runs.filter(|&run| self.rows.rows_of(run) > 0) {
            let ((run, set), mut next) = (self.rows.runs[run], 0);
            run.scan(store, |bytes| {
                let (mut batch, identities) =
                    unpacker.unpack(&set.pick((bytes, head), are_in, &mut next));
                if let Some(deleted) = self.deleted {
                    batch = changelog::stamped(batch, store.work.epoch.number, deleted);
                    batch.columns.push(in_hex(&identities));
                }
                if batch.rows > 0 { out.push(&batch) } else { Ok(()) }
            })?;
        }
        Ok(())
    }

    /// Divides the runs among threads.
    fn tasks(&self) -> Vec<Range<usize>> {
        let (mut tasks, mut start, mut rows) = (Vec::new(), 0, 0);
        for end in 1..=self.rows.runs.len() {
            rows += self.rows.rows_of(end - 1);
            if rows >= TASK_ROWS || end == self.rows.runs.len() && rows > 0 {
                tasks.push(start..end);
                (start, rows) = (end, 0);
            }
        }
        tasks
    }
}

fn in_hex(identities: &[Identity]) -> Column {
    let mut text = TextBuilder::default();
    for identity in identities {
        text.push_with(Style::default(), |out| _ = write!(out, "{identity:032x}"));
    }
    Column::Text(text.finish(Specials::ALL))
}

/// Stages the deliveries in the epoch's output, one after the other.
pub fn deliver(store: &Store, deliveries: &[Delivery]) -> Result<()> {
    let writer = |worker| RowWriter::new(store, store.work.outputs[&store.node].writer(worker));
    if store.sink.stored().order.is_some() {
        let mut out = writer(0);
        deliveries.iter().try_for_each(|it| it.write(store, 0..it.rows.runs.len(), &mut out))?;
        return out.finish();
    }
    deliveries.iter().try_for_each(|delivery| {
        let write = |(number, runs)| {
            let mut out = writer(number % store.work.budget.workers);
            delivery.write(store, runs, &mut out).and_then(|()| out.finish())
        };
        store.in_parallel(delivery.tasks().into_iter().enumerate(), write).map(drop)
    })
}

/// Stages every row of a table. A sink of changes gets them as insertions.
pub fn write_table(store: &Store, table: &StoredTable) -> Result<()> {
    let rows = Selection::all(table.layout.head, &Run::of_segments(&table.segments));
    let deleted = (store.sink.output_mode == OutputMode::RowChanges).then_some(false);
    deliver(store, &[Delivery { rows, layout: &table.layout, deleted }])
}

/// Rows were checked when they were stored, so only an edit of the sink can make one fail.
pub fn refuse_failed(store: &Store, rejected: Vec<Rejected>) -> Result<()> {
    let mut failures = rejected.into_iter().flat_map(|Rejected(_, failed)| failed.into_rows());
    failures.next().map_or(Ok(()), |(_, reason)| {
        Err(Error::Unwritable {
            place: store.plan.graph.sink(store.node).path.value.clone(),
            reason: format!(
                "a row that it has does not fit its new keys ({reason}); undo the edit, or \
                 recompute everything with `watch --rebuild`"
            ),
        })
    })
}

/// Takes batches of the sink's input on one thread.
pub struct RowWriter<'a> {
    store: &'a Store<'a>,
    sort: Option<LocalSort>,
    writer: Box<dyn BatchWriter>,
    open: BTreeSet<String>,
}

impl<'a> RowWriter<'a> {
    pub fn new(store: &'a Store<'a>, writer: Box<dyn BatchWriter>) -> Self {
        // The reducers keep their memory between epochs, so a sort gets only the share of the buffers.
        let sort = store.sink.stored().order.as_ref().map(|(keys, limit)| {
            let (total, Budget { workers, disk, .. }) =
                (store.job.settings.total_memory(), &store.work.budget);
            let threads = if store.sink.output_mode == OutputMode::Parts { *workers } else { 1 };
            LocalSort::new(keys, *limit, &Budget::new(total / 4 / threads, 1, 1, disk.clone()))
        });
        Self { store, sort, writer, open: BTreeSet::new() }
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        let Some(sort) = &mut self.sort else { return self.write(batch) };
        let mut rejected = Vec::new();
        sort.push(batch, &mut rejected).map_err(|cause| self.store.spool.error(cause))?;
        refuse_failed(self.store, rejected)
    }

    fn write(&mut self, input: &Batch) -> Result<()> {
        let (sink, mut rejected) = (self.store.sink, Vec::new());
        let least_row: usize = sink.fields.iter().map(|field| CELL_BYTES + field.name.len()).sum();
        let selected = Oversized::check(input.rows, input.rows * least_row)
            .and_then(|()| sink.select.apply(input, &mut rejected));
        let Ok(mut batch) = selected else {
            return batching::halves(input).iter().try_for_each(|half| self.write(half));
        };
        let values = batch.columns.split_off(sink.fields.len());
        // A part has its partition in its path already.
        if values.is_empty() || sink.output_mode == OutputMode::Parts {
            self.write_to(String::new(), &batch)?;
        } else {
            let mut failures = Failures::default();
            let names = &sink.partitions;
            for (partition, rows) in
                partition::split(names, &values, batch.rows, is_skipped, &mut failures)
            {
                self.write_to(partition, &batch.take(&rows))?;
            }
            rejected.push(Rejected(batch, failures));
        }
        refuse_failed(self.store, rejected)
    }

    fn write_to(&mut self, partition: String, batch: &Batch) -> Result<()> {
        if self.open.len() == OPEN_PARTITIONS && !self.open.contains(&partition) {
            self.open.clear();
            self.writer.flush()?;
        }
        self.writer.write(&partition, batch)?;
        self.open.insert(partition);
        self.writer.keep_within(self.store.work.budget.row_group_bytes())
    }

    pub fn finish(mut self) -> Result<()> {
        let spool = self.store.spool;
        if let Some(sort) = self.sort.take() {
            for batch in sort.finish().map_err(|cause| spool.error(cause))? {
                self.write(&batch.map_err(|cause| spool.error(cause))?)?;
            }
        }
        self.writer.flush()
    }
}
