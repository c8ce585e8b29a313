//! Facts about conditions, which hold under SQL's logic of three values.

use super::scalar::{ColumnSet, Op, Scalar};

/// Splits a condition into parts that must all be true. What all branches of an `OR` have in common
/// becomes a part of its own, since that is often a join's key.
pub fn conjuncts(condition: Scalar) -> Vec<Scalar> {
    let parts = condition.split(&Op::And).into_iter().flat_map(factored);
    parts.filter(|part| !part.is_literal("TRUE")).collect()
}

fn factored(condition: Scalar) -> Vec<Scalar> {
    if condition.op != Op::Or {
        return vec![condition];
    }
    let mut branches = Vec::from_iter(condition.args.into_iter().map(conjuncts));
    let mut common = branches[0].clone();
    common.retain(|part| branches[1..].iter().all(|branch| branch.contains(part)));
    branches.iter_mut().for_each(|branch| branch.retain(|part| !common.contains(part)));
    if branches.iter().all(|branch| !branch.is_empty()) {
        common.push(Scalar::any(branches.into_iter().map(Scalar::all)));
    }
    common
}

/// Gives a condition on `columns` alone that holds whenever `condition` does.
pub fn implied(condition: &Scalar, columns: &ColumnSet) -> Option<Scalar> {
    let parts = condition.args.iter().map(|part| implied(part, columns));
    match condition.op {
        _ if condition.reads_only(columns) => Some(condition.clone()),
        Op::Or => parts.collect::<Option<Vec<_>>>().map(Scalar::any),
        Op::And => {
            Some(Vec::from_iter(parts.flatten())).filter(|it| !it.is_empty()).map(Scalar::all)
        }
        _ => None,
    }
}

/// Whether a condition cannot be true for a row in which all of `columns` are null.
pub fn rejects_nulls(condition: &Scalar, columns: &ColumnSet) -> bool {
    let mut parts = condition.args.iter();
    match &condition.op {
        Op::And => parts.any(|part| rejects_nulls(part, columns)),
        Op::Or => parts.all(|part| rejects_nulls(part, columns)),
        Op::Not if condition.args[0].op == Op::IsNull => {
            is_null_with(&condition.args[0].args[0], columns)
        }
        _ => is_null_with(condition, columns),
    }
}

fn is_null_with(value: &Scalar, columns: &ColumnSet) -> bool {
    match &value.op {
        Op::Column(id) => columns.contains(id),
        Op::Infix(_) | Op::Not | Op::Path(_) => {
            value.args.iter().any(|arg| is_null_with(arg, columns))
        }
        Op::Template(template) => template.is_strict && is_null_with(&value.args[0], columns),
        Op::And | Op::Or | Op::IsNull | Op::NotDistinct | Op::Literal(_) => false,
    }
}

/// If `condition` compares a value of `own` columns with a value of other columns, gives the two in
/// that order, and whether they were written the other way round.
pub fn sides(condition: &Scalar, own: &ColumnSet) -> Option<([Scalar; 2], bool)> {
    let [first, second] = &condition.args[..] else { return None };
    let are_apart = |a: &Scalar, b: &Scalar| {
        a.reads_any(own) && a.reads_only(own) && !b.reads_any(own) && !b.columns().is_empty()
    };
    match (are_apart(first, second), are_apart(second, first)) {
        (true, _) => Some(([first.clone(), second.clone()], false)),
        (_, true) => Some(([second.clone(), first.clone()], true)),
        _ => None,
    }
}

/// Gives the [`sides`] of an equality, which can serve as a key.
pub fn key(condition: &Scalar, own: &ColumnSet) -> Option<[Scalar; 2]> {
    let is_equality = matches!(condition.op, Op::Infix("=") | Op::NotDistinct);
    is_equality.then(|| sides(condition, own)).flatten().map(|(sides, _)| sides)
}

/// Whether a condition has a cast, a division or a call, which its author may expect to see only some
/// rows. An equality of columns does not count, since a join needs it as it is for a key.
pub fn needs_guard(condition: &Scalar) -> bool {
    let is_equality = matches!(condition.op, Op::Infix("=") | Op::NotDistinct);
    may_fail(condition)
        && !(is_equality && condition.args.iter().all(|it| !it.columns().is_empty()))
}

pub fn may_fail(value: &Scalar) -> bool {
    const TOTAL: [&str; 8] =
        ["coalesce", "contains", "length", "lower", "starts_with", "substring", "trim", "upper"];
    let is_partial = match (value.function(), &value.op) {
        (Some("try" | "TRY_CAST"), _) => return false,
        (Some(name), _) => !TOTAL.contains(&name),
        (None, Op::Infix("/" | "//" | "%")) => !value.args[1].columns().is_empty(),
        (None, _) => false,
    };
    is_partial && !value.columns().is_empty() || value.args.iter().any(may_fail)
}

/// Gives a condition that never fails, and is true where `condition` is true or fails.
pub fn true_or_failing(condition: Scalar) -> Scalar {
    Scalar::template("coalesce(try({}), TRUE)", [Scalar::template("{} IS TRUE", [condition])])
}
