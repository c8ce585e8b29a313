//! Keeps a range of each partition's rows in some order, as `LIMIT` and `OFFSET` do. The rows are
//! selected and not sorted, which takes linear time.

use super::sorted::{Entry, NormalizedKeys, SortOrder, ranges};
use super::windows::Operands;
use crate::data::Batch;
use crate::ops::expr::SortKey;

#[derive(Clone, Debug)]
pub struct Top {
    pub operands: Operands,
    order: SortOrder,
    pub(super) offset: usize,
    limit: usize,
}

impl Top {
    /// The input has `width` columns.
    pub fn new(width: usize, keys: Vec<SortKey>, offset: usize, limit: Option<usize>) -> Self {
        let mut operands = Operands::new(width);
        let order = keys.into_iter().map(|key| (operands.column_of(key.expr), key.order)).collect();
        Self { operands, order, offset, limit: limit.unwrap_or(usize::MAX) }
    }

    /// `rows` are whole partitions, which end at `ends`. The output has the input's columns.
    pub fn apply(&self, rows: &Batch, ends: &[usize]) -> Batch {
        let keys = NormalizedKeys::new(&self.order, &rows.columns, rows.rows);
        let (mut entries, mut kept) = (keys.entries(), Vec::new());
        for partition in ranges(ends) {
            let (_, rest) = split_least(&mut entries[partition], self.offset, &keys);
            kept.extend(split_least(rest, self.limit, &keys).0.iter().map(|entry| entry.1));
        }
        kept.sort_unstable();
        rows.with_columns(rows.columns[..self.operands.width].to_vec()).take(&kept)
    }
}

/// Splits the `count` least entries from the others.
fn split_least<'a>(
    entries: &'a mut [Entry],
    count: usize,
    keys: &NormalizedKeys,
) -> (&'a mut [Entry], &'a mut [Entry]) {
    if (1..entries.len()).contains(&count) {
        entries.select_nth_unstable_by(count, |left, right| keys.compare(left, right));
    }
    entries.split_at_mut(count.min(entries.len()))
}
