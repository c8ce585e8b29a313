//! Every operator and function, by name. Each checks its arguments and builds its kernel.

pub mod cast;
mod compare;
mod define;
pub mod interval;
pub mod json;
pub mod logic;
mod number;
mod pattern;
mod spelling;
mod text;
pub mod time;

use std::ops::RangeInclusive;

pub(super) use define::Bound;
use define::{Function, MANY};

use super::{Expr, ExprError};

/// These functions are bound by `accumulate`, and refused anywhere else.
pub const AGGREGATES: &[&str] = &[
    "count",
    "count_if",
    "approx_count_distinct",
    "sum",
    "avg",
    "mean",
    "min",
    "max",
    "bool_and",
    "bool_or",
    "arg_min",
    "arg_max",
    "min_by",
    "max_by",
    "any_value",
    "stddev",
    "stddev_samp",
    "stddev_pop",
    "variance",
    "var_samp",
    "var_pop",
    "string_agg",
    "group_concat",
    "listagg",
    "argmin",
    "argmax",
    "first",
    "last",
    "single",
    "mode",
    "median",
    "quantile",
    "quantile_cont",
    "quantile_disc",
    "percentile_cont",
    "percentile_disc",
    "corr",
    "covar_samp",
    "covar_pop",
    "regr_slope",
    "regr_intercept",
];

/// These functions are bound by `window`, and need an `OVER`.
pub const WINDOW_FUNCTIONS: &[&str] = &[
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
    "nth_value",
];

fn all() -> impl Iterator<Item = &'static Function> {
    let families = [
        cast::ALL,
        compare::ALL,
        json::ALL,
        logic::ALL,
        number::ALL,
        pattern::ALL,
        text::ALL,
        time::ALL,
    ];
    families.into_iter().flatten()
}

pub fn lookup(name: &str) -> Result<&'static Function, ExprError> {
    all().find(|function| function.0.contains(&name)).ok_or_else(|| unknown_function(name))
}

pub fn call(name: &str, args: Vec<Expr>) -> Bound {
    let Function(names, arity, build) = lookup(name)?;
    check_arity(name, args.len(), arity.clone())?;
    build(names[0], args)
}

pub fn check_arity(
    name: &str,
    given: usize,
    arity: RangeInclusive<usize>,
) -> Result<(), ExprError> {
    let expected = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&given) => return Ok(()),
        (1, 1) => "1 argument".to_owned(),
        (least, MANY) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(ExprError::new(format!("`{name}` takes {expected}, not {given}")))
}

pub fn unknown_function(name: &str) -> ExprError {
    if AGGREGATES.contains(&name) {
        return ExprError::new(format!("the aggregate `{name}` cannot be used here"))
            .with_help("it belongs in the `select` or `having` of an [aggregate.NAME], outside any other aggregate");
    }
    if WINDOW_FUNCTIONS.contains(&name) {
        return ExprError::new(format!("the window function `{name}` needs `OVER (...)`"));
    }
    if name == "^" {
        return ExprError::new("there is no operator `^`").with_help("write pow(a, b)");
    }
    if name == "unnest" {
        return ExprError::new("`unnest` cannot be used here")
            .with_help("make it an entry of its own in a map's `select`, as \"unnest(items) AS item\"; other entries can then use `item.sku`");
    }
    if ["now", "today", "random", "uuid"].contains(&name) || name.starts_with("current_") {
        return ExprError::new(format!("there is no `{name}`: a result depends only on the input"));
    }
    let names = all().flat_map(|function| function.0).chain(AGGREGATES).chain(WINDOW_FUNCTIONS);
    let error = ExprError::new(format!("unknown function or operator `{name}`"));
    match spelling::meant(name, names.copied()) {
        Some(known) => error.with_help(format!("did you mean `{known}`?")),
        None => error.with_help("docs/expressions.md lists the functions"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANUAL: &str = include_str!("../../../../docs/expressions.md");

    /// The names that start a code span in the first column of a section's tables.
    fn listed_under(heading: &str) -> Vec<&'static str> {
        let section = MANUAL.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
        let cells = section.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
        let spans = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        spans.filter_map(|span| span.split('(').next()).collect()
    }

    fn sorted<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        Vec::from_iter(std::collections::BTreeSet::from_iter(names))
    }

    #[test]
    fn the_manual_lists_exactly_the_functions_that_are_accepted() {
        let keywords = ["and", "or", "in", "between", "like", "ilike"];
        let is_called = |name: &&str| {
            name.chars().all(|it| it.is_alphanumeric() || it == '_') && !keywords.contains(name)
        };
        let names = all().flat_map(|function| function.0).copied().filter(is_called);
        // The parser turns `extract` into `date_part`.
        assert_eq!(sorted(listed_under("## Functions")), sorted(names.chain(["extract"])));
        assert_eq!(sorted(listed_under("## Aggregates")), sorted(AGGREGATES.iter().copied()));
        assert_eq!(sorted(listed_under("## Windows")), sorted(WINDOW_FUNCTIONS.iter().copied()));
    }
}
