//! Rows on their way from one node to the next. Filters and computed columns are collected here, so
//! that a run of them becomes one map.

use std::collections::BTreeMap;

use crate::data::fold_name;
use crate::plan::sql::relation::Definitions;
use crate::plan::sql::scalar::{ColumnId, ColumnSet, Op, Scalar};
use crate::plan::topology::write::identifier;

#[derive(Clone)]
pub struct Stream {
    /// Several nodes make a union.
    pub nodes: Vec<String>,
    /// The columns of those nodes, with their names there. `filter` and `computed` read only these.
    pub fields: BTreeMap<ColumnId, String>,
    /// The nodes have only these fields, each under the name that the query gave it.
    pub is_own: bool,
    pub filter: Vec<Scalar>,
    pub computed: Definitions,
}

impl Stream {
    pub fn new(nodes: Vec<String>, fields: BTreeMap<ColumnId, String>, is_own: bool) -> Self {
        Self { nodes, fields, is_own, filter: Vec::new(), computed: Vec::new() }
    }

    pub fn columns(&self) -> ColumnSet {
        self.fields.keys().copied().chain(self.computed.iter().map(|it| it.0)).collect()
    }

    /// Whether a node can read the rows without a map before it.
    pub fn is_direct(&self) -> bool {
        self.nodes.len() == 1 && self.filter.is_empty()
    }

    /// Whether `columns` can be read without computing anything twice.
    pub fn has_ready(&self, columns: &ColumnSet) -> bool {
        let is_ready =
            |(id, value): &(ColumnId, Scalar)| !columns.contains(id) || value.as_column().is_some();
        self.computed.iter().all(is_ready)
    }

    /// Rewrites an expression over the stream's columns as one over its fields.
    pub fn resolve(&self, value: &Scalar) -> Scalar {
        value.clone().inlined(&self.computed)
    }

    /// Writes an expression over the fields. The engine takes an expression that is spelled like a
    /// column's name for that column, so such a one gets brackets. A table may have columns besides
    /// the fields, such as `2024`.
    pub fn write(&self, value: &Scalar) -> String {
        let sql = value.to_sql(&mut |id| identifier(&self.fields[&id]));
        let may_be_name = match value.op {
            Op::Column(_) => false,
            Op::Literal(_) if !self.is_own && !sql.starts_with('\'') => true,
            _ => self.fields.values().any(|name| fold_name(name) == fold_name(&sql)),
        };
        if may_be_name { format!("({sql})") } else { sql }
    }

    pub fn sql(&self, value: &Scalar) -> String {
        self.write(&self.resolve(value))
    }

    /// Writes an entry of `select`.
    pub fn entry(&self, value: &Scalar, name: &str) -> String {
        let (sql, quoted) = (self.sql(value), identifier(name));
        let is_named = self.resolve(value).as_column().is_some_and(|id| self.fields[&id] == name);
        if is_named { sql } else { format!("{sql} AS {quoted}") }
    }
}
