//! The last step of a sink's rows on a worker: it computes their columns, sorts them into partitions,
//! and hands them to the sink's own writer.

use super::{Context, Outgoing, StepError};
use crate::data::{Batch, Failures};
use crate::error::Result;
use crate::format::Encoder;
use crate::ops::batching::{CELL_BYTES, Oversized};
use crate::ops::operator::Rejected;
use crate::ops::partition;
use crate::protocol::pattern::is_skipped;
use crate::storage::sinks::{BatchWriter, write_error};

#[derive(Default)]
pub struct SinkWriter {
    /// The writer of this epoch's output, from the first batch until a flush.
    staged: Option<Box<dyn BatchWriter>>,
    /// Takes the place of `staged` where `run` prints rows as they come.
    printed: Option<Encoder>,
    /// The input since the last flush. With many partitions, all are written out when that is much.
    buffered_bytes: usize,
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
        // Even a null takes room once it is encoded, and JSON repeats each name in each row.
        let least_row: usize = sink.fields.iter().map(|field| CELL_BYTES + field.name.len()).sum();
        Oversized::check(input.rows, input.rows * least_row)?;
        let mut batch = sink.select.apply(input, rejected)?;
        let values = batch.columns.split_off(sink.fields.len());
        if values.is_empty() {
            self.write(node, "", &batch, context)?;
        } else {
            let mut failures = Failures::default();
            for (partition, rows) in
                partition::split(&sink.partitions, &values, batch.rows, is_skipped, &mut failures)
            {
                self.write(node, &partition, &batch.take(&rows), context)?;
            }
            self.buffered_bytes += batch.weight();
            if self.buffered_bytes > context.work.budget.encoder_bytes() {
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
            return writer.write(partition, batch);
        }
        let (options, fields) =
            (&context.plan.graph.sink(node).write, &context.plan.sink(node).fields);
        let encoder = self.printed.get_or_insert_with(|| Encoder::new(options, fields));
        encoder.push(batch).map_err(|fault| write_error("-", fault))?;
        if encoder.is_full() { print(encoder, context) } else { Ok(()) }
    }

    pub fn flush(&mut self, context: &mut Context) -> Result<()> {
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
