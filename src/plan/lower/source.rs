//! Lowers a source: which columns are parsed, which filter is pushed down to row groups, and which
//! columns a file must have and may have.

use std::collections::HashSet;

use super::Lowering;
use super::demand::Demand;
use crate::data::{Type, fold_name};
use crate::format::WantedColumn;
use crate::ops::expr::{Expr, Pruning};
use crate::ops::operator::Outlet;
use crate::plan::bind::{Bound, BoundColumn, FILE_COLUMN, Schema};
use crate::plan::topology::{Edge, Source};
use crate::plan::{Op, SourcePlan};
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
            Some(_) => WantedColumn::Line,
        };
        let is_lookup = self.binder.graph.feeds_only_lookups(node);
        let on_change = if is_lookup { OnChange::Replace } else { OnChange::Hold };
        Op::Source(SourcePlan {
            wanted: schema.columns.iter().enumerate().map(want).collect(),
            filter: filter.clone(),
            pruning: Pruning::of(filter.iter().chain(self.next_filter(node))),
            on_change: source.on_change.unwrap_or(on_change),
            required: self.required(node, source),
            allowed: source.read.columns.is_none().then(|| self.allowed(node, schema)).flatten(),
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
