//! A Bloom filter with one hash, which a table gets once lookups have kept missing it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A byte for each of a table's slots, so that it stays in a cache where those would not.
#[derive(Debug)]
pub struct Bits {
    bytes: Vec<u8>,
    /// A tag's top bits choose one.
    shift: u32,
}

impl Bits {
    fn new(slots: &[u64]) -> Self {
        let shift = 32u32.saturating_sub((8 * slots.len()).ilog2());
        let mut bytes = vec![0; slots.len()];
        for &slot in slots {
            let bit = (slot >> 32 >> shift) as usize;
            bytes[bit / 8] |= u8::from(slot != 0) << (bit % 8);
        }
        Self { bytes, shift }
    }

    #[inline(always)]
    pub fn may_have(&self, hash: u64) -> bool {
        let bit = (hash >> 32 >> self.shift) as usize;
        self.bytes[bit / 8] >> (bit % 8) & 1 == 1
    }
}

#[derive(Debug, Default)]
pub struct BloomFilter {
    /// Since the table last got a key.
    misses: AtomicUsize,
    bits: OnceLock<Bits>,
}

impl BloomFilter {
    pub fn bits(&self) -> Option<&Bits> {
        self.bits.get()
    }

    /// Makes the bits when the misses have cost more than that will.
    pub fn note_misses(&self, misses: usize, slots: &[u64]) {
        if self.misses.fetch_add(misses, Relaxed) > slots.len() {
            self.bits.get_or_init(|| Bits::new(slots));
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if *self.misses.get_mut() > 0 {
            *self = Self::default();
        }
    }
}
