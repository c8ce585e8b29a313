//! What all steps of planning share: the query's columns with their types, and the relations that it
//! uses more than once.
//!
//! Types come from the engine's own binder. So a type error is found here, where its place in the
//! query is known, and the planner has no rules of its own for functions.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::error::{Failure, Outcome, Place};
use super::relation::{Operator, Relation};
use super::scalar::{ColumnId, Scalar, TemplateWriter};
use crate::data::Type;
use crate::ops::accumulate::AggregateBinder;
use crate::ops::expr::{self, Expr, ExprError, ResolvedColumn, Scope};

/// A correlated relation is copied where it cannot be shared, and copies of copies multiply.
const MAX_COPIED_OPERATORS: usize = 1000;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// The alias of the table that the column comes from, or else the name of its `part`.
    pub owner: Rc<str>,
    /// The name of the `WITH` query or the subquery that makes the column. It is empty in the
    /// outermost query.
    pub part: Rc<str>,
    /// The sample has the column's type, and says whether it is untyped text.
    pub sample: Expr,
    /// The column is a bare `NULL`, which has no type of its own.
    pub is_null: bool,
    /// A `UNION ALL` has put numbers among the column's untyped text.
    pub has_numbers: bool,
}

#[derive(Default)]
pub struct Context {
    pub columns: Vec<Column>,
    /// A relation here reads only earlier ones, and has no free columns.
    pub shared: Vec<Relation>,
    /// This many relations have been shared to give a correlated subquery its domain.
    pub domains: usize,
    /// New columns belong to this part of the query.
    pub part: Rc<str>,
}

impl Context {
    pub fn column(&self, id: ColumnId) -> &Column {
        &self.columns[id.0]
    }

    pub fn add(&mut self, name: &str, sample: Expr) -> ColumnId {
        let (owner, part) = (self.part.clone(), self.part.clone());
        let name = name.to_owned();
        self.columns.push(Column { name, owner, part, sample, is_null: false, has_numbers: false });
        ColumnId(self.columns.len() - 1)
    }

    pub fn add_typed(&mut self, name: &str, ty: Type) -> ColumnId {
        self.add(name, Expr::column(0, ty))
    }

    /// Adds a column with the name and the type of another.
    pub fn copy(&mut self, id: ColumnId) -> ColumnId {
        self.columns.push(self.column(id).clone());
        ColumnId(self.columns.len() - 1)
    }

    /// Adds a column for `value`.
    pub fn define(&mut self, name: &str, value: Scalar) -> Outcome<(ColumnId, Scalar)> {
        let id = self.add(name, self.check(&value)?);
        self.columns[id.0].is_null = self.is_null(&value);
        self.columns[id.0].has_numbers = self.has_numbers(&value);
        Ok((id, value))
    }

    /// Adds a column for a call of an aggregate function.
    pub fn define_call(&mut self, name: &str, call: Scalar) -> Outcome<(ColumnId, Scalar)> {
        let bound = AggregateBinder::new(self, Vec::new()).bind_item(&numbered(&call));
        let (sample, _) = bound.map_err(|error| self.locate(&call, error))?;
        Ok((self.add(name, sample), call))
    }

    pub fn is_null(&self, value: &Scalar) -> bool {
        value.is_literal("NULL") || value.as_column().is_some_and(|id| self.column(id).is_null)
    }

    pub fn has_numbers(&self, value: &Scalar) -> bool {
        value.as_column().is_some_and(|id| self.column(id).has_numbers)
    }

    /// Gives a value that is equal where rows belong to one group. Text that a union has mixed with
    /// numbers keeps its spelling, so there `1.50` has to be made equal to `1.5`.
    pub fn grouping_key(&self, value: Scalar) -> Scalar {
        let by_value = "coalesce(CAST(TRY_CAST({} AS DECIMAL(38,18)) AS TEXT), {})";
        if self.has_numbers(&value) {
            Scalar::template(by_value, [value.clone(), value])
        } else {
            value
        }
    }

    pub fn check(&self, value: &Scalar) -> Outcome<Expr> {
        match value.as_column() {
            Some(id) => Ok(self.resolved(id).into()),
            None => expr::bind(&numbered(value), self).map_err(|error| self.locate(value, error)),
        }
    }

    pub fn check_condition(&self, value: &Scalar) -> Outcome<()> {
        let bound = expr::bind_condition(&numbered(value), self);
        bound.map(drop).map_err(|error| self.locate(value, error))
    }

    /// Places an error at the smallest part of `value` that has the same error by itself.
    fn locate(&self, mut value: &Scalar, error: ExprError) -> Failure {
        let fails_alike = |part: &&Scalar| {
            expr::bind(&numbered(part), self).is_err_and(|own| own.message == error.message)
        };
        while let Some(part) = value.args.iter().find(fails_alike) {
            value = part;
        }
        let failure = Failure::at(value.place, error.message);
        error.help.into_iter().fold(failure, Failure::help)
    }

    /// Where text is compared with a typed value, casts it as the comparison would. The two can then
    /// be hashed or sorted.
    pub fn in_one_type(&self, [first, second]: [Scalar; 2]) -> Outcome<[Scalar; 2]> {
        let types = [self.check(&first)?.ty(), self.check(&second)?.ty()];
        let cast = |value: Scalar, own: Type, other: Type| match (own, other) {
            (Type::Text, Type::Integer) => cast(value, Type::Decimal),
            (Type::Text, other) if other != Type::Text => cast(value, other),
            _ => value,
        };
        Ok([cast(first, types[0], types[1]), cast(second, types[1], types[0])])
    }

    /// Gives a relation that can be cloned at no cost to the running query, since its rows are
    /// computed once. A relation with free columns has no rows by itself, and stays as it is.
    pub fn share(&mut self, relation: Relation) -> Outcome<Relation> {
        if matches!(relation.op, Operator::Shared { .. }) {
            return Ok(relation);
        }
        if relation.free_columns().is_empty() {
            let columns = relation.columns().into_iter().map(|id| (id, id)).collect();
            self.shared.push(relation);
            return Ok(Operator::Shared { index: self.shared.len() - 1, columns }.over([]));
        }
        let mut operators = 0;
        relation.visit(&mut |_| operators += 1);
        if operators > MAX_COPIED_OPERATORS {
            let what = format!("a correlated subquery takes over {MAX_COPIED_OPERATORS} steps");
            return Err(Failure::past_limit(Place::NONE, what));
        }
        Ok(relation)
    }

    /// Gives the nodes whose rows reach a relation.
    pub fn tables_of(&self, relation: &Relation) -> BTreeSet<String> {
        let (mut tables, mut seen, mut open) = (BTreeSet::new(), BTreeSet::new(), vec![relation]);
        while let Some(relation) = open.pop() {
            relation.visit(&mut |op| match op {
                Operator::Table { node, .. } => _ = tables.insert(node.clone()),
                Operator::Shared { index, .. } if seen.insert(*index) => {
                    open.push(&self.shared[*index])
                }
                _ => {}
            });
        }
        tables
    }

    /// The relation that a `SELECT` without `FROM` reads.
    pub fn single_row(&mut self) -> Relation {
        let columns = vec![self.add_typed("one", Type::Integer)];
        Operator::Values { columns, rows: vec![vec![Scalar::literal(1)]] }.over([])
    }

    /// Writes an expression with its columns' names, as its author would.
    pub fn describe(&self, value: &Scalar) -> String {
        value.to_sql(&mut |id| self.column(id).name.clone())
    }

    fn resolved(&self, id: ColumnId) -> ResolvedColumn {
        let Column { name, sample, is_null, .. } = self.column(id);
        let value = if *is_null { Expr::null(Type::Text) } else { Expr::column(id.0, sample.ty()) };
        ResolvedColumn::like(value, name.clone(), sample)
    }
}

fn cast(value: Scalar, to: Type) -> Scalar {
    TemplateWriter::new("CAST(").arg(value).sql(&format!(" AS {})", to.name())).finish(true)
}

fn numbered(value: &Scalar) -> String {
    value.to_sql(&mut |id| format!("_{}", id.0))
}

impl Scope for Context {
    fn resolve(&self, parts: &[String]) -> Result<(ResolvedColumn, usize), ExprError> {
        let unknown = || ExprError::new(format!("there is no column `{}`", parts[0]));
        Ok((self.exact(&parts[0]).ok_or_else(unknown)?, 1))
    }

    fn exact(&self, text: &str) -> Option<ResolvedColumn> {
        Some(self.resolved(ColumnId(text.strip_prefix('_')?.parse().ok()?)))
    }
}
