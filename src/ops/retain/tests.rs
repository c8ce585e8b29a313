//! Chunks are compared with the batches that they were made of, and differences with a model that
//! keeps a file's rows in a list.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use fastrand::Rng;

use super::sorter::Sorter;
use super::*;
use crate::data::{
    Batch, Block, Cell, Column, Date, Decimal, Slot, Specials, Style, TextBuilder, Timestamp, Type,
};
use crate::ops::shared::cells;
use crate::ops::shared::spill::Disk;
use crate::ops::shared::state::StoredColumn;

fn disk() -> Arc<dyn Disk> {
    Arc::new(())
}

#[test]
fn records_come_back_sorted_in_any_room() {
    let mut rng = Rng::with_seed(1);
    for (room, count) in [(0, 0), (0, 1), (0, 500), (300, 2000), (1 << 20, 2000)] {
        let mut records = Vec::from_iter((0..count).map(|_| [rng.u64(..50), rng.u64(..)]));
        let mut sorter = Sorter::new(&disk(), room);
        records.iter().for_each(|&record| sorter.push(record).unwrap());
        let mut sorted = sorter.finish().unwrap();
        records.sort_unstable();
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| sorted.pop().unwrap())), records);
    }
}

fn random_column(rng: &mut Rng, rows: usize) -> Column {
    let (shift, has_nulls) = (rng.u32(..64), rng.bool());
    let mut number = |_| (!has_nulls || rng.u8(..4) > 0).then(|| rng.i64(..) >> shift);
    let numbers = Vec::from_iter((0..rows).map(&mut number)).into_iter();
    match rng.u8(..10) {
        0 => Column::Null,
        1 => numbers.collect(),
        2 => numbers.map(|it| it.map(|it| f64::from_bits(it as u64))).collect(),
        3 => numbers.map(|it| it.map(|it| it % 2 == 0)).collect(),
        4 => numbers.map(|it| it.map(|it| Date(it as i32))).collect(),
        5 => numbers.map(|it| it.map(Timestamp)).collect(),
        6 => numbers.map(|it| it.map(|it| Decimal::new(it.into(), 2))).collect(),
        7 => {
            numbers.map(|it| it.map(|it| Decimal::new(i128::from(it) << 9, it as u8 % 9))).collect()
        }
        kind => {
            let mut text = TextBuilder::default();
            for number in numbers {
                let bytes = vec![rng.alphanumeric() as u8; number.unwrap_or(0) as usize % 300];
                let style = Style::from_bits(rng.u8(..8) * u8::from(has_nulls));
                text.push_cell(number.map(|_| Cell { bytes: &bytes, style }));
            }
            let column = Column::Text(text.finish(Specials::ALL));
            if kind == 8 { column } else { column.take(&vec![0; rows]) }
        }
    }
}

#[test]
fn a_chunk_gives_back_its_cells_and_positions_to_a_plan_with_other_columns() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let rows = rng.usize(1..40);
        let columns = Vec::from_iter((0..4).map(|_| random_column(&mut rng, rows)));
        let stored = |index: usize, id: usize| StoredColumn {
            id: id.to_string(),
            ty: columns.get(id).and_then(Column::ty).unwrap_or(Type::Text),
            index,
        };
        let mut position = |_| {
            Slot { anchor: rng.u64(..1 << 42), label: rng.u64(..Slot::LABELS) }
                .position(rng.u64(..1 << 42))
        };
        let (anchors, words): (Vec<_>, Vec<_>) =
            (0..rows).map(&mut position).map(Into::into).unzip();
        let positions = vec![Arc::new(anchors), Arc::new(words)];
        let batch = Batch { rows, columns: columns.clone(), positions, ..Batch::default() };
        let mut bytes = vec![7];
        chunk::encode(&mut bytes, &batch, &[0, 1, 2, 3].map(|id| stored(id, id)));

        let later = [stored(0, 3), stored(1, 9), stored(2, 0), stored(4, 2)];
        let found = chunk::decode((&Block::new(bytes), 1), &later, 5).unwrap();
        let packed = |column: &Column| {
            let mut out = Vec::new();
            (0..rows).for_each(|row| cells::pack(&mut out, column, row));
            out
        };
        let expected = [&columns[3], &Column::Null, &columns[0], &Column::Null, &columns[2]];
        assert_eq!(Vec::from_iter(found.columns.iter().map(packed)), expected.map(packed));
        assert_eq!(found.positions, batch.positions);
    }
}

const RANK: u64 = 100;

/// A file's rows in the order of its lines, each with its value and its position.
type Version = Vec<(u64, [u64; 2])>;

fn first_version(values: impl Iterator<Item = u64>) -> Version {
    values.zip(RANK..).map(|(value, line)| (value, Slot::at(line).position(line))).collect()
}

/// Gives the new version, and how many rows were inserted. The changes are applied to a table, which
/// must then be the new version.
fn replace(
    old: &Version,
    values: &[u64],
    first_line: u64,
    (is_ordered, room): (bool, usize),
) -> (Version, usize) {
    let old_row =
        |&(value, position): &(u64, _)| OldRow { fingerprint: [value % 3, value], position };
    let old_batches = old.chunks(7).map(|rows| Ok(rows.iter().map(old_row).collect()));
    let new_batches =
        values.chunks(5).map(|rows| Ok(rows.iter().map(|&it| [it % 3, it]).collect()));
    let matches = Matches::find(old_batches, new_batches, (&disk(), room)).unwrap();
    let mut slots = Slots::new(matches, RANK, is_ordered);
    let (mut new, mut inserted) = (Version::new(), Vec::new());
    for (&value, line) in values.iter().zip(first_line..) {
        let (position, is_inserted) = slots.place(line).unwrap();
        assert_eq!(is_inserted, Slot::split(position).1 == line);
        new.push((value, position));
        inserted.extend(is_inserted.then_some((position, value)));
    }
    let mut table = BTreeMap::from_iter(old.iter().map(|&(value, position)| (position, value)));
    let mut removed = slots.finish().unwrap();
    for rows in old.chunks(7) {
        for row in removed.among_next(rows.len()).unwrap() {
            assert!(table.remove(&rows[row as usize].1).is_some());
        }
    }
    inserted.iter().for_each(|&(position, value)| assert!(table.insert(position, value).is_none()));
    assert_eq!(table, new.iter().map(|&(value, position)| (position, value)).collect());
    assert_eq!(table.len(), values.len());
    (new, inserted.len())
}

fn edit(rng: &mut Rng, values: &mut Vec<u64>, range: u64) {
    for _ in 0..rng.usize(..4) {
        let start = rng.usize(..=values.len());
        let end = values.len().min(start + [1, 3, 40][rng.usize(..3)]);
        match rng.u8(..12) {
            0 => rng.shuffle(values),
            1 => values.clear(),
            2 | 3 => values.rotate_left(start),
            4 | 5 => values[start..end].reverse(),
            6 | 7 => _ = values.drain(start..end),
            _ => {
                _ = values.splice(
                    start..start,
                    Vec::from_iter((0..rng.usize(..30)).map(|_| rng.u64(..range))),
                )
            }
        }
    }
}

#[test]
fn a_replacement_sends_only_the_difference_and_keeps_the_rank() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (range, is_ordered) = ([2, 30, u64::MAX][rng.usize(..3)], seed % 2 == 0);
        let mut values = Vec::from_iter((0..rng.usize(..120)).map(|_| rng.u64(..range)));
        let mut file = first_version(values.iter().copied());
        let ranks = RANK..RANK + values.len().max(1) as u64;
        for version in 1..12 {
            edit(&mut rng, &mut values, range);
            let (new, inserted) = replace(&file, &values, version * 10_000, (is_ordered, 1 << 20));
            assert_eq!(replace(&file, &values, version * 10_000, (is_ordered, 0)).0, new);
            assert!(new.iter().all(|(_, [anchor, _])| ranks.contains(anchor)), "seed {seed}");
            if is_ordered {
                assert!(new.is_sorted_by_key(|(_, position)| *position), "seed {seed}");
            } else {
                let mut lacking = values.clone();
                for (value, _) in &file {
                    lacking.iter().position(|it| it == value).map(|at| lacking.swap_remove(at));
                }
                assert_eq!(inserted, lacking.len(), "seed {seed}");
            }
            file = new;
        }
    }
}

#[test]
fn a_few_edits_of_an_ordered_file_send_few_rows() {
    let file = first_version(0..1000);
    let mut values = Vec::from_iter(0..1000);
    values.swap(7, 900);
    values.remove(300);
    values.splice(500..500, 2000..2050);
    assert_eq!(replace(&file, &values, 5000, (true, 0)).1, 2 + 50);
}

#[test]
fn order_holds_when_insertions_at_one_place_use_up_the_slots() {
    let (mut file, mut values) = (first_version(0..3), Vec::from_iter(0..3));
    let mut resent = HashSet::new();
    for version in 1..100 {
        values.insert(1, 1000 + version);
        let inserted;
        (file, inserted) = replace(&file, &values, version * 10_000, (true, 1 << 20));
        assert!(file.is_sorted_by_key(|(_, position)| *position));
        resent.extend((inserted > 1).then_some(version));
    }
    assert!((1..20).contains(&resent.len()), "{resent:?}");
}

#[test]
fn a_file_that_gains_rows_at_either_end_sends_only_those() {
    let (mut file, mut values) = (first_version(0..3), Vec::from_iter(0..3));
    for version in 1..30 {
        values.splice(0..0, version * 100..version * 100 + 20);
        values.extend(version * 100 + 50..version * 100 + 55);
        let inserted;
        (file, inserted) = replace(&file, &values, version * 10_000, (true, 1 << 20));
        assert_eq!(inserted, 25);
        assert!(file.is_sorted_by_key(|(_, position)| *position));
    }
}
