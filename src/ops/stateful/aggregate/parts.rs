//! Aggregates packed rows in a `run`, in hash partitions that each fit in the cache.
//!
//! Rows are buffered by part and added many at a time, so that a part's table is seldom fetched
//! from memory. Most tables are built only at the end, one at a time, just before their groups are
//! emitted.

use std::sync::Arc;

use super::groups::{Groups, numbers};
use super::packer::{part_of, parts_per_worker};
use super::row_format::PackedRows;
use super::spec::AggregateSpec;
use crate::ops::operator::OpError;

struct Part {
    groups: Groups,
    buffered: Vec<PackedRows>,
    buffered_bytes: usize,
    /// These groups of `Parts::others` belong to this part.
    others: Vec<u32>,
}

impl Part {
    fn footprint(&self) -> usize {
        self.groups.footprint() + self.buffered_bytes
    }

    fn drain_buffer(&mut self) -> Result<(), OpError> {
        self.buffered_bytes = 0;
        self.buffered.drain(..).try_for_each(|rows| self.groups.add(&rows.unpack()))
    }
}

pub struct Parts {
    parts: Vec<Part>,
    footprint: usize,
    others: Groups,
    /// The last part that was taken out had this many groups. The next is likely to have as many.
    last_size: usize,
}

impl Parts {
    pub fn new(spec: &Arc<AggregateSpec>, workers: usize) -> Self {
        let part = |_| Part {
            groups: Groups::new(spec),
            buffered: Vec::new(),
            buffered_bytes: 0,
            others: Vec::new(),
        };
        let parts = (0..parts_per_worker(workers)).map(part).collect();
        Self { parts, footprint: 0, others: Groups::new(spec), last_size: 0 }
    }

    pub fn footprint(&self) -> usize {
        self.footprint
    }

    /// The first part buffers no rows, so its size shows how large a part's table gets. Each other
    /// part may buffer that many bytes.
    pub fn add(&mut self, part: usize, rows: PackedRows) -> Result<(), OpError> {
        let most = if part == 0 { 0 } else { self.parts[0].footprint() };
        let part = &mut self.parts[part];
        let before = part.footprint();
        part.buffered_bytes += rows.bytes.capacity();
        part.buffered.push(rows);
        if part.buffered_bytes > most {
            part.drain_buffer()?;
        }
        self.footprint = (self.footprint + part.footprint()).saturating_sub(before);
        Ok(())
    }

    /// Ends the input. `others` has the groups of the input that did not come packed.
    pub fn close(&mut self, others: Groups) {
        let count = self.parts.len();
        for some in others.batches(&numbers(0, others.numbered())) {
            for (&group, hash) in some.iter().zip(others.keys(some).hashes) {
                self.parts[part_of(hash, count)].others.push(group);
            }
        }
        self.others = others;
    }

    /// Takes out one part, with all of its input aggregated.
    pub fn pop(&mut self) -> Result<Option<Groups>, OpError> {
        let Some(mut part) = self.parts.pop() else { return Ok(None) };
        part.groups.reserve(self.last_size.saturating_sub(part.groups.live()));
        for some in self.others.batches(&part.others) {
            part.groups.merge(&self.others.partials(some), &numbers(0, some.len()), 0)?;
        }
        part.drain_buffer()?;
        self.last_size = part.groups.live();
        Ok(Some(part.groups))
    }
}
