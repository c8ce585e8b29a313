//! SQL expressions: bound to an edge's columns once, then evaluated a column at a time.

mod bind;
mod eval;
mod functions;
mod kernel;
mod node;
mod partial;
mod syntax;
#[cfg(test)]
pub(super) mod tests;
mod types;
mod zone;

use std::ops::Range;

pub(super) use bind::{Binder, Hook};
pub use eval::Program;
pub(super) use functions::{check_arity, unknown_function};
pub(super) use kernel::{Ranked, TextWriter, with_scalar_type};
pub use node::Expr;
pub(super) use syntax::{Invocation, Source};
pub use zone::Zone;

/// A mistake in the text of an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ExprError {
    pub message: String,
    pub help: Option<String>,
    /// Bytes within the text.
    pub span: Option<Range<usize>>,
}

impl ExprError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, span: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The first place given stays: it is the narrowest.
    fn at(self, span: Option<Range<usize>>) -> Self {
        Self { span: self.span.or(span), ..self }
    }
}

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
        Self { expr, name, origin: like.origin().cloned(), zone: like.zone() }
    }
}

/// The source column that untyped text came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub source: String,
    /// Empty for a part of a cell, which `types` cannot name.
    pub column: String,
}

impl Origin {
    /// Of a part of this text.
    pub fn part(&self) -> Self {
        Self { source: self.source.clone(), column: String::new() }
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

pub fn bind(text: &str, scope: &dyn Scope) -> Result<Expr, ExprError> {
    Binder::new(text, scope).whole()
}

pub fn bind_condition(text: &str, scope: &dyn Scope) -> Result<Expr, ExprError> {
    bind(text, scope)?.into_condition()
}

pub fn bind_item(text: &str, scope: &dyn Scope) -> Result<Item, ExprError> {
    Binder::new(text, scope).item()
}

/// Splits `expression AS name`.
pub fn split_alias(text: &str) -> (&str, Option<String>) {
    let (Source(expression), alias) = Source(text).split_alias();
    (expression, alias)
}

pub use super::sort::bind_order;
