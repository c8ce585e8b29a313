//! Binds SQL whose operands are no values here, by saying the same in other terms. Such operands are
//! rows, as in `(a, b) IN ((1, 2), (3, 4))`, and the time between two timestamps.

use sqlparser::ast::{BinaryOperator, Expr as Tree, InTarget};

use super::bind::Binder;
use super::functions::interval::Interval;
use super::functions::{self, Bound, logic, time};
use super::kernel::{TextWriter, columnwise};
use super::{Expr, ExprError, Order};
use crate::data::{Cell, Specials, Type};

pub fn unnested(mut tree: &Tree) -> &Tree {
    while let Tree::Nested(inner) = tree {
        tree = inner;
    }
    tree
}

/// Gives the two sides of a subtraction, unless the second is an interval.
fn difference(tree: &Tree) -> Option<[&Tree; 2]> {
    match unnested(tree) {
        Tree::BinaryOp { left, op: BinaryOperator::Minus, right }
            if !matches!(unnested(right), Tree::Interval(_)) =>
        {
            Some([left, right])
        }
        _ => None,
    }
}

fn is_comparison(op: &BinaryOperator) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

fn negated_if(is_negated: bool, condition: Bound) -> Bound {
    if is_negated { logic::not(condition?) } else { condition }
}

impl Binder<'_> {
    /// Returns `None` if `tree` has no such operand.
    pub(super) fn rewritten(&mut self, tree: &Tree) -> Result<Option<Expr>, ExprError> {
        let is_row = |tree: &Tree| matches!(unnested(tree), Tree::Tuple(_));
        let is_interval = |tree: &Tree| matches!(unnested(tree), Tree::Interval(_));
        Ok(Some(match tree {
            Tree::BinaryOp {
                left,
                op: op @ (BinaryOperator::Eq | BinaryOperator::NotEq),
                right,
            } if is_row(left) => {
                negated_if(*op == BinaryOperator::NotEq, self.equal_rows(left, right))?
            }
            Tree::In { expr, target: InTarget::List(list), negated, .. } if is_row(expr) => {
                let tests = list.iter().map(|row| self.equal_rows(expr, row));
                let tests = tests.chain([Ok(Expr::constant(false))]).collect::<Result<_, _>>()?;
                negated_if(*negated, functions::call("or", tests))?
            }
            Tree::BinaryOp { left, op, right }
                if is_comparison(op) && (is_interval(left) || is_interval(right)) =>
            {
                functions::call(&op.to_string(), vec![self.micros(left)?, self.micros(right)?])?
            }
            Tree::Between { expr, negated, low, high } if is_interval(low) => {
                let args = vec![self.micros(expr)?, self.micros(low)?, self.micros(high)?];
                negated_if(*negated, functions::call("between", args))?
            }
            Tree::BinaryOp { left, op, right } if is_comparison(op) => {
                return self.compared_with_shifted(left, op, right);
            }
            _ => return Ok(None),
        }))
    }

    fn equal_rows(&mut self, left: &Tree, right: &Tree) -> Bound {
        match (unnested(left), unnested(right)) {
            (Tree::Tuple(left), Tree::Tuple(right)) if left.len() == right.len() => {
                let tests =
                    left.iter().zip(right).map(|(left, right)| self.call("=", [left, right]));
                let tests = tests.chain([Ok(Expr::constant(true))]).collect::<Result<_, _>>()?;
                functions::call("and", tests)
            }
            _ => Err(ExprError::new("a row can only be compared with a row of as many values")),
        }
    }

    /// Binds an interval, or the time between two timestamps, as a number of microseconds.
    fn micros(&mut self, tree: &Tree) -> Bound {
        if let Some(interval) = self.interval(tree)? {
            return interval.micros();
        }
        let [end, start] = difference(tree).ok_or_else(Interval::misplaced)?;
        time::micros_between(self.bind(start)?, self.bind(end)?)
    }

    /// Binds a part of a time, such as `extract(year FROM t)` or `extract(epoch FROM end - start)`.
    pub(super) fn part_of(&mut self, part: &str, tree: &Tree) -> Bound {
        let Some([end, start]) = difference(tree) else {
            return functions::call("date_part", vec![Expr::text(part), self.bind(tree)?]);
        };
        match (self.bind(end)?, self.bind(start)?) {
            (date, days) if days.ty().is_number() => {
                let time = functions::call("-", vec![date, days])?;
                functions::call("date_part", vec![Expr::text(part), time])
            }
            (end, start) => time::part_of_duration(part, time::micros_between(start, end)?),
        }
    }

    /// In `shipped > ordered + 5`, untyped cells may be numbers or dates. Their difference is a
    /// number either way, so that is compared.
    fn compared_with_shifted(
        &mut self,
        left: &Tree,
        op: &BinaryOperator,
        right: &Tree,
    ) -> Result<Option<Expr>, ExprError> {
        let is_name = |tree: &Tree| {
            matches!(unnested(tree), Tree::Identifier(_) | Tree::CompoundIdentifier(_))
        };
        let is_mirrored = is_name(right);
        let (plain, shifted) = if is_mirrored { (right, left) } else { (left, right) };
        let Tree::BinaryOp { left: base, op: sign, right: shift } = unnested(shifted) else {
            return Ok(None);
        };
        let is_shift = matches!(sign, BinaryOperator::Plus | BinaryOperator::Minus)
            && matches!(**shift, Tree::Value(_));
        if !is_shift || !is_name(plain) || !is_name(base) {
            return Ok(None);
        }
        // A name that cannot be bound alone may still be part of a group's key.
        let (Ok(plain), Ok(base)) = (self.bind(plain), self.bind(base)) else { return Ok(None) };
        if base.origin().is_none() || plain.origin().is_none() && !plain.ty().is_time() {
            return Ok(None);
        }
        let shift = functions::call(&sign.to_string(), vec![Expr::constant(0), self.bind(shift)?])?;
        let mut sides = vec![functions::call("-", vec![plain, base])?, shift.folded()?];
        sides.rotate_left(usize::from(is_mirrored));
        functions::call(&op.to_string(), sides).map(Some)
    }
}

impl Expr {
    /// Gives bytes that are equal for equal rows of `parts`, where a null equals a null.
    pub(in crate::ops) fn row_identity(parts: Vec<Self>) -> Self {
        columnwise("row", parts, Type::Text, |args, failures| {
            let (mut out, mut key) = (TextWriter::default(), Vec::new());
            for row in 0..args.rows {
                key.clear();
                for part in args.operands {
                    Order::default().write(&part.column, row & part.mask, &mut key);
                }
                out.push(Some(Cell::plain(&key)), failures);
            }
            out.finish(Specials::NONE)
        })
    }
}
