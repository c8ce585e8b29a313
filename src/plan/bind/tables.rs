//! The columns on both sides of a query. Those of its tables are bound before the rest of the
//! topology can be, since the query is compiled from them.

use std::cell::RefCell;

use super::schema::{Completeness, Schema, Visibility};
use super::{Binder, Bound};
use crate::ops::expr::{Expr, Scope};
use crate::plan::problem::Problem;
use crate::plan::topology::{Edge, Graph, Node};
use crate::plan::{Columns, Mode};

#[derive(Clone)]
pub struct TableColumn {
    pub name: String,
    /// The sample has the column's type, and says whether it is untyped text.
    pub sample: Expr,
    /// The column is no part of `*`, like `_file`.
    pub is_hidden: bool,
}

impl Binder<'_> {
    /// The last node of a query may end in columns that only its sinks' order needs.
    pub(super) fn hide_sort_keys(
        &self,
        node: &Node,
        (bound, mut schema): (Bound, Schema),
    ) -> (Bound, Schema) {
        let hidden = self.graph.queries.get(&node.name).map_or(0, |query| query.plan.hidden);
        let shown = schema.columns.iter_mut().filter(|column| column.is_shown());
        shown.rev().take(hidden).for_each(|column| column.visibility = Visibility::Hidden);
        (bound, schema)
    }
}

impl Graph {
    /// Fails with the mistakes that keep an edge from having columns. No query may be upstream of one.
    pub fn columns_of(
        &self,
        edges: &[Edge],
        columns: &Columns,
    ) -> Result<Vec<(Vec<TableColumn>, Completeness)>, Vec<Problem>> {
        let uses = RefCell::default();
        let binder = Binder::bind_all(self, columns, Mode::Run, &uses);
        if edges.iter().any(|edge| binder.nodes[edge.node].is_none()) {
            return Err(binder.problems);
        }
        let describe = |&edge: &Edge| {
            let (schema, names) = (binder.schema(edge), binder.input_names(edge));
            let named = schema.columns.iter().filter(|it| it.visibility != Visibility::Qualified);
            let columns = named.filter_map(|column| {
                let sample = names.exact(&column.name)?.into();
                Some(TableColumn {
                    name: column.name.clone(),
                    sample,
                    is_hidden: !column.is_shown(),
                })
            });
            let has = |wanted: &Completeness| {
                schema.wildcards.iter().any(|it| it.completeness == *wanted)
            };
            let completeness = [Completeness::Unknown, Completeness::Open].into_iter().find(has);
            (columns.collect(), completeness.unwrap_or(Completeness::Closed))
        };
        Ok(edges.iter().map(describe).collect())
    }
}
