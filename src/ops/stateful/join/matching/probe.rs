//! The join kernel: one batch of left rows against the right rows, a bounded step at a time.
//!
//! `match` narrows the candidate pairs, `condition` filters them, and each left row gets a verdict.

use std::ops::Range;
use std::sync::Arc;

use super::order::{AsofTime, SortedRuns};
use super::shard::Shard;
use super::shards::Shards;
use crate::data::{Batch, Column, Decimal, Failures, Scalar, Timestamp};
use crate::ops::operator::{Emit, Rejected};
use crate::ops::shared::batching::{self, BATCH_BYTES, BATCH_ROWS};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{HashTable, Hit, NONE, Ref, Store};
use crate::ops::stateful::join::spec::{JoinKind, JoinSpec, Match};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The row has no partner so far.
    Open,
    /// The row has no partner, and none can come.
    Unmatched,
    Matched,
    /// The condition failed on one of the row's pairs, which went to the rejects.
    Failed,
}

#[derive(Default)]
pub struct Pairs {
    pub left: Vec<u32>,
    pub right: Vec<Hit>,
    bytes: usize,
}

impl Pairs {
    pub fn with_capacity(pairs: usize) -> Self {
        Self { left: Vec::with_capacity(pairs), right: Vec::with_capacity(pairs), bytes: 0 }
    }

    #[inline]
    pub fn push(&mut self, left: usize, right: Hit) {
        self.left.push(left as u32);
        self.right.push(right);
    }

    #[inline]
    fn push_candidate(&mut self, left: usize, store: &Store, right: Hit) {
        self.bytes += store.table().size(right.at);
        self.push(left, right);
    }

    #[inline]
    fn is_full(&self, limit: usize) -> bool {
        self.left.len() >= limit || self.bytes >= BATCH_BYTES
    }

    fn retain(&mut self, mut keep: impl FnMut(usize, usize, Hit) -> bool) {
        let mut kept = 0;
        for pair in 0..self.left.len() {
            let (left, right) = (self.left[pair], self.right[pair]);
            (self.left[kept], self.right[kept]) = (left, right);
            kept += usize::from(keep(pair, left as usize, right));
        }
        self.left.truncate(kept);
        self.right.truncate(kept);
    }
}

pub struct Probe {
    pub left: Keyed,
    /// If the left rows were read from the store, these are their addresses.
    pub stored: Option<Vec<Ref>>,
    /// Stored rows below this address have met all but the fresh right rows.
    pub old_below: Ref,
    /// No more right rows can come for these left rows.
    pub is_last_chance: bool,
    pub heads: Vec<Hit>,
    pub verdicts: Vec<Verdict>,
    /// The pairs have not been counted, so a step ends at a key that has more right rows than this.
    pub most_candidates: usize,
    /// The next step starts at this row, and at `resume` among its candidates, of which it has
    /// passed `walked`.
    row: usize,
    resume: Option<usize>,
    walked: usize,
    pairs_per_step: usize,
    /// Each pair repeats this many bytes of its left row. The list is empty until a row can have
    /// several pairs.
    left_bytes: Vec<usize>,
}

impl Probe {
    pub fn new(
        left: Keyed,
        stored: Option<Vec<Ref>>,
        is_last_chance: bool,
        right: &Shards,
    ) -> Self {
        let rows = left.batch.rows;
        Self {
            heads: right.lookup(&left.keys),
            verdicts: vec![Verdict::Open; rows],
            pairs_per_step: rows.max(BATCH_ROWS),
            left_bytes: Vec::new(),
            left,
            stored,
            old_below: NONE,
            is_last_chance,
            row: 0,
            resume: None,
            walked: 0,
            most_candidates: usize::MAX,
        }
    }

    pub fn is_done(&self) -> bool {
        self.row == self.heads.len()
    }

    /// Gives the rows that are left, if the last step ended at a key with too many right rows.
    pub fn rows_to_count(&self) -> Option<Range<usize>> {
        (self.walked > self.most_candidates).then_some(self.row..self.heads.len())
    }

    /// Returns the next pairs to emit, and the left rows whose verdict is now final.
    pub fn step(
        &mut self,
        spec: &JoinSpec,
        right: &mut Shards,
        out: &mut Vec<Emit>,
    ) -> (Pairs, Range<usize>) {
        let first = self.row;
        let mut pairs = self.candidates(spec, right);
        // With `prefer`, the partners were chosen beforehand, and have passed the condition.
        let is_tested = spec.condition.is_some() && spec.prefer.is_empty();
        if is_tested && !pairs.left.is_empty() {
            self.apply_condition(spec, right, &mut pairs, out);
        }
        if spec.matching == Match::Once && is_tested {
            // The row in hand may have found its partner before its candidates ran out.
            if self.resume.is_some() && self.verdicts[self.row] == Verdict::Matched {
                (self.row, self.resume) = (self.row + 1, None);
            }
        } else if spec.tracks_right() {
            pairs.right.iter().for_each(|&hit| _ = right.mark(hit));
        }
        if spec.kind.emits_pairs() {
            pairs.left.iter().for_each(|&left| self.verdicts[left as usize] = Verdict::Matched);
        } else {
            self.keep_first_matches(spec, &mut pairs);
        }
        (pairs, first..self.row)
    }

    /// A semi join emits a row at its first match, and an anti join at none.
    fn keep_first_matches(&mut self, spec: &JoinSpec, pairs: &mut Pairs) {
        pairs.retain(|_, left, _| {
            let before = std::mem::replace(&mut self.verdicts[left], Verdict::Matched);
            spec.kind == JoinKind::Semi
                && (before != Verdict::Matched || spec.matching == Match::Once)
        });
        pairs.right.fill(Hit::default());
    }

    fn candidates(&mut self, spec: &JoinSpec, right: &mut Shards) -> Pairs {
        let mut pairs = Pairs::with_capacity(self.pairs_per_step.min(2 * self.heads.len()));
        let shards = right.all();
        let is_unique = self.stored.is_none() && shards.iter().all(|shard| shard.rows.is_unique());
        match spec.matching {
            Match::Once if !spec.prefer.is_empty() => self.singles(&shards, &mut pairs),
            Match::Once => self.unused(spec, right, &shards, &mut pairs),
            Match::All | Match::Latest if is_unique => self.singles(&shards, &mut pairs),
            Match::All => self.all(spec, &shards, &mut pairs),
            Match::Latest if !spec.right_changes => self.all(spec, &shards, &mut pairs),
            Match::Latest | Match::Asof => {
                if self.row == 0 {
                    self.narrow(spec, right, &shards);
                }
                self.singles(&shards, &mut pairs);
            }
        }
        pairs
    }

    /// Replaces each left row's head with the one right row that `latest` or `asof` picks for it.
    fn narrow(&mut self, spec: &JoinSpec, right: &mut Shards, shards: &[Arc<Shard>]) {
        match self.left.batch.columns.last().cloned().unwrap_or(Column::Null) {
            _ if spec.matching == Match::Latest => {
                for head in self.heads.iter_mut().filter(|head| head.at != NONE) {
                    let (run, rows) =
                        right.orders.by_position.run(&shards[head.shard as usize].rows, *head);
                    head.at = rows[run.clone()].last().copied().unwrap_or(NONE);
                }
            }
            times @ Column::Decimal(_) => {
                self.as_of::<Decimal>(spec, &times, &mut right.orders.by_number, shards)
            }
            times => self.as_of::<Timestamp>(spec, &times, &mut right.orders.by_instant, shards),
        }
    }

    fn as_of<T: AsofTime + Scalar>(
        &mut self,
        spec: &JoinSpec,
        times: &Column,
        order: &mut SortedRuns<T>,
        shards: &[Arc<Shard>],
    ) {
        let times = T::values(times).unwrap_or_default();
        let time = |row: usize| times.get(row).copied().flatten();
        let mut searches = Vec::with_capacity(INTERLEAVED);
        for (heads, first) in self.heads.chunks_mut(INTERLEAVED).zip((0..).step_by(INTERLEAVED)) {
            let mut begin = |(&head, row): (&Hit, usize)| {
                order.begin(&shards[head.shard as usize].rows, head, time(row)?)
            };
            searches.extend(heads.iter().zip(first..).map(&mut begin));
            order.narrow(&mut searches);
            for ((head, search), row) in heads.iter_mut().zip(searches.drain(..)).zip(first..) {
                let has_reached = search.as_ref().is_some_and(|search| order.has_reached(search));
                let is_decided = self.is_last_chance || has_reached || time(row).is_none();
                if is_decided {
                    self.verdicts[row] = Verdict::Unmatched;
                }
                let store = &shards[head.shard as usize].rows;
                let partner = search
                    .filter(|_| is_decided)
                    .and_then(|search| order.partner(store, &search, spec.tolerance));
                head.at = partner.unwrap_or(NONE);
                store.table().prefetch_record(head.at);
            }
        }
    }

    /// Each head is its left row's only candidate.
    fn singles(&mut self, shards: &[Arc<Shard>], pairs: &mut Pairs) {
        let mut heads = &self.heads[self.row..self.heads.len().min(self.row + self.pairs_per_step)];
        if shards.iter().any(|shard| shard.rows.table().largest() * heads.len() > BATCH_BYTES) {
            let size = |hit: &Hit| match hit.at {
                NONE => 0,
                at => shards[hit.shard as usize].rows.table().size(at),
            };
            heads = &heads[..batching::leading(heads.iter().map(size))];
        }
        (pairs.left, pairs.right) = (vec![0; heads.len()], heads.to_vec());
        let mut found = 0;
        for (row, &head) in (self.row as u32..).zip(heads) {
            (pairs.left[found], pairs.right[found]) = (row, head);
            found += usize::from(head.at != NONE);
        }
        pairs.left.truncate(found);
        pairs.right.truncate(found);
        self.row += heads.len();
    }

    /// Pairs each left row with every right row of its key that it has not met yet.
    fn all(&mut self, spec: &JoinSpec, shards: &[Arc<Shard>], pairs: &mut Pairs) {
        let one_will_do = !spec.kind.emits_pairs() && !spec.tracks_right();
        let stops_at_first = one_will_do && spec.condition.is_none();
        if self.left_bytes.is_empty() {
            let columns = self.left.batch.columns.iter().zip(&spec.left.in_pairs);
            let used = columns.filter(|(_, used)| **used).map(|(column, _)| column);
            self.left_bytes = batching::row_bytes(self.heads.len(), used);
        }
        while self.row < self.heads.len() {
            if self.row.is_multiple_of(INTERLEAVED) && self.resume.is_none() && !stops_at_first {
                prefetch_chains(shards, &self.heads[self.row..]);
            }
            let head = self.heads[self.row];
            let store = &shards[head.shard as usize].rows;
            let is_old =
                self.stored.as_ref().is_some_and(|stored| stored[self.row] < self.old_below);
            let floor = if is_old { store.fresh_from() } else { HashTable::FIRST };
            let mut at = match self.resume.take() {
                Some(_) if one_will_do && self.verdicts[self.row] == Verdict::Matched => NONE,
                Some(at) => at as Ref,
                None => head.at,
            };
            while at >= floor {
                self.walked += 1;
                if pairs.is_full(self.pairs_per_step) || self.walked > self.most_candidates {
                    self.resume = Some(at as usize);
                    return;
                }
                if !store.table().is_dead(at) {
                    pairs.push_candidate(self.row, store, Hit { at, ..head });
                    pairs.bytes += self.left_bytes[self.row];
                    if stops_at_first {
                        break;
                    }
                }
                at = store.table().link(at);
            }
            (self.row, self.walked) = (self.row + 1, 0);
        }
    }

    /// Pairs each left row with its key's unused rows, earliest first. Without a condition, the
    /// first is marked as used at once.
    fn unused(
        &mut self,
        spec: &JoinSpec,
        right: &mut Shards,
        shards: &[Arc<Shard>],
        pairs: &mut Pairs,
    ) {
        let mut candidates = Vec::new();
        while self.row < self.heads.len() && !pairs.is_full(self.pairs_per_step) {
            if self.row.is_multiple_of(INTERLEAVED) && self.resume.is_none() {
                prefetch_chains(shards, &self.heads[self.row..]);
            }
            let head = self.heads[self.row];
            let store = &shards[head.shard as usize].rows;
            let is_used = |at: Ref| store.is_marked(at) || store.table().is_dead(at);
            // A short chain is walked for each left row, which costs less than to look up its order.
            let mut chain = store.table().whole_chain(head.at);
            candidates.extend(chain.by_ref().take(SHORT_CHAIN).filter(|&at| !is_used(at)));
            if chain.next().is_none() {
                candidates.sort_unstable_by(|&a, &b| store.position(a).cmp(store.position(b)));
                candidates.truncate(if spec.condition.is_some() { SHORT_CHAIN } else { 1 });
            } else {
                candidates.clear();
                let (run, rows) = right.orders.by_position.run(store, head);
                run.start += rows[run.clone()].iter().take_while(|&&at| is_used(at)).count();
                let start = self.resume.take().unwrap_or(0).max(run.start);
                let wanted = if spec.condition.is_some() {
                    ONCE_LOOKAHEAD.max(start - run.start)
                } else {
                    1
                };
                let mut end = run.end.min(start + wanted.min(self.pairs_per_step));
                if store.table().largest() * (end - start) > BATCH_BYTES {
                    end = start + store.one_batch(rows[start..end].iter().copied()).len();
                }
                candidates.extend(&rows[start..end]);
                self.resume = (spec.condition.is_some() && end < run.end).then_some(end);
            }
            for at in candidates.drain(..).filter(|&at| !is_used(at)) {
                pairs.push_candidate(self.row, store, Hit { at, ..head });
                if spec.condition.is_none() {
                    right.mark(Hit { at, ..head });
                }
            }
            if self.resume.is_some() {
                return;
            }
            self.row += 1;
        }
    }

    fn apply_condition(
        &mut self,
        spec: &JoinSpec,
        right: &mut Shards,
        pairs: &mut Pairs,
        out: &mut Vec<Emit>,
    ) {
        let Some(condition) = &spec.condition else { return };
        let batch = pair_batch(spec, &self.left.batch, right, pairs);
        let mut failures = Failures::default();
        let mut passed = condition.true_rows(&batch, &mut failures).into_iter().peekable();
        let mut failed = std::mem::take(&mut failures).into_rows().into_iter().peekable();
        let is_once = spec.matching == Match::Once;
        pairs.retain(|pair, left, hit| {
            let has_passed = passed.next_if_eq(&(pair as u32)).is_some();
            let failure = failed.next_if(|(row, _)| *row == pair as u32);
            let verdict = &mut self.verdicts[left];
            if is_once && (*verdict == Verdict::Matched || right.is_marked(hit)) {
                return false;
            }
            // A pair that fails is rejected alone. Its left row is then not unmatched as well.
            if let Some((_, reason)) = failure {
                failures.push(pair, reason);
                if *verdict != Verdict::Matched {
                    *verdict = Verdict::Failed;
                }
            } else if is_once && has_passed && right.mark(hit) {
                *verdict = Verdict::Matched;
            }
            has_passed
        });
        if !failures.is_empty() {
            out.push(Emit::Rejected(Rejected(batch, failures)));
        }
    }
}

/// This many searches or chains advance together, so that their cache misses overlap.
pub const INTERLEAVED: usize = 64;

const SHORT_CHAIN: usize = 16;

/// Walks the first links of the next rows' chains.
pub fn prefetch_chains(shards: &[Arc<Shard>], heads: &[Hit]) {
    let mut open = heads[..heads.len().min(INTERLEAVED)].to_vec();
    for _ in 0..SHORT_CHAIN {
        open.retain(|hit| hit.at != NONE);
        for hit in &mut open {
            let store = &shards[hit.shard as usize].rows;
            store.prefetch_mark(hit.at);
            hit.at = store.table().link(hit.at);
            store.table().prefetch_record(hit.at);
        }
    }
}

/// A `once` join first tests this many candidates of a row. Each further try doubles the number.
const ONCE_LOOKAHEAD: usize = 32;

/// Builds the batch that has each pair's left row beside its right row.
pub fn pair_batch(spec: &JoinSpec, left: &Batch, right: &Shards, pairs: &Pairs) -> Batch {
    let needed =
        |(column, &needed): (&Column, &bool)| if needed { column.clone() } else { Column::Null };
    let mut batch =
        left.with_columns(left.columns.iter().zip(&spec.left.in_pairs).map(needed).collect());
    if !pairs.left.iter().copied().eq(0..left.rows as u32) {
        batch = batch.take(&pairs.left);
    }
    let partners = right.read(&pairs.right);
    batch.columns.extend(partners.columns.into_iter().take(spec.right.in_pairs.len()));
    batch.positions.extend(partners.positions);
    batch
}
