//! The stage that folds one worker's rows for an aggregate into partial aggregates, before the shuffle.
//!
//! Its input comes only from stages on the same worker, so the rows are still in that core's cache. It
//! keeps nothing past an epoch, and so has nothing to save or to report.

use std::sync::Arc;

use super::interface::{Outgoing, Stage, Step, sender};
use super::work::Work;
use crate::error::{Error, Result};
use crate::ops::operator::{Message, Port, Progress, Worker};
use crate::ops::shared::spill::Budget;
use crate::ops::stateful::aggregate::Combiner;
use crate::plan::{Op, Plan};

pub struct CombinerStage {
    plan: Arc<Plan>,
    node: usize,
    worker: Worker,
    max_bytes: usize,
    /// The combiner is created when an epoch's first rows arrive.
    combiner: Option<Combiner>,
    /// Of the `feeders` stages that send rows here, `ended` have finished the epoch.
    feeders: usize,
    ended: usize,
    outbox: Vec<Outgoing>,
}

impl CombinerStage {
    pub fn new(plan: &Arc<Plan>, node: usize, worker: Worker, budget: &Budget) -> Self {
        Self {
            plan: plan.clone(),
            node,
            worker,
            max_bytes: budget.combiner_bytes(),
            combiner: None,
            feeders: plan.feeders(*plan.graph.nodes[node].inputs[0]),
            ended: 0,
            outbox: Vec::new(),
        }
    }
}

impl Stage for CombinerStage {
    fn begin(&mut self, _: &Arc<Work>) {}

    fn accept(&mut self, message: Message) -> Result<()> {
        let Op::Aggregate { spec, keying, .. } = &self.plan.ops[self.node] else {
            unreachable!("only an aggregate has combiners")
        };
        let Message::Plain(batch) = message else {
            self.ended += 1;
            return Ok(());
        };
        let combiner =
            self.combiner.get_or_insert_with(|| Combiner::new(spec.clone(), self.worker));
        let pushed =
            combiner.push(keying.split(batch), self.max_bytes, sender(&mut self.outbox, self.node));
        pushed.map_err(|error| Error::in_node(&self.plan.graph.nodes[self.node].title, error))
    }

    fn step(&mut self) -> Result<Step> {
        let mut progress = Progress::NeedsInput;
        if self.ended == self.feeders {
            let mut send = sender(&mut self.outbox, self.node);
            self.combiner.take().into_iter().for_each(|mut combiner| combiner.flush(&mut send));
            (0..self.worker.count).for_each(|worker| send(worker, Message::End(Port::Main)));
            (self.ended, progress) = (0, Progress::EpochDone);
        }
        Ok(Step { outbox: std::mem::take(&mut self.outbox), progress })
    }
}
