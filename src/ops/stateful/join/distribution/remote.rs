//! Right rows from other processes, whose tables cannot be lent.
//!
//! In a broadcast, each worker keeps replicas of its counterparts' right rows, and lends those as it does
//! its own. Otherwise left rows go to their key's process, and only hot keys are borrowed.

use std::sync::Arc;

use foldhash::HashMap;

use super::message::{JoinMessage, Remote};
use crate::ops::operator::{Emit, OpError, Worker};
use crate::ops::shared::state::{ReplicaUpdate, Store};
use crate::ops::stateful::join::matching::Shard;
use crate::ops::stateful::join::spec::{JoinSpec, Match};

/// The replicas are keyed by the worker that owns the original.
#[derive(Default)]
pub struct Replicas(HashMap<usize, Arc<Shard>>);

impl Replicas {
    /// Sends the changes to this worker's right rows to its counterpart in each other process.
    pub fn send_changes(worker: Worker, right: &mut Store, out: &mut Vec<Emit>) {
        for update in right.replica_updates() {
            for process in (0..worker.processes).filter(|&other| other != worker.process()) {
                let changes = Remote::Changes(worker.index, update.clone());
                out.push(JoinMessage::Remote(changes).to(worker.counterpart(process)));
            }
        }
    }

    /// Returns the replica once it has all of the epoch's changes.
    pub fn update(
        &mut self,
        owner: usize,
        update: &ReplicaUpdate,
        like: &Store,
    ) -> Result<Option<&Arc<Shard>>, OpError> {
        let replica = self.0.entry(owner).or_insert_with(|| Shard::shared(like.emptied()));
        let is_whole = Shard::rows_mut(replica).apply_update(update)?;
        replica.forget_pairs();
        Ok(is_whole.then_some(replica))
    }

    pub fn footprint(&self) -> usize {
        self.0.values().map(|replica| replica.rows.table().footprint()).sum()
    }
}

/// The hot keys that a worker lends and borrows in one epoch.
#[derive(Default)]
pub struct Loans {
    /// Requests and offers wait until the join is probing, when no worker of this process can spill
    /// any more.
    pub asked: Vec<(usize, Vec<u8>)>,
    pub offered: Vec<(Vec<u8>, ReplicaUpdate)>,
    /// The loans stay in order, so that a row keeps its address when more are added.
    borrowed: Vec<(Vec<u8>, ReplicaUpdate)>,
}

impl Loans {
    /// Answers requests and takes up offers. If there is a new loan, returns all the borrowed rows.
    pub fn settle(
        &mut self,
        spec: &JoinSpec,
        right: &Store,
        out: &mut Vec<Emit>,
    ) -> Result<Option<Arc<Shard>>, OpError> {
        let Self { asked, offered, borrowed } = self;
        // A borrower can neither mark a right row nor store a left one.
        let is_done_at_once =
            !spec.streaming || spec.matching == Match::Latest && spec.condition.is_none();
        for (worker, key) in asked.drain(..).filter(|_| is_done_at_once && !spec.tracks_right()) {
            let loan = right.replica_of_key(&key).map(|rows| Remote::Loan(key, rows));
            out.extend(loan.map(|loan| JoinMessage::Remote(loan).to(worker)));
        }
        let before = borrowed.len();
        for (key, rows) in offered.drain(..) {
            if borrowed.iter().all(|(known, _)| *known != key) {
                out.push(Emit::Borrowed(key.clone()));
                borrowed.push((key, rows));
            }
        }
        if borrowed.len() == before {
            return Ok(None);
        }
        let mut store = right.emptied();
        borrowed.iter().try_for_each(|(_, rows)| store.apply_update(rows).map(drop))?;
        Ok(Some(Shard::shared(store)))
    }
}
