//! Serves `latest` and `asof` when a key's right rows span several slices. It gathers the few rows
//! that any left row could pick, so that one pass over them gives the answer.

use foldhash::{HashMap, HashSet};

use crate::data::{Column, Decimal, Scalar, Timestamp};
use crate::ops::shared::state::{HashTable, Hit, NONE, Ref, Store};
use crate::ops::stateful::join::matching::{AsofTime, SortedRuns};
use crate::ops::stateful::join::spec::{JoinSpec, Match};

/// A candidate comes from this slice, at this address.
pub type CandidateRef = (usize, Ref);

pub struct Candidates {
    rows: Store,
    sources: HashMap<Ref, CandidateRef>,
    /// The keys with these hashes got a row in this epoch.
    fresh_keys: HashSet<u64>,
}

impl Candidates {
    pub fn new(like: &Store) -> Self {
        Self { rows: like.emptied(), sources: HashMap::default(), fresh_keys: HashSet::default() }
    }

    pub fn add(&mut self, spec: &JoinSpec, left: &Store, right: &Store, slice: usize) {
        self.fresh_keys
            .extend(right.table().live_from(right.fresh_from()).map(|at| right.hash(at)));
        for at in deciding_rows(spec, left, right) {
            self.sources.insert(self.rows.copy(right, at), (slice, at));
        }
        self.keep(&deciding_rows(spec, left, &self.rows), &[]);
    }

    /// Keys that got no row in this epoch count as old, so that their stored left rows are not
    /// probed again.
    pub fn finish(mut self) -> (Store, HashMap<Ref, CandidateRef>) {
        let all = self.rows.table().live_from(HashTable::FIRST);
        let (fresh, old): (Vec<Ref>, Vec<Ref>) =
            all.partition(|&at| self.fresh_keys.contains(&self.rows.hash(at)));
        self.keep(&old, &fresh);
        (self.rows, self.sources)
    }

    fn keep(&mut self, old: &[Ref], fresh: &[Ref]) {
        let mut kept = self.rows.emptied();
        let mut sources = HashMap::default();
        for rows in [old, fresh] {
            kept.forget_changes();
            sources.extend(rows.iter().map(|at| (kept.copy(&self.rows, *at), self.sources[at])));
        }
        (self.rows, self.sources) = (kept, sources);
    }
}

/// Finds the right rows that a left row picks, or that show that its key has reached its time.
fn deciding_rows(spec: &JoinSpec, left: &Store, right: &Store) -> Vec<Ref> {
    let mut found = Vec::new();
    let (mut by_position, mut by_number, mut by_instant) = Default::default();
    for rows in left.batches(HashTable::FIRST) {
        let rows = left.read(&rows);
        let heads = HashTable::lookup(&[right.table()], &rows.keys);
        match rows.batch.columns.last().unwrap_or(&Column::Null) {
            _ if spec.matching == Match::Latest => {
                latest(right, &heads, &mut by_position, &mut found)
            }
            times @ Column::Decimal(_) => {
                as_of::<Decimal>(right, &heads, times, &mut by_number, &mut found)
            }
            times => as_of::<Timestamp>(right, &heads, times, &mut by_instant, &mut found),
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

fn latest(right: &Store, heads: &[Hit], order: &mut SortedRuns<()>, found: &mut Vec<Ref>) {
    for &head in heads.iter().filter(|head| head.at != NONE) {
        let (run, rows) = order.run(right, head);
        found.extend(rows[run.clone()].last());
    }
}

fn as_of<T: AsofTime + Scalar>(
    right: &Store,
    heads: &[Hit],
    times: &Column,
    order: &mut SortedRuns<T>,
    found: &mut Vec<Ref>,
) {
    let timed = heads.iter().zip(T::values(times).unwrap_or_default());
    let mut searches: Vec<_> =
        timed.map(|(&head, time)| order.begin(right, head, (*time)?)).collect();
    order.narrow(&mut searches);
    for search in searches.iter().flatten() {
        found.extend(order.partner(right, search, None));
        found.push(order.newest(search));
    }
}
