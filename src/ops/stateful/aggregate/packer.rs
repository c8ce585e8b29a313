//! Packs rows by hash into parts, for an aggregate whose groups are too many for a cache. This
//! radix partitioning lets a reducer aggregate one part at a time.

use std::sync::Arc;

use super::message::CombinerMessage;
use super::row_format::{PackedRows, RowFormat};
use super::spec::AggregateSpec;
use crate::data::{Block, prefetch};
use crate::ops::operator::Message;
use crate::ops::shared::keys::{Keyed, bucket};

/// All workers together have at most this many parts.
const PARTS: usize = 512;
const CHUNK_BYTES: usize = 32 << 10;
/// A chunk ends when it has less room than this, so that few rows make one grow.
const ROW_ROOM: usize = Block::PADDING + 256;

pub fn parts_per_worker(workers: usize) -> usize {
    (PARTS / workers.next_power_of_two()).max(1)
}

/// `parts` must be a power of two.
#[inline]
pub fn part_of(hash: u64, parts: usize) -> usize {
    bucket(hash) & (parts - 1)
}

pub struct Packer {
    spec: Arc<AggregateSpec>,
    workers: usize,
    /// Each part of each worker has one chunk that is being filled, with its number of rows.
    open: Vec<(Vec<u8>, usize)>,
    /// The open chunks have this format.
    format: Arc<RowFormat>,
}

impl Packer {
    /// The open chunks take this much memory.
    pub const BYTES: usize = PARTS * CHUNK_BYTES;

    pub fn new(spec: &Arc<AggregateSpec>, workers: usize) -> Self {
        let open = vec![Default::default(); workers * parts_per_worker(workers)];
        Self { spec: spec.clone(), workers, open, format: Arc::new(RowFormat::new(&spec.input)) }
    }

    pub fn push(&mut self, Keyed { batch, keys }: &Keyed, mut send: impl FnMut(usize, Message)) {
        let (spec, parts) = (self.spec.clone(), parts_per_worker(self.workers));
        let format = self.format.widened(batch);
        if format != *self.format {
            self.send_all(&mut send);
            self.format = Arc::new(format);
        }
        let writer = self.format.writer(batch, keys);
        for (row, (owner, &hash)) in
            spec.owners(keys, self.workers).iter().zip(&keys.hashes).enumerate()
        {
            let number = owner * parts + part_of(hash, parts);
            let (chunk, rows) = &mut self.open[number];
            if chunk.is_empty() {
                chunk.reserve_exact(CHUNK_BYTES);
            }
            // There are more chunks than the processor's own prefetcher can follow.
            prefetch(chunk, chunk.len() + 128);
            writer.write(row, chunk);
            *rows += 1;
            if chunk.len() > CHUNK_BYTES - ROW_ROOM {
                self.send_chunk(number, &mut send);
            }
        }
    }

    #[cold]
    fn send_chunk(&mut self, number: usize, mut send: impl FnMut(usize, Message)) {
        let (parts, (bytes, rows)) =
            (parts_per_worker(self.workers), std::mem::take(&mut self.open[number]));
        if rows > 0 {
            let rows = PackedRows { format: self.format.clone(), rows, bytes };
            send(number / parts, CombinerMessage::Packed(number % parts, rows).into());
        }
    }

    pub fn send_all(&mut self, mut send: impl FnMut(usize, Message)) {
        for number in 0..self.open.len() {
            let chunk = &mut self.open[number].0;
            chunk.shrink_to(chunk.len() + Block::PADDING);
            self.send_chunk(number, &mut send);
        }
    }
}
