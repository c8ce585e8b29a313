//! Lowers bound nodes to physical operators. It starts at the sinks, so that each operator computes
//! only the columns that are read downstream.

mod demand;
mod sink;
mod source;
mod stateful;
mod window;

use std::sync::Arc;

use demand::Demand;

use super::bind::{Binder, Bound, BoundAggregate, BoundMap, Schema};
use super::topology::{Aggregate, NodeKind, Top, Window};
use super::{MapPlan, Mode, Op};
use crate::ops::accumulate::Call;
use crate::ops::custom::Transform;
use crate::ops::expr::Expr;
use crate::ops::operator::Outlet;
use crate::ops::shared::keys::Nulls;
use crate::ops::shared::state::{Layout, StoredColumn};
use crate::ops::stateful::aggregate::AggregateSpec;
use crate::ops::stateless::project::{Keying, Select};
use crate::ops::stateless::unnest::Unnest;

struct Lowering<'a> {
    binder: &'a Binder<'a>,
    /// The source columns that the topology names, each with its source's node.
    named: &'a [(usize, String)],
    streaming: bool,
    max_pairs: u64,
    /// There is a demand for each node and outlet. It is complete once the nodes downstream are
    /// lowered.
    demands: Vec<[Demand; Outlet::ALL.len()]>,
}

pub fn lower(binder: &Binder, named: &[(usize, String)], mode: Mode, max_pairs: u64) -> Vec<Op> {
    let nodes = binder.graph.nodes.len();
    let (streaming, demands) = (mode == Mode::Watch, vec![Default::default(); nodes]);
    let mut lowering = Lowering { binder, named, streaming, max_pairs, demands };
    let mut ops: Vec<Op> = (0..nodes).rev().map(|node| lowering.lower(node)).collect();
    ops.reverse();
    ops
}

fn all(exprs: &[Expr]) -> impl Iterator<Item = Option<Expr>> {
    exprs.iter().cloned().map(Some)
}

impl<'a> Lowering<'a> {
    fn lower(&mut self, node: usize) -> Op {
        let (bound, schema) =
            self.binder.nodes[node].as_ref().expect("a topology without problems is bound");
        match (&self.binder.graph.nodes[node].kind, bound) {
            (NodeKind::Source(source), Bound::Source { filter }) => {
                self.source(node, source, schema, filter)
            }
            (NodeKind::Map(_), Bound::Map(bound)) => self.map(node, bound),
            (NodeKind::Join(join), Bound::Join(bound)) => self.join(node, join, bound),
            (NodeKind::Aggregate(aggregate), Bound::Aggregate(bound)) => {
                self.aggregate(node, aggregate, bound)
            }
            (NodeKind::Distinct(distinct), Bound::Distinct { keys, file }) => {
                self.distinct(node, distinct, keys, file.as_ref())
            }
            (NodeKind::Window(Window { partitioning, .. }), Bound::Window(bound))
            | (NodeKind::Top(Top { partitioning, .. }), Bound::Window(bound)) => {
                self.window(node, partitioning, bound)
            }
            (NodeKind::Values(_), Bound::Values(rows)) => Op::Values(rows.clone()),
            (NodeKind::Sink(sink), Bound::Sink(bound)) => self.sink(node, sink, bound),
            _ => unreachable!("a node is bound as its own kind"),
        }
    }

    fn input(&self, node: usize, slot: usize) -> &'a Schema {
        self.binder.schema(*self.binder.graph.nodes[node].inputs[slot])
    }

    /// Gives the demand on a node's main output.
    fn output(&self, node: usize) -> &Demand {
        &self.demands[node][Outlet::Main as usize]
    }

    /// Notes what a node reads of one of its inputs.
    fn demand(&mut self, node: usize, slot: usize, demand: &Demand) {
        let edge = &self.binder.graph.nodes[node].inputs[slot];
        self.demands[edge.node][edge.outlet as usize].add(demand);
    }

    /// A program's code may read any of the columns that it is given.
    fn select(
        &self,
        node: usize,
        demand: &mut Demand,
        exprs: &[Expr],
        code: Option<Transform>,
    ) -> Select {
        let everything = code.as_ref().map(|_| Demand::all(exprs.len()));
        demand.select(all(exprs), everything.as_ref().unwrap_or(self.output(node))).then(code)
    }

    fn map(&mut self, node: usize, bound: &BoundMap) -> Op {
        let mut filter = bound.filter.clone();
        let mut demand = Demand::of(&filter);
        let filters_elements = demand.reaches(bound.width);
        let unnest = (!bound.arrays.is_empty())
            .then(|| (filter.take_if(|_| !filters_elements), Unnest::new(bound.arrays.clone())));
        let select = self.select(node, &mut demand, &bound.select, bound.mapper.clone());
        demand.add(&Demand::of(&bound.arrays));
        let demand = demand.part(0, bound.width);
        if bound.branches.is_empty() {
            self.demand(node, 0, &demand);
        }
        let mut branches = Vec::new();
        for (slot, branch) in bound.branches.iter().enumerate() {
            let mut own = Demand::default();
            branches.push(own.select(branch.clone(), &demand));
            self.demand(node, slot, &own);
        }
        Op::Map(MapPlan { branches, position_words: bound.position_words, unnest, filter, select })
    }

    fn aggregate(&mut self, node: usize, aggregate: &Aggregate, bound: &BoundAggregate) -> Op {
        let BoundAggregate { groups, calls, having, select, around, placement } = bound;
        let (before, after) = around.clone().map(<(_, _)>::from).unzip();
        let mut results = Demand::of(having);
        let select = self.select(node, &mut results, select, after);
        let arguments = calls.iter().flat_map(|call| call.args());
        let carried: Vec<Expr> = groups.iter().chain(arguments).cloned().collect();
        let mut demand = Demand::of(&carried);
        // Text that is passed on, and read as a type downstream, is read so of the input too.
        let passed_on = groups.iter().map(Some).chain(calls.iter().map(Call::picks_from));
        demand.select(passed_on.map(Option::<&Expr>::cloned), &results);
        self.demand(node, 0, &demand);
        let Schema { position_words, changes: retracts, .. } = *self.input(node, 0);
        let stored = |(index, expr): (usize, &Expr)| StoredColumn {
            id: String::new(),
            ty: expr.ty(),
            index,
        };
        let columns = carried.iter().enumerate().map(stored).collect();
        let spec = AggregateSpec {
            node,
            key_types: groups.iter().map(Expr::ty).collect(),
            calls: if retracts {
                Call::signed(calls, groups.len(), position_words)
            } else {
                calls.clone()
            },
            retracts,
            position_words,
            input: Layout {
                width: carried.len(),
                columns,
                position_words,
                has_arrival_time: false,
            },
            streaming: self.streaming,
            keep: aggregate.keep.filter(|_| self.streaming),
            placement: placement.clone(),
        };
        let keying = Keying::new(all(&carried).collect(), groups.clone(), Nulls::FormAGroup)
            .with_spaces(aggregate.spaces)
            .then(before);
        Op::Aggregate { spec: Arc::new(spec), keying, having: having.clone(), select }
    }
}
