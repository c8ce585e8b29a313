//! Boolean logic, tests for null, `coalesce` and `CASE`, with SQL's three truth values.

use super::define::{Bound, Function, MANY, exactly};
use crate::data::Type;
use crate::ops::expr::kernel::{columnwise, unary};
use crate::ops::expr::node::Op;
use crate::ops::expr::types::unify;
use crate::ops::expr::{Expr, ExprError};

pub const ALL: &[Function] = &[
    Function(&["and"], 2..=MANY, |_, parts| connect(Op::And, parts)),
    Function(&["or"], 2..=MANY, |_, parts| connect(Op::Or, parts)),
    Function(&["is null"], 1..=1, |_, mut args| Ok(is_null(args.remove(0)))),
    Function(&["is true"], 1..=1, |_, mut args| Ok(or_false(args.remove(0).into_condition()?))),
    Function(&["is false"], 1..=1, |_, mut args| Ok(or_false(not(args.remove(0))?))),
    Function(&["coalesce", "ifnull"], 1..=MANY, |_, parts| Ok(Expr::coalesce(unify(parts)?))),
    Function(&["if"], 3..=3, |_, args| {
        let [condition, then, otherwise] = exactly(args);
        case(vec![condition], vec![then, otherwise])
    }),
    Function(&["try"], 1..=1, |_, mut args| Ok(attempt(args.remove(0)))),
    Function(&["assert"], 2..=2, |_, args| assert(exactly(args))),
];

/// Untyped text stays untyped.
fn attempt(value: Expr) -> Expr {
    Expr { origin: value.origin.clone(), ..value.or_null() }
}

fn assert([test, reason]: [Expr; 2]) -> Bound {
    let reason = reason.as_text().map(str::to_owned);
    let reason =
        reason.ok_or_else(|| ExprError::new("the reason must be text in single quotes"))?;
    let name = format!("assert {reason:?}");
    Ok(columnwise(name, vec![test.into_condition()?], Type::Boolean, move |args, failures| {
        let holds = args.operands[0].scalars::<bool>();
        let failed = (0..args.rows).filter(|&row| holds(row) == Some(false));
        failed.for_each(|row| failures.push(row, reason.clone()));
        (0..args.rows).map(|_| Some(true)).collect()
    }))
}

pub fn is_null(value: Expr) -> Expr {
    columnwise("is null", vec![value], Type::Boolean, |args, _| {
        (0..args.rows).map(|row| Some(args.operands[0].is_null(row))).collect()
    })
}

pub fn connect(op: Op, parts: Vec<Expr>) -> Bound {
    let parts = parts.into_iter().map(Expr::into_condition).collect::<Result<_, _>>()?;
    Ok(Expr::new(op, parts, Type::Boolean))
}

pub fn not(condition: Expr) -> Bound {
    Ok(unary("not", condition.into_condition()?, |value: bool| Ok(!value)))
}

/// Gives null where the condition is false, so that `count` counts where it is true.
pub fn true_or_null(condition: Expr) -> Expr {
    columnwise("true or null", vec![condition], Type::Boolean, |args, _| {
        let holds = args.operands[0].scalars::<bool>();
        (0..args.rows).map(|row| (holds(row) == Some(true)).then_some(true)).collect()
    })
}

fn or_false(condition: Expr) -> Expr {
    Expr::coalesce(vec![condition, Expr::constant(false)])
}

/// There is a result for each condition, and perhaps one more for when none holds.
pub fn case(conditions: Vec<Expr>, mut results: Vec<Expr>) -> Bound {
    results.resize(conditions.len() + 1, Expr::null(Type::Text));
    let results = unify(results)?;
    let (ty, origin) = (results[0].ty(), Expr::shared_origin(results.iter()));
    let mut conditions = conditions.into_iter();
    let mut args = Vec::new();
    for result in results {
        args.extend(conditions.next().map(Expr::into_condition).transpose()?);
        args.push(result);
    }
    let mut case = Expr::new(Op::Case, args, ty);
    case.origin = origin;
    Ok(case)
}
