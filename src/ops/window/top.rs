//! Keeps a range of each partition's rows in some order, as `LIMIT` and `OFFSET` do. The rows are
//! selected and not sorted, which takes linear time.

use foldhash::HashMap;

use super::sorted::{Entry, NormalizedKeys, SortOrder, ranges};
use super::windows::Operands;
use crate::data::Batch;
use crate::ops::expr::SortKey;
use crate::ops::shared::keys::Keyed;

#[derive(Clone, Debug)]
pub struct Top {
    pub operands: Operands,
    order: SortOrder,
    pub(super) offset: usize,
    limit: usize,
    /// No row of the input is ever taken back.
    pub reads_stream: bool,
}

impl Top {
    /// The input has `width` columns.
    pub fn new(width: usize, keys: Vec<SortKey>, offset: usize, limit: Option<usize>) -> Self {
        let mut operands = Operands::new(width);
        let order = keys.into_iter().map(|key| (operands.column_of(key.expr), key.order)).collect();
        Self { operands, order, offset, limit: limit.unwrap_or(usize::MAX), reads_stream: false }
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

    /// A row of a stream that is not among the first of its batch can never be among the first of
    /// its partition. Returns `None` if dropping such rows would not halve the batch.
    pub fn candidates(&self, rows: &Keyed) -> Option<Vec<u32>> {
        let (batch, most) = (&rows.batch, self.offset.saturating_add(self.limit));
        let mut partitions: HashMap<Option<&[u8]>, Vec<u32>> = HashMap::default();
        for (key, row) in rows.keys.text.iter().zip(0..) {
            partitions.entry(key).or_default().push(row);
            if !self.reads_stream || partitions.len().saturating_mul(most) > batch.rows / 2 {
                return None;
            }
        }
        let keys = NormalizedKeys::with_positions(&self.order, batch);
        let (entries, mut kept) = (keys.entries(), Vec::new());
        for partition in partitions.values() {
            let mut own = Vec::from_iter(partition.iter().map(|&row| entries[row as usize]));
            kept.extend(split_least(&mut own, most, &keys).0.iter().map(|entry| entry.1));
        }
        kept.sort_unstable();
        Some(kept)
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
