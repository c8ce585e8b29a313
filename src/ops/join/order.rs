//! A key's right rows in order, for the matches that pick one of them. Sorted once an epoch, when
//! first asked for.

use std::ops::Range;

use foldhash::HashMap;

use crate::data::{Decimal, Timestamp};
use crate::ops::cells::{self, Packed};
use crate::ops::state::{Hit, Ref, Store, Table};

/// Each key's rows by position.
#[derive(Default)]
pub struct ByPosition {
    runs: HashMap<Hit, Range<usize>>,
    rows: Vec<Ref>,
}

impl ByPosition {
    /// The run of a key. A caller may cut rows that it has used up off its front.
    pub fn run(&mut self, store: &Store, head: Hit) -> (&mut Range<usize>, &[Ref]) {
        let run = self.runs.entry(head).or_insert_with(|| {
            let start = self.rows.len();
            self.rows.extend(store.table().chain(head.at, Table::FIRST));
            store.sort_by_position(&mut self.rows[start..]);
            start..self.rows.len()
        });
        (run, &self.rows)
    }
}

/// What an as-of join can order by.
pub trait Moment: Packed + Ord {
    fn since(self, earlier: Self) -> Option<Decimal>;
}

impl Moment for Timestamp {
    fn since(self, earlier: Self) -> Option<Decimal> {
        self.0.checked_sub(earlier.0).map(Decimal::from)
    }
}

impl Moment for Decimal {
    fn since(self, earlier: Self) -> Option<Decimal> {
        self.checked_sub(earlier)
    }
}

/// Each key's rows by time, then by position.
pub struct ByTime<T> {
    runs: HashMap<Hit, Range<usize>>,
    rows: Vec<(T, Ref)>,
}

impl<T> Default for ByTime<T> {
    fn default() -> Self {
        Self { runs: HashMap::default(), rows: Vec::new() }
    }
}

pub struct AsOf {
    /// The newest row that is not after the time, if it is within the tolerance.
    pub partner: Option<Ref>,
    /// The key has a row at or after the time.
    pub reached: bool,
}

impl<T: Moment> ByTime<T> {
    pub fn as_of(&mut self, store: &Store, head: Hit, time: T, tolerance: Option<Decimal>) -> AsOf {
        let run = self.runs.entry(head).or_insert_with(|| {
            let (table, start) = (store.table(), self.rows.len());
            let timed = |at: Ref| {
                let time = cells::split(table.key_and_rest(at).1).0;
                (!time.is_empty()).then(|| (T::unpack(time), at))
            };
            self.rows.extend(table.chain(head.at, Table::FIRST).filter_map(timed));
            self.rows[start..].sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then_with(|| store.position(a.1).cmp(store.position(b.1)))
            });
            start..self.rows.len()
        });
        let rows = &self.rows[run.clone()];
        let is_near = |found: T| {
            tolerance.is_none_or(|limit| time.since(found).is_some_and(|gap| gap <= limit))
        };
        let newest = rows[..rows.partition_point(|row| row.0 <= time)].last();
        AsOf {
            partner: newest.filter(|row| is_near(row.0)).map(|row| row.1),
            reached: rows.last().is_some_and(|row| row.0 >= time),
        }
    }
}
