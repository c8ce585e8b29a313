//! What each window function gives for the rows of sorted partitions. Ranks and neighbours take
//! constant time for each row. `accumulate` computes the aggregates over frames.

use std::ops::Range;

use super::frame::Frame;
use super::sorted::SortedRows;
use crate::data::{Column, Failures, Scalar, Span, match_column};
use crate::ops::accumulate::Call;

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(usize),
    /// The function gives the value that this column has in another row.
    Value {
        column: usize,
        from: OtherRow,
        ignores_nulls: bool,
    },
    /// The call's arguments are in these columns.
    Aggregate(Call, Vec<usize>, Frame),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OtherRow {
    /// The offset is negative for `lag`.
    Offset(i64),
    /// The index counts from 0.
    Nth(usize, Frame),
    Last(Frame),
}

impl Function {
    /// The result has a value for each row of `columns`, in their order.
    pub fn eval(&self, sorted: &SortedRows, columns: &[Column], failures: &mut Failures) -> Column {
        let integers = |number: &dyn Fn(usize, &Range<usize>) -> usize| {
            by_row(sorted, |place, all| Some(number(place, all) as i64 + 1))
        };
        let group = |place: usize| sorted.peer_groups[place] as usize;
        match self {
            Self::RowNumber => integers(&|place, all| place - all.start),
            Self::Rank => integers(&|place, all| sorted.peers(place).start - all.start),
            Self::DenseRank => integers(&|place, all| group(place) - group(all.start)),
            Self::Ntile(tiles) => {
                integers(&|place, all| tile(place - all.start, all.len(), *tiles))
            }
            Self::PercentRank => by_row(sorted, |place, all| {
                Some((sorted.peers(place).start - all.start) as f64 / (all.len() - 1).max(1) as f64)
            }),
            Self::CumeDist => by_row(sorted, |place, all| {
                Some((sorted.peers(place).end - all.start) as f64 / all.len() as f64)
            }),
            Self::Value { column, from, ignores_nulls } => {
                let values = &columns[*column];
                let counts = |row: u32| !(*ignores_nulls && values.is_null(row as usize));
                let found = from.rows(sorted, columns, counts);
                take_or_null(values, sorted.places.iter().map(|&place| found[place as usize]))
            }
            Self::Aggregate(call, args, frame) => {
                let args = Vec::from_iter(args.iter().map(|&arg| columns[arg].take(&sorted.rows)));
                aggregate(call, &args, frame.ranges(sorted, columns), sorted, failures)
            }
        }
    }
}

fn by_row<T: Scalar>(
    sorted: &SortedRows,
    value: impl Fn(usize, &Range<usize>) -> Option<T>,
) -> Column {
    let values = sorted.map(value);
    sorted.places.iter().map(|&place| values[place as usize]).collect()
}

/// Where the rows do not divide evenly, the first tiles have one more.
fn tile(index: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger) = (rows / tiles, rows % tiles);
    if index < larger * (size + 1) { index / (size + 1) } else { (index - larger) / size }
}

impl OtherRow {
    /// Gives the wanted row for each place, if there is one among the rows that count.
    fn rows(
        self,
        sorted: &SortedRows,
        columns: &[Column],
        counts: impl Fn(u32) -> bool,
    ) -> Vec<Option<u32>> {
        // `before` has the number of candidates ahead of each place.
        let (mut candidates, mut before) = (Vec::new(), vec![0]);
        for &row in &sorted.rows {
            candidates.extend(counts(row).then_some(row));
            before.push(candidates.len());
        }
        let among =
            |places: Range<usize>| candidates[before[places.start]..before[places.end]].iter();
        let in_frames = |frame: Frame| {
            let frames = frame.ranges(sorted, columns).into_iter();
            frames.map(|frame| among(frame.start as usize..frame.end as usize))
        };
        match self {
            Self::Offset(0) => sorted.rows.iter().copied().map(Some).collect(),
            Self::Offset(offset) => sorted.map(|place, all| {
                let skipped = offset.unsigned_abs() as usize - 1;
                match offset {
                    ..0 => among(all.start..place).nth_back(skipped).copied(),
                    _ => among(place + 1..all.end).nth(skipped).copied(),
                }
            }),
            Self::Nth(index, frame) => {
                in_frames(frame).map(|mut it| it.nth(index).copied()).collect()
            }
            Self::Last(frame) => in_frames(frame).map(|mut it| it.next_back().copied()).collect(),
        }
    }
}

fn take_or_null(column: &Column, rows: impl Iterator<Item = Option<u32>>) -> Column {
    match_column!(column,
        null => Column::Null,
        text => {
            let span = |row: Option<u32>| row.map_or(Span::NULL, |row| text.spans()[row as usize]);
            Column::Text(text.with_spans(rows.map(span).collect()))
        },
        values => rows.map(|row| values[row? as usize]).collect(),
    )
}

/// Neighbours with the same frame, such as all rows of a partition, share one result.
fn aggregate(
    call: &Call,
    args: &[Column],
    mut frames: Vec<Range<u32>>,
    sorted: &SortedRows,
    failures: &mut Failures,
) -> Column {
    let (mut numbers, mut own) = (vec![0; frames.len()], Failures::default());
    let runs = frames.chunk_by(|left, right| left == right).zip(0..);
    let by_place = runs.flat_map(|(run, number)| std::iter::repeat_n(number, run.len()));
    by_place.zip(&sorted.rows).for_each(|(number, &row)| numbers[row as usize] = number);
    frames.dedup();
    let results = call.over_frames(args, sorted.rows.len(), &frames, &mut own);
    let failed = own.into_rows();
    for (row, number) in numbers.iter().enumerate() {
        if let Ok(at) = failed.binary_search_by_key(number, |(frame, _)| *frame) {
            failures.push(row, failed[at].1.clone());
        }
    }
    results.take(&numbers)
}
