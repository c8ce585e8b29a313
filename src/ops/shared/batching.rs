//! Keeps batches small, in bytes as well as in rows.
//!
//! Rows can share a cell, so a batch that takes little memory may still be huge once it is encoded or
//! stored. Its size here is therefore that of its cells, counted once for each row. An operator that
//! reads rows out of its state cuts them with [`leading`]. A step that cannot know its output's size
//! beforehand gives up with [`Oversized`], and its caller tries again on each of the [`halves`].

use crate::data::{Batch, Column, Text};

/// An operator puts at most this many rows in one batch.
pub const BATCH_ROWS: usize = 2048;
/// A batch ends with the row that takes it to this size.
pub const BATCH_BYTES: usize = 1 << 20;
/// A step gives up past this size. It is a few batches, so that ordinary work is never done twice.
pub const OVERSIZED_BYTES: usize = 4 * BATCH_BYTES;
/// A cell takes this much in a column, not counting its text.
pub const CELL_BYTES: usize = 8;

/// A step would make too many bytes from this batch, and has done nothing. A batch of one row never
/// gets this error.
#[derive(Debug)]
pub struct Oversized;

impl Oversized {
    #[inline]
    pub fn check(rows: usize, bytes: usize) -> Result<(), Self> {
        if rows > 1 && bytes > OVERSIZED_BYTES { Err(Self) } else { Ok(()) }
    }
}

pub fn halves(batch: &Batch) -> [Batch; 2] {
    let rows = Vec::from_iter(0..batch.rows as u32);
    let (first, second) = rows.split_at(batch.rows / 2);
    [batch.take(first), batch.take(second)]
}

/// Cuts a batch of any size into batches of the usual size.
pub fn cut(batch: Batch) -> impl Iterator<Item = Batch> {
    let (sizes, mut start) = (row_bytes(batch.rows, batch.columns.iter()), 0);
    std::iter::from_fn(move || {
        let rows = start as u32..(start + leading(sizes[start..].iter().copied())) as u32;
        start = rows.end as usize;
        let is_whole = rows.len() == batch.rows;
        (!rows.is_empty())
            .then(|| if is_whole { batch.clone() } else { batch.take(&Vec::from_iter(rows)) })
    })
}

/// Counts how many rows with these sizes go into the first batch.
pub fn leading(sizes: impl IntoIterator<Item = usize>) -> usize {
    let mut bytes = 0;
    let fits = |size: &usize| {
        bytes += size;
        bytes - size < BATCH_BYTES
    };
    sizes.into_iter().take(BATCH_ROWS).take_while(fits).count()
}

/// The size of each row's cells in these columns.
pub fn row_bytes<'a>(rows: usize, columns: impl Iterator<Item = &'a Column> + Clone) -> Vec<usize> {
    let mut sizes = vec![least_row_bytes(columns.clone()); rows];
    for text in texts(columns) {
        sizes.iter_mut().zip(text.spans()).for_each(|(size, span)| *size += span.len());
    }
    sizes
}

/// Returns the size of a row of these columns, not counting its text.
pub fn least_row_bytes<'a>(columns: impl Iterator<Item = &'a Column>) -> usize {
    CELL_BYTES * columns.filter(|column| !matches!(column, Column::Null)).count()
}

pub fn texts<'a>(columns: impl IntoIterator<Item = &'a Column>) -> impl Iterator<Item = &'a Text> {
    columns.into_iter().filter_map(|it| if let Column::Text(text) = it { Some(text) } else { None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_ends_with_the_row_that_fills_it() {
        assert_eq!(leading([1; 2 * BATCH_ROWS]), BATCH_ROWS);
        assert_eq!(leading([1, BATCH_BYTES, 1]), 2);
        assert_eq!(leading([9 * BATCH_BYTES, 1]), 1);
        assert_eq!(leading([]), 0);
    }
}
