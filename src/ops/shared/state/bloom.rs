//! A Bloom filter with one hash, which a table gets once lookups have kept missing it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The filter has one byte for each of the table's slots, so it fits in a cache that the slots do
/// not.
#[derive(Debug)]
pub struct Bits {
    bytes: Vec<u8>,
    /// The top bits of a slot's tag choose its bit.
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
    /// The misses are counted from the table's last change.
    misses: AtomicUsize,
    bits: OnceLock<Bits>,
}

impl BloomFilter {
    pub fn bits(&self) -> Option<&Bits> {
        self.bits.get()
    }

    /// Builds the filter once the misses have cost more than building it will.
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
