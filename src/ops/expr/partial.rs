//! Evaluates a condition when only a row's first columns are known, to rule rows out before they
//! are read.

use super::Expr;
use super::node::Op;
use crate::data::{Batch, Column, Failures};

impl Expr {
    /// Whether the condition is false or null for every row that starts with the `known` columns,
    /// which have one row each. A part that fails on them rules nothing out, so that it is reported.
    pub fn excludes(&self, known: &[Column]) -> bool {
        let mut is_known = true;
        self.visit_columns(None, &mut |column, _| is_known &= column < known.len());
        match self.op() {
            _ if is_known => {
                let row = Batch { rows: 1, columns: known.to_vec(), ..Batch::default() };
                let mut failures = Failures::default();
                self.true_rows(&row, &mut failures).is_empty() && failures.is_empty()
            }
            Op::And => self.args().iter().any(|part| part.excludes(known)),
            Op::Or => self.args().iter().all(|part| part.excludes(known)),
            _ => false,
        }
    }
}
