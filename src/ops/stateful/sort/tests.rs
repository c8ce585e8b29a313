//! The sorter against a comparison of whole rows.

use std::cmp::Ordering;
use std::sync::Arc;

use super::ranges::Ranges;
use super::sorter::Sorter;
use crate::data::{Batch, Cell, Decimal, Failures};
use crate::ops::expr::tests::{Table, cells};
use crate::ops::expr::{AmbiguousDates, Program, bind, bind_order};
use crate::ops::shared::spill::Budget;

fn budget(bytes: usize) -> Budget {
    Budget::new(bytes, 1, 1, Arc::new(()))
}

fn drain(sorters: impl IntoIterator<Item = Sorter>, limit: usize) -> Vec<(u64, Vec<String>)> {
    let sorted = sorters.into_iter().map(|sorter| sorter.finish().unwrap()).collect();
    let (mut ranges, mut rows) = (Ranges::new(sorted, limit, 3000), Vec::new());
    while !ranges.is_empty() {
        let mut merge = ranges.take().unwrap();
        merge.work_ahead(rows.len() % 3).unwrap();
        while let Some(batch) = merge.next_batch().unwrap() {
            rows.extend(rows_of(&batch));
        }
    }
    rows
}

fn rows_of(batch: &Batch) -> Vec<(u64, Vec<String>)> {
    let columns: Vec<_> = batch.columns.iter().map(|column| cells(column, batch.rows)).collect();
    let row = |row: usize| {
        (batch.positions[0][row], columns.iter().map(|cells| cells[row].clone()).collect())
    };
    (0..batch.rows).map(row).collect()
}

fn random_table(rng: &mut fastrand::Rng, rows: usize) -> Table {
    let mut column = |cell: fn(&mut fastrand::Rng) -> String| -> Vec<String> {
        (0..rows).map(|_| if rng.u8(..10) == 0 { String::new() } else { cell(rng) }).collect()
    };
    let words = column(|rng| {
        let parts = ["a", "a long shared prefix", "\0", "é", "1", "0", "-", "."];
        (0..rng.usize(1..4)).map(|_| parts[rng.usize(..parts.len())]).collect()
    });
    let numbers =
        column(|rng| format!("{}e{}", rng.i32(-120..120), rng.i32(-3..3) * rng.i32(..=9).max(1)));
    let whole = column(|rng| (rng.i64(..) >> rng.u32(..64)).to_string());
    Table::new(&[("word", &words), ("number", &numbers), ("whole", &whole)])
}

/// Each key's text, the column that it shows, and whether numbers in that sort as numbers.
const KEYS: [(&str, usize, bool); 5] = [
    ("word", 0, true),
    ("word::TEXT", 0, false),
    ("number + 0", 1, true),
    ("number::FLOAT", 1, true),
    ("whole::INT", 2, true),
];

fn compare(
    left: &str,
    right: &str,
    as_numbers: bool,
    descending: bool,
    nulls_first: bool,
) -> Ordering {
    let number = |text: &str| Decimal::parse(Cell::plain(text.as_bytes())).filter(|_| as_numbers);
    let order = match (number(left), number(right)) {
        _ if left == "null" || right == "null" => {
            return ((left == "null") != nulls_first).cmp(&((right == "null") != nulls_first));
        }
        (Some(left), Some(right)) => left.cmp(&right),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => left.cmp(right),
    };
    if descending { order.reverse() } else { order }
}

#[test]
fn any_keys_splits_and_limit_agree_with_the_model() {
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rows = if seed == 0 { 5000 } else { rng.usize(..300) };
        let mut table = random_table(&mut rng, rows);
        let typed =
            ["number + 0", "whole::INT", "NULL", "''"].map(|text| bind(text, &table).unwrap());
        let typed =
            Program::new(typed.into()).eval(&table.batch, &mut Failures::default()).unwrap();
        table.batch.columns.extend(typed);

        let keys: Vec<_> = (0..rng.usize(..4))
            .map(|_| (KEYS[rng.usize(..KEYS.len())], rng.bool(), rng.bool()))
            .collect();
        let limit = (seed % 2 == 1).then(|| rng.usize(..40));
        let mut expected = rows_of(&table.batch);
        expected.sort_by(|(_, left), (_, right)| {
            let by = |&((_, at, as_numbers), down, first): &((_, usize, _), _, _)| {
                compare(&left[at], &right[at], as_numbers, down, first)
            };
            keys.iter().map(by).fold(Ordering::Equal, Ordering::then)
        });
        expected.truncate(limit.unwrap_or(rows));

        let bound = keys.iter().map(|&((text, ..), descending, nulls_first)| {
            let (direction, nulls) = (
                if descending { "desc" } else { "ASC" },
                if nulls_first { "NULLS FIRST" } else { "" },
            );
            bind_order(&format!("{text} {direction} {nulls}"), &table, AmbiguousDates::AsText)
                .unwrap()
        });
        let (bound, limit) = (Vec::from_iter(bound), limit.unwrap_or(usize::MAX));
        let mut shuffled: Vec<u32> = (0..rows as u32).collect();
        for bytes in [2000, 1 << 30] {
            let mut sorters = [(); 3].map(|()| Sorter::new(&bound, limit, &budget(bytes)));
            rng.shuffle(&mut shuffled);
            for part in shuffled.chunks(rng.usize(1..100)) {
                let sorter = &mut sorters[rng.usize(..3)];
                sorter.push(&table.batch.take(part), &mut Vec::new()).unwrap();
            }
            assert_eq!(drain(sorters, limit), expected, "seed {seed}, {bytes} bytes");
        }
    }
}

#[test]
fn a_row_whose_key_fails_is_left_out() {
    let (table, mut rejected) = (Table::new(&[("n", &["2", "x", "1"])]), Vec::new());
    let mut sorter = Sorter::new(
        &[bind_order("n + 0", &table, AmbiguousDates::AsText).unwrap()],
        9,
        &budget(1 << 30),
    );
    sorter.push(&table.batch, &mut rejected).unwrap();
    let failures = rejected.remove(0).1;
    assert_eq!(drain([sorter], 9).iter().map(|row| row.0).collect::<Vec<_>>(), [2, 0]);
    assert_eq!(failures.into_rows()[0].0, 1);
}

#[test]
fn a_limit_bounds_memory() {
    let table = random_table(&mut fastrand::Rng::with_seed(1), 500);
    let mut sorter = Sorter::new(
        &[bind_order("whole", &table, AmbiguousDates::AsText).unwrap()],
        10,
        &budget(1 << 30),
    );
    for _ in 0..100 {
        sorter.push(&table.batch, &mut Vec::new()).unwrap();
    }
    assert!(sorter.footprint() < 10_000);
}
