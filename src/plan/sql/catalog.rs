//! What the planner knows of the tables that a query names.

use std::collections::BTreeMap;

use crate::plan::bind::{Completeness, TableColumn};

/// The key is the [`TableName::name`](super::TableName) by which the query knows a table.
pub type Catalog = BTreeMap<String, Table>;

#[derive(Clone)]
pub struct Table {
    /// The name of the node, as another node's `input` would give it.
    pub node: String,
    pub columns: Vec<TableColumn>,
    pub completeness: Completeness,
    /// The number is guessed from the size of the files, and decides only the order of joins.
    pub rows: f64,
}
