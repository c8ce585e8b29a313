//! The left rows that have come, and have yet to be probed.
//!
//! Where one source feeds both sides of a join, all of its left rows wait here until the right side is
//! built. A batch keeps the whole text of its file's piece alive, so a long queue copies the cells out.

use std::collections::VecDeque;

use crate::data::{Batch, Column};
use crate::ops::shared::keys::{Keyed, Keys};

/// A queue that holds no more than this is about to be drained, and not worth a copy.
const SHORT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct ProbeQueue {
    batches: VecDeque<Keyed>,
    bytes: usize,
}

impl ProbeQueue {
    pub fn push(&mut self, rows: Keyed) {
        let rows = if self.bytes > SHORT_BYTES { compacted(rows) } else { rows };
        self.bytes += rows.weight();
        self.batches.push_back(rows);
    }

    pub fn pop(&mut self) -> Option<Keyed> {
        self.batches.pop_front().inspect(|rows| self.bytes -= rows.weight())
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn footprint(&self) -> usize {
        self.bytes
    }
}

/// The rows lose their raw records, as those do that a join stores or spills.
fn compacted(Keyed { batch, keys }: Keyed) -> Keyed {
    let key = keys.text.compacted();
    let compact = |column| match column {
        Column::Text(text) if text.is_same(&keys.text) => Column::Text(key.clone()),
        Column::Text(text) => Column::Text(text.compacted()),
        other => other,
    };
    let columns = batch.columns.into_iter().map(compact).collect();
    Keyed { batch: Batch { columns, raw: None, ..batch }, keys: Keys { text: key, ..keys } }
}
