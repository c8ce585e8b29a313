//! Turns a list of constants into one column, for rows that are written as literals.

use super::kernel::with_scalar_type;
use super::types::unify;
use super::{Expr, ExprError};
use crate::data::Column;

/// Gives the column, and an expression that has its type.
pub fn column_of_constants(constants: Vec<Expr>) -> Result<(Column, Expr), ExprError> {
    let constants = unify(constants)?;
    if constants.iter().any(|constant| constant.as_constant().is_none()) {
        return Err(ExprError::new("a row of values cannot read a column"));
    }
    let like = Expr::coalesce(constants.clone());
    let column = with_scalar_type!(like.ty(),
        text => Column::Text(constants.iter().map(Expr::as_text).collect()),
        T => constants.iter().map(Expr::constant_as::<T>).collect(),
    );
    Ok((column, like))
}
