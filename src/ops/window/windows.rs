//! Evaluates all window functions of one node. The rows are sorted once for each different order.

use super::function::Function;
use super::sorted::{SortOrder, SortedRows};
use crate::data::{Batch, Column, Failures};
use crate::ops::expr::Expr;
use crate::ops::operator::Rejected;
use crate::ops::stateless::project;

/// The arguments and sort keys that are not plain columns. They are computed before a row is stored,
/// so a row that fails is rejected once, and takes no part in its partition.
#[derive(Clone, Debug)]
pub struct Operands {
    /// The input has this many columns, and a stored row has `exprs` after those.
    pub width: usize,
    pub exprs: Vec<Expr>,
    /// These columns of the input are operands as they stand.
    pub columns: Vec<usize>,
}

impl Operands {
    pub fn new(width: usize) -> Self {
        Self { width, exprs: Vec::new(), columns: Vec::new() }
    }

    /// Gives the column of a stored row that has the value of `expr`.
    pub(super) fn column_of(&mut self, expr: Expr) -> usize {
        if let Some(column) = expr.as_column() {
            self.columns.push(column);
            return column;
        }
        let known = self.exprs.iter().position(|known| *known == expr);
        self.width
            + known.unwrap_or_else(|| {
                self.exprs.push(expr);
                self.exprs.len() - 1
            })
    }
}

#[derive(Clone, Debug)]
pub struct Windows {
    pub operands: Operands,
    pub(super) orders: Vec<SortOrder>,
    /// Each function has the index of its order.
    pub(super) calls: Vec<(Function, usize)>,
    /// A call has an entry if it gives values of this expression unchanged, as `lag` does.
    pub passed_on: Vec<Option<Expr>>,
    /// The condition reads the output's columns.
    pub qualify: Option<Expr>,
}

impl Windows {
    /// `rows` are whole partitions, which end at `ends`. The output has the input's columns, and then
    /// one for each call.
    pub fn apply(&self, rows: &Batch, ends: &[usize], rejected: &mut Vec<Rejected>) -> Batch {
        let (width, mut failures) = (self.operands.width, Failures::default());
        let mut output = rows.with_columns(rows.columns[..width].to_vec());
        output.columns.resize(width + self.calls.len(), Column::Null);
        for (index, order) in self.orders.iter().enumerate() {
            let sorted = SortedRows::new(order, &rows.columns, ends);
            let calls = self.calls.iter().zip(&mut output.columns[width..]);
            for ((function, _), column) in calls.filter(|((_, own), _)| *own == index) {
                *column = function.eval(&sorted, &rows.columns, &mut failures);
            }
        }
        if !failures.is_empty() {
            output = output.take(&failures.survivors(rows.rows));
            rejected.push(Rejected(rows.clone(), failures));
        }
        match &self.qualify {
            Some(condition) => project::filter(condition, &output, rejected).0,
            None => output,
        }
    }
}
