//! Drives the join kernel over one worker's left rows during an epoch. It chooses the rows to probe
//! next, and then stores, removes or reports each row by its verdict.

use std::ops::Range;
use std::sync::Arc;

use super::misses::UnmatchedSample;
use super::order::Orders;
use super::pass::ProbePass;
use super::preference::PreferredPairs;
use super::probe::{INTERLEAVED, Pairs, Probe, Verdict, pair_batch, prefetch_chains};
use super::release::ReleasedRows;
use super::shards::Shards;
use super::state::JoinState;
use super::unmatched::{self, UnmatchedCause};
use crate::data::{Counts, keep};
use crate::ops::operator::{Emit, Epoch, OpError, Outlet, Port, Progress};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{Duplicates, HashTable, Hit, LoggedRows, Ref, Store};
use crate::ops::stateful::join::spec::{JoinSpec, Match};

/// A batch that makes more pairs than this is put off until all of them have been counted, so that
/// a refusal comes before the work, not after it.
const HEAVY_PAIRS: u64 = 1 << 20;

pub struct Prober {
    pass: ProbePass,
    spec: Arc<JoinSpec>,
    epoch: Arc<Epoch>,
    right: Shards,
    current: Option<Probe>,
    heavy: Vec<Probe>,
    /// This exists once the input has ended.
    released: Option<ReleasedRows>,
    left_orders: Orders,
    preferred: Option<PreferredPairs>,

    unmatched: UnmatchedSample,
}

impl Prober {
    pub fn new(state: &JoinState, right: Shards, pass: ProbePass) -> Self {
        let unmatched = UnmatchedSample::default();
        Self {
            pass,
            spec: state.spec.clone(),
            epoch: state.epoch.clone(),
            right,
            current: None,
            heavy: Vec::new(),
            released: None,
            left_orders: Orders::default(),
            preferred: None,
            unmatched,
        }
    }

    /// Goes on with the sorted runs of earlier epochs, which are indexed by port.
    pub fn resume_orders(&mut self, left: &Store, [left_orders, right_orders]: [Orders; 2]) {
        self.left_orders = left_orders.resume([left].into_iter());
        self.right.orders = right_orders.resume(self.right.stores());
    }

    pub fn suspend_orders(&mut self, left: &Store) -> [Orders; 2] {
        let right_orders = std::mem::take(&mut self.right.orders);
        [
            std::mem::take(&mut self.left_orders).suspend([left].into_iter()),
            right_orders.suspend(self.right.stores()),
        ]
    }

    pub fn right(&mut self) -> &mut Shards {
        &mut self.right
    }

    pub fn is_idle(&self) -> bool {
        self.current.is_none()
    }

    /// Returns the right rows that this prober was the first to match, by owner, and its pass.
    pub fn finish(self) -> (Vec<Vec<Ref>>, ProbePass) {
        (self.right.into_marked(), self.pass)
    }

    pub fn take_fresh(&mut self, rows: Keyed) {
        let mut probe = Probe::new(rows, None, !self.spec.streaming, &self.right);
        if self.spec.limits_pairs() {
            probe.most_candidates = self.spec.uncounted_rows();
        }
        self.current = Some(probe);
    }

    /// Keeps a probe for the next step. Most never meet a key with many right rows, so the pairs are
    /// counted only from the first such key on.
    fn suspend(&mut self, mut probe: Probe) -> Result<(), OpError> {
        let mut pairs = 0;
        if let Some(rows) = probe.rows_to_count() {
            let (shards, keys) = (self.right.all(), &probe.left.keys);
            for row in rows {
                if row.is_multiple_of(INTERLEAVED) {
                    prefetch_chains(&shards, &probe.heads[row..]);
                }
                let head = probe.heads[row];
                pairs += self.right.check_pair_limit(&self.spec, head, false, 1, keys, row)?;
            }
            probe.most_candidates = usize::MAX;
        }
        if pairs > HEAVY_PAIRS * self.spec.tests_per_pair() {
            self.heavy.push(probe);
        } else if !probe.is_done() {
            self.current = Some(probe);
        }
        Ok(())
    }

    /// Stored rows come last, when the joins downstream have closed their right sides, so that the
    /// rows which they release need not queue there.
    pub fn step(
        &mut self,
        JoinState { left, matched, counts, .. }: &mut JoinState,
        input_ended: bool,
        out: &mut Vec<Emit>,
    ) -> Result<Progress, OpError> {
        let mut probe = match self.current.take() {
            Some(probe) => probe,
            None if !input_ended => return Ok(Progress::NeedsInput),
            None => match self.next_deferred_probe(left, counts, out)? {
                Deferred::Probe(probe) => *probe,
                Deferred::Working => return Ok(Progress::Working),
                Deferred::Nothing => {
                    out.extend(self.unmatched.explain(&self.spec, &self.right, counts));
                    return Ok(Progress::EpochDone);
                }
            },
        };
        let (mut pairs, settled) = probe.step(&self.spec, &mut self.right, out);
        self.right.check_passed_pairs(&self.spec, &pairs)?;
        let unmatched = self.settle(&probe, settled, (left, matched), counts)?;
        if !unmatched.is_empty() {
            self.unmatched.add(&probe.left.keys, &unmatched);
            if self.spec.kind.emits_unmatched_left() {
                pairs = interleave(&pairs, &unmatched);
            }
            let rows = probe.left.batch.take(&unmatched);
            unmatched::report(&self.spec, Port::Main, rows, UnmatchedCause::NoPartner, counts, out);
        }
        if !pairs.left.is_empty() {
            let batch = pair_batch(&self.spec, &probe.left.batch, &self.right, &pairs);
            out.push(Emit::Rows(Outlet::Main, batch));
        }
        self.suspend(probe)?;
        Ok(Progress::Working)
    }

    fn next_deferred_probe(
        &mut self,
        left: &mut Store,
        counts: &mut Counts,
        out: &mut Vec<Emit>,
    ) -> Result<Deferred, OpError> {
        let released = match &mut self.released {
            Some(released) => released,
            none => {
                // A key's earlier rows may be sorted together with its new ones.
                if left.fresh_from() > HashTable::FIRST {
                    left.index_appended();
                }
                let own = (&*left, &mut self.left_orders);
                let released = ReleasedRows::find((&self.spec, &self.pass), own, &mut self.right)?;
                if !self.spec.prefer.is_empty() {
                    let pairs = PreferredPairs::new(&self.spec, left, released.all(), &self.right)?;
                    self.preferred = Some(pairs);
                }
                none.insert(released)
            }
        };
        if let Some(pairs) = self.preferred.as_mut().filter(|pairs| !pairs.is_done()) {
            pairs.step(&self.spec, left, &self.right, out);
            return Ok(Deferred::Working);
        }
        let rows = released.next_batch(left, &mut self.left_orders, &self.right);
        if !rows.is_empty() {
            return Ok(Deferred::Probe(Box::new(self.probe_stored(left, rows)?)));
        }
        if self.pass.has_next {
            return Ok(Deferred::Nothing);
        }
        if let Some(probe) = self.heavy.pop() {
            return Ok(Deferred::Probe(Box::new(probe)));
        }
        let expired = left.expire(self.epoch.horizon);
        if expired.is_empty() {
            return Ok(Deferred::Nothing);
        }
        let rows = left.read(&expired);
        if self.spec.matching == Match::Asof {
            // The rows have waited long enough, so each takes the best right row so far as its
            // partner.
            return Ok(Deferred::Probe(Box::new(Probe::new(rows, None, true, &self.right))));
        }
        unmatched::emit_unmatched(
            &self.spec,
            Port::Main,
            rows.batch,
            UnmatchedCause::NoPartner,
            counts,
            out,
        );
        Ok(Deferred::Working)
    }

    fn probe_stored(&mut self, left: &Store, rows: Vec<Ref>) -> Result<Probe, OpError> {
        let is_last_chance = !self.spec.streaming && !self.pass.has_next;
        let mut probe = Probe::new(left.read(&rows), None, is_last_chance, &self.right);
        for (row, &at) in rows.iter().enumerate() {
            if left.is_marked(at) {
                probe.verdicts[row] = Verdict::Matched;
            } else if self.pass.failed.contains(&at) {
                probe.verdicts[row] = Verdict::Failed;
            }
            if let Some(outcome) = self.preferred.as_ref().map(|pairs| pairs.outcome(at)) {
                probe.heads[row] = outcome.partner;
                probe.verdicts[row] =
                    if outcome.has_failed { Verdict::Failed } else { Verdict::Open };
            }
            if at >= left.fresh_from() && self.spec.limits_pairs() {
                self.right.check_pair_limit(
                    &self.spec,
                    probe.heads[row],
                    false,
                    1,
                    &probe.left.keys,
                    row,
                )?;
            }
        }
        (probe.stored, probe.old_below) = (Some(rows), left.fresh_from());
        Ok(probe)
    }

    /// Stores or removes rows by their verdicts. Returns the rows that will never match.
    fn settle(
        &mut self,
        probe: &Probe,
        rows: Range<usize>,
        (left, logged): (&mut Store, &mut LoggedRows),
        counts: &mut Counts,
    ) -> Result<Vec<u32>, OpError> {
        let keeps_matched =
            self.spec.meets_every_partner() && (self.spec.streaming || self.pass.has_next);
        let (mut unmatched, mut to_store) = (Vec::new(), Vec::new());
        let is_matched = |row: usize| probe.verdicts[row] == Verdict::Matched;
        let matched =
            || keep(rows.start as u32..rows.end as u32, |row| is_matched(rows.start + row));
        let are_matched_done = probe.stored.is_none()
            && (!keeps_matched || logged.add(&probe.left, &matched(), self.epoch.now));
        for row in rows.filter(|&row| !(are_matched_done && is_matched(row))) {
            let verdict = probe.verdicts[row];
            if let (Verdict::Failed, true, Some(stored)) =
                (verdict, self.pass.has_next, &probe.stored)
            {
                self.pass.failed.insert(stored[row]);
                continue;
            }
            counts.filtered += u64::from(verdict == Verdict::Failed);
            let stays = match verdict {
                Verdict::Matched | Verdict::Failed => keeps_matched,
                Verdict::Open if !probe.is_last_chance => true,
                Verdict::Open | Verdict::Unmatched => {
                    unmatched.push(row as u32);
                    false
                }
            };
            match &probe.stored {
                None if stays => to_store.push(row as u32),
                None => {}
                Some(stored) if !stays => left.remove(stored[row]),
                Some(stored) if verdict != Verdict::Open => left.mark_own(stored[row]),
                Some(_) => {}
            }
        }
        if !to_store.is_empty() {
            let added =
                left.insert(&probe.left.take(&to_store), Duplicates::All, self.epoch.now)?;
            for (at, row) in added.into_iter().zip(to_store) {
                if probe.verdicts[row as usize] != Verdict::Open {
                    left.mark_own(at);
                }
            }
        }
        Ok(unmatched)
    }
}

enum Deferred {
    Probe(Box<Probe>),
    Working,
    Nothing,
}

/// Merges the pairs with the unmatched rows in `alone`, in the order of the left rows.
fn interleave(pairs: &Pairs, alone: &[u32]) -> Pairs {
    let mut merged = Pairs::with_capacity(pairs.left.len() + alone.len());
    let mut from = 0;
    for &row in alone {
        let until = from + pairs.left[from..].iter().take_while(|&&left| left < row).count();
        merged.left.extend_from_slice(&pairs.left[from..until]);
        merged.right.extend_from_slice(&pairs.right[from..until]);
        merged.push(row as usize, Hit::default());
        from = until;
    }
    merged.left.extend_from_slice(&pairs.left[from..]);
    merged.right.extend_from_slice(&pairs.right[from..]);
    merged
}
