//! Lowers a source: which columns are parsed, which filter is pushed down to row groups, and which
//! columns a file must have and may have.

use std::collections::HashSet;

use super::Lowering;
use super::demand::Demand;
use crate::data::{Micros, Type, fold_name};
use crate::format::WantedColumn;
use crate::ops::accumulate::Call;
use crate::ops::expr::{Expr, Pruning};
use crate::ops::operator::Outlet;
use crate::ops::shared::state::StoredColumn;
use crate::ops::stateful::join::Match;
use crate::plan::bind::{Bound, BoundColumn, DELIVERY_COLUMN, FILE_COLUMN, LINE_COLUMN, Schema};
use crate::plan::topology::{Edge, Node, NodeKind, Source};
use crate::plan::{Op, RetentionPlan, SourcePlan};
use crate::protocol::arrival::OnChange;

impl Lowering<'_> {
    pub(super) fn source(
        &self,
        node: usize,
        source: &Source,
        schema: &Schema,
        filter: &Option<Expr>,
    ) -> Op {
        let mut demand = Demand::of(filter);
        demand.add(self.output(node));
        let per = source.expect.as_ref().and_then(|it| it.per.as_ref()).filter(|_| self.streaming);
        let per_index = per.and_then(|per| {
            schema.columns.iter().position(|col| fold_name(&col.name) == fold_name(per))
        });
        per_index.into_iter().for_each(|column| demand.mark(column, None));
        let declared: HashSet<_> = source.typed.iter().map(|name| fold_name(name)).collect();
        let has_file_type = |col: &BoundColumn| {
            col.is_shown() && col.ty != Type::Text && !declared.contains(&fold_name(&col.name))
        };
        let want = |(column, col): (usize, &BoundColumn)| match demand.get(column) {
            None => WantedColumn::Nothing,
            Some(_) if has_file_type(col) => {
                WantedColumn::Typed { name: col.name.clone(), ty: col.ty }
            }
            Some(read_as) if col.is_shown() => {
                WantedColumn::Column { name: col.name.clone(), read_as }
            }
            Some(_) if col.name == FILE_COLUMN => WantedColumn::File(String::new()),
            Some(_) if col.name == LINE_COLUMN => WantedColumn::Line,
            Some(_) => WantedColumn::Nothing,
        };
        let mut wanted = Vec::from_iter(schema.columns.iter().enumerate().map(want));
        let width = wanted.len();
        // A field of JSON that no record has had so far must not become a column of the output.
        if let Some(per) = per.filter(|_| per_index.is_none()) {
            wanted.push(WantedColumn::Column { name: per.value.clone(), read_as: None });
        }
        let is_delivery = |col: &BoundColumn| !col.is_shown() && col.name == DELIVERY_COLUMN;
        let delivery = schema.columns.iter().position(is_delivery);
        let keep = source.corrections.filter(|_| self.streaming);
        let replaces = keep.is_some() || self.binder.graph.feeds_only_lookups(node);
        let on_change = if replaces { OnChange::Replace } else { OnChange::Hold };
        Op::Source(SourcePlan {
            retention: keep.map(|keep| self.retention(node, schema, &wanted, keep)),
            delivery: delivery.filter(|&column| demand.get(column).is_some()),
            wanted,
            per: per.map(|_| per_index.unwrap_or(width)),
            width,
            filter: filter.clone(),
            pruning: Pruning::of(filter.iter().chain(self.next_filter(node)))
                .filter(|_| per.is_none()),
            on_change: source.on_change.unwrap_or(on_change),
            required: self.required(node, source),
            allowed: source.read.columns.is_none().then(|| self.allowed(node, schema)).flatten(),
        })
    }

    fn retention(
        &self,
        node: usize,
        schema: &Schema,
        wanted: &[WantedColumn],
        keep: Micros,
    ) -> RetentionPlan {
        let is_retained = |&(index, _): &(usize, _)| {
            wanted[index] != WantedColumn::Nothing && self.output(node).get(index).is_some()
        };
        let stored = |(index, col): (usize, &BoundColumn)| StoredColumn {
            id: col.id.clone(),
            ty: col.ty,
            index,
        };
        let columns = schema.columns.iter().enumerate().filter(is_retained).map(stored).collect();
        RetentionPlan { keep, columns, is_ordered: self.order_matters(node) }
    }

    /// Says whether a result downstream can depend on the order of a source's rows.
    fn order_matters(&self, source: usize) -> bool {
        let nodes = &self.binder.graph.nodes;
        let mut is_fed = vec![false; nodes.len()];
        is_fed[source] = true;
        (source + 1..nodes.len()).any(|index| {
            let Node { kind, inputs, .. } = &nodes[index];
            is_fed[index] = inputs.iter().any(|input| is_fed[input.node]);
            is_fed[index]
                && match (kind, self.binder.nodes[index].as_ref().map(|it| &it.0)) {
                    (NodeKind::Map(_), _) => false,
                    (NodeKind::Sink(sink), _) => sink.limit.is_some(),
                    (NodeKind::Join(join), _) => match join.matching {
                        None | Some(Match::All) => false,
                        Some(Match::Once) => true,
                        Some(_) => is_fed[inputs[1].node],
                    },
                    (_, Some(Bound::Aggregate(bound))) => {
                        bound.around.is_some() || bound.calls.iter().any(Call::depends_on_order)
                    }
                    _ => true,
                }
        })
    }

    /// The `where` of a map that is the source's only reader.
    fn next_filter(&self, node: usize) -> Option<&Expr> {
        let readers =
            Vec::from_iter(self.binder.graph.readers(Edge { node, outlet: Outlet::Main }));
        let [(reader, _)] = readers[..] else { return None };
        match &self.binder.nodes[reader].as_ref()?.0 {
            Bound::Map(map) if map.branches.is_empty() && map.arrays.is_empty() => {
                map.filter.as_ref()
            }
            _ => None,
        }
    }

    fn required(&self, node: usize, source: &Source) -> Vec<String> {
        let mut excused: HashSet<String> =
            source.optional.iter().map(|name| fold_name(name)).collect();
        let named = self.named.iter().filter(|(own, _)| *own == node).map(|(_, name)| name);
        let names = named.chain(source.read.columns.iter().flatten());
        names.filter(|name| excused.insert(fold_name(name))).cloned().collect()
    }

    /// Files are limited to the known columns only if a sink writes all of the source's columns.
    fn allowed(&self, node: usize, schema: &Schema) -> Option<Vec<String>> {
        let mut written =
            self.binder.graph.sinks().flat_map(|(sink, ..)| &self.input(sink, 0).wildcards);
        written.find(|wildcard| wildcard.source == node)?;
        let shown = schema.columns.iter().filter(|col| col.is_shown());
        let mut allowed: Vec<String> = shown.map(|col| fold_name(&col.name)).collect();
        allowed.sort();
        Some(allowed)
    }
}
