//! The schema of an edge while it is bound: its columns, the names that find them, and which
//! sources may still add columns to it.

use crate::data::{Type, fold_name};
use crate::ops::expr::{Expr, Origin, Storage, Zone};

#[derive(Clone, Debug)]
pub struct BoundColumn {
    pub name: String,
    pub ty: Type,
    /// The id finds the column in stored rows; see [`crate::ops::shared::state::StoredColumn::id`].
    pub id: String,
    /// The column also answers to this name, such as the one that it had before a join prefixed it.
    pub former_name: Option<String>,
    /// The column takes this name if a `select` would otherwise have its name twice.
    pub longer_name: Option<String>,
    /// These node names may qualify the column, as in `users.name`.
    pub qualifiers: Vec<String>,
    pub visibility: Visibility,
    /// A column that comes unchanged from a source has that source's node and its name there.
    pub read_from: Option<(usize, String)>,
    /// A column that nothing has given a type remembers where its text came from.
    pub untyped: Option<Origin>,
    pub zone: Zone,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Shown,
    /// The column can be named but is no part of `*`, like `_file` and `_line`.
    Hidden,
    /// The column is one side's copy of a merged join key, and needs a qualifier.
    Qualified,
}

impl BoundColumn {
    pub fn new(node: &str, name: &str, ty: Type) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            id: format!("{node}.{}", fold_name(name)),
            former_name: None,
            longer_name: None,
            qualifiers: Vec::new(),
            visibility: Visibility::Shown,
            read_from: None,
            untyped: None,
            zone: Zone::Unset,
            storage: Storage::Unknown,
        }
    }

    pub fn computed(node: &str, name: &str, expr: &Expr) -> Self {
        Self {
            untyped: expr.origin().cloned(),
            zone: expr.zone(),
            storage: expr.storage(),
            ..Self::new(node, name, expr.ty())
        }
    }

    pub fn is_shown(&self) -> bool {
        self.visibility == Visibility::Shown
    }

    pub fn answers_to(&self, qualifier: &str) -> bool {
        self.qualifiers.contains(&fold_name(qualifier))
    }

    pub fn own_name(&self) -> &str {
        self.former_name.as_deref().unwrap_or(&self.name)
    }
}

/// Says whether all of a source's columns are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Closed,
    /// Any further field may turn up, as in JSON.
    Open,
    /// The source has had no file, so it has neither columns nor rows yet.
    Unknown,
}

/// Stands for all columns of a source, known or not, as `*` passes them along an edge.
#[derive(Clone, Debug)]
pub struct Wildcard {
    pub source: usize,
    pub completeness: Completeness,
    pub qualifiers: Vec<String>,
}

/// Describes the rows of one edge.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub columns: Vec<BoundColumn>,
    pub wildcards: Vec<Wildcard>,
    pub position_words: usize,
    /// The edge carries an updating table, as the output of an aggregate does in `watch`.
    pub changes: bool,
    /// The table is an aggregate's, directly or through maps. Each group then stays on one worker, its
    /// retraction comes just before its insertion, and the whole table can be sent again.
    pub is_grouped: bool,
}

impl Schema {
    pub fn entries(&self, offset: usize) -> Vec<ColumnExpr> {
        let entry = |(index, col): (usize, &BoundColumn)| {
            (col.clone(), Expr::column(offset + index, col.ty).stored_as(col.storage))
        };
        self.columns.iter().enumerate().map(entry).collect()
    }

    pub fn is_known(&self) -> bool {
        self.wildcards.iter().all(|wildcard| wildcard.completeness != Completeness::Unknown)
    }

    pub fn qualified(mut self, name: &str) -> Self {
        let name = fold_name(name);
        self.columns.iter_mut().for_each(|col| col.qualifiers.push(name.clone()));
        self.wildcards.iter_mut().for_each(|wildcard| wildcard.qualifiers.push(name.clone()));
        self
    }
}

/// A column, with the expression that computes it from the current batch.
pub type ColumnExpr = (BoundColumn, Expr);
