//! Lowers a window node or a top node to the operator that recomputes a key's output. A stored row
//! has the input's columns that are in use, and then the operands that were computed from them.

use std::sync::Arc;

use super::demand::Demand;
use super::{Lowering, all};
use crate::ops::shared::keys::Nulls;
use crate::ops::stateful::recompute::RecomputeSpec;
use crate::ops::window::PartitionFunction;
use crate::plan::Op;
use crate::plan::bind::BoundWindow;
use crate::plan::topology::Partitioning;

impl Lowering<'_> {
    pub(super) fn window(&mut self, node: usize, by: &Partitioning, bound: &BoundWindow) -> Op {
        let BoundWindow { keys, function, select } = bound;
        let operands = function.operands();
        let mut output = Demand::default();
        let select = output.select(all(select), self.output(node));
        let mut stored = Demand::default();
        if let PartitionFunction::Windows(windows) = function {
            output.add(&Demand::of(&windows.qualify));
            // Text that is passed on, and read as a type downstream, is read so of the input too.
            let results = output.part(operands.width, windows.passed_on.len());
            stored.select(windows.passed_on.clone(), &results);
        }
        stored.add(&output.part(0, operands.width));
        operands.columns.iter().for_each(|&column| stored.mark(column, None));
        let ids = (0..).map(|index| format!("operand {index}"));
        let added = Vec::from_iter(ids.zip(&operands.exprs));
        let (layout, keying) = self.store_with(node, 0, stored, keys, &added);
        let mut function = function.clone();
        if let PartitionFunction::Top(top) = &mut function {
            top.reads_stream = !self.input(node, 0).changes;
        }
        let spec = RecomputeSpec {
            layouts: vec![layout],
            streaming: self.streaming,
            keeps_only_output: function.picks_best_rows(),
            function: Box::new(function),
        };
        let keying = keying.with_nulls(Nulls::MatchEachOther).with_spaces(by.spaces);
        Op::Recompute { spec: Arc::new(spec), keying, select: Some(select) }
    }
}
