//! The columns that an expression may name, and what binding makes of an entry of `select`.

use std::sync::Arc;

use super::error::ExprError;
use super::node::Expr;
use super::origin::Origin;
use super::zone::Zone;
use crate::data::Type;

/// A column that a [`Scope`] found.
#[derive(Clone, Debug)]
pub struct Named {
    pub expr: Expr,
    /// As its file spells it.
    pub name: String,
    /// Text with an origin is untyped: it has no order until something types it. So a column
    /// that `types` or a function made text has none.
    pub origin: Option<Origin>,
    pub zone: Zone,
}

impl Named {
    /// `expr`, which holds values of `like`.
    pub fn like(expr: Expr, name: String, like: &Expr) -> Self {
        let expr = expr.stored_as(like.storage());
        Self { expr, name, origin: like.origin().cloned(), zone: like.zone() }
    }
}

/// The columns that an expression may name.
pub trait Scope {
    /// `parts` is a dotted name. Returns the column and how many parts it used; the rest is a path
    /// inside the cell's JSON.
    fn resolve(&self, parts: &[String]) -> Result<(Named, usize), ExprError>;

    /// The column whose name is this whole string, however little it looks like SQL.
    fn exact(&self, text: &str) -> Option<Named>;
}

/// An entry of `select` or `group_by`.
#[derive(Clone, Debug)]
pub enum Item {
    /// `*`, or `users.*`.
    Star(Option<String>),
    /// The name is the alias, else the column's, else the text.
    One { expr: Expr, name: String },
}

impl From<Named> for Expr {
    fn from(named: Named) -> Self {
        let origin = named.origin.filter(|_| named.expr.ty() == Type::Text).map(Arc::new);
        Self { label: Some(named.name.into()), origin, zone: named.zone, ..named.expr }
    }
}
