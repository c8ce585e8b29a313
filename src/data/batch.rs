//! A batch is the unit in which rows travel: a few thousand rows as columns, with each row's
//! position in the input. Its columns are immutable and shared, so one batch can go to many readers
//! without a copy. [`Failures`] lists the rows of a batch on which a step failed, so that the
//! others can go on.

use std::sync::Arc;

use super::{Block, Column, Slot, Text};
use crate::data::match_column;

/// The missing side of an outer join has this position, which ranks after every row.
pub const NO_POSITION: u64 = u64::MAX;

/// One word of each row's position.
///
/// Every input line has a number that is unique in its topology and grows with the order in which
/// lines were found. A joined row's position is its left row's followed by its right row's. So on
/// any edge, positions are unique and rank rows the same way at any number of workers.
pub type Positions = Arc<Vec<u64>>;

/// What a batch's rows do to their edge. Only a table, which only `watch` has, gets more than `Insert`.
///
/// A row's position identifies it. In one epoch, an edge retracts only rows that it had before, with
/// the cells that they were inserted with, and it inserts a position at most once. The two come in
/// any order, so a reader applies all retractions to its old rows, and then the insertions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Change {
    #[default]
    Insert,
    /// The row takes back an earlier row.
    Retract,
    /// The row is part of the table as it stands after the changes, for a sink that writes all of
    /// it.
    Snapshot,
}

/// A batch shares its columns, so cloning it is cheap.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub rows: usize,
    /// There is a column for each field of the edge. A column that nothing reads is
    /// [`Column::Null`].
    pub columns: Vec<Column>,
    pub positions: Vec<Positions>,
    /// The rejects show each row's record as it stood in its file, while the batch still has it.
    pub raw: Option<Text>,
    pub change: Change,
}

impl Batch {
    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            rows: rows.len(),
            columns: self.columns.iter().map(|column| column.take(rows)).collect(),
            positions: take_positions(&self.positions, rows),
            raw: self.raw.as_ref().map(|raw| raw.take(rows)),
            change: self.change,
        }
    }

    pub fn with_change(self, change: Change) -> Self {
        Self { change, ..self }
    }

    /// Gives the same rows with other columns.
    pub fn with_columns(&self, columns: Vec<Column>) -> Self {
        let Self { rows, change, .. } = *self;
        Self { rows, columns, positions: self.positions.clone(), raw: self.raw.clone(), change }
    }

    /// Gives the words of a row's position.
    #[inline]
    pub fn position(&self, row: usize) -> impl ExactSizeIterator<Item = u64> + Clone {
        self.positions.iter().map(move |words| words[row])
    }

    /// Gives the position of the input line by which messages name a row.
    pub fn origin(&self, row: usize) -> u64 {
        origin(self.position(row))
    }

    /// Counts the bytes that this batch keeps alive.
    pub fn weight(&self) -> usize {
        let mut last_block: Option<&Block> = None;
        let mut weight = self.rows * 8 * self.positions.len();
        for column in &self.columns {
            if let Column::Decimal(values) = column {
                weight += values.weight();
                continue;
            }
            weight += match_column!(column,
                null => 0,
                text => {
                    let shared = last_block.replace(text.block()).is_some_and(|last| last.is_same(text.block()));
                    size_of_val(text.spans()) + if shared { 0 } else { text.block().padded().len() }
                },
                values => size_of_val(&values[..]),
            );
        }
        weight
    }
}

/// Gives the position of the first input line that went into a row, given the words of its position.
#[inline]
pub fn origin(mut words: impl Iterator<Item = u64>) -> u64 {
    let first = words.find(|&word| word != NO_POSITION).unwrap_or(NO_POSITION);
    words.next().and_then(Slot::origin_in).unwrap_or(first)
}

pub fn take_positions(positions: &[Positions], rows: &[u32]) -> Vec<Positions> {
    let take = |words: &Positions| Arc::new(rows.iter().map(|&row| words[row as usize]).collect());
    positions.iter().map(take).collect()
}

/// Selects the `rows` whose index passes `test`, without a branch on the outcome.
#[inline]
pub fn keep(rows: impl ExactSizeIterator<Item = u32>, test: impl Fn(usize) -> bool) -> Vec<u32> {
    let (mut kept, mut count) = (vec![0; rows.len()], 0);
    for (index, row) in rows.enumerate() {
        kept[count] = row;
        count += usize::from(test(index));
    }
    kept.truncate(count);
    kept
}

/// The rows of one batch on which something failed, and why. The rest of the batch goes on.
#[derive(Debug, Default)]
pub struct Failures(Vec<(u32, String)>);

impl Failures {
    #[cold]
    pub fn push(&mut self, row: usize, reason: String) {
        self.0.push((row as u32, reason));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lists the failed rows in any order, perhaps with repeats.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(row, _)| *row as usize)
    }

    /// Lists the rows that did not fail, given the length of the batch.
    pub fn survivors(&self, rows: usize) -> Vec<u32> {
        let mut failed = vec![false; rows];
        self.rows().for_each(|row| failed[row] = true);
        (0..rows as u32).filter(|&row| !failed[row as usize]).collect()
    }

    /// Lists each failed row once, in order, with its first reason.
    pub fn into_rows(mut self) -> Vec<(u32, String)> {
        self.0.sort_by_key(|(row, _)| *row);
        self.0.dedup_by_key(|(row, _)| *row);
        self.0
    }
}
