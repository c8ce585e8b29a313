//! Binds sqlparser's tree to a relational one.
//!
//! Every name is resolved as DuckDB would, and every expression is checked. Each clause is either
//! understood or refused at its place; none is ignored.

mod asof;
mod call;
mod deferred;
mod expression;
mod from;
mod grouping;
mod names;
mod order;
mod outputs;
mod query;
mod scope;
mod select;
mod sets;

use sqlparser::ast;

use super::catalog::Catalog;
use super::context::Context;
use super::error::Outcome;
use super::relation::{Definitions, Relation};
use super::rewrite::subquery::Subquery;
use super::scalar::{ColumnId, Scalar, SortKey};
pub use outputs::unique_names;
use scope::Scope;

/// A query, or one operand of a set operation.
#[derive(Clone)]
pub struct BoundQuery {
    pub relation: Relation,
    /// The names need not differ, and nor do the columns.
    pub outputs: Vec<(String, ColumnId)>,
    /// Each key is a column of the relation, though perhaps none of the outputs.
    pub order: Vec<SortKey>,
}

pub struct Binder<'a> {
    catalog: &'a Catalog,
    pub context: Context,
    /// The `WITH` queries in scope, by folded name, innermost last. One that reads an outer query's
    /// columns is taken out by its only use.
    defined: Vec<(String, Option<BoundQuery>)>,
    /// There is a frame for each clause that encloses the one being bound, innermost last.
    frames: Vec<Frame>,
    tables_read: usize,
    depth: usize,
    /// A `*` has been expanded, so the plan depends on columns that the query does not name.
    pub has_star: bool,
}

/// What the expressions of one `SELECT` can name, and the calls and subqueries that they have made.
/// Each call or subquery stands in an expression as a column, which the `SELECT` then has to compute.
#[derive(Default)]
struct Frame {
    scope: Scope,
    /// The folded aliases of the select list, so far.
    aliases: Vec<(String, Scalar)>,
    named_windows: Vec<ast::NamedWindowDefinition>,
    /// The rows come from a subquery with this order.
    input_order: Vec<SortKey>,
    aggregates: Definitions,
    /// Each call of `grouping` has its arguments.
    groupings: Vec<(ColumnId, Vec<Scalar>)>,
    windows: Vec<WindowCall>,
    arrays: Definitions,
    subqueries: Vec<Subquery>,
}

#[derive(Clone)]
struct WindowCall {
    id: ColumnId,
    partition: Vec<Scalar>,
    call: Scalar,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            context: Context::default(),
            defined: Vec::new(),
            frames: Vec::new(),
            tables_read: 0,
            depth: 0,
            has_star: false,
        }
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("an expression is bound within a frame")
    }

    /// Writes an expression with the names that its columns have in this frame, which may be aliases.
    fn describe(&self, value: &Scalar) -> String {
        let visible = self.frames.last().map_or(&[][..], |frame| &frame.scope.columns);
        value.to_sql(&mut |id| match visible.iter().find(|column| column.id == id) {
            Some(column) => column.name.clone(),
            None => self.context.column(id).name.clone(),
        })
    }

    fn within<T>(
        &mut self,
        scope: Scope,
        bind: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        self.frames.push(Frame { scope, ..Frame::default() });
        let bound = bind(self);
        self.frames.pop();
        bound
    }

    /// The columns that `bind` makes belong to the part of the query with this name.
    fn in_part<T>(&mut self, name: &str, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outside = std::mem::replace(&mut self.context.part, name.into());
        let bound = bind(self);
        self.context.part = outside;
        bound
    }
}
