//! Expressions from text to result, and a table for other modules' tests.

use std::sync::Arc;

use super::*;
use crate::data::{Batch, Column, Failures, Type, fold_name};

/// Columns of untyped text. An empty cell is null.
pub struct Table {
    names: Vec<String>,
    pub batch: Batch,
}

impl Table {
    pub fn new<S: AsRef<str>>(columns: &[(&str, &[S])]) -> Self {
        let rows = columns[0].1.len();
        let text = |cells: &[S]| {
            cells.iter().map(|cell| Some(cell.as_ref()).filter(|cell| !cell.is_empty())).collect()
        };
        let batch = Batch {
            rows,
            columns: columns.iter().map(|(_, cells)| Column::Text(text(cells))).collect(),
            positions: vec![Arc::new((0..rows as u64).collect())],
            ..Batch::default()
        };
        Self { names: columns.iter().map(|(name, _)| (*name).to_owned()).collect(), batch }
    }

    /// Each row's value, or `!` if it failed.
    fn eval(&self, text: &str) -> String {
        let mut failures = Failures::default();
        let column = bind(text, self).unwrap().eval(&self.batch, &mut failures).unwrap();
        let mut cells = cells(&column, self.batch.rows);
        for (row, _) in failures.into_rows() {
            assert_eq!(std::mem::replace(&mut cells[row as usize], "!".into()), "null", "{text}");
        }
        cells.join("|")
    }

    fn check(&self, cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            assert_eq!(self.eval(text), *expected, "{text}");
        }
    }

    fn error(&self, text: &str) -> String {
        describe(&bind(text, self).unwrap_err(), text)
    }
}

/// The place, the message and the help.
pub fn describe(error: &ExprError, text: &str) -> String {
    let place = &text[error.span.clone().unwrap_or_default()];
    format!("[{place}] {error}; {}", error.help.as_deref().unwrap_or_default())
}

pub fn cells(column: &Column, rows: usize) -> Vec<String> {
    let show = |cell: Option<&[u8]>| String::from_utf8_lossy(cell.unwrap_or(b"null")).into_owned();
    column.to_text(rows).iter().map(show).collect()
}

impl Scope for Table {
    fn resolve(&self, parts: &[String]) -> Result<(ResolvedColumn, usize), ExprError> {
        Ok((self.exact(&parts[0]).ok_or_else(|| ExprError::new(format!("no `{}`", parts[0])))?, 1))
    }

    fn exact(&self, text: &str) -> Option<ResolvedColumn> {
        let index = self.names.iter().position(|name| fold_name(name) == fold_name(text))?;
        let name = self.names[index].clone();
        let zone = Zone::Of(jiff::tz::offset(if name == "local" { 2 } else { 0 }).to_time_zone());
        let origin = Origin { source: "orders".into(), column: name.clone() };
        Some(ResolvedColumn {
            expr: Expr::column(index, Type::Text),
            name,
            origin: Some(origin),
            zone,
        })
    }
}

fn orders() -> Table {
    Table::new(&[
        ("amount", &["1.50", "N/A", "", "-20"]),
        ("qty", &["2", "0", "1", "0"]),
        ("kind", &["sale", "note", "", "Rück_gabe"]),
        ("day", &["2026-01-31", "2024-02-29 23:30", "", "soon"]),
        ("Unit Price", &["1", "2", "3", "4"]),
        ("local", &["2026-01-01 00:30", "2026-01-01 00:30Z", "", ""]),
        ("doc", &[r#"{"Items":[{"sku":"a\"b","n":1.50}]}"#, "plain", r#"{"items":null}"#, "{oops"]),
    ])
}

#[test]
fn use_implies_type_and_a_bad_row_fails_alone() {
    orders().check(&[
        ("amount", "1.50|N/A|null|-20"),
        ("amount * 1.2 + qty", "3.800|!|null|-24.0"),
        ("amount / qty", "0.75|!|null|!"),
        ("amount = 1.5", "true|!|null|false"),
        ("amount = '1.5'", "false|false|null|false"),
        ("amount + 0 IS NULL", "false|!|true|false"),
        ("day >= DATE '2026-01-01'", "true|false|null|!"),
        ("TRY_CAST(amount AS DECIMAL(4,3))", "1.500|null|null|null"),
        ("9223372036854775807 + qty::INT", "!|9223372036854775807|!|9223372036854775807"),
    ]);
}

#[test]
fn a_branch_that_is_not_needed_fails_no_row() {
    orders().check(&[
        ("CASE WHEN kind = 'sale' THEN amount / qty ELSE 0 END", "0.75|0|0|0"),
        ("CASE WHEN amount > 0 THEN 'in' ELSE kind END", "in|!|null|Rück_gabe"),
        ("kind <> 'note' AND amount > 0", "true|false|null|false"),
        ("amount > 0 AND kind <> 'note'", "true|false|null|false"),
        ("amount > 0 OR qty = 0", "true|true|null|true"),
        ("amount > 0 OR qty = 1", "true|!|true|false"),
        ("coalesce(qty + 0, amount)", "2|0|1|0"),
        ("coalesce(amount, 7)", "1.50|!|7|-20"),
        ("nullif(amount, 'N/A') * 2", "3.00|null|null|-40"),
    ]);
}

#[test]
fn a_shared_part_fails_only_the_expressions_that_need_it() {
    let table = orders();
    let exprs =
        ["TRY_CAST(amount AS DECIMAL)", "if(qty = 2, amount + 1, 0)", "if(qty = 0, amount + 1, 0)"];
    let program = Program::new(exprs.iter().map(|text| bind(text, &table).unwrap()).collect());
    let mut failures = Failures::default();
    let columns = program.eval(&table.batch, &mut failures).unwrap();
    assert_eq!(cells(&columns[1], 4), ["2.50", "0", "0", "0"]);
    assert_eq!(cells(&columns[2], 4), ["0", "null", "0", "-19"]);
    assert_eq!(failures.into_rows(), [(1, "`amount`: \"N/A\" is not a number".to_owned())]);
}

#[test]
fn a_filter_passes_neither_null_nor_a_failure() {
    let (table, mut failures) = (orders(), Failures::default());
    let filter = bind_condition("4 / qty > 1 AND kind IS NOT NULL", &table).unwrap();
    assert_eq!(filter.true_rows(&table.batch, &mut failures), [0]);
    let reason = &failures.into_rows()[0].1;
    assert!(reason.ends_with("IS NOT NULL`: division by zero, given 4 and 0"), "{reason}");
}

#[test]
fn text_functions_count_characters() {
    orders().check(&[
        ("substr(kind, 2, 2) || length(kind)", "al4|ot4|null|üc9"),
        ("lpad(upper(left(kind, 2)), 3, '·')", "·SA|·NO|null|·RÜ"),
        ("split_part(kind, '_', -1)", "sale|note|null|gabe"),
        ("kind ILIKE 'r_CK!_%' ESCAPE '!'", "false|false|null|true"),
        ("kind LIKE '%' || 'a_e'", "true|false|null|true"),
        (r"regexp_replace(kind, '([aeo])', '<\1>', 'g')", "s<a>l<e>|n<o>t<e>|null|Rück_g<a>b<e>"),
        ("kind NOT IN ('sale', NULL)", "false|null|null|null"),
        ("lpad(kind, qty * 1e12, 'x')", "!||null|"),
    ]);
}

#[test]
fn times_are_instants() {
    orders().check(&[
        ("day + 1 > DATE '2026-01-31'", "true|false|null|!"),
        ("day - nullif(day, day)", "null|null|null|!"),
        ("day::DATE + INTERVAL 1 MONTH", "2026-02-28|2024-03-29|null|!"),
        ("day - INTERVAL (qty) HOUR", "2026-01-30 22:00:00|2024-02-29 23:30:00|null|!"),
        ("date_trunc('week', day::DATE)", "2026-01-26|2024-02-26|null|!"),
        (
            "time_bucket(INTERVAL '1 hour 30 minutes', day)",
            "2026-01-31 00:00:00|2024-02-29 22:30:00|null|!",
        ),
        ("local::TIMESTAMP", "2025-12-31 22:30:00|2026-01-01 00:30:00|null|null"),
        ("strftime(day, '%d.%m. %g')", "31.01. 000|29.02. 000|null|!"),
    ]);
}

#[test]
fn untyped_text_has_a_natural_order() {
    let table = Table::new(&[
        ("a", &["9", "31.01.2026", "Zoe", "9", "2026-01-02", " ", " ", "01/02/2026", "20260131"]),
        ("b", &["10", "2026-02-01", "ann", "N/A", "2026-01-02 00:00", "1", "x", "x", "2026-02-01"]),
        ("local", &["2026-01-01 01:00", "", "", "", "", "", "", "", ""]),
    ]);
    table.check(&[
        ("a < b", "true|true|true|!|false|null|true|!|true"),
        ("a BETWEEN b AND b", "false|false|false|!|true|null|false|!|false"),
        ("a - b", "-1|-1|!|!|!|null|!|!|!"),
        ("a = b", "false|false|false|false|false|false|false|false|false"),
        ("a >= '2026-01-02'", "!|true|!|!|true|null|null|!|true"),
        ("greatest(a, b)", "10|2026-02-01|ann|!|2026-01-02|1|x|!|2026-02-01"),
        ("a::TEXT < b", "false|false|true|true|true|true|true|true|false"),
        ("local < '2026-01-01'", "true|null|null|null|null|null|null|null|null"),
    ]);
    let mut failures = Failures::default();
    bind("a < b", &table).unwrap().true_rows(&table.batch, &mut failures);
    let reasons = failures.into_rows();
    assert!(reasons[0].1.contains("`types = { a = \"decimal\" }` to [source.orders]"));
    assert!(reasons[1].1.contains("the day or the month first"));
}

#[test]
fn a_path_reaches_into_json() {
    orders().check(&[
        ("doc.items[0].sku", "a\"b|null|null|!"),
        ("doc.items[0].n", "1.50|null|null|!"),
        ("doc.items[1]", "null|null|null|!"),
    ]);
}

#[test]
fn a_column_of_nulls_serves_for_any_type() {
    let mut table = orders();
    table.batch.columns[0] = Column::Null;
    for text in [
        "amount + 1",
        "trim(amount)",
        "amount || 'x'",
        "amount IN (1, 2)",
        "amount.x",
        "NOT amount",
        "year(amount)",
    ] {
        assert_eq!(table.eval(text), "null|null|null|null", "{text}");
    }
    table.check(&[
        ("coalesce(amount, kind, '-')", "sale|note|-|Rück_gabe"),
        ("greatest(amount, 1)", "1|1|1|1"),
    ]);
}

#[test]
fn items_are_named_by_alias_column_or_text() {
    let name = |text| match bind_item(text, &orders()).unwrap() {
        Item::One { name, .. } => name,
        Item::Star(side) => format!("{side:?}"),
    };
    let texts = [
        "unit price",
        "\"UNIT price\"",
        "unit price AS p",
        "CAST(qty AS INT)",
        "qty+1 as \"a b\"",
        "doc.a[0]",
        "*",
        "users.*",
    ];
    let names = [
        "Unit Price",
        "Unit Price",
        "p",
        "CAST(qty AS INT)",
        "a b",
        "doc.a[0]",
        "None",
        "Some(\"users\")",
    ];
    assert_eq!(texts.map(name), names);
}

#[test]
fn readers_learn_what_each_column_is_read_as() {
    let mut reads = Vec::new();
    let expr = bind("trim(coalesce(amount, qty)) > 1 AND length(kind) > 1", &orders()).unwrap();
    expr.visit_columns(None, &mut |index, ty| reads.push((index, ty)));
    assert_eq!(reads, [(0, Some(Type::Decimal)), (1, Some(Type::Decimal)), (2, None)]);
}

#[test]
fn a_mistake_has_a_place_and_a_fix() {
    for (text, expected) in [
        ("'é' || lowr(kind)", "[lowr] unknown function or operator `lowr`; did you mean `lower`?"),
        ("1 +\n amont", "[amont] no `amont`"),
        ("amount > 1 + 'x'", "\"x\" is not a number"),
        ("qty::DATE * 2", "a date and an integer do not go together"),
        ("sum(qty)", "the aggregate `sum` cannot be used here"),
        ("substr(kind)", "`substring` takes 2 to 3 arguments, not 1"),
        ("qty total", "[total] unexpected `total`"),
        ("qty +", "found the end"),
        ("regexp_matches(kind, '(')", "unclosed group"),
        ("(SELECT 1)", "not supported"),
    ] {
        let error = orders().error(text);
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn size_and_depth_are_limited_but_long_lists_are_not() {
    let table = orders();
    let nested = |open: &str, close: &str, times| {
        format!("{}qty{}", open.repeat(times), close.repeat(times))
    };
    for text in [
        nested("(", ")", 1000),
        nested("", "+1", 1500),
        nested("", "+1", 100_000),
        nested("nullif(", ",'1')", 18),
        nested("trim(", ")", 70),
    ] {
        assert!(table.error(&text).contains("too long or too deeply nested"));
    }
    assert_eq!(table.eval(&nested("", "+1", 150)), "152|150|151|150");
    let numbers: Vec<_> = (1..1000).map(|number| number.to_string()).collect();
    for text in
        [format!("qty IN ({})", numbers.join(",")), format!("qty = {}", numbers.join(" OR qty = "))]
    {
        assert_eq!(table.eval(&text), "true|false|true|false");
    }
}
