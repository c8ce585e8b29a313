//! Counts the rows without a partner by key, and looks for each key on the other side.
//!
//! Keys are first partitioned into buckets by their loose hash, so that near misses meet in one
//! bucket, and each bucket's table is small.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::near_miss::{self, Misses};
use super::state::search::StoredRow;
use crate::data::{Micros, Type};

pub const BUCKETS: usize = 256;

/// Sums up some rows of one key.
#[derive(Clone, Copy, Debug)]
pub struct RowSummary {
    pub count: u64,
    /// The time of arrival and the position are those of the oldest row.
    pub arrived_at: Micros,
    pub position: u64,
}

impl RowSummary {
    #[inline]
    pub fn one(row: StoredRow) -> Self {
        Self { count: 1, arrived_at: row.arrived_at(), position: row.origin() }
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        (self.arrived_at, self.position) =
            (self.arrived_at, self.position).min((other.arrived_at, other.position));
    }

    fn rank(&self) -> (Micros, Reverse<u64>, u64) {
        (self.arrived_at, Reverse(self.count), self.position)
    }
}

/// The keys are stored end to end, to save an allocation for each.
#[derive(Clone, Default)]
struct KeyList {
    bytes: Vec<u8>,
    lens: Vec<u32>,
}

impl KeyList {
    fn ends_with(&self, key: &[u8]) -> bool {
        self.lens.last() == Some(&(key.len() as u32)) && self.bytes.ends_with(key)
    }

    fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.lens.push(key.len() as u32);
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lens.iter().filter_map(move |&len| rest.split_off(..len as usize))
    }
}

#[derive(Clone, Default)]
struct KeyBucket {
    keys: KeyList,
    rows: Vec<RowSummary>,
    others: KeyList,
}

/// Collects the keys that one thread has read.
pub struct UnmatchedKeys<'a> {
    types: &'a [Type],
    /// If this is set, keys whose loose hash is not in it are ignored.
    only: Option<&'a HashSet<u64>>,
    buckets: Vec<KeyBucket>,
    has_words: bool,
}

impl<'a> UnmatchedKeys<'a> {
    pub fn new(types: &'a [Type], only: Option<&'a HashSet<u64>>) -> Self {
        Self { types, only, buckets: vec![KeyBucket::default(); BUCKETS], has_words: false }
    }

    #[inline]
    fn bucket(&mut self, key: &[u8]) -> Option<&mut KeyBucket> {
        self.has_words = self.has_words || !near_miss::is_integer(key);
        let hash = near_miss::loose_hash(key, self.types);
        let counts = self.only.is_none_or(|only| only.contains(&hash));
        counts.then(|| &mut self.buckets[hash as usize % BUCKETS])
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], rows: RowSummary) {
        let Some(bucket) = self.bucket(key) else { return };
        match bucket.rows.last_mut() {
            Some(last) if bucket.keys.ends_with(key) => last.add(rows),
            _ => {
                bucket.keys.push(key);
                bucket.rows.push(rows);
            }
        }
    }

    /// Notes a key of the other side.
    #[inline]
    pub fn add_other(&mut self, key: &[u8]) {
        if let Some(bucket) = self.bucket(key).filter(|bucket| !bucket.others.ends_with(key)) {
            bucket.others.push(key);
        }
    }
}

pub struct Group {
    pub key: Vec<u8>,
    pub rows: RowSummary,
    /// The partner is the same key on the other side, or else a near miss.
    pub partner: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Tally {
    pub keys: u64,
    /// The groups are sorted by age, oldest first, and then by size, largest first.
    pub oldest: Vec<Group>,
    pub misses: Misses,
}

impl Tally {
    /// Tallies the given buckets of all `shares`, and keeps the `limit` oldest groups.
    pub fn new(
        shares: &[UnmatchedKeys],
        buckets: impl Iterator<Item = usize>,
        limit: usize,
    ) -> Self {
        let mut tally = Self::default();
        let Some(UnmatchedKeys { types, .. }) = shares.first() else { return tally };
        tally.misses.has_words = shares.iter().any(|share| share.has_words);
        let (mut groups, mut exact, mut loose) =
            (HashMap::<&[u8], RowSummary>::default(), HashSet::default(), HashMap::default());
        for index in buckets {
            for bucket in shares.iter().map(|share| &share.buckets[index]) {
                for (key, &rows) in bucket.keys.iter().zip(&bucket.rows) {
                    groups.entry(key).and_modify(|known| known.add(rows)).or_insert(rows);
                }
                for key in bucket.others.iter() {
                    exact.insert(key);
                    let first = loose.entry(near_miss::loose_hash(key, types)).or_insert(key);
                    *first = key.min(first);
                }
            }
            let bar = tally.oldest.get(limit.saturating_sub(1)).map(|last| last.rows.rank());
            let mut candidates = Vec::new();
            for (key, rows) in groups.drain() {
                let alike = loose.get(&near_miss::loose_hash(key, types)).copied();
                let partner = alike.map(|alike| if exact.contains(key) { key } else { alike });
                tally.count(key, rows, partner, types);
                if bar.is_none_or(|bar| rows.rank() < bar) {
                    candidates.push((key, rows, partner));
                }
            }
            candidates.sort_unstable_by_key(|(_, rows, _)| rows.rank());
            let group = |(key, rows, partner): (&[u8], RowSummary, Option<&[u8]>)| Group {
                key: key.into(),
                rows,
                partner: partner.map(Vec::from),
            };
            tally.add_groups(candidates.into_iter().take(limit).map(group), limit);
            exact.clear();
            loose.clear();
        }
        tally
    }

    fn count(&mut self, key: &[u8], rows: RowSummary, partner: Option<&[u8]>, types: &[Type]) {
        self.keys += 1;
        self.misses.rows_seen += rows.count;
        if let Some(other) = partner.filter(|&other| other != key) {
            self.misses.add([key, other], types, rows.count, rows.position);
        }
    }

    fn add_groups(&mut self, groups: impl IntoIterator<Item = Group>, limit: usize) {
        self.oldest.extend(groups);
        self.oldest.sort_by_key(|group| group.rows.rank());
        self.oldest.truncate(limit);
    }

    pub fn merge(mut self, other: Self, limit: usize) -> Self {
        self.keys += other.keys;
        self.misses.merge(other.misses);
        self.add_groups(other.oldest, limit);
        self
    }
}
