//! Binds `ORDER BY`, `LIMIT` and `OFFSET`, and the numbers and aliases that stand for entries of the
//! select list.

use sqlparser::ast::{self, Expr, OrderBySort, Spanned};

use super::Binder;
use super::outputs::Items;
use crate::data::fold_name;
use crate::plan::sql::error::{Failure, Outcome};
use crate::plan::sql::scalar::{Scalar, SortKey};

impl Binder<'_> {
    /// Binds the order of a call or of a window, in which a number is only a number.
    pub(super) fn sort_keys(&mut self, keys: &[ast::OrderByExpr]) -> Outcome<Vec<SortKey>> {
        keys.iter().map(|key| sort_key(self.scalar(&key.expr)?, &key.options)).collect()
    }

    pub(super) fn order_by(
        &mut self,
        order: &ast::OrderBy,
        items: &Items,
    ) -> Outcome<Vec<SortKey>> {
        match &order.kind {
            ast::OrderByKind::All(options) => {
                items.iter().map(|(_, value)| sort_key(value.clone(), options)).collect()
            }
            ast::OrderByKind::Expressions(keys) => keys
                .iter()
                .map(|key| sort_key(self.output_or_value(&key.expr, items)?, &key.options))
                .collect(),
        }
    }

    /// A bare name means an output before it means a column of the input.
    pub(super) fn output_or_value(&mut self, expr: &Expr, items: &Items) -> Outcome<Scalar> {
        let name = match expr {
            Expr::Nested(inner) => return self.output_or_value(inner, items),
            Expr::Identifier(name) => fold_name(&name.value),
            _ => return self.ordinal_or_value(expr, items),
        };
        let aliases = self.frame().aliases.iter().rev();
        match aliases.chain(items).find(|(own, _)| fold_name(own) == name) {
            Some((_, value)) => Ok(value.clone()),
            None => self.checked(expr),
        }
    }

    pub(super) fn ordinal_or_value(&mut self, expr: &Expr, items: &Items) -> Outcome<Scalar> {
        match expr {
            Expr::Nested(inner) => self.ordinal_or_value(inner, items),
            Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) => {
                let item =
                    digits.parse::<usize>().ok().and_then(|it| items.get(it.checked_sub(1)?));
                let message =
                    || format!("a number here must be that of a column, from 1 to {}", items.len());
                item.map(|(_, value)| value.clone()).ok_or_else(|| Failure::at(*span, message()))
            }
            Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(_), span }) => {
                Err(Failure::at(*span, "this is constant text, and no column")
                    .help("a column's name stands in \"double quotes\""))
            }
            _ => self.checked(expr),
        }
    }
}

fn sort_key(value: Scalar, options: &ast::OrderByOptions) -> Outcome<SortKey> {
    if let Some(OrderBySort::Using(_)) = options.sort {
        return Err(Failure::unsupported(value.place, "ORDER BY with USING"));
    }
    let is_descending = options.sort == Some(OrderBySort::Desc);
    Ok(SortKey { value, is_descending, nulls_first: options.nulls_first == Some(true) })
}

/// Gives a query's limit and its offset.
pub fn range(query: &ast::Query) -> Outcome<(Option<u64>, u64)> {
    let (mut limit, offset) = match &query.limit_clause {
        None => (None, None),
        Some(ast::LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
            (count(limit.as_ref())?, count(offset.as_ref().map(|offset| &offset.value))?)
        }
        Some(other) => return Err(Failure::unsupported(other.span(), "this form of LIMIT")),
    };
    if let Some(fetch) = &query.fetch {
        if fetch.with_ties || fetch.percent || limit.is_some() {
            return Err(Failure::unsupported(fetch.span(), "this form of FETCH"));
        }
        limit = count(fetch.quantity.as_ref())?.or(Some(1));
    }
    Ok((limit, offset.unwrap_or(0)))
}

fn count(expr: Option<&Expr>) -> Outcome<Option<u64>> {
    let Some(expr) = expr else { return Ok(None) };
    let number = match expr {
        Expr::Nested(inner) => return count(Some(inner)),
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Null, .. }) => return Ok(None),
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
            digits.replace('_', "").parse::<i64>().ok()
        }
        _ => None,
    };
    let mistake = || Failure::at(expr.span(), "a number of rows must be written as a whole number");
    number.map(|number| Some(number.unsigned_abs())).ok_or_else(mistake)
}
