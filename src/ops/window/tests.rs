//! Window functions from text to result. The comparison with DuckDB covers their combinations.

use super::*;
use crate::data::Failures;
use crate::ops::expr::tests::{Table, cells, describe};
use crate::ops::expr::{AmbiguousDates, Item, Program, bind_order};

/// The table has two partitions, of five rows and of one.
fn table() -> Table {
    Table::new(&[("t", &["10", "9", "9", "", "20", "1"]), ("x", &["1", "", "3", "4", "5", "6"])])
}

const ENDS: [usize; 2] = [5, 6];

fn stored(table: &Table, operands: &Operands) -> crate::data::Batch {
    let computed =
        Program::new(operands.exprs.clone()).eval(&table.batch, &mut Failures::default());
    table.batch.with_columns([table.batch.columns.clone(), computed.unwrap()].concat())
}

fn eval(text: &str) -> String {
    let table = table();
    let mut binder = WindowBinder::new(&table, 2);
    let expr = match binder.bind_item(text) {
        Ok(Item::One { expr, .. }) => expr,
        other => return describe(&other.unwrap_err(), text),
    };
    let windows = binder.finish();
    let output = windows.apply(&stored(&table, &windows.operands), &ENDS, &mut Vec::new());
    cells(&expr.eval(&output, &mut Failures::default()).unwrap(), output.rows).join("|")
}

#[test]
fn each_function_gives_its_answer() {
    for (text, expected) in [
        ("row_number() OVER ()", "1|2|3|4|5|1"),
        ("row_number() OVER (ORDER BY t)", "3|1|2|5|4|1"),
        ("rank() OVER (ORDER BY t DESC NULLS FIRST)", "3|4|4|1|2|1"),
        ("dense_rank() OVER (ORDER BY t)", "2|1|1|4|3|1"),
        ("percent_rank() OVER (ORDER BY t)", "0.5|0.0|0.0|1.0|0.75|0.0"),
        ("cume_dist() OVER (ORDER BY t)", "0.6|0.4|0.4|1.0|0.8|1.0"),
        ("ntile(3) OVER ()", "1|1|2|2|3|1"),
        ("lag(x, 1, 0) OVER ()", "0|1|null|3|4|0"),
        ("lead(x IGNORE NULLS) OVER ()", "3|3|4|5|null|null"),
        ("last_value(x IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING)", "1|1|3|4|5|6"),
        ("nth_value(x, 2) OVER (ORDER BY t)", "3|3|3|3|3|null"),
        ("sum(x) OVER (ORDER BY t)", "4|3|3|13|9|6"),
        ("count(*) OVER (ORDER BY t RANGE BETWEEN 1 PRECEDING AND 10 FOLLOWING)", "4|3|3|1|1|1"),
        ("max(t) OVER (ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)", "null|10|10|9|9|null"),
        ("count(*) OVER (ORDER BY t GROUPS 1 PRECEDING)", "3|2|2|2|2|1"),
    ] {
        assert_eq!(eval(text), expected, "{text}");
    }
}

#[test]
fn a_mistake_has_a_place_and_a_fix() {
    for (text, expected) in [
        ("rank() OVER (PARTITION BY t)", "in the node's `partition_by`"),
        ("1 + rank()", "[rank] the window function `rank` needs `OVER (...)`"),
        ("lag(x, t) OVER ()", "the offset must be a fixed whole number"),
        ("ntile(0) OVER ()", "of at least 1"),
        ("sum(x) OVER (RANGE 1 PRECEDING)", "exactly one ORDER BY key"),
        ("sum(rank() OVER ()) OVER ()", "cannot be used here"),
    ] {
        assert!(eval(text).contains(expected), "{text}: {}", eval(text));
    }
}

#[test]
fn top_keeps_a_range_of_each_partition_and_the_earlier_of_a_tie() {
    for (offset, limit, expected) in
        [(0, Some(1), "null|6"), (1, Some(2), "1|3"), (4, None, "4"), (0, Some(0), "")]
    {
        let table = table();
        let top = Top::new(
            2,
            vec![bind_order("t", &table, AmbiguousDates::AsText).unwrap()],
            offset,
            limit,
        );
        let kept = top.apply(&stored(&table, &top.operands), &ENDS);
        assert_eq!(cells(&kept.columns[1], kept.rows).join("|"), expected);
    }
}
