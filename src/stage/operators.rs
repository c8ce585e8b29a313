//! Chooses the operator that runs each kind of node. The rest of a stage drives it through
//! [`Operator`].

use crate::data::codec::Malformed;
use crate::ops::operator::{Message, Operator, Worker};
use crate::ops::shared::spill::Budget;
use crate::ops::stateful::aggregate::{Aggregate, CombinerMessage};
use crate::ops::stateful::distinct::Distinct;
use crate::ops::stateful::gather::Gather;
use crate::ops::stateful::join::{
    BatchJoin, DeltaJoin, Join, JoinMessage, Maintenance, RememberingJoin,
};
use crate::ops::stateful::recompute::{Recompute, RecomputeSpec};
use crate::ops::stateful::sort::Sort;
use crate::ops::stateful::values::Values;
use crate::plan::{Op, Plan, SinkPlan};

pub fn new_operator(
    plan: &Plan,
    node: usize,
    worker: Worker,
    budget: &Budget,
) -> Box<dyn Operator> {
    match &plan.ops[node] {
        Op::Join { spec, route, keying, .. } => match spec.maintenance {
            Maintenance::Append => Box::new(Join::new(spec.clone(), *route, worker)),
            Maintenance::Delta => Box::new(DeltaJoin::new(spec.clone(), worker)),
            Maintenance::Remembered => {
                Box::new(RememberingJoin::new(spec.clone(), keying[0].clone(), node, worker))
            }
            Maintenance::Recomputed => {
                let layouts = vec![spec.left.layout.clone(), spec.right.layout.clone()];
                let function = Box::new(BatchJoin::new(spec));
                let spec =
                    RecomputeSpec { layouts, function, streaming: true, keeps_only_output: false };
                Box::new(Recompute::new(spec.into(), worker))
            }
        },
        Op::Recompute { spec, .. } => Box::new(Recompute::new(spec.clone(), worker)),
        Op::Aggregate { spec, .. } => Box::new(Aggregate::new(spec.clone(), worker)),
        Op::Distinct { spec, .. } => Box::new(Distinct::new(spec, worker)),
        Op::Sink(SinkPlan { sort: Some((keys, limit)), .. }) if worker.process() == 0 => {
            let worker = Worker::of(worker.index, worker.per_process());
            Box::new(Sort::new(keys.clone(), *limit, worker, budget))
        }
        Op::Values(rows) => Box::new(Values::new(rows, worker)),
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
