//! Stores the distinct values of one group of a `count(DISTINCT)`.
//!
//! Consecutive rows belong to different groups, so an insert into a hash set would miss the cache. A
//! value is therefore only appended to a list. The set is *settled* now and then, which drops the
//! duplicates with the list in the cache. That takes a constant time for each value on average, and
//! keeps the list within a few times the number of distinct values.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};

use super::value_index::ValueIndex;
use crate::data::Span;
use crate::ops::shared::cells;

/// A set with at most this many values is quicker to index anew than to keep an index for.
const SMALL: usize = 32;
/// A set beyond either of these sizes keeps its index, so that the memory budget counts it.
const LARGE: usize = 32 << 10;
const LARGE_BYTES: usize = 1 << 20;

/// The number and the size of the values that a set has on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        (self.count, self.bytes) = (self.count + other.count, self.bytes + other.bytes);
    }
}

#[derive(Default)]
pub struct DistinctSet {
    /// The list has `len` packed cells. The first `distinct` all differ, and end at `settled_bytes`.
    values: Vec<u8>,
    len: usize,
    distinct: usize,
    settled_bytes: usize,
    /// The index covers the settled values. A set that hardly grows keeps it, since each new index
    /// would cost more than the values that came since the last.
    index: Option<Box<ValueIndex>>,
    /// These further values were spilled to disk and counted there.
    pub spilled: Tally,
}

impl DistinctSet {
    pub fn insert(&mut self, value: &[u8]) {
        cells::pack_bytes(&mut self.values, value);
        self.note_added(1);
    }

    /// Inserts a cell of a padded block, whatever its style.
    #[inline(always)]
    pub fn insert_cell(&mut self, block: &[u8], span: Span) {
        cells::pack_text(&mut self.values, block, Span::new(span.start(), span.len()));
        self.note_added(1);
    }

    #[inline(always)]
    fn note_added(&mut self, count: usize) {
        self.len += count;
        let allowed =
            if self.index.is_some() { self.distinct.min(LARGE) } else { 3 * self.distinct };
        if self.len > self.distinct + allowed + SMALL {
            self.settle();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.len == 0 {
            (self.distinct, self.settled_bytes) = (other.distinct, other.settled_bytes);
        }
        // Lists of few different sizes reuse each other's memory.
        if self.len > 0 {
            let bytes = self.values.len() + other.values.len();
            self.values.reserve_exact(bytes.next_power_of_two() - self.values.len());
        }
        self.values.extend_from_slice(&other.values);
        self.spilled += other.spilled;
        self.note_added(other.len);
    }

    /// Drops the duplicates.
    #[inline(never)]
    pub fn settle(&mut self) {
        if self.len > self.distinct.max(1) {
            let more = self.values[self.settled_bytes..].to_vec();
            self.values.truncate(self.settled_bytes);
            let index = self.index.take().filter(|index| index.has_room(self.len));
            let mut index = index.unwrap_or_else(|| ValueIndex::new(&self.values, self.len).into());
            let added = index.extend(&mut self.values, &more);
            self.len = self.distinct + added;
            let is_large = self.len > LARGE || self.values.len() > LARGE_BYTES;
            let hardly_grows = self.len > SMALL && added <= self.distinct / 8;
            self.index = (is_large || hardly_grows).then_some(index);
        }
        (self.distinct, self.settled_bytes) = (self.len, self.values.len());
    }

    /// Gives the number of distinct values in memory, and their cells.
    fn settled(&self) -> (usize, Cow<'_, [u8]>) {
        if self.len <= self.distinct.max(1) {
            return (self.len, Cow::Borrowed(&self.values));
        }
        let mut copy = Self { values: self.values.clone(), index: None, ..*self };
        copy.settle();
        (copy.len, Cow::Owned(copy.values))
    }

    pub fn count(&self) -> u64 {
        self.settled().0 as u64 + self.spilled.count
    }

    /// Removes the values that are in memory, and hands each to `take` at least once.
    pub fn drain(&mut self, take: impl FnMut(&[u8])) {
        let old = std::mem::replace(self, Self { spilled: self.spilled, ..Self::default() });
        each_value(&old.values).for_each(take);
    }

    /// Gives the size of the values in memory, with any duplicates.
    pub fn value_bytes(&self) -> usize {
        self.values.len()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.values.capacity() + self.index.as_ref().map_or(0, |index| index.heap_bytes())
    }
}

fn each_value(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let value;
        (value, packed) = (!packed.is_empty()).then(|| cells::split(packed))?;
        Some(value)
    })
}

/// The values are followed by an unused number, because released checkpoints have one there.
impl Serialize for DistinctSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Values<'a>(usize, &'a [u8]);

        impl Serialize for Values<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut values = each_value(self.1);
                serializer
                    .collect_seq((0..self.0).map(|_| Bytes::new(values.next().unwrap_or(&[]))))
            }
        }

        let (count, packed) = self.settled();
        (Values(count, &packed), 0_usize).serialize(serializer)
    }
}

impl<'a> Deserialize<'a> for DistinctSet {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let (stored, _): (Vec<ByteBuf>, usize) = Deserialize::deserialize(deserializer)?;
        let mut values = Vec::with_capacity(stored.iter().map(|value| 1 + value.len()).sum());
        stored.iter().for_each(|value| cells::pack_bytes(&mut values, value));
        // A stored set has no duplicates.
        let (len, settled_bytes) = (stored.len(), values.len());
        Ok(Self { values, len, distinct: len, settled_bytes, ..Self::default() })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::data::codec;

    #[test]
    fn it_holds_what_a_plain_set_does() {
        for seed in 0..54 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut seen, mut model) = (DistinctSet::default(), BTreeSet::new());
            let longest = [3, 12, 20, 300][rng.usize(..4)];
            for _ in 0..5 {
                let mut part = DistinctSet::default();
                let most = 1 << rng.u64(..=seed % 18);
                for _ in 0..rng.usize(..most) / (1 + longest / 20) {
                    let mut value = vec![0; rng.usize(..longest)];
                    value.iter_mut().rev().take(18).for_each(|byte| *byte = rng.u8(..2));
                    if rng.u8(..4) == 0 { &mut seen } else { &mut part }.insert(&value);
                    model.insert(value);
                }
                seen.merge(&part);
                if rng.bool() {
                    seen.settle();
                }
                assert_eq!(seen.count(), model.len() as u64, "seed {seed}");
                assert!(seen.len <= 4 * model.len() + SMALL);
            }
            let bytes = codec::encode(&seen);
            let (listed, _): (Vec<Vec<u8>>, usize) = codec::decode(&mut &bytes[..]).unwrap();
            assert_eq!(listed.len(), model.len());
            for mut seen in [codec::decode(&mut &bytes[..]).unwrap(), seen] {
                let mut values = BTreeSet::new();
                DistinctSet::drain(&mut seen, |value| _ = values.insert(value.to_vec()));
                assert!(values == model && seen.count() == 0);
            }
        }
    }

    #[test]
    fn a_set_that_gets_a_few_values_at_a_time_keeps_its_index() {
        let mut seen = DistinctSet::default();
        for value in 0..5000_u32 {
            seen.insert(&value.to_le_bytes());
            if value > 1000 {
                seen.settle();
            }
            assert!(value <= 1002 || seen.index.is_some());
        }
        assert_eq!(seen.count(), 5000);
    }
}
