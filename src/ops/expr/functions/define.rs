//! What each family of functions is written with.

use std::ops::RangeInclusive;

use crate::ops::expr::{Expr, ExprError};

pub type Bound = Result<Expr, ExprError>;

/// Its names, how many arguments it takes, and what builds it. The builder gets the first name.
pub struct Function(
    pub &'static [&'static str],
    pub RangeInclusive<usize>,
    pub fn(&'static str, Vec<Expr>) -> Bound,
);

pub const MANY: usize = usize::MAX;

/// The arguments of a function whose arity has been checked.
pub fn exactly<const N: usize>(args: Vec<Expr>) -> [Expr; N] {
    std::array::from_fn(|index| args[index].clone())
}

pub fn literal<'a>(arg: &'a Expr, what: &str) -> Result<&'a str, ExprError> {
    arg.as_text().ok_or_else(|| ExprError::new(format!("{what} must be text in single quotes")))
}
