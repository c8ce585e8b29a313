//! Reads one commit's state from its logs, beside a `watch` that may be running. If a later commit
//! removes a log meanwhile, the reading starts over, so an answer never mixes two commits.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::committed::{committed, manifest, now};
use crate::data::Micros;
use crate::data::codec::Malformed;
use crate::error::{Error, IoContext, Result};
use crate::job::Job;
use crate::ops::shared::state::search::{StoreSearch, StoredRow};
use crate::ops::shared::state::{Layout, LoggedRows, untagged};
use crate::plan::{Columns, Mode, Plan, edits};
use crate::protocol::ledger::{Ledger, Origins};
use crate::protocol::manifest::{LogRef, Manifest, NodeState};
use crate::storage::{locked, log};

/// A snapshot keeps at most this many logs open.
const MOST_PINNED: usize = 128;

pub struct Snapshot<'a> {
    pub job: &'a Job,
    pub manifest: Manifest,
    pub plan: Arc<Plan>,
    pub ledger: Ledger,
    pub origins: Origins,
    /// This time is by the clock of `watch`, which may be ahead of the system's.
    pub now: Micros,
    /// These logs are open, by their names.
    pinned: OnceLock<HashMap<String, Mutex<File>>>,
}

/// Takes the live rows of one log. A side is 0, or 1 for the right of a join.
pub trait Visitor: Send {
    /// Is asked before a compact record of matched rows is unpacked, which takes far longer than a search
    /// of its bytes. The record has each key and cell as a row would have it.
    fn may_want(&self, _record: &[u8]) -> bool {
        true
    }
    fn wants(&mut self, side: usize, row: StoredRow) -> bool;
    fn visit(&mut self, side: usize, row: StoredRow);
}

impl<'a> Snapshot<'a> {
    /// Starts over if a later commit has replaced a log meanwhile.
    pub fn read<T>(job: &'a Job, answer: impl Fn(&Self) -> Result<T>) -> Result<T> {
        loop {
            let snapshot = Self::new(job)?;
            let outcome = answer(&snapshot);
            if matches!(outcome, Err(Error::Damaged { .. })) {
                let latest = manifest(job)?;
                let is_named = |old: &LogRef| latest.logs().any(|log| log.name == old.name);
                if !snapshot.manifest.logs().all(is_named) {
                    continue;
                }
            }
            return outcome;
        }
    }

    /// Refuses a topology whose edits `watch` would refuse, since its keys are not the state's.
    fn new(job: &'a Job) -> Result<Self> {
        let (mut manifest, files) = committed(job)?;
        let blind = job.plan(&Columns::new(), Mode::Watch)?;
        edits::fit(&blind, &mut manifest)?;
        let plan = job.plan(&manifest.columns, Mode::Watch)?;
        let now = now(&manifest);
        let origins = files.ledger.origins().clone();
        let (ledger, pinned) = (files.ledger, OnceLock::new());
        Ok(Self { job, manifest, plan, ledger, origins, now, pinned })
    }

    /// Opens the nodes' logs now, so that they can still be read once a later commit has removed them.
    /// Beside a busy `watch`, a slow answer would otherwise start over for ever. The smallest logs come
    /// first, since they are replaced most often.
    pub fn pin_logs(&self) -> Result<()> {
        let state = self.job.state()?;
        let logs = self.manifest.nodes.values().flat_map(|node| node.logs.iter().flatten());
        let mut logs = Vec::from_iter(logs.filter(|_| !state.is_remote()));
        logs.sort_by_key(|log| log.len);
        let open = |log: &LogRef| {
            Some((log.name.clone(), Mutex::new(File::open(state.path().join(&log.name)).ok()?)))
        };
        self.pinned.get_or_init(|| logs.into_iter().take(MOST_PINNED).filter_map(open).collect());
        Ok(())
    }

    pub fn node(&self, node: usize) -> NodeState {
        self.manifest.nodes.get(&self.plan.graph.nodes[node].title).cloned().unwrap_or_default()
    }

    /// Names an input as the topology does.
    pub fn input_name(&self, node: usize, side: usize) -> String {
        self.plan.graph.edge_name(*self.plan.graph.nodes[node].inputs[side])
    }

    /// Hands each record of a log to `apply`. No other code in `inspect` opens a log.
    pub fn records(
        &self,
        log: &LogRef,
        mut apply: impl FnMut(&[u8]) -> Result<(), Malformed>,
    ) -> Result<()> {
        let folder = self.job.state()?.fetch(log)?;
        let Some(file) = self.pinned.get().and_then(|pinned| pinned.get(&log.name)) else {
            return log::replay(folder, log, apply);
        };
        let (mut file, path) = (locked(file), folder.join(&log.name));
        file.rewind().context("read", &path)?;
        log::read_records(&path, BufReader::new(&*file), log.len, |record| {
            if record.bucket.is_some_and(|bucket| !log.may_have(&(bucket..bucket + 1))) {
                return Ok(());
            }
            apply(record.bytes).map_err(|cause| Error::damaged(&path, cause))
        })
    }

    /// Gives each of a node's logs a thread.
    pub fn each_log<T: Send>(
        &self,
        node: usize,
        read: impl Fn(&LogRef) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        in_parallel(self.node(node).logs.iter().flatten(), read)
    }

    /// Scans each log of a join or a distinct with a visitor of its own. `layouts` has one entry
    /// for each side.
    pub fn scan<V: Visitor>(
        &self,
        node: usize,
        layouts: &[&Layout],
        new_visitor: impl Fn() -> V + Sync,
    ) -> Result<Vec<V>> {
        let search = |layout: &&Layout| StoreSearch::new(layout.position_words);
        self.scan_with(node, || layouts.iter().map(search).collect(), new_visitor)
    }

    /// Does the same with a search for each tag of the node's records.
    pub fn scan_with<V: Visitor>(
        &self,
        node: usize,
        new_searches: impl Fn() -> Vec<StoreSearch> + Sync,
        new_visitor: impl Fn() -> V + Sync,
    ) -> Result<Vec<V>> {
        // A join's logs may keep the lookup rows of a replaced file for a while.
        let is_replaced = |side: usize, row: StoredRow| {
            let has =
                |range: &Range<u64>| row.position().next().is_some_and(|it| range.contains(&it));
            side == 1 && self.manifest.unpurged.iter().any(has)
        };
        let is_passed_over =
            |visitor: &V, record: &[u8]| is_compact(record) && !visitor.may_want(record);
        self.each_log(node, |log| {
            let (mut visitor, mut searches) = (new_visitor(), new_searches());
            self.records(log, |record| {
                if is_passed_over(&visitor, record) {
                    return Ok(());
                }
                let (side, record) = untagged(record, usize::MAX)?;
                // Records with later tags hold what a join of tables has matched or emitted.
                searches.get_mut(side).map_or(Ok(()), |it| {
                    it.note(record, |row| !is_replaced(side, row) && visitor.wants(side, row))
                })
            })?;
            let is_done: Vec<bool> = (searches.iter().enumerate())
                .map(|(side, search)| search.finish(|row| visitor.visit(side, row)))
                .collect();
            if is_done.contains(&false) {
                self.records(log, |record| match untagged(record, usize::MAX)? {
                    (side, _) if is_done.get(side) != Some(&false) => Ok(()),
                    _ if is_passed_over(&visitor, record) => Ok(()),
                    (side, record) => searches[side].revisit(record, |row| {
                        if !is_replaced(side, row) && visitor.wants(side, row) {
                            visitor.visit(side, row);
                        }
                    }),
                })?;
            }
            Ok(visitor)
        })
    }
}

fn is_compact(record: &[u8]) -> bool {
    let any = Layout { width: 0, columns: Vec::new(), position_words: 0, has_arrival_time: false };
    record.first().is_some_and(|&tag| LoggedRows::new(tag, any).owns(record))
}

pub fn in_parallel<I: Send, T: Send>(
    items: impl Iterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        let outcomes: Vec<_> = threads.into_iter().map(|thread| thread.join()).collect();
        let failed = |panic: Box<_>| Err(Error::from_panic("a reader of the state", &*panic));
        outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(failed)).collect()
    })
}
