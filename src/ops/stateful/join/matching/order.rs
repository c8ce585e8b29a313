//! Orders a key's right rows, for the matches that pick one of them. Each key is sorted at most
//! once in an epoch, when a left row first needs it.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::shard::Shard;
use crate::data::{Decimal, Timestamp, prefetch};
use crate::ops::shared::cells::{self, Packed};
use crate::ops::shared::state::{HashTable, Hit, Ref, Store};

/// Keeps each key's rows sorted by position.
#[derive(Default)]
pub struct ByPosition {
    runs: HashMap<Hit, Range<usize>>,
    rows: Vec<Ref>,
}

impl ByPosition {
    /// Prefetches the first rows of each key that is sorted already. Returns the heads of the other
    /// keys.
    pub fn prefetch(&self, shards: &[Arc<Shard>], heads: &[Hit]) -> Vec<Hit> {
        let start = |head| {
            self.runs.get(head).map(|run| run.start).inspect(|&start| prefetch(&self.rows, start))
        };
        let starts: Vec<Option<usize>> = heads.iter().map(start).collect();
        let mut unknown = Vec::new();
        for (head, start) in heads.iter().zip(starts) {
            let store = &shards[head.shard as usize].rows;
            match start {
                Some(start) => {
                    self.rows[start..].iter().take(2).for_each(|&at| store.prefetch_with_mark(at))
                }
                None => unknown.push(*head),
            }
        }
        unknown
    }

    /// Returns a key's range within the sorted rows. A caller may cut used rows off the range's
    /// front.
    pub fn run(&mut self, store: &Store, head: Hit) -> (&mut Range<usize>, &[Ref]) {
        let run = self.runs.entry(head).or_insert_with(|| {
            let start = self.rows.len();
            self.rows.extend(store.table().chain(head.at, HashTable::FIRST));
            store.sort_by_position(&mut self.rows[start..]);
            start..self.rows.len()
        });
        (run, &self.rows)
    }
}

/// An as-of join can order its rows by a value of this type.
pub trait AsofTime: Packed + Ord {
    fn since(self, earlier: Self) -> Option<Decimal>;
}

impl AsofTime for Timestamp {
    fn since(self, earlier: Self) -> Option<Decimal> {
        self.0.checked_sub(earlier.0).map(Decimal::from)
    }
}

impl AsofTime for Decimal {
    fn since(self, earlier: Self) -> Option<Decimal> {
        self.checked_sub(earlier)
    }
}

/// Keeps each key's rows sorted by time, and then by position.
pub struct ByTime<T> {
    runs: HashMap<Hit, Range<usize>>,
    /// The times are stored apart from their rows, so that a search touches less memory.
    times: Vec<T>,
    rows: Vec<Ref>,
}

impl<T> Default for ByTime<T> {
    fn default() -> Self {
        Self { runs: HashMap::default(), times: Vec::new(), rows: Vec::new() }
    }
}

/// One left row's search among its key's times.
pub struct TimeSearch<T> {
    time: T,
    run: Range<usize>,
    /// The answer is the last of `start..start + len` that is not after `time`, if there is one.
    start: usize,
    len: usize,
}

impl<T: AsofTime> ByTime<T> {
    /// Starts a search, or returns `None` if the key has no row with a time.
    #[inline]
    pub fn begin(&mut self, store: &Store, head: Hit, time: T) -> Option<TimeSearch<T>> {
        let run = self.runs.get(&head).cloned().unwrap_or_else(|| self.sort(store, head));
        prefetch(&self.times, run.start + run.len() / 2);
        (!run.is_empty()).then(|| TimeSearch { time, start: run.start, len: run.len(), run })
    }

    fn sort(&mut self, store: &Store, head: Hit) -> Range<usize> {
        let timed = |at: Ref| {
            let time = cells::split(store.table().key_and_rest(at).1).0;
            (!time.is_empty()).then(|| (T::unpack(time), at))
        };
        let mut rows: Vec<(T, Ref)> =
            store.table().chain(head.at, HashTable::FIRST).filter_map(timed).collect();
        rows.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| store.position(a.1).cmp(store.position(b.1)))
        });
        let run = self.rows.len()..self.rows.len() + rows.len();
        self.times.extend(rows.iter().map(|row| row.0));
        self.rows.extend(rows.iter().map(|row| row.1));
        self.runs.insert(head, run.clone());
        run
    }

    /// Each step of a binary search is a cache miss, so many searches take their steps together.
    pub fn narrow(&self, searches: &mut [Option<TimeSearch<T>>]) {
        let mut longest = searches.iter().flatten().map(|search| search.len).max().unwrap_or(0);
        while longest > 1 {
            for TimeSearch { time, start, len, .. } in searches.iter_mut().flatten() {
                let middle = *start + *len / 2;
                *start = select_unpredictable(self.times[middle] <= *time, middle, *start);
                *len -= *len / 2;
                prefetch(&self.times, *start + *len / 2);
            }
            longest -= longest / 2;
        }
        searches.iter().flatten().for_each(|search| prefetch(&self.rows, search.start));
    }

    /// Returns the newest row that is not after the search's time, if it is within the tolerance.
    #[inline]
    pub fn partner(&self, search: &TimeSearch<T>, tolerance: Option<Decimal>) -> Option<Ref> {
        let found = self.times[search.start];
        let is_near =
            tolerance.is_none_or(|limit| search.time.since(found).is_some_and(|gap| gap <= limit));
        (found <= search.time && is_near).then(|| self.rows[search.start])
    }

    /// Returns the row with the key's latest time.
    pub fn newest(&self, search: &TimeSearch<T>) -> Ref {
        self.rows[search.run.end - 1]
    }

    /// Says whether the key has a row at or after the search's time.
    #[inline]
    pub fn has_reached(&self, search: &TimeSearch<T>) -> bool {
        search.start + 1 < search.run.end || self.times[search.start] >= search.time
    }
}
