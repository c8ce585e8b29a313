//! Sorts a key's stored rows, for the matches that take them in order.
//!
//! A key is sorted when it is first needed. Its run is kept for later epochs, which only merge their
//! own rows into it, so a small file does not pay for a key's history.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use foldhash::HashMap;

use crate::data::{Decimal, Timestamp, prefetch};
use crate::ops::shared::cells::{self, Packed};
use crate::ops::shared::state::{Hit, Ref, Store, StoreId};

/// Runs are kept beyond their epoch only if they have this many rows on average.
const WORTH_KEEPING: usize = 16;

/// A stored row can be sorted by a value of this type. Its position breaks ties.
pub trait SortValue: Copy + Ord {
    /// A row without a value is left out.
    fn of(store: &Store, at: Ref) -> Option<Self>;
}

impl SortValue for () {
    fn of(_: &Store, _: Ref) -> Option<()> {
        Some(())
    }
}

/// An as-of join can order its rows by a value of this type, which it stores first.
pub trait AsofTime: Packed + Ord {
    fn since(self, earlier: Self) -> Option<Decimal>;
}

impl<T: AsofTime> SortValue for T {
    fn of(store: &Store, at: Ref) -> Option<T> {
        let time = cells::split(store.table().key_and_rest(at).1).0;
        (!time.is_empty()).then(|| T::unpack(time))
    }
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

/// The sorted runs of one side of a join. A join uses one of the three orders.
#[derive(Default)]
pub struct Orders {
    pub by_position: SortedRuns<()>,
    pub by_instant: SortedRuns<Timestamp>,
    pub by_number: SortedRuns<Decimal>,
    /// The runs have addresses in these stores.
    stores: Vec<Option<StoreId>>,
}

impl Orders {
    /// Ends an epoch in which the runs were made from these stores.
    pub fn suspend<'a>(self, stores: impl Iterator<Item = &'a Store>) -> Self {
        Self {
            by_position: self.by_position.if_worth_keeping(),
            by_instant: self.by_instant.if_worth_keeping(),
            by_number: self.by_number.if_worth_keeping(),
            stores: stores.map(Store::id).collect(),
        }
    }

    /// Begins an epoch. The runs are dropped if a store has been rebuilt.
    pub fn resume<'a>(self, stores: impl Iterator<Item = &'a Store>) -> Self {
        let is_valid =
            |(old, store): (&Option<StoreId>, &Store)| old.is_none() || *old == store.id();
        if self.stores.iter().zip(stores).all(is_valid) { self } else { Self::default() }
    }

    pub fn footprint(&self) -> usize {
        self.by_position.footprint() + self.by_instant.footprint() + self.by_number.footprint()
    }
}

/// One key's rows, as a range of the lists.
#[derive(Clone, Default)]
struct Run {
    rows: Range<usize>,
    /// The run may grow up to this index.
    room_end: usize,
}

pub struct SortedRuns<T> {
    /// A run is listed under the row that was its key's newest when the run last grew.
    runs: HashMap<Hit, Run>,
    /// The values are stored apart from their rows, so that a search touches less memory.
    values: Vec<T>,
    rows: Vec<Ref>,
    has_earlier_runs: bool,
    /// This buffer has the rows that are being sorted.
    added: Vec<(T, u64, Ref)>,
}

impl<T> Default for SortedRuns<T> {
    fn default() -> Self {
        let (runs, values, rows, added) = Default::default();
        Self { runs, values, rows, added, has_earlier_runs: false }
    }
}

impl<T: SortValue> SortedRuns<T> {
    fn if_worth_keeping(self) -> Self {
        match self.rows.len() > WORTH_KEEPING * self.runs.len() {
            true => Self { has_earlier_runs: true, added: Vec::new(), ..self },
            false => Self::default(),
        }
    }

    fn footprint(&self) -> usize {
        self.rows.capacity() * (size_of::<Ref>() + size_of::<T>())
            + self.runs.capacity() * size_of::<(Hit, Run)>()
    }

    /// Returns a key's range within the sorted rows, with a live row at each end. Rows between them
    /// may have been removed. A caller may cut used rows off the range's front.
    #[inline]
    pub fn run(&mut self, store: &Store, head: Hit) -> (&mut Range<usize>, &[Ref]) {
        if !self.runs.contains_key(&head) {
            self.sort(store, head);
        }
        let run = &mut self.runs.get_mut(&head).expect("the key has been sorted").rows;
        if store.has_dead_rows() {
            let is_dead = |at: &&Ref| store.table().is_dead(**at);
            run.start += self.rows[run.clone()].iter().take_while(is_dead).count();
            run.end -= self.rows[run.clone()].iter().rev().take_while(is_dead).count();
        }
        (run, &self.rows)
    }

    /// Merges the rows that a key has gained into its run.
    fn sort(&mut self, store: &Store, head: Hit) {
        let (mut added, mut run) = (std::mem::take(&mut self.added), Run::default());
        for at in store.table().whole_chain(head.at) {
            if self.has_earlier_runs
                && at < store.fresh_from()
                && let Some(earlier) = self.runs.remove(&Hit { at, ..head })
            {
                run = earlier;
                break;
            }
            let value = T::of(store, at).filter(|_| !store.table().is_dead(at));
            added.extend(value.map(|value| (value, store.table().word(at, 0), at)));
        }
        let by_position = |a: Ref, b: Ref| store.position(a).cmp(store.position(b));
        added.sort_unstable_by(|a, b| {
            (a.0, a.1).cmp(&(b.0, b.1)).then_with(|| by_position(a.2, b.2))
        });

        let mut unmoved = run.rows.len();
        if let Some(&(value, _, at)) = added.first() {
            self.make_room(&mut run, added.len(), (value, at));
        }
        let (values, rows) = (&mut self.values[run.rows.clone()], &mut self.rows[run.rows.clone()]);
        while let Some((value, _, at)) = added.pop() {
            let is_before = |index: usize| {
                values[index].cmp(&value).then_with(|| by_position(rows[index], at))
                    == Ordering::Less
            };
            let index = partition_point(unmoved, is_before);
            if index < unmoved {
                values.copy_within(index..unmoved, index + added.len() + 1);
                rows.copy_within(index..unmoved, index + added.len() + 1);
            }
            (values[index + added.len()], rows[index + added.len()], unmoved) = (value, at, index);
        }
        self.added = added;
        self.runs.insert(head, run);
    }

    /// Lengthens a run with copies of `filler`. One that has to move gets room to grow by half.
    fn make_room(&mut self, run: &mut Run, added: usize, filler: (T, Ref)) {
        if run.rows.end + added > run.room_end {
            let (old, start) = (run.rows.clone(), self.rows.len());
            *run =
                Run { rows: start..start + old.len(), room_end: start + old.len() * 3 / 2 + added };
            self.values.extend_from_within(old.clone());
            self.rows.extend_from_within(old);
            self.values.resize(run.room_end, filler.0);
            self.rows.resize(run.room_end, filler.1);
        }
        run.rows.end += added;
    }
}

/// Counts the indexes below `len` that pass a test which all earlier ones pass too. New rows mostly
/// belong at the end, so that is tried first.
fn partition_point(len: usize, test: impl Fn(usize) -> bool) -> usize {
    if len == 0 || test(len - 1) {
        return len;
    }
    let mut open = 0..len - 1;
    while !open.is_empty() {
        let middle = open.start.midpoint(open.end);
        open = if test(middle) { middle + 1..open.end } else { open.start..middle };
    }
    open.start
}

/// One left row's search among its key's times.
pub struct TimeSearch<T> {
    time: T,
    run: Range<usize>,
    /// The answer is the last of `start..start + len` that is not after `time`, if there is one.
    start: usize,
    len: usize,
}

impl<T: AsofTime> SortedRuns<T> {
    /// Starts a search, or returns `None` if the key has no row with a time.
    #[inline]
    pub fn begin(&mut self, store: &Store, head: Hit, time: T) -> Option<TimeSearch<T>> {
        let known = self.runs.get(&head).filter(|_| !store.has_dead_rows());
        let run = match known {
            Some(run) => run.rows.clone(),
            None => self.run(store, head).0.clone(),
        };
        prefetch(&self.values, run.start + run.len() / 2);
        (!run.is_empty()).then(|| TimeSearch { time, start: run.start, len: run.len(), run })
    }

    /// Each step of a binary search is a cache miss, so many searches take their steps together.
    pub fn narrow(&self, searches: &mut [Option<TimeSearch<T>>]) {
        let mut longest = searches.iter().flatten().map(|search| search.len).max().unwrap_or(0);
        while longest > 1 {
            for TimeSearch { time, start, len, .. } in searches.iter_mut().flatten() {
                let middle = *start + *len / 2;
                *start = select_unpredictable(self.values[middle] <= *time, middle, *start);
                *len -= *len / 2;
                prefetch(&self.values, *start + *len / 2);
            }
            longest -= longest / 2;
        }
        searches.iter().flatten().for_each(|search| prefetch(&self.rows, search.start));
    }

    /// Returns the newest row that is not after the search's time, if it is within the tolerance.
    #[inline]
    pub fn partner(
        &mut self,
        store: &Store,
        search: &TimeSearch<T>,
        tolerance: Option<Decimal>,
    ) -> Option<Ref> {
        if store.has_dead_rows() && store.table().is_dead(self.rows[search.start]) {
            self.cover_dead_rows(store, search.run.start..search.start + 1);
        }
        let found = self.values[search.start];
        let is_near =
            tolerance.is_none_or(|limit| search.time.since(found).is_some_and(|gap| gap <= limit));
        (found <= search.time && is_near).then(|| self.rows[search.start])
    }

    /// Overwrites the dead rows at the end of a range with the live one before them. No row moves,
    /// so the other searches stay valid.
    #[cold]
    fn cover_dead_rows(&mut self, store: &Store, range: Range<usize>) {
        let (values, rows) = (&mut self.values[range.clone()], &mut self.rows[range]);
        let live = rows.iter().rposition(|&at| !store.table().is_dead(at));
        let live = live.expect("a run starts with a live row");
        let (value, at) = (values[live], rows[live]);
        values[live..].fill(value);
        rows[live..].fill(at);
    }

    /// Returns the row with the key's latest time.
    pub fn newest(&self, search: &TimeSearch<T>) -> Ref {
        self.rows[search.run.end - 1]
    }

    /// Says whether the key has a row at or after the search's time.
    #[inline]
    pub fn has_reached(&self, search: &TimeSearch<T>) -> bool {
        search.start + 1 < search.run.end || self.values[search.start] >= search.time
    }

    /// Lists a key's live rows up to a time.
    pub fn until(&mut self, store: &Store, head: Hit, time: T) -> impl Iterator<Item = Ref> {
        let run = self.run(store, head).0.clone();
        let count = self.values[run.clone()].partition_point(|own| *own <= time);
        self.rows[run][..count].iter().copied().filter(|&at| !store.table().is_dead(at))
    }
}
