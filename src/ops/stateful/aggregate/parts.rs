//! Aggregates packed rows in a `run`, in hash partitions that each fit in the cache.
//!
//! Rows are buffered by part and added many at a time, so that a part's table is seldom fetched
//! from memory. Most tables are built only at the end, one at a time, just before their groups are
//! emitted.

use std::sync::Arc;

use super::groups::{Groups, numbers};
use super::message::PackedRows;
use super::packer::{part_of, parts_per_worker};
use super::spec::AggregateSpec;
use crate::data::prefetch;
use crate::ops::operator::OpError;
use crate::ops::shared::state::Chunk;

struct Part {
    groups: Groups,
    buffered: Vec<Chunk>,
    buffered_bytes: usize,
    /// These groups of `Parts::others` belong to this part.
    others: Vec<u32>,
}

impl Part {
    fn footprint(&self) -> usize {
        self.groups.footprint() + self.buffered_bytes
    }

    fn drain_buffer(&mut self, spec: &AggregateSpec) -> Result<(), OpError> {
        self.buffered_bytes = 0;
        for chunk in self.buffered.drain(..) {
            // Each row is found by the length of the one before, so without prefetching the cache
            // misses could not overlap.
            (0..chunk.bytes.len()).step_by(64).for_each(|at| prefetch(&chunk.bytes, at));
            self.groups.add(&spec.input.read_chunk(chunk))?;
        }
        Ok(())
    }
}

pub struct Parts {
    spec: Arc<AggregateSpec>,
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
        Self { spec: spec.clone(), parts, footprint: 0, others: Groups::new(spec), last_size: 0 }
    }

    pub fn footprint(&self) -> usize {
        self.footprint
    }

    /// The first part buffers no rows, so its size shows how large a part's table gets. Each other
    /// part may buffer that many bytes.
    pub fn add(&mut self, PackedRows { part, chunk, .. }: PackedRows) -> Result<(), OpError> {
        let most = if part == 0 { 0 } else { self.parts[0].footprint() };
        let part = &mut self.parts[part];
        let before = part.footprint();
        part.buffered_bytes += chunk.bytes.capacity();
        part.buffered.push(chunk);
        if part.buffered_bytes > most {
            part.drain_buffer(&self.spec)?;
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
        part.drain_buffer(&self.spec)?;
        self.last_size = part.groups.live();
        Ok(Some(part.groups))
    }
}
