//! Groups too many for a cache, in a `run`: they are split by hash into parts that fit one.
//!
//! Rows wait by part and are added many at a time, so that a part is fetched from memory seldom. Most
//! parts are only made at the end, one at a time, just before their groups are emitted.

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
    waiting: Vec<Chunk>,
    waiting_bytes: usize,
    /// Its share of the groups that were made apart from the parts.
    others: Vec<u32>,
}

impl Part {
    fn footprint(&self) -> usize {
        self.groups.footprint() + self.waiting_bytes
    }

    fn catch_up(&mut self, spec: &AggregateSpec) -> Result<(), OpError> {
        self.waiting_bytes = 0;
        for chunk in self.waiting.drain(..) {
            // Its rows are found by their lengths, which would make one cache miss wait for another.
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
    /// The groups of the last part that was taken out. The next is likely to have as many.
    last_size: usize,
}

impl Parts {
    pub fn new(spec: &Arc<AggregateSpec>, workers: usize) -> Self {
        let part = |_| Part {
            groups: Groups::new(spec),
            waiting: Vec::new(),
            waiting_bytes: 0,
            others: Vec::new(),
        };
        let parts = (0..parts_per_worker(workers)).map(part).collect();
        Self { spec: spec.clone(), parts, footprint: 0, others: Groups::new(spec), last_size: 0 }
    }

    pub fn footprint(&self) -> usize {
        self.footprint
    }

    /// The first part keeps no rows waiting. It shows what each would take if it kept none, and the
    /// rows of each may take that much.
    pub fn add(&mut self, PackedRows { part, chunk, .. }: PackedRows) -> Result<(), OpError> {
        let most = if part == 0 { 0 } else { self.parts[0].footprint() };
        let part = &mut self.parts[part];
        let before = part.footprint();
        part.waiting_bytes += chunk.bytes.capacity();
        part.waiting.push(chunk);
        if part.waiting_bytes > most {
            part.catch_up(&self.spec)?;
        }
        self.footprint = (self.footprint + part.footprint()).saturating_sub(before);
        Ok(())
    }

    /// Ends the input, with the groups of whatever did not come packed.
    pub fn close(&mut self, others: Groups) {
        let count = self.parts.len();
        for some in others.batches(&numbers(0, others.numbered())) {
            for (&group, hash) in some.iter().zip(others.keys(some).hashes) {
                self.parts[part_of(hash, count)].others.push(group);
            }
        }
        self.others = others;
    }

    /// Takes out the whole of one part.
    pub fn pop(&mut self) -> Result<Option<Groups>, OpError> {
        let Some(mut part) = self.parts.pop() else { return Ok(None) };
        part.groups.reserve(self.last_size.saturating_sub(part.groups.live()));
        for some in self.others.batches(&part.others) {
            part.groups.merge(&self.others.partials(some), &numbers(0, some.len()), 0)?;
        }
        part.catch_up(&self.spec)?;
        self.last_size = part.groups.live();
        Ok(Some(part.groups))
    }
}
