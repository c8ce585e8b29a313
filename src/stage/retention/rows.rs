//! Writes a source's batches to its segments, and reads them back as the present plan has them.

use std::io;

use super::shared::{NewChunk, Retention, SourceRetention};
use crate::data::codec::{self, Malformed};
use crate::data::{Batch, Block, Change, Slot};
use crate::error::{Error, Result};
use crate::ops::retain::chunk;
use crate::ops::shared::spill::Budget;
use crate::plan::{Plan, RetentionPlan, SourcePlan};
use crate::protocol::ReceiptId;
use crate::protocol::retained::{ChunkId, ChunkRef};
use crate::stage::Control;

/// One source's view of an epoch's [`Retention`].
pub struct RetainedRows<'a> {
    node: usize,
    title: &'a str,
    pub(super) source_plan: &'a SourcePlan,
    pub(super) plan: &'a RetentionPlan,
    retention: &'a Retention,
    pub(super) budget: &'a Budget,
    pub(super) control: &'a Control,
}

impl<'a> RetainedRows<'a> {
    /// Gives `None` for a source that retains nothing.
    pub fn of(
        (plan, node): (&'a Plan, usize),
        retention: &'a Retention,
        budget: &'a Budget,
        control: &'a Control,
    ) -> Option<Self> {
        let (title, source_plan) = (&plan.graph.nodes[node].title, plan.source(node));
        let plan = source_plan.retention.as_ref()?;
        Some(Self { node, title, source_plan, plan, retention, budget, control })
    }

    /// Takes a batch of the files that are withdrawn, unless none is left for this process.
    pub(super) fn next_withdrawn(&self) -> Result<Option<Batch>> {
        let Some(source) = self.retention.sources.get(&self.node) else { return Ok(None) };
        let retracted = |chunk| Ok(Batch { change: Change::Retract, ..self.read(chunk)? });
        source.take_withdrawn()?.map(retracted).transpose()
    }

    /// Panics in a follower, which is given no correction.
    pub(super) fn source(&self) -> &'a SourceRetention {
        &self.retention.sources[&self.node]
    }

    /// The batch has at least one row.
    pub(super) fn retain(&self, (rank, first_line): (ReceiptId, u64), batch: &Batch) -> Result<()> {
        let id = ChunkId { rank, first_line };
        let mut record = Vec::with_capacity(batch.rows * 16 * self.plan.columns.len());
        codec::encode_into(&id, &mut record);
        chunk::encode(&mut record, batch, &self.plan.columns);
        let positions = batch.positions[0].iter().zip(&*batch.positions[1]);
        let last = positions.map(|(&anchor, &word)| [anchor, word]).max().unwrap_or_default();
        let (node, last_slot) = (self.node, Slot::split(last).0);
        self.retention.add(NewChunk { node, id, last_slot, record })
    }

    pub(super) fn read(&self, chunk: ChunkRef) -> Result<Batch> {
        let block = Block::new(self.source().stored.read(chunk)?);
        let rest = &mut block.bytes();
        let id: ChunkId = codec::decode(rest).map_err(|cause| self.malformed(cause))?;
        let (start, width) = (block.bytes().len() - rest.len(), self.source_plan.wanted.len());
        let mut batch = chunk::decode((&block, start), &self.plan.columns, width)
            .map_err(|cause| self.malformed(cause))?;
        self.source_plan.fill_delivery(&mut batch, id.rank);
        Ok(batch)
    }

    pub(super) fn malformed(&self, cause: Malformed) -> Error {
        Error::in_node(self.title, cause.into())
    }

    pub(super) fn failed(&self, cause: io::Error) -> Error {
        Error::in_node(self.title, cause.into())
    }
}
