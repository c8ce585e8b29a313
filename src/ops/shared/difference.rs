//! Computes the net change between two versions of some rows of a table.
//!
//! A row is unchanged if it has the same position and the same cells in both versions.

use foldhash::HashSet;

use super::cells;
use super::state::Chunk;
use crate::data::{Batch, Change, keep};

/// Returns the rows that only `old` has, as retractions, and the rows that only `new` has. Each
/// batch stays a batch, even if nothing is left of it.
pub fn difference(mut old: Vec<Batch>, mut new: Vec<Batch>) -> [Vec<Batch>; 2] {
    old.iter_mut().for_each(|batch| batch.change = Change::Retract);
    if [&old, &new].iter().all(|batches| batches.iter().any(|batch| batch.rows > 0)) {
        let (before, after) = (packed(&old), packed(&new));
        drop_shared(&mut old, &before, &after);
        drop_shared(&mut new, &after, &before);
    }
    [old, new]
}

/// Packs each row's position and cells as one item.
fn packed(batches: &[Batch]) -> Chunk {
    let mut bytes = Vec::new();
    for batch in batches {
        for row in 0..batch.rows {
            Chunk::write_item(&mut bytes, |out| {
                batch.positions.iter().for_each(|words| out.extend(words[row].to_le_bytes()));
                batch.columns.iter().for_each(|column| cells::pack(out, column, row));
            });
        }
    }
    Chunk { bytes, lacks: Vec::new() }
}

fn drop_shared(batches: &mut [Batch], own: &Chunk, other: &Chunk) {
    let (other, mut own): (HashSet<&[u8]>, _) = (other.items().collect(), own.items());
    for batch in batches {
        let is_shared =
            Vec::from_iter(own.by_ref().take(batch.rows).map(|row| other.contains(row)));
        *batch = batch.take(&keep(0..batch.rows as u32, |row| !is_shared[row]));
    }
}
