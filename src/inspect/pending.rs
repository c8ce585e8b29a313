//! `pending` lists the keys that rows wait for, oldest first. It scans the logs of one commit, so
//! its counts agree with each other even while a `watch` runs.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Serialize;

use super::committed::well_formed;
use super::hints::{NearMisses, held_files};
use super::rows::{Arrival, ArrivalResolver, Oldest, Rows, StoredInput};
use super::snapshot::{Snapshot, Visitor, in_parallel};
use super::status::HeldFile;
use crate::error::Result;
use crate::job::{Settings, Topology};
use crate::ops::shared::near_miss;
use crate::ops::shared::state::search::StoredRow;
use crate::ops::shared::unmatched_keys::{self, BUCKETS, Group, Tally, UnmatchedKeys};
use crate::ops::stateful::join::JoinSpec;
use crate::plan::Op;

/// With [`PendingOptions::frugal`], up to this many rows are still counted by key.
const FRUGAL_ROWS: u64 = 500_000;

/// How much [`pending`] lists, for each side of each join.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PendingOptions {
    /// The most keys. The default is 20.
    pub keys: usize,
    /// The most rows. The default is none.
    pub rows: usize,
    /// If a join stores very many rows, only the keys of the oldest are looked at, which takes
    /// little memory.
    pub frugal: bool,
}

impl Default for PendingOptions {
    fn default() -> Self {
        Self { keys: 20, rows: 0, frugal: false }
    }
}

/// The rows that wait for a partner, as of one commit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// Whether a `watch` is running.
    pub running: bool,
    /// The last commit, which is 0 if `watch` has never run.
    pub commit: u64,
    /// The joins are keyed by name.
    pub joins: BTreeMap<String, PendingJoin>,
}

/// What waits in one join.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PendingJoin {
    /// Left rows.
    #[serde(flatten)]
    pub left: Waiting,
    /// Right rows, which wait with `once`, or where an output shows the unmatched ones.
    pub right: Option<Waiting>,
}

/// The waiting rows of one side of a join.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Waiting {
    /// The rows came from this input.
    pub input: String,
    /// The rows wait for a partner from this input.
    pub waits_for: String,
    /// How many rows there are.
    pub waiting: u64,
    /// How many keys they have, unless only the oldest were looked at.
    pub distinct_keys: Option<u64>,
    /// The oldest keys, and of those the ones with the most rows.
    pub keys: Vec<WaitingKey>,
    /// The near misses are from all the keys that were looked at.
    pub near_misses: Option<NearMisses>,
    /// The held files that would feed the other input.
    pub held: Vec<HeldFile>,
    /// The rows are listed only if [`PendingOptions::rows`] asks for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Rows>,
}

/// A key that rows wait for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WaitingKey {
    /// The key has commas between its parts.
    pub key: String,
    /// How many rows wait for it.
    pub rows: u64,
    /// The arrival is that of the oldest row.
    #[serde(flatten)]
    pub oldest: Arrival,
    /// The other side's spelling of it.
    pub near_miss: Option<String>,
    /// The other side has this very key, so a `condition` or an as-of time keeps the rows waiting.
    pub is_known: bool,
}

/// The keys that rows wait for in each join, as of the last commit of a `watch`, running or not.
pub fn pending(
    topology: &Topology,
    settings: &Settings,
    options: PendingOptions,
) -> Result<Pending> {
    let job = well_formed(topology, settings)?;
    Snapshot::read(&job, |snapshot| {
        let mut joins = BTreeMap::new();
        for (node, op) in snapshot.plan.ops.iter().enumerate() {
            let Op::Join { spec, .. } = op else { continue };
            let side = |side| PendingSide {
                snapshot,
                spec,
                input: StoredInput::of_join(spec, node, side),
                options,
            };
            let right = spec.tracks_right().then(|| side(1).waiting()).transpose()?;
            let name = snapshot.plan.graph.nodes[node].name.clone();
            joins.insert(name, PendingJoin { left: side(0).waiting()?, right });
        }
        Ok(Pending { running: job.state()?.is_locked(), commit: snapshot.manifest.commit, joins })
    })
}

struct PendingSide<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a JoinSpec,
    input: StoredInput<'a>,
    options: PendingOptions,
}

impl PendingSide<'_> {
    fn waiting(&self) -> Result<Waiting> {
        let (snapshot, StoredInput { node, side, .. }) = (self.snapshot, &self.input);
        let levels = snapshot.node(*node).levels;
        let waiting = [levels.waiting, levels.waiting_right][*side];
        let is_partial = self.options.frugal && levels.waiting + levels.stored > FRUGAL_ROWS;
        let only = (is_partial && waiting > 0).then(|| self.oldest_keys()).transpose()?;
        let counter = || WaitingCounter {
            side: *side,
            unmatched: Some(UnmatchedKeys::new(self.input.key_types, only.as_ref())),
            oldest: Oldest::new(self.options.rows),
        };
        let counters = if waiting > 0 { self.scan(counter)? } else { Vec::new() };
        let (shares, oldest): (Vec<_>, Vec<_>) =
            counters.into_iter().filter_map(|each| Some((each.unmatched?, each.oldest))).unzip();
        let tally = self.tally(&shares)?;
        Ok(Waiting {
            input: snapshot.input_name(*node, *side),
            waits_for: snapshot.input_name(*node, 1 - side),
            waiting,
            distinct_keys: only.is_none().then_some(tally.keys),
            near_misses: NearMisses::new(&snapshot.plan, *node, &tally.misses),
            keys: tally
                .oldest
                .into_iter()
                .map(|group| self.describe(group))
                .collect::<Result<_>>()?,
            held: held_files(snapshot, *node, 1 - side),
            rows: (self.options.rows > 0)
                .then(|| Rows::new(snapshot, &self.input, Oldest::merge(oldest)))
                .transpose()?,
        })
    }

    fn scan<V: Visitor>(&self, new_visitor: impl Fn() -> V + Sync) -> Result<Vec<V>> {
        let layouts = [&self.spec.left.layout, &self.spec.right.layout];
        self.snapshot.scan(self.input.node, &layouts, new_visitor)
    }

    /// The loose hashes of the keys of the oldest rows, which may share a few keys.
    fn oldest_keys(&self) -> Result<HashSet<u64>> {
        let (side, rows) = (self.input.side, self.options.keys.saturating_mul(50));
        let counters =
            self.scan(|| WaitingCounter { side, unmatched: None, oldest: Oldest::new(rows) })?;
        let oldest = Oldest::merge(counters.into_iter().map(|counter| counter.oldest));
        Ok(oldest
            .iter()
            .map(|kept| near_miss::loose_hash(kept.row().key, self.input.key_types))
            .collect())
    }

    fn tally(&self, shares: &[UnmatchedKeys]) -> Result<Tally> {
        let (threads, limit) = (shares.len(), self.options.keys);
        let tallies = in_parallel(0..threads, |thread| {
            Ok(Tally::new(shares, (thread..BUCKETS).step_by(threads), limit))
        })?;
        Ok(tallies.into_iter().fold(Tally::default(), |all, tally| all.merge(tally, limit)))
    }

    fn describe(&self, Group { key, rows, partner }: Group) -> Result<WaitingKey> {
        let lifetime = StoredInput::lifetime(self.input.lifetime, false);
        let describe = |key: &Vec<u8>| near_miss::describe(key, self.input.key_types);
        Ok(WaitingKey {
            key: describe(&key),
            rows: rows.count,
            oldest: ArrivalResolver::new(self.snapshot).arrival(
                rows.position,
                rows.arrived_at,
                lifetime,
            )?,
            near_miss: partner.as_ref().filter(|other| **other != key).map(describe),
            is_known: partner == Some(key),
        })
    }
}

struct WaitingCounter<'a> {
    /// The rows of this side are the ones that wait.
    side: usize,
    unmatched: Option<UnmatchedKeys<'a>>,
    oldest: Oldest,
}

impl Visitor for WaitingCounter<'_> {
    #[inline]
    fn wants(&mut self, side: usize, _: StoredRow) -> bool {
        side == self.side || self.unmatched.is_some()
    }

    #[inline]
    fn visit(&mut self, side: usize, row: StoredRow) {
        if side == self.side && !row.is_marked {
            self.oldest.add(row);
        }
        match &mut self.unmatched {
            Some(unmatched) if side != self.side => unmatched.add_other(row.key),
            Some(unmatched) if !row.is_marked => {
                unmatched.add(row.key, unmatched_keys::RowSummary::one(row))
            }
            _ => {}
        }
    }
}
