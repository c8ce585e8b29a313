//! The form in which rows wait in memory for their part to be aggregated.
//!
//! Millions of rows may wait, and fresh memory is slow, so they are packed more tightly than stored
//! rows are. A row has its numbers, each in as few bytes as all rows so far have needed, then its key
//! and its other cells. Unpacking gives the same values, scales and styles.

use std::borrow::Cow;
use std::sync::Arc;

use crate::data::{Batch, Block, Column, Specials, Text, Type, Uniform, prefetch};
use crate::ops::shared::cells::{self, array};
use crate::ops::shared::keys::{Keyed, Keys};
use crate::ops::shared::state::{HashTable, Layout};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// No batch has come yet.
    Unknown,
    /// Every cell is null, and takes no room.
    Null,
    /// No cell is null, and each is a whole number or a mantissa that takes this many bytes.
    Number {
        bytes: usize,
        scale: u8,
    },
    Cell,
}

impl Field {
    fn of(column: &Column) -> Self {
        match (column, numbers(column).map(|(values, scale)| (width(&values), scale))) {
            (Column::Null, _) => Self::Null,
            (_, Some((bytes @ ..8, scale))) => Self::Number { bytes, scale },
            _ => Self::Cell,
        }
    }

    /// Gives a field that serves the rows of both.
    fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number { bytes, scale }, Self::Number { bytes: more, scale: same })
                if scale == same =>
            {
                Self::Number { bytes: bytes.max(more), scale }
            }
            _ if self == other || self == Self::Unknown => other,
            _ => Self::Cell,
        }
    }
}

/// Gives a column's values with their scale, if it has a word for each row.
fn numbers(column: &Column) -> Option<(Cow<'_, [i64]>, u8)> {
    match column {
        Column::Integer(values) if !values.contains(&None) => {
            Some((values.iter().map(|value| value.unwrap_or(0)).collect(), 0))
        }
        _ => column.uniform().map(|uniform| (uniform.mantissas().into(), uniform.scale())),
    }
}

fn signed(words: &[u64]) -> Vec<i64> {
    words.iter().map(|&word| word as i64).collect()
}

/// Counts the bytes that hold any of these numbers, with its sign.
fn width(numbers: &[i64]) -> usize {
    let bits = numbers.iter().fold(0, |all, number| all | (number ^ number >> 63));
    (65 - bits.leading_zeros() as usize).div_ceil(8)
}

#[derive(PartialEq)]
pub struct RowFormat {
    /// Each word of a position takes this many bytes.
    positions: Vec<usize>,
    columns: Vec<(Type, Field)>,
}

impl RowFormat {
    /// The layout must store every column of a batch, in order.
    pub fn new(layout: &Layout) -> Self {
        let columns = layout.columns.iter().map(|column| (column.ty, Field::Unknown)).collect();
        Self { positions: vec![1; layout.position_words], columns }
    }

    /// Gives a format that serves this batch too. A format only widens, so it seldom changes.
    pub fn widened(&self, batch: &Batch) -> Self {
        let positions = self.positions.iter().zip(&batch.positions);
        let columns = self.columns.iter().zip(&batch.columns);
        Self {
            positions: positions.map(|(&bytes, words)| bytes.max(width(&signed(words)))).collect(),
            columns: columns
                .map(|(&(ty, own), column)| (ty, own.union(Field::of(column))))
                .collect(),
        }
    }

    fn number_bytes(&self) -> usize {
        let bytes = |(_, field): &(_, Field)| match *field {
            Field::Number { bytes, .. } => bytes,
            _ => 0,
        };
        self.positions.iter().copied().chain(self.columns.iter().map(bytes)).sum()
    }

    /// The format must have been widened for the batch.
    pub fn writer<'a>(&self, batch: &'a Batch, keys: &'a Keys) -> RowWriter<'a> {
        let number_bytes = self.number_bytes();
        let stride = number_bytes + 8;
        let (mut gathered, mut offset, mut others) = (vec![0; stride * batch.rows], 0, Vec::new());
        // A whole word is written each time, and the next number overwrites what was too much.
        let mut gather = |numbers: &[i64], bytes: usize| {
            for (row, number) in gathered.chunks_exact_mut(stride).zip(numbers) {
                row[offset..][..8].copy_from_slice(&number.to_le_bytes());
            }
            offset += bytes;
        };
        for (&bytes, words) in self.positions.iter().zip(&batch.positions) {
            gather(&signed(words), bytes);
        }
        for (&(_, field), column) in self.columns.iter().zip(&batch.columns) {
            match field {
                Field::Number { bytes, .. } => {
                    gather(&numbers(column).unwrap_or_default().0, bytes)
                }
                Field::Cell => others.push(column),
                Field::Unknown | Field::Null => {}
            }
        }
        RowWriter { numbers: gathered, number_bytes, keys, others }
    }
}

pub struct RowWriter<'a> {
    /// Each row has `number_bytes` bytes here, and a spare word.
    numbers: Vec<u8>,
    number_bytes: usize,
    keys: &'a Keys,
    others: Vec<&'a Column>,
}

impl RowWriter<'_> {
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        cells::append::<16>(out, &self.numbers[row * (self.number_bytes + 8)..], self.number_bytes);
        HashTable::write_key(out, self.keys, row);
        self.others.iter().for_each(|column| cells::pack(out, column, row));
    }
}

pub struct PackedRows {
    pub format: Arc<RowFormat>,
    pub rows: usize,
    pub bytes: Vec<u8>,
}

impl PackedRows {
    pub fn unpack(self) -> Keyed {
        let (format, block) = (&*self.format, Block::new(self.bytes));
        let (padded, number_bytes) = (block.padded(), format.number_bytes());
        // Each row is found by the length of the one before, so without prefetching the cache
        // misses could not overlap.
        (0..padded.len()).step_by(64).for_each(|at| prefetch(padded, at));
        let others = format.columns.iter().filter(|(_, field)| *field == Field::Cell).count();
        let (mut keys, mut starts, mut at) =
            (vec![Default::default(); self.rows], vec![0; self.rows], 0);
        for (key, start) in keys.iter_mut().zip(&mut starts) {
            *start = at as u32;
            (*key, at) = cells::read(padded, at + number_bytes);
            (0..others).for_each(|_| at = cells::read(padded, at).1);
        }
        let mut offset = 0;
        let mut next_numbers = |bytes: usize| {
            let (from, spare) = (&padded[offset..], 64 - 8 * bytes);
            offset += bytes;
            starts
                .iter()
                .map(move |&at| i64::from_le_bytes(array(from, at as usize)) << spare >> spare)
        };
        let words =
            |&bytes: &usize| Arc::new(next_numbers(bytes).map(|word| word as u64).collect());
        let positions = format.positions.iter().map(words).collect();
        let after_key = |&start: &u32| cells::read(padded, start as usize + number_bytes).1 as u32;
        let mut cursors =
            if others > 0 { starts.iter().map(after_key).collect() } else { Vec::new() };
        let column = |&(ty, field): &(Type, Field)| match field {
            Field::Unknown | Field::Null => Column::Null,
            Field::Number { bytes, .. } if ty == Type::Integer => {
                next_numbers(bytes).map(Some).collect()
            }
            Field::Number { bytes, scale } => {
                let uniform = Uniform::new(next_numbers(bytes).collect(), scale);
                Column::Decimal(uniform.expect("the mantissas are shorter than a word").into())
            }
            Field::Cell => {
                cells::unpack(&block, cells::read_each(&block, &mut cursors), ty, Specials::NONE)
            }
        };
        let columns = format.columns.iter().map(column).collect();
        let keys = Keys::from_text(Text::new(block, keys, Specials::NONE));
        Keyed { batch: Batch { rows: self.rows, columns, positions, ..Batch::default() }, keys }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Decimal;
    use crate::ops::expr::tests::cells;
    use crate::ops::shared::state::StoredColumn;

    const TYPES: [Type; 4] = [Type::Integer, Type::Text, Type::Decimal, Type::Float];

    fn random_rows(rng: &mut fastrand::Rng) -> Keyed {
        let (rows, shift, odd) = (rng.usize(1..9), rng.u8(..64), rng.u8(..20));
        let mut numbers = || -> Vec<Option<i64>> {
            let mut number = || [i64::MIN, i64::MAX, rng.i64(..)][rng.usize(..3)] >> shift;
            (0..rows).map(|row| (odd != 0 || row != 1).then(&mut number)).collect()
        };
        let text = |numbers: Vec<Option<i64>>| -> Text {
            numbers.iter().map(|it| it.map(|it| "x".repeat(it as usize % 300))).collect()
        };
        let decimal = |it: &Option<i64>| it.map(|it| Decimal::new(it.into(), u8::from(odd == 1)));
        let mut columns: Vec<Column> = vec![
            numbers().into_iter().collect(),
            Column::Text(text(numbers())),
            numbers().iter().map(decimal).collect(),
            numbers().iter().map(|it| it.map(|it| it as f64)).collect(),
        ];
        if let Some(column) = columns.get_mut(usize::from(odd / 2)).filter(|_| odd > 1) {
            *column = Column::Null;
        }
        let mut words = || Arc::new(numbers().iter().map(|it| it.unwrap_or(0) as u64).collect());
        let batch = Batch { rows, columns, positions: vec![words(), words()], ..Batch::default() };
        Keyed { batch, keys: Keys::from_text(text(numbers())) }
    }

    #[test]
    fn rows_come_back_as_they_were_while_the_format_widens() {
        let stored = |(index, ty)| StoredColumn { id: String::new(), ty, index };
        let columns = TYPES.into_iter().enumerate().map(stored).collect();
        let layout = Layout { width: 4, columns, position_words: 2, has_arrival_time: false };
        for seed in 0..500 {
            let (mut rng, mut format) =
                (fastrand::Rng::with_seed(seed), Arc::new(RowFormat::new(&layout)));
            for _ in 0..4 {
                let Keyed { batch, keys } = random_rows(&mut rng);
                format = Arc::new(format.widened(&batch));
                let (writer, rows, mut bytes) =
                    (format.writer(&batch, &keys), batch.rows, Vec::new());
                (0..rows).for_each(|row| writer.write(row, &mut bytes));
                let back = PackedRows { format: format.clone(), rows, bytes }.unpack();
                assert_eq!(
                    (&back.keys.hashes, &back.batch.positions),
                    (&keys.hashes, &batch.positions)
                );
                for (found, expected) in back.batch.columns.iter().zip(&batch.columns) {
                    assert_eq!(cells(found, rows), cells(expected, rows), "seed {seed}");
                }
            }
        }
    }
}
