//! Binds a whole query: its `WITH` clause, its body and its limit.

use sqlparser::ast::{self, SetExpr, Spanned};

use super::from::rename;
use super::order::range;
use super::{Binder, BoundQuery};
use crate::data::fold_name;
use crate::plan::sql::error::{Failure, Outcome};
use crate::plan::sql::relation::Operator;
use crate::plan::sql::scalar::{ColumnId, Scalar};
use crate::plan::sql::tables::{TableName, tables};

impl Binder<'_> {
    pub fn query(&mut self, query: &ast::Query) -> Outcome<BoundQuery> {
        self.query_for(query, true)
    }

    /// `EXISTS` does not need its subquery's columns, so they need not be known.
    pub(super) fn query_for(
        &mut self,
        query: &ast::Query,
        needs_columns: bool,
    ) -> Outcome<BoundQuery> {
        let ast::Query { locks, for_clause, settings, format_clause, pipe_operators, .. } = query;
        if !locks.is_empty()
            || for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some()
            || !pipe_operators.is_empty()
        {
            return Err(Failure::unsupported(query.span(), "the last clause of this query"));
        }
        let outside = self.defined.len();
        query.with.iter().try_for_each(|with| self.with(with))?;
        let mut bound = match (&*query.body, &query.order_by) {
            (SetExpr::Select(select), order) => {
                self.select(select, order.as_ref(), needs_columns)?
            }
            (body, None) => self.body(body)?,
            (body, Some(order)) => self.body(body).and_then(|bound| self.ordered(bound, order))?,
        };
        self.defined.truncate(outside);
        let (limit, offset) = range(query)?;
        if limit.is_some() || offset > 0 {
            let top =
                Operator::Top { partition: Vec::new(), order: bound.order.clone(), limit, offset };
            bound.relation = top.over([bound.relation]);
        }
        Ok(bound)
    }

    fn with(&mut self, with: &ast::With) -> Outcome<()> {
        let outside = self.defined.len();
        for cte in &with.cte_tables {
            let ast::Ident { value: name, span, .. } = &cte.alias.name;
            let folded = fold_name(name);
            let is_own = |table: &TableName| !table.is_path && fold_name(&table.name) == folded;
            if with.recursive && tables(&cte.query).iter().any(is_own) {
                return Err(Failure::unsupported(*span, "a recursive query"));
            }
            if self.defined[outside..].iter().any(|(known, _)| *known == folded) {
                return Err(Failure::at(*span, format!("WITH defines `{name}` twice")));
            }
            let mut bound = self.in_part(name, |binder| binder.query(&cte.query))?;
            rename(&mut bound.outputs, Some(&cte.alias))?;
            bound.relation = self.context.share(bound.relation)?;
            self.defined.push((folded, Some(bound)));
        }
        Ok(())
    }

    /// Gives the `WITH` query of this name. Each use gets columns of its own.
    pub(super) fn defined_query(&mut self, table: &TableName) -> Outcome<Option<BoundQuery>> {
        let name = fold_name(&table.name);
        let mut defined = self.defined.iter_mut().rev().filter(|_| !table.is_path);
        let Some((_, entry)) = defined.find(|(known, _)| *known == name) else { return Ok(None) };
        let Some(mut bound) = entry.take() else {
            let what = "a second use of a WITH query that reads an outer query's columns";
            return Err(Failure::unsupported(table.place, what));
        };
        if let Operator::Shared { index, columns: shared } = bound.relation.op.clone() {
            *entry = Some(bound.clone());
            let mut columns = Vec::new();
            let mut renew = |id: ColumnId| {
                let inner = shared.iter().find(|(own, _)| *own == id).map_or(id, |it| it.1);
                columns.push((self.context.copy(id), inner));
                columns[columns.len() - 1].0
            };
            bound.outputs.iter_mut().for_each(|(_, id)| *id = renew(*id));
            for key in &mut bound.order {
                key.value =
                    key.value.as_column().map_or(key.value.clone(), |id| Scalar::from(renew(id)));
            }
            bound.relation.op = Operator::Shared { index, columns };
        }
        Ok(Some(bound))
    }
}
