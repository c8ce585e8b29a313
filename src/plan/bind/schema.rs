//! The columns of an edge.

use crate::data::{Type, fold_name};
use crate::ops::expr::{Expr, Origin, Storage, Zone};

#[derive(Clone, Debug)]
pub struct Col {
    pub name: String,
    pub ty: Type,
    /// See [`crate::ops::shared::state::StoredColumn::id`].
    pub id: String,
    /// Another name that finds it, such as the one it had before it stood on both sides of a join.
    pub was: Option<String>,
    /// The name that it falls back on if a `select` has its name twice.
    pub longer_name: Option<String>,
    /// The nodes that may be written before it, as in `users.name`.
    pub qualifiers: Vec<String>,
    pub visibility: Visibility,
    /// The source, by node, and the column of it that this is, unchanged.
    pub read_from: Option<(usize, String)>,
    /// Where its text came from, if nothing has given it a type.
    pub untyped: Option<Origin>,
    pub zone: Zone,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Shown,
    /// Such as `_file` and `_line`: there when named, but not part of `*`.
    Hidden,
    /// One side's copy of a key that stands once.
    Qualified,
}

impl Col {
    pub fn new(node: &str, name: &str, ty: Type) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            id: format!("{node}.{}", fold_name(name)),
            was: None,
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
        self.was.as_deref().unwrap_or(&self.name)
    }
}

/// What is known of a source's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knowledge {
    Closed,
    /// JSON: any field may turn up.
    Open,
    /// No file yet, so no rows either.
    Unknown,
}

/// A source of which every column, known or not, flows along an edge.
#[derive(Clone, Debug)]
pub struct Whole {
    pub source: usize,
    pub knowledge: Knowledge,
    pub qualifiers: Vec<String>,
}

/// The rows of one edge.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub columns: Vec<Col>,
    pub wholes: Vec<Whole>,
    pub position_words: usize,
    /// In `watch`, it comes from an aggregate.
    pub changes: bool,
}

impl Schema {
    pub fn entries(&self, offset: usize) -> Vec<Entry> {
        let entry = |(index, col): (usize, &Col)| {
            (col.clone(), Expr::column(offset + index, col.ty).stored_as(col.storage))
        };
        self.columns.iter().enumerate().map(entry).collect()
    }

    pub fn is_known(&self) -> bool {
        self.wholes.iter().all(|whole| whole.knowledge != Knowledge::Unknown)
    }

    pub fn qualified(mut self, name: &str) -> Self {
        let name = fold_name(name);
        self.columns.iter_mut().for_each(|col| col.qualifiers.push(name.clone()));
        self.wholes.iter_mut().for_each(|whole| whole.qualifiers.push(name.clone()));
        self
    }
}

/// A column, and how to get it from the batch at hand.
pub type Entry = (Col, Expr);
