//! Parses and binds the entries of `sort_by`. By default a key is ascending, with nulls last.

use sqlparser::ast::{OrderByExpr, OrderBySort};

use super::natural::AmbiguousDates;
use super::order::Order;
use super::{Binder, Expr, ExprError, Scope, bind};

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub(in crate::ops) expr: Expr,
    pub(in crate::ops) order: Order,
}

impl SortKey {
    /// Makes a key that fails on no cell, for a caller that tests the cells itself.
    pub(in crate::ops) fn new(expr: Expr, descending: bool, nulls_first: bool) -> Self {
        Self::with(expr, (descending, nulls_first), AmbiguousDates::AsText)
    }

    fn with(expr: Expr, (descending, nulls_first): (bool, bool), dates: AmbiguousDates) -> Self {
        Self {
            order: Order::new(&expr, descending, nulls_first),
            expr: expr.with_sortable_times(dates),
        }
    }

    /// Orders text by its bytes, even if it is untyped.
    pub(in crate::ops) fn by_bytes_descending(mut expr: Expr) -> Self {
        expr.origin = None;
        Self::new(expr, true, false)
    }

    /// Binds a key of an `ORDER BY` inside a call.
    pub(in crate::ops) fn bind(key: &OrderByExpr, binder: &mut Binder) -> Result<Self, ExprError> {
        let direction = direction(key)?;
        Ok(Self::with(binder.bind(&key.expr)?, direction, AmbiguousDates::Rejected))
    }

    pub fn expr(&self) -> &Expr {
        &self.expr
    }
}

/// Says whether a key is descending, and whether its nulls come first.
pub fn direction(key: &OrderByExpr) -> Result<(bool, bool), ExprError> {
    match &key.options.sort {
        Some(OrderBySort::Using(_)) => Err(ExprError::new("order by ASC or DESC")),
        sort => Ok((*sort == Some(OrderBySort::Desc), key.options.nulls_first == Some(true))),
    }
}

/// Binds `expression [ASC | DESC] [NULLS FIRST | NULLS LAST]`.
pub fn bind_order(
    text: &str,
    scope: &dyn Scope,
    dates: AmbiguousDates,
) -> Result<SortKey, ExprError> {
    let either = |text, yes, no| {
        if scope.exact(text).is_some() {
            return (text, false);
        }
        let without =
            |words: &[&str]| words.iter().rev().try_fold(text, |text, word| strip_word(text, word));
        without(yes).map_or_else(|| (without(no).unwrap_or(text), false), |rest| (rest, true))
    };
    let (text, nulls_first) = either(text, &["nulls", "first"][..], &["nulls", "last"][..]);
    let (text, descending) = either(text, &["desc"], &["asc"]);
    Ok(SortKey::with(bind(text, scope)?, (descending, nulls_first), dates))
}

fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (rest, last) = text.trim_end().rsplit_once(char::is_whitespace)?;
    last.eq_ignore_ascii_case(word).then_some(rest)
}
