//! Combiners and reducers together, against a map of groups.

use std::collections::BTreeMap;

use super::*;
use crate::data::{Batch, Cell, Decimal};
use crate::ops::accumulate::{AggregateBinder, Call};
use crate::ops::expr::tests::{Table, cells};
use crate::ops::expr::{Expr, Program, bind};
use crate::ops::operator::InputKind;
use crate::ops::shared::spill::{SpillReader, SpillWriter};
use crate::ops::shared::state::{Layout, StoredColumn};
use crate::ops::stateless::project::Keying;

/// Each key maps to its group's position, and to its count, sum, average and last amount.
type Results = BTreeMap<Vec<String>, (u64, Vec<String>)>;

fn random_table(rng: &mut fastrand::Rng, rows: usize) -> Table {
    let (keys, odd_ones) = (1 << rng.u32(..15), rng.u16(..3));
    let mut column = |cell: &dyn Fn(&mut fastrand::Rng, bool) -> String| -> Vec<String> {
        let is_odd = |rng: &mut fastrand::Rng| rng.u16(..1000) < odd_ones;
        (0..rows)
            .map(|_| (is_odd(rng), rng.fork()))
            .map(|(odd, mut rng)| cell(&mut rng, odd))
            .collect()
    };
    let words = column(&|rng, is_odd| match is_odd {
        true => ["", " ", " k0 ", "k0\0", "a key too long to remember"][rng.usize(..5)].into(),
        false => format!("k{}", rng.u32(..keys)),
    });
    let letters = column(&|rng, _| ["", "0", "k", "k0"][rng.usize(..4)].into());
    let wholes = column(&|rng, _| ["", "0", "-1", "256"][rng.usize(..4)].into());
    let days = column(&|rng, _| ["", "1970-01-01", "1969-12-31"][rng.usize(..3)].into());
    let amounts = column(&|rng, is_odd| match is_odd {
        true => ["", "7", "92233720368547758.00"][rng.usize(..3)].into(),
        false => format!("{}.{:02}", rng.i32(-50..5000), rng.u8(..100)),
    });
    Table::new(&[
        ("word", &words),
        ("letter", &letters),
        ("whole", &wholes),
        ("day", &days),
        ("amount", &amounts),
    ])
}

fn model(table: &Table, keys: &[Expr]) -> Results {
    let rows = table.batch.rows;
    let keys = Program::new(keys.to_vec()).eval(&table.batch, &mut Failures::default()).unwrap();
    let keys: Vec<_> = keys.iter().map(|column| cells(column, rows)).collect();
    let mut groups = BTreeMap::<_, (u64, usize, Vec<Decimal>)>::new();
    for (row, amount) in cells(&table.batch.columns[4], rows).iter().enumerate() {
        let trimmed =
            |cell: &str| if cell.trim().is_empty() { "null" } else { cell.trim() }.to_owned();
        let key = keys.iter().map(|cells| trimmed(&cells[row])).collect();
        let (_, count, amounts) = groups.entry(key).or_insert((row as u64, 0, Vec::new()));
        *count += 1;
        amounts.extend(Decimal::parse(Cell::plain(amount.as_bytes())));
    }
    let result = |(key, (first, count, amounts)): (_, (u64, usize, Vec<Decimal>))| {
        let sum = amounts.iter().copied().reduce(|a, b| a.checked_add(b).unwrap());
        let mean = sum.and_then(|sum| sum.checked_div((amounts.len() as i64).into()));
        let show = |value: Option<Decimal>| value.map_or("null".into(), |it| it.to_string());
        (
            key,
            (first, vec![count.to_string(), show(sum), show(mean), show(amounts.last().copied())]),
        )
    };
    groups.into_iter().map(result).collect()
}

fn plan(table: &Table, keys: &[Expr]) -> (Arc<AggregateSpec>, Keying) {
    let mut binder = AggregateBinder::new(table, Vec::new());
    for text in [
        "count(*)",
        "sum(amount)",
        "avg(amount)",
        "last(amount::DECIMAL) FILTER (WHERE amount IS NOT NULL)",
    ] {
        binder.bind_item(text).unwrap();
    }
    let calls = binder.finish();
    assert_eq!(calls[2].shares(), Some(1));
    let carried: Vec<_> = keys.iter().chain(calls.iter().flat_map(Call::args)).cloned().collect();
    let stored =
        |(index, expr): (_, &Expr)| StoredColumn { id: String::new(), ty: expr.ty(), index };
    let columns = carried.iter().enumerate().map(stored).collect();
    let spec = AggregateSpec {
        node: 0,
        key_types: keys.iter().map(Expr::ty).collect(),
        calls,
        position_words: 1,
        input: Layout { width: carried.len(), columns, position_words: 1, has_arrival_time: false },
        retracts: false,
        streaming: false,
        keep: None,
        placement: None,
    };
    let carried = carried.into_iter().map(Some).collect();
    (Arc::new(spec), Keying::new(carried, keys.to_vec(), Nulls::FormAGroup))
}

/// Spills an operator, and replays all that it spilled into a new one.
fn by_way_of_disk(mut old: Aggregate) -> Aggregate {
    let mut writers = InputKind::ALL.map(|_| SpillWriter::new(&(Arc::new(()) as _), 1 << 30));
    old.evict(&mut writers).unwrap();
    let mut new = Aggregate::new(old.spec.clone(), old.worker);
    for (kind, mut writer) in InputKind::ALL.into_iter().zip(writers) {
        let buckets = old.worker.buckets();
        let mut spilled = SpillReader::new(&[Arc::new(writer.seal().unwrap())], &buckets, 1 << 30);
        for bucket in buckets {
            spilled.start(bucket);
            while let Some(chunk) = spilled.next_chunk().unwrap() {
                new.replay(kind, chunk, &mut Vec::new()).unwrap();
            }
        }
    }
    new
}

fn finish(mut reducer: Aggregate, results: &mut Results) {
    let (mut out, before) = (Vec::new(), results.len());
    reducer.close(Port::Main);
    while reducer.step(&mut out).unwrap() != Progress::EpochDone {}
    for emit in out {
        let Emit::Rows(_, Batch { rows, columns, positions, .. }) = emit else {
            panic!("it failed")
        };
        let columns: Vec<_> = columns.iter().map(|column| cells(column, rows)).collect();
        for row in 0..rows {
            let mut key: Vec<_> = columns.iter().map(|cells| cells[row].clone()).collect();
            let values = key.split_off(reducer.spec.key_types.len());
            assert_eq!(results.insert(key, (positions[0][row], values)), None);
        }
    }
    assert_eq!(reducer.summary().levels.stored as usize, results.len() - before);
}

#[test]
fn remembered_packed_and_plain_rows_in_any_order_agree_with_the_model() {
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let table = random_table(&mut rng, 6000);
        let texts =
            ["word", "letter", "whole::INT", "day::DATE"].into_iter().filter(|_| rng.bool());
        let keys: Vec<Expr> = texts.map(|text| bind(text, &table).unwrap()).collect();
        let (spec, keying) = plan(&table, &keys);
        let count = rng.usize(1..4);
        let workers = || (0..count).map(|index| Worker::of(index, count));
        let mut combiners: Vec<_> = workers().map(|it| Combiner::new(spec.clone(), it)).collect();
        let mut reducers: Vec<_> = workers().map(|it| Aggregate::new(spec.clone(), it)).collect();
        let mut send = |to: usize, message| reducers[to].push(message, &mut Vec::new()).unwrap();

        let rows = numbers(0, table.batch.rows);
        let mut batches: Vec<_> = rows.chunks(rng.usize(50..600)).collect();
        rng.shuffle(&mut batches);
        for rows in batches {
            let combiner = &mut combiners[rng.usize(..count)];
            if seed % 2 == 1 && !keys.is_empty() && rng.u8(..4) == 0 {
                combiner.pack_next(rng.usize(..3000));
            }
            let rows = keying.evaluate(&table.batch.take(rows), &mut Vec::new()).unwrap();
            let room = if rng.u8(..20) == 0 { 0 } else { usize::MAX };
            combiner.push(keying.split(rows), room, &mut send).unwrap();
        }
        combiners.iter_mut().for_each(|combiner| combiner.flush(&mut send));

        let mut results = Results::new();
        for reducer in reducers {
            finish(if rng.u8(..4) == 0 { by_way_of_disk(reducer) } else { reducer }, &mut results);
        }
        assert!(results == model(&table, &keys), "seed {seed}");
    }
}
