//! Boolean logic, tests for null, `coalesce` and `CASE`, with SQL's three truth values.

use super::define::{Bound, Function, MANY, exactly};
use crate::data::Type;
use crate::ops::expr::Expr;
use crate::ops::expr::kernel::{columnwise, unary};
use crate::ops::expr::node::Op;
use crate::ops::expr::types::unify;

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
];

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
