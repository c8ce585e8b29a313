//! The columns that an expression may name, and what binding makes of an entry of `select`.

use std::sync::Arc;

use super::error::ExprError;
use super::node::Expr;
use super::origin::Origin;
use super::zone::Zone;
use crate::data::Type;

/// A column that a [`Scope`] found.
#[derive(Clone, Debug)]
pub struct ResolvedColumn {
    pub expr: Expr,
    /// The name is spelled as in its file.
    pub name: String,
    /// Text with an origin is untyped, and is ordered naturally until it gets a type. A column
    /// that `types` or a function declared to be text has no origin.
    pub origin: Option<Origin>,
    pub zone: Zone,
}

impl ResolvedColumn {
    /// Names `expr`, which takes the origin, zone and storage of `like` because it has the same
    /// values.
    pub fn like(expr: Expr, name: String, like: &Expr) -> Self {
        let expr = expr.stored_as(like.storage());
        Self { expr, name, origin: like.origin().cloned(), zone: like.zone() }
    }
}

pub trait Scope {
    /// `parts` is a dotted name. Returns the column and how many parts it used; the rest is a path
    /// inside the cell's JSON.
    fn resolve(&self, parts: &[String]) -> Result<(ResolvedColumn, usize), ExprError>;

    /// Finds the column whose name is this whole string, even if the string is not valid SQL.
    fn exact(&self, text: &str) -> Option<ResolvedColumn>;
}

/// An entry of `select` or `group_by`.
#[derive(Clone, Debug)]
pub enum Item {
    /// The entry is `*`, or `users.*` with the name of a side.
    Star(Option<String>),
    /// The name is the alias, or else the column's name, or else the entry's text.
    One { expr: Expr, name: String },
}

impl From<ResolvedColumn> for Expr {
    fn from(named: ResolvedColumn) -> Self {
        let origin = named.origin.filter(|_| named.expr.ty() == Type::Text).map(Arc::new);
        Self { label: Some(named.name.into()), origin, zone: named.zone, ..named.expr }
    }
}
