//! The column names of each reducer and sink. Operators address columns by index, so only messages,
//! `why` and `pending` need these.

use super::Op;
use super::bind::{Binder, BoundColumn};
use super::topology::Edge;
use crate::data::fold_name;
use crate::ops::operator::Outlet;

#[derive(Debug, Default)]
pub struct ColumnNames {
    /// Each input has its own list of columns.
    inputs: Vec<Vec<BoundColumn>>,
    pub output: Vec<String>,
}

impl ColumnNames {
    pub(super) fn of_all(binder: &Binder, ops: &[Op]) -> Vec<Self> {
        let columns = |edge: Edge| &binder.schema(edge).columns;
        let names = |(node, op): (usize, &Op)| {
            if matches!(op, Op::Source(_) | Op::Map(_)) {
                return Self::default();
            }
            let inputs = binder.graph.nodes[node].inputs.iter();
            let output = columns(Edge { node, outlet: Outlet::Main }).iter();
            Self {
                inputs: inputs.map(|input| columns(**input).clone()).collect(),
                output: output.map(|col| col.name.clone()).collect(),
            }
        };
        ops.iter().enumerate().map(names).collect()
    }

    /// The id and the name of each column of an input that `*` would show.
    pub fn shown(&self, slot: usize) -> impl Iterator<Item = (&str, &str)> {
        let shown = self.inputs[slot].iter().filter(|col| col.is_shown());
        shown.map(|col| (col.id.as_str(), col.name.as_str()))
    }

    /// Finds the input column that a key names, if the key is a plain name.
    pub(super) fn column(&self, slot: usize, key: &str) -> Option<&BoundColumn> {
        let names = [key, key.trim().trim_matches('"')].map(fold_name);
        self.inputs[slot].iter().find(|col| col.is_shown() && names.contains(&fold_name(&col.name)))
    }
}
