//! Lends one worker's right rows to the others for an epoch, and gathers theirs.
//!
//! An owner lends its shard when its right side has closed. A worker probes once it has every shard,
//! and then releases them all. The owner may change its rows again when every prober has done so.

use std::ops::Range;
use std::sync::Arc;

use super::message::{JoinMessage, Remote};
use super::remote::{Loans, Replicas};
use crate::ops::operator::{Emit, OpError, Worker};
use crate::ops::shared::state::{Ref, Store};
use crate::ops::stateful::join::matching::{Shard, Shards};
use crate::ops::stateful::join::spec::JoinSpec;

pub struct Lending {
    worker: Worker,
    /// The shards that have come so far are indexed by their owner.
    shards: Vec<Option<Arc<Shard>>>,
    /// Each prober that has released this worker's shard has added one list.
    marks: MatchedRows,
    /// Only a broadcast across processes has replicas.
    replicas: Option<Replicas>,
    loans: Loans,
}

/// Right rows that found a partner in this epoch.
#[derive(Default)]
pub struct MatchedRows {
    /// These rows were marked in the shard itself.
    pub local: Vec<Vec<Ref>>,
    /// These rows were marked in a replica, and perhaps in several.
    pub remote: Vec<Vec<Ref>>,
}

impl Lending {
    /// With `has_replicas`, left rows may arrive in any process.
    pub fn new(worker: Worker, has_replicas: bool) -> Self {
        let (shards, replicas) = (vec![None; worker.count], has_replicas.then(Replicas::default));
        Self { worker, shards, marks: MatchedRows::default(), replicas, loans: Loans::default() }
    }

    pub fn begin(&mut self) {
        self.loans = Loans::default();
    }

    /// Returns the workers that probe this worker's right rows, or a replica of them.
    pub fn probers(&self) -> Range<usize> {
        if self.replicas.is_some() { 0..self.worker.count } else { self.worker.neighbours() }
    }

    pub fn footprint(&self) -> usize {
        self.replicas.as_ref().map_or(0, Replicas::footprint)
    }

    pub fn receive(
        &mut self,
        message: JoinMessage,
        right: &Store,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        match message {
            JoinMessage::Shard(owner, shard) => self.shards[owner] = Some(shard),
            JoinMessage::Released(rows) => self.marks.local.push(rows),
            JoinMessage::Remote(Remote::Released(rows)) => self.marks.remote.push(rows),
            JoinMessage::Remote(Remote::Changes(owner, update)) => {
                let replicas = self.replicas.as_mut().expect("all processes have one plan");
                if let Some(replica) = replicas.update(owner, &update, right)? {
                    lend_to_neighbours(self.worker, owner, replica, out);
                }
            }
            JoinMessage::Remote(Remote::Ask(worker, key)) => self.loans.asked.push((worker, key)),
            JoinMessage::Remote(Remote::Loan(key, rows)) => self.loans.offered.push((key, rows)),
        }
        Ok(())
    }

    pub fn lend(&mut self, right: &mut Arc<Shard>, out: &mut Vec<Emit>) {
        if self.replicas.is_some() {
            Replicas::send_changes(self.worker, Shard::rows_mut(right), out);
        }
        // No left row of the other owners' keys comes here, unless its key is borrowed.
        let probers = self.probers();
        for owner in (0..self.worker.count).filter(|owner| !probers.contains(owner)) {
            self.shards[owner] = Some(Shard::shared(right.rows.emptied()));
        }
        lend_to_neighbours(self.worker, self.worker.index, right, out);
    }

    /// Takes the shards, if all have come.
    pub fn gather(&mut self) -> Option<Shards> {
        let has_all = self.shards.iter().all(Option::is_some);
        has_all.then(|| Shards::new(self.shards.iter_mut().filter_map(Option::take).collect()))
    }

    /// Drops the shards that have come so far, for a join that spills.
    pub fn abandon(&mut self) {
        self.shards.fill(None);
    }

    /// Lends hot keys to other processes, and adds the keys that this worker has borrowed to
    /// `shards`.
    pub fn settle_loans(
        &mut self,
        spec: &JoinSpec,
        right: &Store,
        shards: &mut Shards,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        if let Some(borrowed) = self.loans.settle(spec, right, out)? {
            shards.use_borrowed(self.worker.neighbours(), &borrowed);
        }
        Ok(())
    }

    /// Tells each owner that its shard is free, and which rows this worker marked. `marked` is
    /// indexed by owner.
    pub fn release(&self, mut marked: Vec<Vec<Ref>>, out: &mut Vec<Emit>) {
        for owner in self.probers() {
            let rows = std::mem::take(&mut marked[owner]);
            let message = match self.worker.neighbours().contains(&owner) {
                true => JoinMessage::Released(rows),
                false => JoinMessage::Remote(Remote::Released(rows)),
            };
            out.push(message.to(owner));
        }
    }

    /// Takes the marks, if every prober has released this worker's shard.
    pub fn take_back(&mut self) -> Option<MatchedRows> {
        let releases = self.marks.local.len() + self.marks.remote.len();
        (releases == self.probers().len()).then(|| std::mem::take(&mut self.marks))
    }
}

fn lend_to_neighbours(worker: Worker, owner: usize, shard: &Arc<Shard>, out: &mut Vec<Emit>) {
    out.extend(worker.neighbours().map(|to| JoinMessage::Shard(owner, shard.clone()).to(to)));
}
