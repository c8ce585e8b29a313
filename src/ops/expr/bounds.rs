//! Whether a condition can hold for any row, given only the [`Bounds`] of its columns.
//!
//! The condition is rewritten into one over the bounds: `x > 5` becomes `most(x) > 5`. The rewritten
//! condition is false only if no row can pass. A part that cannot be rewritten, and a bound that a
//! file does not give, make it null, and the rows are then read.

use super::Expr;
use super::functions::call;
use super::node::Op;
use crate::data::{Batch, Bounds, Column, Failures, Scalar, Type};

/// Each column becomes four columns of bounds, in this order.
#[derive(Clone, Copy)]
enum Statistic {
    Least,
    Most,
    HasNulls,
    HasValues,
}

#[derive(Debug)]
pub struct Pruning {
    /// The columns whose bounds the condition reads.
    columns: Vec<usize>,
    condition: Expr,
}

impl Pruning {
    /// A row has to pass all of `conditions`. Returns `None` if no bounds could rule anything out.
    pub fn of<'a>(conditions: impl Iterator<Item = &'a Expr>) -> Option<Self> {
        let mut rewriter = Rewriter::default();
        let parts = conditions.filter_map(|it| rewriter.rewrite(it, false)).collect();
        Some(Self { condition: connected(Op::And, parts)?, columns: rewriter.columns })
    }

    pub fn rules_out(&self, bounds: impl Fn(usize) -> Option<Bounds>) -> bool {
        let fields = |&column: &usize| {
            let Bounds { least, most, has_nulls, has_values } = bounds(column).unwrap_or_default();
            let [least, most] = [least, most].map(|end| end.unwrap_or(Column::Null));
            [least, most, bool::column(vec![has_nulls]), bool::column(vec![has_values])]
        };
        let columns = self.columns.iter().flat_map(fields).collect();
        let batch = Batch { rows: 1, columns, ..Batch::default() };
        let verdict = self.condition.eval(&batch, &mut Failures::default());
        verdict.is_ok_and(|verdict| bool::values(&verdict) == Some(&[Some(false)]))
    }
}

fn connected(op: Op, parts: Vec<Expr>) -> Option<Expr> {
    (!parts.is_empty()).then(|| Expr::new(op, parts, Type::Boolean))
}

#[derive(Default)]
struct Rewriter {
    columns: Vec<usize>,
}

impl Rewriter {
    /// Rewrites `condition`, or its negation.
    fn rewrite(&mut self, condition: &Expr, is_negated: bool) -> Option<Expr> {
        let args = condition.args();
        let kernel = match (condition.op(), is_negated) {
            (Op::And, false) | (Op::Or, true) => {
                let parts = args.iter().filter_map(|part| self.rewrite(part, is_negated));
                return connected(Op::And, parts.collect());
            }
            (Op::Or, false) | (Op::And, true) => {
                let parts = args.iter().map(|part| self.rewrite(part, is_negated));
                return connected(Op::Or, parts.collect::<Option<_>>()?);
            }
            (Op::Column(_), _) => {
                return self.compare(condition, "=", &Expr::constant(!is_negated));
            }
            (Op::Kernel(kernel), _) => kernel,
            _ => return None,
        };
        match (kernel.name.as_str(), args) {
            ("not", [inner]) => self.rewrite(inner, !is_negated),
            ("is null", [value]) if value.as_column().is_some() => self
                .bound(value, if is_negated { Statistic::HasValues } else { Statistic::HasNulls }),
            (_, [value]) if !kernel.list.is_empty() && !is_negated => {
                let tests = kernel.list.iter().map(|item| self.compare(value, "=", item));
                connected(Op::Or, tests.collect::<Option<_>>()?)
            }
            (symbol, [left, right]) => {
                // Each row has a comparison, its negation, and then both with the sides swapped.
                const SYMBOLS: [[&str; 4]; 6] = [
                    ["=", "<>", "=", "<>"],
                    ["<>", "=", "<>", "="],
                    ["<", ">=", ">", "<="],
                    ["<=", ">", ">=", "<"],
                    [">", "<=", "<", ">="],
                    [">=", "<", "<=", ">"],
                ];
                let symbols = SYMBOLS.iter().find(|row| row[0] == symbol)?;
                let is_swapped = left.as_constant().is_some();
                let (value, constant) = if is_swapped { (right, left) } else { (left, right) };
                let symbol = symbols[2 * usize::from(is_swapped) + usize::from(is_negated)];
                self.compare(value, symbol, constant)
            }
            _ => None,
        }
    }

    fn compare(&mut self, value: &Expr, symbol: &str, constant: &Expr) -> Option<Expr> {
        constant.as_constant()?;
        let tests: &[(Statistic, &str)] = match symbol {
            "=" => &[(Statistic::Least, "<="), (Statistic::Most, ">=")],
            "<>" => &[(Statistic::Least, "<>"), (Statistic::Most, "<>")],
            // Statistics order text by its bytes, and untyped text need not be compared in that way.
            _ if value.origin().is_some() => return None,
            "<" | "<=" => &[(Statistic::Least, symbol)],
            _ => &[(Statistic::Most, symbol)],
        };
        let mut test = |&(end, symbol): &(Statistic, &str)| {
            call(symbol, vec![self.bound(value, end)?, constant.clone()]).ok()
        };
        let tests = tests.iter().map(&mut test).collect::<Option<_>>()?;
        let in_range = connected(if symbol == "<>" { Op::Or } else { Op::And }, tests)?;
        connected(Op::And, vec![self.bound(value, Statistic::HasValues)?, in_range])
    }

    /// `value` must be a column, or a cast of one that keeps its order.
    fn bound(&mut self, value: &Expr, bound: Statistic) -> Option<Expr> {
        let is_end = matches!(bound, Statistic::Least | Statistic::Most);
        match (value.op(), value.args(), value.ty()) {
            (&Op::Column(column), _, ty) => {
                let known = self.columns.iter().position(|&known| known == column);
                let place = known.unwrap_or(self.columns.len());
                self.columns.extend(known.is_none().then_some(column));
                Some(Expr::column(
                    4 * place + bound as usize,
                    if is_end { ty } else { Type::Boolean },
                ))
            }
            (Op::Cast(zone), [inner], to)
                if inner.ty().is_number() && matches!(to, Type::Decimal | Type::Float)
                    || inner.ty().is_time() && to.is_time() =>
            {
                let inner = self.bound(inner, bound)?;
                Some(if is_end { inner.cast(to, zone.clone()) } else { inner })
            }
            _ => None,
        }
    }
}
