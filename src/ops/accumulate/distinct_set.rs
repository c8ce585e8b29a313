//! Stores the distinct values of one group of a `count(DISTINCT)`. Short values are packed into
//! integers and inserted in bulk, which saves allocations and cache misses.

use foldhash::HashSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ordered::{Bytes, heap_size};

/// A set with fewer values than this inserts each value at once, without buffering.
const SMALL: usize = 64;
/// This limit on the buffer bounds the work of a count.
const MOST_RECENT: usize = 4096;

/// A short value has up to 15 bytes, and its length in the last byte.
type ShortValue = u128;

fn shorten(value: &[u8]) -> Option<ShortValue> {
    let bytes = match (value.first_chunk().zip(value.last_chunk()), value.len()) {
        (_, 16..) => return None,
        (Some((&first, &last)), len) => {
            let [first, last] =
                [first, last].map(|word| ShortValue::from(u64::from_le_bytes(word)));
            first | last << (8 * (len - 8))
        }
        _ => value.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte)).into(),
    };
    Some(bytes | (value.len() as ShortValue) << 120)
}

fn lengthen(short: ShortValue) -> Bytes {
    Bytes::from_slice(&short.to_le_bytes()[..(short >> 120) as usize])
}

#[derive(Default)]
pub struct DistinctSet {
    short: HashSet<ShortValue>,
    /// These values wait to be inserted into `short`. Consecutive rows belong to different groups,
    /// so one insert at a time would miss the cache.
    recent: Vec<ShortValue>,
    long: Option<Box<LongValues>>,
    /// This many further values were spilled to disk and counted there.
    pub spilled_count: u64,
}

#[derive(Default)]
struct LongValues {
    values: HashSet<Bytes>,
    heap_bytes: usize,
}

impl DistinctSet {
    #[inline]
    pub fn insert(&mut self, value: &[u8]) {
        match shorten(value) {
            Some(short) if self.short.len() < SMALL => _ = self.short.insert(short),
            Some(short) => {
                self.recent.push(short);
                if self.recent.len() >= MOST_RECENT.min(4 * self.short.len()) {
                    self.short.extend(self.recent.drain(..));
                }
            }
            None => {
                let long = self.long.get_or_insert_default();
                if !long.values.contains(value) {
                    let value = Bytes::from_slice(value);
                    long.heap_bytes += heap_size(&value);
                    long.values.insert(value);
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.short.is_empty() {
            self.short.clone_from(&other.short);
            self.recent.clone_from(&other.recent);
        } else {
            self.short.reserve((other.short.len() + other.recent.len() + self.recent.len()) / 2);
            self.short.extend(&other.short);
            self.short.extend(&other.recent);
            self.short.extend(std::mem::take(&mut self.recent));
        }
        other.longs().for_each(|value| self.insert(value));
        self.spilled_count += other.spilled_count;
    }

    fn longs(&self) -> impl Iterator<Item = &Bytes> {
        self.long.iter().flat_map(|long| &long.values)
    }

    /// Returns the buffered values that the set does not have yet.
    fn new_values(&self) -> HashSet<ShortValue> {
        self.recent.iter().copied().filter(|value| !self.short.contains(value)).collect()
    }

    pub fn count(&self) -> u64 {
        let long = self.long.as_ref().map_or(0, |long| long.values.len());
        (self.short.len() + self.new_values().len() + long) as u64 + self.spilled_count
    }

    /// Removes the values that are in memory, and returns each of them once.
    pub fn drain(&mut self) -> impl Iterator<Item = Bytes> + use<> {
        let new_values = self.new_values();
        let Self { short, long, .. } =
            std::mem::replace(self, Self { spilled_count: self.spilled_count, ..Self::default() });
        let long = long.into_iter().flat_map(|long| long.values);
        short.into_iter().chain(new_values).map(lengthen).chain(long)
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let long =
            |long: &LongValues| long.values.capacity() * (size_of::<Bytes>() + 4) + long.heap_bytes;
        self.short.capacity() * (size_of::<ShortValue>() + 4)
            + self.recent.capacity() * size_of::<ShortValue>()
            + self.long.as_deref().map_or(0, long)
    }
}

/// The values are followed by an unused number, because released checkpoints have one there.
impl Serialize for DistinctSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let short = self.short.iter().copied().chain(self.new_values()).map(lengthen);
        let values: Vec<Bytes> = short.chain(self.longs().cloned()).collect();
        (values, 0_usize).serialize(serializer)
    }
}

impl<'a> Deserialize<'a> for DistinctSet {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let (values, _): (Vec<Bytes>, usize) = Deserialize::deserialize(deserializer)?;
        let mut seen = Self::default();
        values.iter().for_each(|value| seen.insert(value));
        Ok(seen)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::data::codec;

    #[test]
    fn it_holds_what_a_plain_set_does() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut seen, mut model) = (DistinctSet::default(), BTreeSet::new());
            for _ in 0..3 {
                let mut part = DistinctSet::default();
                for _ in 0..rng.usize(..1 << (seed % 14)) {
                    let value: Vec<u8> = (0..rng.usize(..19)).map(|_| rng.u8(..2)).collect();
                    if rng.u8(..4) == 0 { &mut seen } else { &mut part }.insert(&value);
                    model.insert(value);
                }
                seen.merge(&part);
                assert_eq!(seen.count(), model.len() as u64);
            }
            let mut bytes = Vec::new();
            codec::encode_into(&seen, &mut bytes);
            for mut seen in [codec::decode(&mut &bytes[..]).unwrap(), seen] {
                let mut values: Vec<_> =
                    DistinctSet::drain(&mut seen).map(Bytes::into_vec).collect();
                values.sort();
                assert!(values.iter().eq(&model));
            }
        }
    }
}
