//! Aggregates from text to result.

use super::*;
use crate::data::Batch;
use crate::ops::expr::tests::{Table, cells, describe};
use crate::ops::expr::{Program, bind};

fn call(table: &Table, text: &str) -> Call {
    let mut binder = AggregateBinder::new(table, Vec::new());
    binder.bind_item(text).unwrap();
    binder.finish().remove(0)
}

fn accumulate(call: &Call, batch: &Batch, groups: &[u32], count: usize) -> Box<dyn Accumulator> {
    let mut failures = Failures::default();
    let args = Program::new(call.args().to_vec()).eval(batch, &mut failures).unwrap();
    assert_eq!(failures.into_rows(), [], "{call:?}");
    let mut accumulator = call.accumulator();
    accumulator.resize(count);
    accumulator.add(groups, &args, &batch.positions);
    accumulator
}

/// Each group's result, or `!` if it failed.
fn results(accumulator: &dyn Accumulator, groups: &[u32]) -> Vec<String> {
    let mut failures = Failures::default();
    let mut results = cells(&accumulator.finish(groups, &mut failures), groups.len());
    failures.into_rows().into_iter().for_each(|(row, _)| results[row as usize] = "!".into());
    results
}

fn over(values: &[&str], text: &str) -> String {
    let table = Table::new(&[("x", values)]);
    results(&*accumulate(&call(&table, text), &table.batch, &vec![0; values.len()], 1), &[0])
        .remove(0)
}

#[test]
fn each_aggregate_gives_its_answer() {
    for (text, expected) in [
        ("count(*)", "5"),
        ("count(x)", "4"),
        ("count(DISTINCT x)", "4"),
        ("count(DISTINCT x + 0)", "3"),
        ("count(*) FILTER (WHERE x > 2)", "2"),
        ("sum(x)", "22.00"),
        ("sum(1 / (x - 9)) FILTER (WHERE x = 10)", "1"),
        ("avg(x)", "5.50"),
        ("min(x + 0)", "1.50"),
        ("median(x)", "5.25"),
        ("quantile_disc(x, 0.75)", "9"),
        ("sum(DISTINCT x)", "20.50"),
        ("first(x ORDER BY x NULLS FIRST)", "null"),
        ("last(x)", "1.50"),
        ("mode(x + 0)", "1.5"),
        ("single(x) FILTER (WHERE x > 9)", "10"),
        ("min(x)", "1.50"),
        ("max(x)", "10"),
        ("max(x::TEXT)", "9"),
        ("arg_min(x, x + 0)", "1.5"),
        ("var_pop(x)", "16.125"),
        ("string_agg(x, ';' ORDER BY x DESC)", "10;9;1.5;1.50"),
        ("string_agg(DISTINCT left(x, 1))", "1,9"),
    ] {
        assert_eq!(over(&["1.5", "10", "", "9", "1.50"], text), expected, "{text}");
        let of_nothing = if text.starts_with("count") { "0" } else { "null" };
        assert_eq!(over(&[], text), of_nothing, "{text}");
    }
}

#[test]
fn sums_lose_nothing_on_the_way() {
    assert_eq!(over(&["0.1", "0.2", "0.3"], "sum(x)"), "0.6");
    assert_eq!(over(&["1e38", "1e38", "0.5", "-1e38", "-1e38"], "sum(x)"), "0.5");
    assert_eq!(over(&["1e38", "1e38"], "sum(x)"), "!");
    assert_eq!(over(&["9e18", "9e18"], "sum(x::INT)"), "!");
    assert_eq!(over(&["9e18", "9e18"], "avg(x::INT)"), "9000000000000000000");
    assert_eq!(over(&["1e20", "0.1", "-1e20"], "sum(x::FLOAT)"), "0.1");
    assert_eq!(over(&["5e-324", "5e-324"], "sum(x::FLOAT)"), "1e-323");
    assert_eq!(over(&["1e308", "1e308"], "sum(x::FLOAT)"), "!");
    assert_eq!(over(&["0.1", "0.1", "0.1"], "stddev(x)"), "0.0");
    assert_eq!(
        over(&["1000000000000001", "1000000000000002", "1000000000000003"], "stddev(x)"),
        "1.0"
    );
}

#[test]
fn an_estimate_is_close() {
    for count in [900, 1100, 20_000, 100_000] {
        let values: Vec<_> = (0..count).map(|value| value.to_string()).collect();
        let values: Vec<_> = values.iter().map(String::as_str).collect();
        let estimate: f64 = over(&values, "approx_count_distinct(x)").parse().unwrap();
        assert!((estimate / f64::from(count) - 1.0).abs() < 0.03, "{estimate} for {count}");
    }
}

const CALLS: &[&str] = &[
    "median(x)",
    "quantile_disc(x % 2, 0.3)",
    "sum(DISTINCT x % 2)",
    "last(word ORDER BY x % 2)",
    "single(word)",
    "mode(word)",
    "corr(x, f)",
    "min(x)",
    "max(coalesce(word, x))",
    "arg_max(word, x)",
    "count(*)",
    "count(x)",
    "count(DISTINCT word)",
    "count(DISTINCT x + 0)",
    "approx_count_distinct(f)",
    "sum(x)",
    "avg(x)",
    "sum(round(x % 9)::INT)",
    "sum(f::FLOAT)",
    "avg(f::FLOAT)",
    "stddev(f)",
    "min(x % 2)",
    "max(f::FLOAT * 0)",
    "max(word::TEXT)",
    "arg_max(f, x % 3)",
    "arg_min(x + 0, word::TEXT)",
    "any_value(word)",
    "string_agg(word, '' ORDER BY x % 2 DESC)",
    "string_agg(DISTINCT word)",
    "sum(x) FILTER (WHERE word < 'm'::TEXT || word)",
];

fn random_table(rng: &mut fastrand::Rng, rows: usize) -> Table {
    let mut columns = [(); 3].map(|()| Vec::new());
    for _ in 0..rows {
        let row = [
            format!("{}e{}", rng.i32(-30..30), if rng.u8(..40) == 0 { 18 } else { rng.i32(-2..1) }),
            format!("{}e{}", rng.f64() - 0.5, rng.i32(-40..40)),
            rng.lowercase().to_string().repeat(rng.usize(1..3).pow(5)),
        ];
        for (column, cell) in columns.iter_mut().zip(row) {
            column.push(if rng.u8(..8) == 0 { String::new() } else { cell });
        }
    }
    Table::new(&[("x", &columns[0]), ("f", &columns[1]), ("word", &columns[2])])
}

#[test]
fn splitting_saving_and_merging_equals_one_pass() {
    for seed in 0..25 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (rows, count) =
            if seed == 0 { (3000, 1) } else { (rng.usize(1..120), rng.usize(1..6)) };
        let table = random_table(&mut rng, rows);
        let groups: Vec<u32> = (0..rows).map(|_| rng.u32(..count as u32)).collect();
        let all: Vec<u32> = (0..count as u32).collect();
        for text in CALLS {
            let call = call(&table, text);
            let mut merged = accumulate(&call, &table.batch, &groups, count);
            let expected = results(&*merged, &all);
            all.iter().for_each(|&group| merged.reset(group));

            let (mut shuffled, mut saved): (Vec<u32>, _) =
                ((0..rows as u32).collect(), all.clone());
            rng.shuffle(&mut shuffled);
            for part in shuffled.chunks(if seed == 0 { 1400 } else { rng.usize(1..=rows) }) {
                let own: Vec<_> = part.iter().map(|&row| groups[row as usize]).collect();
                let (mut bytes, mut loaded) = (Vec::new(), call.accumulator());
                rng.shuffle(&mut saved);
                accumulate(&call, &table.batch.take(part), &own, count).save(&saved, &mut bytes);
                let mut rest = &bytes[..];
                loaded.load(&mut rest).unwrap();
                assert!(rest.is_empty());
                merged.merge(&saved, &*loaded, &all);
            }
            assert_eq!(results(&*merged, &all), expected, "{text}, seed {seed}");
        }
    }
}

#[test]
fn a_picked_row_is_the_first_in_sorted_order_however_the_batches_come() {
    for seed in 0..30 {
        let (mut rng, rows) = (fastrand::Rng::with_seed(seed), 200);
        // Many keys are equal, and many others differ only past their abbreviation.
        let prefix = "k".repeat(rng.usize(12..18));
        let keys: Vec<_> = (0..rows).map(|_| format!("{prefix}{}", rng.u8(..30))).collect();
        let ids: Vec<_> = (0..rows).map(|row| row.to_string()).collect();
        let table = Table::new(&[("key", &keys), ("id", &ids)]);
        let groups: Vec<u32> = (0..rows).map(|row| row as u32 % 4).collect();
        let in_group = |group| (group..rows).step_by(4).map(|row| (&keys[row], row));
        let expected: [(_, &dyn Fn(usize) -> Option<usize>); 5] = [
            ("arg_min(id, key)", &|group| Some(in_group(group).min()?.1)),
            ("arg_max(id, key::TEXT)", &|group| {
                Some(in_group(group).rev().max_by_key(|it| it.0)?.1)
            }),
            ("last(id ORDER BY key)", &|group| Some(in_group(group).max()?.1)),
            ("last(id)", &|group| Some(rows - 4 + group)),
            ("any_value(id)", &Some),
        ];
        for (text, expected) in expected {
            let (call, mut order) = (call(&table, text), Vec::from_iter(0..rows as u32));
            let mut state = accumulate(&call, &table.batch.take(&[]), &[], 4);
            rng.shuffle(&mut order);
            for part in order.chunks(rng.usize(1..60)) {
                let batch = table.batch.take(part);
                let args =
                    Program::new(call.args().to_vec()).eval(&batch, &mut Failures::default());
                let own: Vec<_> = part.iter().map(|&row| groups[row as usize]).collect();
                state.add(&own, &args.unwrap(), &batch.positions);
                if rng.u8(..4) == 0 {
                    let mut bytes = Vec::new();
                    std::mem::replace(&mut state, call.accumulator())
                        .save(&[0, 1, 2, 3], &mut bytes);
                    state.load(&mut &bytes[..]).unwrap();
                }
            }
            let expected = [0, 1, 2, 3].map(|group| expected(group).unwrap().to_string());
            assert_eq!(results(&*state, &[0, 1, 2, 3]), expected, "{text}, seed {seed}");
        }
    }
}

#[test]
fn each_frame_gives_what_its_rows_would_as_a_group() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rows = rng.u32(1..40);
        let table = random_table(&mut rng, rows as usize);
        let frame = |row: u32| match seed % 3 {
            0 => 0..row,
            1 => row..row + 1,
            _ => Some(rng.u32(..=rows)).map(|start| start..rng.u32(start..=rows)).unwrap(),
        };
        let frames = Vec::from_iter((0..rows).map(frame));
        for text in CALLS {
            let (call, mut failures) = (call(&table, text), Failures::default());
            let args = Program::new(call.args().to_vec()).eval(&table.batch, &mut failures);
            let mut failures = Failures::default();
            let column = call.over_frames(&args.unwrap(), rows as usize, &frames, &mut failures);
            let mut found = cells(&column, frames.len());
            failures.rows().for_each(|row| found[row] = "!".into());
            for (frame, found) in frames.iter().zip(found) {
                let batch = table.batch.take(&Vec::from_iter(frame.clone()));
                let group = accumulate(&call, &batch, &vec![0; batch.rows], 1);
                assert_eq!(found, results(&*group, &[0])[0], "{text}, {frame:?}, seed {seed}");
            }
        }
    }
}

#[test]
fn select_and_having_see_groups_and_calls() {
    let table = Table::new(&[("city", &["a"]), ("amount", &["1"])]);
    let groups = vec![("town".to_owned(), bind("lower(city)", &table).unwrap())];
    let mut binder = AggregateBinder::new(&table, groups);
    let mut item = |text| {
        binder
            .bind_item(text)
            .map(|(expr, name)| (expr.as_column(), name))
            .map_err(|error| describe(&error, text))
    };
    assert_eq!(item("LOWER(City) AS c"), Ok((Some(0), "c".into())));
    assert_eq!(item("Town"), Ok((Some(0), "town".into())));
    assert_eq!(item("sum(amount) AS total"), Ok((Some(1), "total".into())));
    assert_eq!(item("SUM(amount) / count(*)"), Ok((None, "SUM(amount) / count(*)".into())));
    for (text, expected) in [
        ("amount + 1", "[amount] `amount` is neither in `group_by` nor inside an aggregate"),
        ("sum(count(*))", "[count] the aggregate `count` cannot be used here"),
        ("first(DISTINCT amount)", "does not take DISTINCT"),
        ("quantile_cont(amount, 2)", "a fixed fraction from 0 to 1"),
        ("cuont(*)", "did you mean `count`?"),
        ("*", "cannot select `*`"),
    ] {
        let error = item(text).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
    binder.bind_having("total > 1 AND count(*) > 2 AND town <> 'x'").unwrap();
    assert_eq!(binder.finish().len(), 2);
}

#[test]
fn a_group_column_stays_untyped_until_it_is_cast() {
    let table = Table::new(&[("city", &["a"])]);
    let mut binder =
        AggregateBinder::new(&table, vec![("city".into(), bind("city", &table).unwrap())]);
    assert!(binder.bind_item("city").unwrap().0.origin().is_some());
    assert!(binder.bind_item("CAST(city AS TEXT)").unwrap().0.origin().is_none());
}
