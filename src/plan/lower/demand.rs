//! Column pruning: the demand of an edge says which of its columns are read downstream, and as
//! which type. A plain column without demand is never parsed, carried or stored.

use crate::data::Type;
use crate::format::WantedColumn;
use crate::ops::expr::Expr;
use crate::ops::stateless::project::Select;

/// Each column's entry is `None` if the column is unused, and otherwise has the type that it is
/// read as, if any.
#[derive(Clone, Default)]
pub struct Demand(Vec<Option<Option<Type>>>);

impl Demand {
    pub fn get(&self, column: usize) -> Option<Option<Type>> {
        self.0.get(column).copied().flatten()
    }

    pub fn mark(&mut self, column: usize, read_as: Option<Type>) {
        self.0.resize(self.0.len().max(column + 1), None);
        self.0[column] = Some(WantedColumn::read_as_both(self.0[column].flatten(), read_as));
    }

    pub fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut demand = Self::default();
        for expr in exprs {
            demand.read(expr, None);
        }
        demand
    }

    /// Adds what `expr` reads, given the type that its result is read as.
    pub fn read(&mut self, expr: &Expr, read_as: Option<Type>) {
        let read_as = read_as.filter(|_| expr.ty() == Type::Text);
        expr.visit_columns(read_as, &mut |column, ty| self.mark(column, ty));
    }

    /// Demands each of the first `len` columns.
    pub fn all(len: usize) -> Self {
        Self(vec![Some(None); len])
    }

    /// Gives the demand for `len` columns from `offset` on, renumbered from 0.
    pub fn part(&self, offset: usize, len: usize) -> Self {
        Self(self.0.iter().skip(offset).take(len).copied().collect())
    }

    /// Whether any column from `first` on is used.
    pub fn reaches(&self, first: usize) -> bool {
        self.0.iter().skip(first).any(Option::is_some)
    }

    pub fn add(&mut self, other: &Self) {
        for (column, used) in other.0.iter().enumerate() {
            used.iter().for_each(|&read_as| self.mark(column, read_as));
        }
    }

    /// Drops the plain columns that nothing reads, and adds what the rest read. A computed column
    /// always runs, so that which rows are rejected does not depend on what follows.
    pub fn select(
        &mut self,
        exprs: impl IntoIterator<Item = Option<Expr>>,
        output: &Self,
    ) -> Select {
        let mut prune = |(index, expr): (usize, Option<Expr>)| {
            match expr.as_ref()?.as_column() {
                Some(column) => self.mark(column, output.get(index)?),
                None => self.read(expr.as_ref()?, output.get(index).flatten()),
            }
            expr
        };
        Select::new(exprs.into_iter().enumerate().map(&mut prune).collect::<Vec<_>>())
    }
}
