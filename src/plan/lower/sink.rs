//! Lowers a sink. One that stores its table's rows stores only the input columns that it reads, so a
//! change to any other column is no change to it.

use super::Lowering;
use super::demand::Demand;
use crate::ops::expr::Expr;
use crate::ops::stateless::project::Select;
use crate::plan::bind::{BoundSink, Schema};
use crate::plan::topology::{NodeKind, Sink};
use crate::plan::{Op, OutputMode, SinkPlan, StoredPlan};
use crate::protocol::stored_table::{RowHead, RowLayout, TableColumn};

impl Lowering<'_> {
    pub(super) fn sink(&mut self, node: usize, sink: &Sink, bound: &BoundSink) -> Op {
        let (fields, mut exprs): (Vec<_>, Vec<_>) = bound.written.iter().cloned().unzip();
        exprs.extend(bound.partitions.iter().map(|(_, expr)| expr.clone()));
        let input = self.input(node, 0);
        let demand = Demand::of(exprs.iter().chain(bound.sort.iter().map(|key| key.expr())));
        self.demand(node, 0, &demand.part(0, input.columns.len()));
        let read: Vec<_> =
            (0..input.columns.len()).filter(|&at| demand.get(at).is_some()).collect();
        let is_sorted = !bound.sort.is_empty() || sink.limit.is_some();
        let mut sort = is_sorted.then(|| (bound.sort.clone(), sink.limit));
        let stored = bound.is_stored.then(|| StoredPlan {
            width: input.columns.len(),
            layout: layout(input, &read, bound.output_mode),
            screen: screen(input, &read, bound),
            indexes: read.clone(),
            order: sort.take(),
        });
        Op::Sink(SinkPlan {
            output_mode: bound.output_mode,
            select: Select::new(exprs.into_iter().map(Some)),
            fields,
            is_known: input.is_known(),
            partitions: bound.partitions.iter().map(|(name, _)| name.clone()).collect(),
            delta_columns: bound.delta_columns.clone(),
            is_gathered: sort.is_some(),
            sort,
            stored,
            is_grouped: bound.is_grouped,
            compared: (sink.mode.is_some() || self.aggregates_a_table(node)).then_some(read),
        })
    }

    fn aggregates_a_table(&self, sink: usize) -> bool {
        let nodes = self.binder.graph.nodes.iter().enumerate();
        nodes.zip(self.binder.graph.upstream(sink)).any(|((index, node), feeds)| {
            feeds && matches!(node.kind, NodeKind::Aggregate(_)) && self.input(index, 0).changes
        })
    }
}

fn layout(input: &Schema, read: &[usize], mode: OutputMode) -> RowLayout {
    let columns = read.iter().map(|&at| &input.columns[at]);
    let columns =
        columns.map(|col| TableColumn { id: col.id.clone(), name: col.name.clone(), ty: col.ty });
    let has_identity = mode == OutputMode::RowChanges;
    let head = RowHead { position_words: input.position_words, has_identity };
    RowLayout { head, columns: columns.collect() }
}

fn screen(input: &Schema, read: &[usize], bound: &BoundSink) -> Select {
    let stored = read.iter().map(|&at| Expr::column(at, input.columns[at].ty));
    let partitions = bound.partitions.iter().map(|(_, expr)| expr);
    let others = bound.written.iter().map(|(_, expr)| expr);
    let others = others.chain(bound.sort.iter().map(|key| key.expr()));
    let computed = partitions.chain(others.filter(|expr| expr.as_column().is_none()));
    Select::new(stored.chain(computed.cloned()).map(Some))
}
