//! Parses and binds the entries of `sort_by`. By default a key is ascending, with nulls last.

use super::order::Order;
use super::{Expr, ExprError, Scope, bind};

#[derive(Clone, Debug)]
pub struct SortKey {
    pub(in crate::ops) expr: Expr,
    pub(in crate::ops) order: Order,
}

impl SortKey {
    pub fn expr(&self) -> &Expr {
        &self.expr
    }
}

/// Binds `expression [ASC | DESC] [NULLS FIRST | NULLS LAST]`.
pub fn bind_order(text: &str, scope: &dyn Scope) -> Result<SortKey, ExprError> {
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
    let expr = bind(text, scope)?;
    Ok(SortKey { order: Order::new(&expr, descending, nulls_first), expr })
}

fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (rest, last) = text.trim_end().rsplit_once(char::is_whitespace)?;
    last.eq_ignore_ascii_case(word).then_some(rest)
}
