//! The last step of a sink's rows on a worker: it computes their columns, sorts them into partitions,
//! and hands them to the sink's own writer.

use std::collections::BTreeSet;

use super::Outgoing;
use super::context::{Context, StepError};
use super::partition_buffer::PartitionBuffer;
use super::table::TableWriter;
use crate::data::{Batch, Failures};
use crate::error::Result;
use crate::format::{Encoder, Format};
use crate::ops::operator::Rejected;
use crate::ops::shared::batching::{CELL_BYTES, Oversized};
use crate::ops::stateless::partition;
use crate::protocol::pattern::is_skipped;
use crate::storage::sinks::{BatchWriter, write_error};

/// A Parquet sink has encoders for this many partitions, or for as many as have this many columns.
const OPEN_PARTITIONS: usize = 32;
const OPEN_COLUMNS: usize = 256;

#[derive(Default)]
pub struct SinkWriter {
    /// The writer exists from the first batch until the next flush.
    staged: Option<Box<dyn BatchWriter>>,
    /// Takes the place of `staged` where `run` prints rows as they come.
    printed: Option<Encoder>,
    /// Counts the input since the last flush. A partitioned sink other than Parquet flushes when
    /// this exceeds its budget.
    buffered_bytes: usize,
    /// These partitions of a Parquet sink have an encoder. The rows of all others wait in `buffer`.
    open: BTreeSet<String>,
    buffer: PartitionBuffer,
    /// Takes the place of all the others for a sink that stores its table.
    table: Option<TableWriter>,
    node: usize,
}

impl SinkWriter {
    pub fn push(
        &mut self,
        node: usize,
        input: &Batch,
        rejected: &mut Vec<Rejected>,
        context: &mut Context,
    ) -> Result<(), StepError> {
        let plan = context.plan.clone();
        let sink = plan.sink(node);
        if let Some(stored) = &sink.stored {
            let new = || TableWriter::new(&context.work.tables[&node], stored);
            return self.table.get_or_insert_with(new).push(sink, input, rejected);
        }
        // Even a null takes room once it is encoded, and JSON repeats each name in each row.
        let least_row: usize = sink.fields.iter().map(|field| CELL_BYTES + field.name.len()).sum();
        Oversized::check(input.rows, input.rows * least_row)?;
        let mut batch = sink.select.apply(input, rejected)?;
        let values = batch.columns.split_off(sink.fields.len());
        let is_parquet = plan.graph.sink(node).write.format == Format::Parquet;
        let most_open = (OPEN_COLUMNS / sink.fields.len().max(1)).clamp(1, OPEN_PARTITIONS);
        self.node = node;
        if values.is_empty() {
            self.write(node, "", &batch, context)?;
        } else {
            let mut failures = Failures::default();
            for (partition, rows) in
                partition::split(&sink.partitions, &values, batch.rows, is_skipped, &mut failures)
            {
                if is_parquet && self.open.len() < most_open {
                    self.open.insert(partition.clone());
                }
                if is_parquet && !self.open.contains(&partition) {
                    self.buffer.add(partition, &batch, &rows);
                } else {
                    self.write(node, &partition, &batch.take(&rows), context)?;
                }
            }
            self.buffered_bytes += batch.weight();
            let budget = &context.work.budget;
            if self.buffer.weight() > budget.encoder_bytes() {
                let spilled = self.buffer.spill(&*budget.disk);
                spilled.map_err(|error| context.node_error(node, error.into()))?;
            } else if !is_parquet && self.buffered_bytes > budget.encoder_bytes() {
                self.flush(context)?;
            }
            rejected.push(Rejected(batch, failures));
        }
        Ok(())
    }

    fn write(
        &mut self,
        node: usize,
        partition: &str,
        batch: &Batch,
        context: &mut Context,
    ) -> Result<()> {
        context.counts[node].emitted += batch.rows as u64;
        if let Some(output) = context.work.outputs.get(&node) {
            let writer = self.staged.get_or_insert_with(|| output.writer(context.worker.index));
            writer.write(partition, batch)?;
            return writer.keep_within(context.work.budget.row_group_bytes());
        }
        let (options, fields) =
            (&context.plan.graph.sink(node).write, &context.plan.sink(node).fields);
        let encoder = self.printed.get_or_insert_with(|| Encoder::new(options, fields));
        encoder.push(batch).map_err(|fault| write_error("-", fault))?;
        if encoder.is_full() { print(encoder, context) } else { Ok(()) }
    }

    pub fn flush(&mut self, context: &mut Context) -> Result<()> {
        let (plan, node) = (context.plan.clone(), self.node);
        self.table.take().map_or(Ok(()), TableWriter::flush)?;
        let mut buffer = std::mem::take(&mut self.buffer);
        self.flush_encoders(context)?;
        while !buffer.is_empty()
            && let Some((partition, batches)) = buffer.pop(&plan.sink(node).fields)
        {
            for batch in batches {
                let batch = batch.map_err(|error| context.node_error(node, error.into()))?;
                self.write(node, &partition, &batch, context)?;
            }
            self.flush_encoders(context)?;
        }
        Ok(())
    }

    fn flush_encoders(&mut self, context: &mut Context) -> Result<()> {
        let Self { staged, printed, .. } = std::mem::take(self);
        staged.into_iter().try_for_each(|mut writer| writer.flush())?;
        printed.into_iter().try_for_each(|mut encoder| print(&mut encoder, context))
    }
}

fn print(encoder: &mut Encoder, context: &mut Context) -> Result<()> {
    let chunk = encoder.take().map_err(|fault| write_error("-", fault))?;
    context.outbox.extend(chunk.map(Outgoing::Print));
    Ok(())
}
