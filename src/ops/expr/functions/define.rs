//! The types and helpers with which each family of functions is defined.

use std::ops::RangeInclusive;

use crate::ops::expr::{Expr, ExprError};

pub type Bound = Result<Expr, ExprError>;

/// A function has its names, its arity and its builder. The builder is given the first name.
pub struct Function(
    pub &'static [&'static str],
    pub RangeInclusive<usize>,
    pub fn(&'static str, Vec<Expr>) -> Bound,
);

pub const MANY: usize = usize::MAX;

/// The caller must have checked the arity.
pub fn exactly<const N: usize>(args: Vec<Expr>) -> [Expr; N] {
    std::array::from_fn(|index| args[index].clone())
}

pub fn literal<'a>(arg: &'a Expr, what: &str) -> Result<&'a str, ExprError> {
    arg.as_text().ok_or_else(|| ExprError::new(format!("{what} must be text in single quotes")))
}
