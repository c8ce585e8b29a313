//! Identifies the stages of a plan. Every worker runs one instance of each.

use serde::{Deserialize, Serialize};

use crate::plan::{Op, Plan};

/// A stage is identified by its role and its node. An aggregate has both a combiner and a reducer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StageId {
    Mapper(usize),
    Combiner(usize),
    Reducer(usize),
}

impl StageId {
    /// Lists a plan's stages in an order in which rows can flow.
    pub fn all(plan: &Plan) -> impl Iterator<Item = Self> {
        plan.ops.iter().enumerate().flat_map(|(node, op)| match op {
            Op::Source(_) => vec![Self::Mapper(node)],
            Op::Aggregate { .. } => vec![Self::Combiner(node), Self::Reducer(node)],
            _ => Vec::from_iter(op.is_reducer().then_some(Self::Reducer(node))),
        })
    }

    pub fn node(self) -> usize {
        let (Self::Mapper(node) | Self::Combiner(node) | Self::Reducer(node)) = self;
        node
    }

    /// Returns the stage's index in a table of [`StageId::slots`] entries.
    pub fn slot(self) -> usize {
        2 * self.node() + usize::from(matches!(self, Self::Combiner(_)))
    }

    pub fn slots(plan: &Plan) -> usize {
        2 * plan.ops.len()
    }
}
