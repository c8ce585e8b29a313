//! Encodes a sink's rows on the worker that has them.

use std::collections::BTreeMap;

use super::{Context, Outgoing, StepError};
use crate::data::{Batch, Failures};
use crate::error::Result;
use crate::format::Encoder;
use crate::ops::batching::{CELL_BYTES, Oversized};
use crate::ops::operator::Rejected;
use crate::ops::partition;
use crate::protocol::pattern::is_skipped;
use crate::storage::output::write_error;

#[derive(Default)]
pub struct SinkWriter {
    /// By partition.
    encoders: BTreeMap<String, Encoder>,
    /// The input that they have taken. With many partitions, all are written out when that is much.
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
            self.encode(node, String::new(), &batch, context)?;
        } else {
            let mut failures = Failures::default();
            for (partition, rows) in
                partition::split(&sink.partitions, &values, batch.rows, is_skipped, &mut failures)
            {
                self.encode(node, partition, &batch.take(&rows), context)?;
            }
            self.buffered_bytes += batch.weight();
            if self.buffered_bytes > context.work.budget.encoder_bytes() {
                self.flush(node, context)?;
            }
            rejected.push(Rejected(batch, failures));
        }
        Ok(())
    }

    fn encode(
        &mut self,
        node: usize,
        partition: String,
        batch: &Batch,
        context: &mut Context,
    ) -> Result<()> {
        let (written, fields) = (context.plan.graph.sink(node), &context.plan.sink(node).fields);
        let encoder = self
            .encoders
            .entry(partition.clone())
            .or_insert_with(|| Encoder::new(&written.write, fields));
        encoder.push(batch).map_err(|fault| write_error(&written.path, fault))?;
        context.counts[node].emitted += batch.rows as u64;
        if encoder.is_full() {
            write(node, &partition, encoder, false, context)?;
        }
        Ok(())
    }

    pub fn flush(&mut self, node: usize, context: &mut Context) -> Result<()> {
        self.buffered_bytes = 0;
        let mut encoders = std::mem::take(&mut self.encoders);
        encoders
            .iter_mut()
            .try_for_each(|(partition, encoder)| write(node, partition, encoder, true, context))
    }
}

fn write(
    node: usize,
    partition: &str,
    encoder: &mut Encoder,
    is_last: bool,
    context: &mut Context,
) -> Result<()> {
    let taken =
        encoder.take().map_err(|fault| write_error(&context.plan.graph.sink(node).path, fault))?;
    match (taken, &context.work.spools[node]) {
        (None, _) => {}
        (Some(chunk), None) => context.outbox.push(Outgoing::Print(chunk)),
        (Some(mut chunk), Some(spool)) => {
            spool.write(context.worker.index, partition, &mut chunk, is_last)?;
            encoder.recycle(chunk);
        }
    }
    Ok(())
}
