//! Turns bound nodes into operators, sinks first, so that each computes only what is read of it.

use std::collections::HashSet;
use std::sync::Arc;

use super::bind::{Binder, Bound, BoundJoin, BoundSink, Col, FILE_COLUMN, Schema, Visibility};
use super::problem::Problem;
use super::topology::{self, Edge, Graph, NodeKind, Strategy};
use super::{Mode, Op, SinkPlan, SourcePlan};
use crate::data::{Type, fold_name};
use crate::format::Wanted;
use crate::ops::aggregate::AggregateSpec;
use crate::ops::distinct::DistinctSpec;
use crate::ops::expr::Expr;
use crate::ops::join::{JoinSpec, Match, Side};
use crate::ops::keys::Nulls;
use crate::ops::operator::Outlet;
use crate::ops::project::{Keying, Select};
use crate::ops::route::Route;
use crate::ops::state::{Layout, StoredColumn};
use crate::protocol::arrival::OnChange;

/// How each column of an edge is used: `None` if it is not, else the type that it is read as, if any.
#[derive(Clone, Default)]
struct Demand(Vec<Option<Option<Type>>>);

impl Demand {
    fn get(&self, column: usize) -> Option<Option<Type>> {
        self.0.get(column).copied().flatten()
    }

    fn mark(&mut self, column: usize, read_as: Option<Type>) {
        self.0.resize(self.0.len().max(column + 1), None);
        self.0[column] = Some(self.0[column].flatten().or(read_as));
    }

    fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut demand = Self::default();
        exprs
            .into_iter()
            .for_each(|expr| expr.visit_columns(&mut |column, ty| demand.mark(column, ty)));
        demand
    }

    /// Adds `len` columns of `other`, from `offset` on.
    fn add_range(&mut self, other: &Self, offset: usize, len: usize) {
        for (column, used) in other.0.iter().skip(offset).take(len).enumerate() {
            used.iter().for_each(|&read_as| self.mark(column, read_as));
        }
    }

    fn add(&mut self, other: &Self) {
        self.add_range(other, 0, usize::MAX);
    }

    /// Drops the plain columns that nothing reads, and adds what the rest read. A computed column
    /// always runs, so that which rows are rejected does not depend on what follows.
    fn select(&mut self, exprs: impl IntoIterator<Item = Option<Expr>>, output: &Self) -> Select {
        let mut prune = |(index, expr): (usize, Option<Expr>)| {
            match expr.as_ref()?.as_column() {
                Some(column) => self.mark(column, output.get(index)?),
                None => self.add(&Self::of(&expr)),
            }
            expr
        };
        Select::new(exprs.into_iter().enumerate().map(&mut prune).collect::<Vec<_>>())
    }
}

struct Lowering<'a> {
    binder: &'a Binder<'a>,
    streaming: bool,
    /// By node and outlet.
    demands: Vec<[Demand; 3]>,
}

pub fn lower(binder: &Binder, named: &[(usize, String)], mode: Mode, max_pairs: u64) -> Vec<Op> {
    let graph = binder.graph;
    let demands = vec![Default::default(); graph.nodes.len()];
    let mut lowering = Lowering { binder, streaming: mode == Mode::Watch, demands };
    let mut ops = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let (bound, schema) =
            binder.nodes[index].as_ref().expect("a topology without problems is bound");
        ops.push(match (bound, &node.kind) {
            (Bound::Source { filter }, NodeKind::Source(source)) => {
                lowering.source(index, source, schema, filter, named)
            }
            (Bound::Join(bound), NodeKind::Join(join)) => {
                lowering.join(index, join, bound, max_pairs)
            }
            (Bound::Sink(bound), NodeKind::Sink(sink)) => lowering.sink(index, sink, bound),
            (Bound::Distinct { keys }, NodeKind::Distinct(distinct)) => {
                let (layout, keying) =
                    lowering.hold(index, 0, lowering.demands[index][0].clone(), keys, None);
                Op::Distinct {
                    spec: DistinctSpec {
                        layout,
                        keep: distinct.keep.filter(|_| lowering.streaming),
                    },
                    keying,
                }
            }
            (_, NodeKind::Aggregate(aggregate)) => {
                lowering.aggregate(index, aggregate, bound, schema)
            }
            _ => lowering.map(index, bound, schema),
        });
    }
    ops.reverse();
    ops
}

fn all(exprs: &[Expr]) -> impl Iterator<Item = Option<Expr>> {
    exprs.iter().cloned().map(Some)
}

impl Lowering<'_> {
    fn input(&self, node: usize, slot: usize) -> Edge {
        *self.binder.graph.nodes[node].inputs[slot]
    }

    fn demand(&mut self, node: usize, slot: usize, demand: &Demand) {
        let edge = self.input(node, slot);
        self.demands[edge.node][edge.outlet as usize].add(demand);
    }

    fn source(
        &self,
        index: usize,
        source: &topology::Source,
        schema: &Schema,
        filter: &Option<Expr>,
        named: &[(usize, String)],
    ) -> Op {
        let mut demand = Demand::of(filter);
        demand.add(&self.demands[index][0]);
        let want = |(column, col): (usize, &Col)| match demand.get(column) {
            None => Wanted::Nothing,
            Some(read_as) if col.is_shown() => Wanted::Column { name: col.name.clone(), read_as },
            Some(_) if col.name == FILE_COLUMN => Wanted::File(String::new()),
            Some(_) => Wanted::Line,
        };
        let mut excused: HashSet<String> =
            source.optional.iter().map(|name| fold_name(name)).collect();
        let named = named.iter().filter(|(node, _)| *node == index).map(|(_, name)| name);
        let required = named
            .chain(source.read.columns.iter().flatten())
            .filter(|name| excused.insert(fold_name(name)));
        let reaches_sink = self.binder.graph.sinks().any(|(sink, ..)| {
            self.binder.schema(self.input(sink, 0)).wholes.iter().any(|whole| whole.source == index)
        });
        let mut allowed: Vec<String> = schema
            .columns
            .iter()
            .filter(|col| col.is_shown())
            .map(|col| fold_name(&col.name))
            .collect();
        allowed.sort();
        let default = if feeds_only_lookups(self.binder.graph, index) {
            OnChange::Replace
        } else {
            OnChange::Hold
        };
        Op::Source(SourcePlan {
            wanted: schema.columns.iter().enumerate().map(want).collect(),
            filter: filter.clone(),
            on_change: source.on_change.unwrap_or(default),
            required: required.cloned().collect(),
            allowed: (reaches_sink && source.read.columns.is_none()).then_some(allowed),
        })
    }

    fn map(&mut self, index: usize, bound: &Bound, schema: &Schema) -> Op {
        let Bound::Map { branches, filter, select } = bound else {
            unreachable!("a map is bound as one")
        };
        let mut demand = Demand::of(filter);
        let select = demand.select(all(select), &self.demands[index][0]);
        if branches.is_empty() {
            self.demand(index, 0, &demand);
        }
        let mut line_up = |(slot, branch): (usize, &Vec<Option<Expr>>)| {
            let mut own = Demand::default();
            let select = own.select(branch.clone(), &demand);
            self.demand(index, slot, &own);
            select
        };
        let branches = branches.iter().enumerate().map(&mut line_up).collect();
        Op::Map { branches, position_words: schema.position_words, filter: filter.clone(), select }
    }

    fn aggregate(
        &mut self,
        index: usize,
        aggregate: &topology::Aggregate,
        bound: &Bound,
        schema: &Schema,
    ) -> Op {
        let Bound::Aggregate { groups, calls, having, select } = bound else {
            unreachable!("an aggregate is bound as one")
        };
        let mut results = Demand::of(having);
        let select = results.select(all(select), &self.demands[index][0]);
        let carried: Vec<Expr> =
            groups.iter().chain(calls.iter().flat_map(|call| call.args())).cloned().collect();
        let mut demand = Demand::of(&carried);
        demand.select(all(groups), &results);
        self.demand(index, 0, &demand);
        let spec = AggregateSpec {
            node: index,
            key_types: groups.iter().map(Expr::ty).collect(),
            calls: calls.clone(),
            position_words: schema.position_words,
            streaming: self.streaming,
            keep: aggregate.keep.filter(|_| self.streaming),
        };
        let keying = Keying::new(all(&carried).collect(), groups.clone(), Nulls::FormAGroup);
        Op::Aggregate { spec: Arc::new(spec), keying, having: having.clone(), select }
    }

    /// How one input's rows are keyed and held. `watch` holds every column, so that a later edit may
    /// use any.
    fn hold(
        &mut self,
        node: usize,
        slot: usize,
        mut held: Demand,
        keys: &[Expr],
        time: Option<&Expr>,
    ) -> (Layout, Keying) {
        let schema = self.binder.schema(self.input(node, slot));
        let mut carried = Vec::new();
        let mut columns = Vec::new();
        for (index, col) in schema.columns.iter().enumerate() {
            if self.streaming && col.visibility == Visibility::Shown {
                held.mark(index, None);
            }
            let is_held = held.get(index).is_some();
            carried.push(is_held.then(|| Expr::column(index, col.ty)));
            columns.extend(is_held.then(|| StoredColumn { id: col.id.clone(), ty: col.ty, index }));
        }
        if let Some(time) = time {
            columns
                .insert(0, StoredColumn { id: "time".into(), ty: time.ty(), index: carried.len() });
            carried.push(Some(time.clone()));
        }
        held.add(&Demand::of(keys.iter().chain(time)));
        self.demand(node, slot, &held);
        let layout = Layout {
            width: carried.len(),
            columns,
            position_words: schema.position_words,
            stamped: self.streaming,
        };
        (layout, Keying::new(carried, keys.to_vec(), Nulls::MatchNothing))
    }

    fn join(
        &mut self,
        index: usize,
        join: &topology::Join,
        bound: &BoundJoin,
        max_pairs: u64,
    ) -> Op {
        let mut pairs = Demand::of(&bound.condition);
        let select = pairs.select(all(&bound.select), &self.demands[index][0]);
        let mut offset = 0;
        let [(left, left_keying), (right, right_keying)] =
            [Outlet::Unmatched, Outlet::UnmatchedRight].map(|outlet| {
                let slot = outlet as usize - 1;
                let width = self.binder.schema(self.input(index, slot)).columns.len();
                let mut held = self.demands[index][outlet as usize].clone();
                held.add_range(&pairs, offset, width);
                let in_pairs =
                    (offset..offset + width).map(|column| pairs.get(column).is_some()).collect();
                offset += width;
                let time = bound.times.as_ref().map(|times| &times[slot]);
                let (layout, keying) = self.hold(index, slot, held, &bound.keys[slot], time);
                let has_outlet =
                    self.binder.graph.readers(Edge { node: index, outlet }).next().is_some();
                (Side { layout, in_pairs, has_outlet }, keying)
            });
        let spec = JoinSpec {
            kind: join.kind,
            matching: join.matching.unwrap_or(Match::All),
            left,
            right,
            key_types: bound.keys[0].iter().map(Expr::ty).collect(),
            condition: bound.condition.clone(),
            tolerance: bound.tolerance,
            right_changes: self.binder.schema(self.input(index, 1)).changes,
            streaming: self.streaming,
            wait: join.wait.filter(|_| self.streaming),
            keep: join.keep.filter(|_| self.streaming),
            max_pairs,
        };
        // Workers share memory, so probing where a row was read beats moving it, at any table size.
        let route = match join.strategy {
            _ if spec.matching == Match::Once => Route::Owner,
            Strategy::Shuffle => Route::Salted,
            Strategy::Auto | Strategy::Broadcast => Route::Local,
        };
        Op::Join {
            spec: Arc::new(spec),
            keying: Box::new([left_keying, right_keying]),
            route,
            select,
        }
    }

    fn sink(&mut self, index: usize, sink: &topology::Sink, bound: &BoundSink) -> Op {
        let (fields, mut exprs): (Vec<_>, Vec<_>) = bound.written.iter().cloned().unzip();
        exprs.extend(bound.partitions.iter().map(|(_, expr)| expr.clone()));
        let mut demand = Demand::default();
        let width = self.binder.schema(self.input(index, 0)).columns.len();
        demand.add_range(
            &Demand::of(exprs.iter().chain(bound.sort.iter().map(|key| key.expr()))),
            0,
            width,
        );
        self.demand(index, 0, &demand);
        Op::Sink(SinkPlan {
            shape: bound.shape,
            select: Select::new(all(&exprs)),
            fields,
            is_known: self.binder.schema(self.input(index, 0)).is_known(),
            partitions: bound.partitions.iter().map(|(name, _)| name.clone()).collect(),
            sort: (!bound.sort.is_empty() || sink.limit.is_some())
                .then(|| (bound.sort.clone(), sink.limit)),
        })
    }
}

/// Whether a node's rows end up nowhere but on the right of `latest` joins, where they can be taken back.
fn feeds_only_lookups(graph: &Graph, node: usize) -> bool {
    graph.readers(Edge { node, outlet: Outlet::Main }).all(|(reader, slot)| {
        match &graph.nodes[reader].kind {
            NodeKind::Map(_) => feeds_only_lookups(graph, reader),
            NodeKind::Join(join) => slot == 1 && join.matching == Some(Match::Latest),
            _ => false,
        }
    })
}

pub fn misplaced_replace(graph: &Graph) -> impl Iterator<Item = Problem> {
    let sources =
        graph.sources().filter(|(_, _, source)| source.on_change == Some(OnChange::Replace));
    sources.filter(|(index, ..)| !feeds_only_lookups(graph, *index)).map(|(_, node, _)| {
        Problem::at(node.place_of("on_change"), format!("the rows of `{}` cannot be replaced once they are emitted", node.name))
            .help("`replace` is for a source that feeds only the right side of `match = \"latest\"` joins; use `hold` or `new`")
    })
}
