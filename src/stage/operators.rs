//! Chooses the operator that runs each kind of node. The rest of a stage drives it through
//! [`Operator`].

use crate::data::codec::Malformed;
use crate::ops::operator::{Message, Operator, Worker};
use crate::ops::shared::spill::Budget;
use crate::ops::stateful::aggregate::{Aggregate, CombinerMessage};
use crate::ops::stateful::distinct::Distinct;
use crate::ops::stateful::gather::Gather;
use crate::ops::stateful::join::{Join, JoinMessage};
use crate::ops::stateful::sort::Sort;
use crate::plan::{Op, Plan, SinkPlan};

pub fn new_operator(
    plan: &Plan,
    node: usize,
    worker: Worker,
    budget: &Budget,
) -> Box<dyn Operator> {
    match &plan.ops[node] {
        Op::Join { spec, route, .. } => Box::new(Join::new(spec.clone(), *route, worker)),
        Op::Aggregate { spec, .. } => Box::new(Aggregate::new(spec.clone(), worker)),
        Op::Distinct { spec, .. } => Box::new(Distinct::new(spec, worker)),
        Op::Sink(SinkPlan { sort: Some((keys, limit)), .. }) if worker.process() == 0 => {
            let worker = Worker::of(worker.index, worker.per_process());
            Box::new(Sort::new(keys.clone(), *limit, worker, budget))
        }
        Op::Sink(_) => Box::<Gather>::default(),
        _ => unreachable!("node {node} is a reducer"),
    }
}

/// Reads a payload that has come from another process.
pub fn decode_payload(op: &Op, bytes: &[u8]) -> Result<Message, Malformed> {
    match op {
        Op::Aggregate { spec, .. } => CombinerMessage::decode(spec, bytes).map(Message::from),
        Op::Join { .. } => JoinMessage::decode(bytes).map(Message::from),
        _ => Err(Malformed("this node's operator sends no payloads".into())),
    }
}
