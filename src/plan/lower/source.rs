//! What is read of a source's files, and what they must and may have.

use std::collections::HashSet;

use super::Lowering;
use super::demand::Demand;
use crate::data::fold_name;
use crate::format::Wanted;
use crate::ops::expr::Expr;
use crate::plan::bind::{Col, FILE_COLUMN, Schema};
use crate::plan::topology::Source;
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
        let want = |(column, col): (usize, &Col)| match demand.get(column) {
            None => Wanted::Nothing,
            Some(read_as) if col.is_shown() => Wanted::Column { name: col.name.clone(), read_as },
            Some(_) if col.name == FILE_COLUMN => Wanted::File(String::new()),
            Some(_) => Wanted::Line,
        };
        let is_lookup = self.binder.graph.feeds_only_lookups(node);
        let on_change = if is_lookup { OnChange::Replace } else { OnChange::Hold };
        Op::Source(SourcePlan {
            wanted: schema.columns.iter().enumerate().map(want).collect(),
            filter: filter.clone(),
            on_change: source.on_change.unwrap_or(on_change),
            required: self.required(node, source),
            allowed: source.read.columns.is_none().then(|| self.allowed(node, schema)).flatten(),
        })
    }

    fn required(&self, node: usize, source: &Source) -> Vec<String> {
        let mut excused: HashSet<String> =
            source.optional.iter().map(|name| fold_name(name)).collect();
        let named = self.named.iter().filter(|(own, _)| *own == node).map(|(_, name)| name);
        let names = named.chain(source.read.columns.iter().flatten());
        names.filter(|name| excused.insert(fold_name(name))).cloned().collect()
    }

    /// `None` unless a sink writes whatever columns the source has.
    fn allowed(&self, node: usize, schema: &Schema) -> Option<Vec<String>> {
        let mut written =
            self.binder.graph.sinks().flat_map(|(sink, ..)| &self.input(sink, 0).wholes);
        written.find(|whole| whole.source == node)?;
        let shown = schema.columns.iter().filter(|col| col.is_shown());
        let mut allowed: Vec<String> = shown.map(|col| fold_name(&col.name)).collect();
        allowed.sort();
        Some(allowed)
    }
}
