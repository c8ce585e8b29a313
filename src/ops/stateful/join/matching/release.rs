//! Finds the stored left rows that an epoch has to probe: those whose key has new right rows, and
//! those that were stored unprobed.
//!
//! A key with many waiting rows releases only the ones that its new right rows can decide. For
//! `asof` these are the rows up to the newest time. For `once` they are the earliest rows, in growing
//! rounds until the new right rows are used up.

use foldhash::HashSet;

use super::order::{AsofTime, Orders, SortValue, SortedRuns};
use super::pass::ProbePass;
use super::shards::Shards;
use crate::data::Type;
use crate::ops::operator::OpError;
use crate::ops::shared::state::{HashTable, Hit, NONE, Ref, Store};
use crate::ops::stateful::join::spec::{JoinSpec, Match};

/// A key with more left rows than this is worth sorting.
const MANY_ROWS: usize = 64;

#[derive(Default)]
pub struct ReleasedRows {
    /// These keys of a `once` join are still in their rounds.
    long_keys: Vec<LongKey>,
    round: Vec<Ref>,
    /// This many rows of the round have been handed out.
    done: usize,
    /// These rows come after the last round.
    rest: Vec<Ref>,
}

struct LongKey {
    left: Hit,
    right: Hit,
    /// The next round starts at this index of the sorted rows.
    next: usize,
    last_round: usize,
}

impl ReleasedRows {
    pub fn find(
        (spec, pass): (&JoinSpec, &ProbePass),
        (left, orders): (&Store, &mut Orders),
        right: &mut Shards,
    ) -> Result<Self, OpError> {
        let (mut found, stored_before) = (Self::default(), left.fresh_from());
        if stored_before > HashTable::FIRST && !left.is_empty() {
            let mut seen = HashSet::default();
            for (shard, own) in (0..).zip(right.all()) {
                for rows in own.rows.batches(own.rows.fresh_from()) {
                    let keys = own.rows.read_keys(&rows);
                    let hits = HashTable::lookup(&[left.table()], &keys).into_iter();
                    let first_time =
                        |at: Ref| if at != NONE && seen.insert(at) { at } else { NONE };
                    let mut heads = Vec::from_iter(hits.map(|hit| hit.at).map(first_time));
                    let right_head =
                        |row| Hit { shard, at: own.rows.table().find_row(&keys, row).head };
                    if pass.may_sort(spec) {
                        for row in left.table().longer_than(&heads, MANY_ROWS) {
                            let head = Hit { shard: 0, at: std::mem::take(&mut heads[row]) };
                            found.add_long_key(
                                spec,
                                (left, orders, head),
                                (&own.rows, right_head(row)),
                            );
                        }
                    }
                    let mut waiters = vec![0; heads.len()];
                    left.table().walk_chains(&heads, |row, at| {
                        if at < stored_before {
                            found.rest.push(at);
                            waiters[row] += 1;
                        }
                    });
                    for (row, waiters) in waiters.into_iter().enumerate() {
                        if waiters > 0 && spec.limits_pairs() {
                            right.check_pair_limit(
                                spec,
                                right_head(row),
                                true,
                                waiters,
                                &keys,
                                row,
                            )?;
                        }
                    }
                }
            }
        }
        let is_stored = |at: &&Ref| **at < stored_before && !left.table().is_dead(**at);
        found.rest.extend(pass.failed.iter().filter(is_stored));
        found.rest.sort_unstable();
        found.rest.dedup();
        if pass.stores_first {
            found.rest.extend(left.table().live_from(stored_before));
        }
        if spec.matching == Match::Once {
            left.sort_by_position(&mut found.rest);
        }
        Ok(found)
    }

    fn add_long_key(
        &mut self,
        spec: &JoinSpec,
        (left, orders, head): (&Store, &mut Orders, Hit),
        right: (&Store, Hit),
    ) {
        match spec.left.layout.columns.first().map(|time| time.ty) {
            _ if spec.matching == Match::Once => {
                self.long_keys.push(LongKey { left: head, right: right.1, next: 0, last_round: 0 })
            }
            Some(Type::Decimal) => self.add_reached((left, &mut orders.by_number, head), right),
            _ => self.add_reached((left, &mut orders.by_instant, head), right),
        }
    }

    /// Adds the waiting rows of an as-of join whose time a new right row has reached.
    fn add_reached<T: AsofTime>(
        &mut self,
        (left, order, head): (&Store, &mut SortedRuns<T>, Hit),
        (right, right_head): (&Store, Hit),
    ) {
        let fresh = right.table().chain(right_head.at, right.fresh_from());
        if let Some(newest) = fresh.filter_map(|at| T::of(right, at)).max() {
            self.rest.extend(order.until(left, head, newest).filter(|&at| at < left.fresh_from()));
        }
    }

    /// Lists all the rows, for a join that has no rounds.
    pub fn all(&self) -> &[Ref] {
        &self.rest
    }

    /// Returns the next rows to probe, or none at the end. The rows before them must have been
    /// settled.
    pub fn next_batch(&mut self, left: &Store, orders: &mut Orders, right: &Shards) -> Vec<Ref> {
        if self.done == self.round.len() {
            (self.round, self.done) = (Vec::new(), 0);
            let has_rounds = !self.long_keys.is_empty();
            self.long_keys.retain_mut(|key| key.add_round(left, orders, right, &mut self.round));
            if self.round.is_empty() {
                self.round = std::mem::take(&mut self.rest);
            }
            if has_rounds {
                self.round.retain(|&at| !left.table().is_dead(at));
                left.sort_by_position(&mut self.round);
            }
        }
        let rows = left.one_batch(self.round[self.done..].iter().copied());
        self.done += rows.len();
        rows
    }
}

impl LongKey {
    /// Returns false if the key has no left rows or no new right rows to go on with.
    fn add_round(
        &mut self,
        left: &Store,
        orders: &mut Orders,
        right: &Shards,
        round: &mut Vec<Ref>,
    ) -> bool {
        let right = right.store(self.right.shard);
        let fresh = right.table().chain(self.right.at, right.fresh_from());
        let unused = fresh.filter(|&at| !right.is_marked(at)).count();
        self.last_round = if unused == 0 { 0 } else { unused.max(2 * self.last_round) };
        let (run, rows) = orders.by_position.run(left, self.left);
        let indexes =
            (self.next.max(run.start)..run.end).filter(|&at| !left.table().is_dead(rows[at]));
        let before = round.len();
        for index in indexes.take(self.last_round) {
            round.push(rows[index]);
            self.next = index + 1;
        }
        round.len() > before
    }
}
