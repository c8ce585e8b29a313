//! What the steps of one stage share during an epoch: its counts, its rejects and its outbox.

use std::sync::Arc;

use super::interface::{Outgoing, sender};
use super::report::Report;
use super::work::Work;
use crate::data::Counts;
use crate::error::{Error, Result};
use crate::ops::operator::{Message, Rejected, Worker};
use crate::ops::shared::batching::Oversized;
use crate::ops::shared::error::OpError;
use crate::plan::Plan;

/// Why a step of a chain did not take a batch.
pub enum StepError {
    Oversized,
    Failed(Error),
}

impl From<Oversized> for StepError {
    fn from(_: Oversized) -> Self {
        Self::Oversized
    }
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Context {
    pub plan: Arc<Plan>,
    pub work: Arc<Work>,
    pub worker: Worker,
    pub counts: Vec<Counts>,
    pub outbox: Vec<Outgoing>,
}

impl Context {
    pub fn new(plan: &Arc<Plan>, work: Arc<Work>, worker: Worker) -> Self {
        Self {
            counts: vec![Counts::default(); plan.ops.len()],
            plan: plan.clone(),
            work,
            worker,
            outbox: Vec::new(),
        }
    }

    /// Returns a function that sends a message to the node's reducer on a given worker.
    pub fn sender(&mut self, node: usize) -> impl FnMut(usize, Message) {
        sender(&mut self.outbox, node)
    }

    /// Returns how many rows were rejected.
    pub fn reject(
        &mut self,
        node: usize,
        rejected: impl IntoIterator<Item = Rejected>,
    ) -> Result<u64> {
        let mut rows = 0;
        for rejected in rejected {
            rows += self.work.rejects.add_failed(&self.plan.graph.nodes[node].title, rejected)?;
        }
        self.counts[node].rejected += rows;
        Ok(rows)
    }

    pub fn node_error(&self, node: usize, source: OpError) -> Error {
        Error::in_node(&self.plan.graph.nodes[node].title, source)
    }

    /// Releases the epoch's work, and returns the rest of the outbox with the report at its end.
    pub fn finish(mut self, report: Report) -> Vec<Outgoing> {
        let report = Report { worker: self.worker.index, counts: self.counts, ..report };
        self.outbox.push(Outgoing::Done(Box::new(report)));
        self.outbox
    }
}
