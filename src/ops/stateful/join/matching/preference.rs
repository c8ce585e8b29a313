//! Pairs the rows of a `once` join that has `prefer`: the best pair first, then the best among the
//! rows that are left, and so on.
//!
//! Ranking all pairs would take memory for each of them. But two rows that are each other's best
//! partner are paired in any case, so this follows a nearest-neighbour chain: from a row to its best
//! partner, and on to that row's best, until two agree. Each row is scanned for at most three times
//! on average, and many keys share each batch of pairs.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::probe::{Pairs, pair_batch};
use super::shards::Shards;
use crate::data::{Batch, Failures};
use crate::ops::expr::{Program, write_position};
use crate::ops::operator::{Emit, OpError, Rejected};
use crate::ops::shared::batching::{BATCH_BYTES, BATCH_ROWS, Oversized};
use crate::ops::shared::state::{HashTable, Hit, NONE, Ref, Store};
use crate::ops::stateful::join::spec::JoinSpec;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// What has become of a left row.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// The address is [`NONE`] for a row without a partner.
    pub partner: Hit,
    /// One of the row's pairs could not be computed, and has been rejected.
    pub has_failed: bool,
}

pub struct PreferredPairs {
    keys: Vec<KeyPairing>,
    /// A left row has an entry once it has been scanned for.
    outcomes: HashMap<Ref, Outcome>,
}

/// The pairing of one key's rows.
struct KeyPairing {
    shard: u32,
    /// Each side's rows without a partner. The left rows are in the order of their positions.
    free: [VecDeque<Ref>; 2],
    /// Each row is the best partner of the one before it. The first is a left row.
    chain: Vec<Ref>,
    /// The last row of the chain has met this many of the other side's free rows.
    scanned: usize,
    /// The best of those is kept with its rank.
    best: Option<(Vec<u8>, Ref)>,
    /// The scan has rejected a pair.
    has_failed: bool,
}

impl PreferredPairs {
    /// `rows` are the left rows that may find a partner, in the order of their positions.
    pub fn new(
        spec: &JoinSpec,
        left: &Store,
        rows: &[Ref],
        right: &Shards,
    ) -> Result<Self, OpError> {
        let (mut keys, mut indexes) = (Vec::new(), HashMap::default());
        for rows in rows.chunks(BATCH_ROWS) {
            let heads = right.lookup(&left.read_keys(rows));
            for (&at, head) in rows.iter().zip(heads).filter(|(_, head)| head.at != NONE) {
                let index = *indexes.entry(head).or_insert_with(|| {
                    keys.push(KeyPairing::new(right.store(head.shard), head));
                    keys.len() - 1
                });
                keys[index].free[LEFT].push_back(at);
            }
        }
        if let Some(key) = keys.iter().find(|key| key.pairs(left, right) > spec.max_pairs) {
            let name = left.read_keys(&[key.free[LEFT][0]]).describe(0, &spec.key_types);
            let rows =
                if spec.key_types.is_empty() { "rows".into() } else { format!("key `{name}`") };
            return Err(OpError::TooManyCandidates { rows, limit: spec.max_pairs });
        }
        Ok(Self { keys, outcomes: HashMap::default() })
    }

    pub fn is_done(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn outcome(&self, left: Ref) -> Outcome {
        self.outcomes.get(&left).copied().unwrap_or_default()
    }

    /// Ranks one batch of pairs.
    pub fn step(&mut self, spec: &JoinSpec, left: &Store, right: &Shards, out: &mut Vec<Emit>) {
        let (mut candidates, mut bytes, mut first) = (Vec::new(), 0, self.keys.len());
        while first > 0 && candidates.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            first -= 1;
            let store = right.store(self.keys[first].shard);
            while candidates.len() < BATCH_ROWS
                && bytes < BATCH_BYTES
                && let Some(pair) = self.keys[first].next_pair([left, store])
            {
                bytes += left.table().size(pair[LEFT]) + store.table().size(pair[RIGHT]);
                candidates.push((first, pair));
            }
        }
        let mut pairs = Pairs::with_capacity(candidates.len());
        for (number, &(key, pair)) in candidates.iter().enumerate() {
            pairs.push(number, Hit { shard: self.keys[key].shard, at: pair[RIGHT] });
        }
        let lefts = Vec::from_iter(candidates.iter().map(|(_, pair)| pair[LEFT]));
        let batch = pair_batch(spec, &left.read_batch(&lefts), right, &pairs);

        let mut failures = Failures::default();
        let passed = match &spec.condition {
            Some(condition) => condition.true_rows(&batch, &mut failures),
            None => Vec::from_iter(0..batch.rows as u32),
        };
        rank(spec, &batch, &passed, &mut failures, &mut |row, rank| {
            let (key, pair) = candidates[row];
            self.keys[key].offer(pair, rank);
        });
        self.reject(&candidates, batch, failures, out);

        for mut key in self.keys.split_off(first) {
            key.advance(&mut self.outcomes);
            if key.free.iter().all(|rows| !rows.is_empty()) {
                self.keys.push(key);
            }
        }
    }

    /// A pair may be ranked several times, so it is rejected only in its left row's first scan.
    fn reject(
        &mut self,
        candidates: &[(usize, [Ref; 2])],
        batch: Batch,
        failures: Failures,
        out: &mut Vec<Emit>,
    ) {
        let mut rejected = Failures::default();
        for (row, reason) in failures.into_rows() {
            let (key, pair) = candidates[row as usize];
            let key = &mut self.keys[key];
            if key.side() == LEFT && !self.outcomes.contains_key(&pair[LEFT]) {
                key.has_failed = true;
                rejected.push(row as usize, reason);
            }
        }
        if !rejected.is_empty() {
            out.push(Emit::Rejected(Rejected(batch, rejected)));
        }
    }
}

impl KeyPairing {
    fn new(right: &Store, head: Hit) -> Self {
        let free = [VecDeque::new(), right.table().chain(head.at, HashTable::FIRST).collect()];
        Self {
            shard: head.shard,
            free,
            chain: Vec::new(),
            scanned: 0,
            best: None,
            has_failed: false,
        }
    }

    /// Counts the pairs that have a row of this epoch.
    fn pairs(&self, left: &Store, right: &Shards) -> u64 {
        let stores = [left, right.store(self.shard)];
        let old = |side: usize| {
            self.free[side].iter().filter(|&&at| at < stores[side].fresh_from()).count() as u64
        };
        self.free[LEFT].len() as u64 * self.free[RIGHT].len() as u64 - old(LEFT) * old(RIGHT)
    }

    /// Returns the side of the chain's last row.
    fn side(&self) -> usize {
        (self.chain.len() + 1) % 2
    }

    /// Returns the next pair of the current scan. Two rows of earlier epochs have met already, and
    /// did not pass the condition.
    #[inline]
    fn next_pair(&mut self, stores: [&Store; 2]) -> Option<[Ref; 2]> {
        if self.chain.is_empty() {
            self.chain.push(self.free[LEFT][0]);
        }
        let (side, own) = (self.side(), *self.chain.last()?);
        let floor =
            if own < stores[side].fresh_from() { stores[1 - side].fresh_from() } else { NONE };
        while let Some(&other) = self.free[1 - side].get(self.scanned) {
            self.scanned += 1;
            if other >= floor {
                return Some(if side == LEFT { [own, other] } else { [other, own] });
            } else if side == LEFT {
                // The right rows are listed newest first, so all the others are old too.
                self.scanned = self.free[RIGHT].len();
            }
        }
        None
    }

    fn offer(&mut self, pair: [Ref; 2], rank: &[u8]) {
        if self.best.as_ref().is_none_or(|(best, _)| rank < &best[..]) {
            self.best = Some((rank.to_vec(), pair[1 - self.side()]));
        }
    }

    /// Acts on the result of the scan, if that has ended.
    fn advance(&mut self, outcomes: &mut HashMap<Ref, Outcome>) {
        let side = self.side();
        if self.scanned < self.free[1 - side].len() {
            return;
        }
        self.scanned = 0;
        let own = self.chain.pop().expect("a scan is for the last row of the chain");
        if side == LEFT {
            outcomes.entry(own).or_default().has_failed |= std::mem::take(&mut self.has_failed);
        }
        let best = self.best.take().map(|(_, other)| other);
        if let Some(other) = best {
            let is_mutual = self.chain.pop_if(|previous| *previous == other).is_some();
            // A left row needs no second scan if it is the only one that its partner could have.
            if !is_mutual && (side == RIGHT || self.free[LEFT].len() > 1) {
                return self.chain.extend([own, other]);
            }
            let [left, at] = if side == LEFT { [own, other] } else { [other, own] };
            outcomes.entry(left).or_default().partner = Hit { shard: self.shard, at };
        }
        for (side, used) in [(side, Some(own)), (1 - side, best)] {
            let rows = &mut self.free[side];
            used.and_then(|used| rows.remove(rows.iter().position(|&at| at == used)?));
        }
    }
}

/// Gives each of these rows of `pairs` its rank: bytes that sort by `prefer`, and then by position.
fn rank(
    spec: &JoinSpec,
    pairs: &Batch,
    rows: &[u32],
    failures: &mut Failures,
    visit: &mut impl FnMut(usize, &[u8]),
) {
    let (batch, mut own) = (pairs.take(rows), Failures::default());
    let program = Program::new(spec.prefer.iter().map(|key| key.expr.clone()).collect());
    let columns = match program.eval(&batch, &mut own) {
        Ok(columns) => columns,
        Err(Oversized) => {
            let halves = rows.chunks(rows.len().div_ceil(2));
            return halves.for_each(|half| rank(spec, pairs, half, failures, visit));
        }
    };
    let mut bytes = Vec::new();
    for row in own.survivors(rows.len()).into_iter().map(|row| row as usize) {
        bytes.clear();
        for (key, column) in spec.prefer.iter().zip(&columns) {
            key.order.write(column, row, &mut bytes);
        }
        write_position(&batch.positions, row, &mut bytes);
        visit(rows[row] as usize, &bytes);
    }
    for (row, reason) in own.into_rows() {
        failures.push(rows[row as usize] as usize, reason);
    }
}
