//! Sorts the rows of each partition by normalized keys, and finds the peers: the rows whose keys are
//! equal. A *place* is a row's index in that order, and counts on from one partition to the next.

use std::ops::Range;

use crate::data::{Batch, Column, Positions};
use crate::ops::expr::{Order, write_position};

/// Each key is the index of a column, with its direction.
pub type SortOrder = Vec<(usize, Order)>;

/// Gives the rows of each partition, given where each ends.
pub fn ranges(ends: &[usize]) -> impl Iterator<Item = Range<usize>> {
    [&0].into_iter().chain(ends).zip(ends).map(|(&start, &end)| start..end)
}

pub struct NormalizedKeys {
    bytes: Vec<u8>,
    /// Row `i` has the bytes from entry `i` to the next.
    offsets: Vec<usize>,
}

/// A row is paired with the first bytes of its key, which decide most comparisons.
pub type Entry = (u64, u32);

impl NormalizedKeys {
    pub fn new(order: &[(usize, Order)], columns: &[Column], rows: usize) -> Self {
        Self::write(order, columns, &[], rows)
    }

    /// Positions break ties, so the rows may be in any order.
    pub fn with_positions(order: &[(usize, Order)], batch: &Batch) -> Self {
        Self::write(order, &batch.columns, &batch.positions, batch.rows)
    }

    fn write(
        order: &[(usize, Order)],
        columns: &[Column],
        positions: &[Positions],
        rows: usize,
    ) -> Self {
        let (mut bytes, mut offsets) = (Vec::new(), Vec::with_capacity(rows + 1));
        for row in 0..rows {
            offsets.push(bytes.len());
            order
                .iter()
                .for_each(|(column, order)| order.write(&columns[*column], row, &mut bytes));
            write_position(positions, row, &mut bytes);
        }
        offsets.push(bytes.len());
        Self { bytes, offsets }
    }

    #[inline]
    pub fn get(&self, row: u32) -> &[u8] {
        &self.bytes[self.offsets[row as usize]..self.offsets[row as usize + 1]]
    }

    pub fn entries(&self) -> Vec<Entry> {
        let entry = |row| {
            let (key, mut prefix) = (self.get(row), [0; 8]);
            prefix.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
            (u64::from_be_bytes(prefix), row)
        };
        (0..self.offsets.len() as u32 - 1).map(entry).collect()
    }

    #[inline]
    pub fn compare(&self, left: &Entry, right: &Entry) -> std::cmp::Ordering {
        let rest = || (self.get(left.1), left.1).cmp(&(self.get(right.1), right.1));
        left.0.cmp(&right.0).then_with(rest)
    }
}

pub struct SortedRows {
    pub keys: NormalizedKeys,
    /// Each place has its row here, and each row has its place in `places`.
    pub rows: Vec<u32>,
    pub places: Vec<u32>,
    pub partitions: Vec<Range<usize>>,
    /// Each place has the number of its group of peers.
    pub peer_groups: Vec<u32>,
    /// Each group of peers has its first place here. A last entry has the number of rows.
    pub peer_starts: Vec<u32>,
}

impl SortedRows {
    pub fn new(order: &SortOrder, columns: &[Column], ends: &[usize]) -> Self {
        let count = ends.last().copied().unwrap_or(0);
        let keys = NormalizedKeys::new(order, columns, count);
        let (mut entries, partitions) = (keys.entries(), Vec::from_iter(ranges(ends)));
        let (mut peer_groups, mut peer_starts) = (Vec::with_capacity(count), Vec::new());
        for partition in &partitions {
            let entries = &mut entries[partition.clone()];
            entries.sort_unstable_by(|left, right| keys.compare(left, right));
            for peers in entries.chunk_by(|a, b| a.0 == b.0 && keys.get(a.1) == keys.get(b.1)) {
                let group = peer_starts.len() as u32;
                peer_starts.push(peer_groups.len() as u32);
                peer_groups.extend(peers.iter().map(|_| group));
            }
        }
        peer_starts.push(count as u32);
        let (rows, mut places) = (Vec::from_iter(entries.iter().map(|it| it.1)), vec![0; count]);
        rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        Self { keys, rows, places, partitions, peer_groups, peer_starts }
    }

    /// Calls `visit` with each place in turn, and with the places of its partition.
    pub fn map<T>(&self, mut visit: impl FnMut(usize, &Range<usize>) -> T) -> Vec<T> {
        let mut results = Vec::with_capacity(self.rows.len());
        for partition in &self.partitions {
            results.extend(partition.clone().map(|place| visit(place, partition)));
        }
        results
    }

    pub fn peers(&self, place: usize) -> Range<usize> {
        let group = self.peer_groups[place] as usize;
        self.peer_starts[group] as usize..self.peer_starts[group + 1] as usize
    }
}
