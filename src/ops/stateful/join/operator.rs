//! The ordinary join, which takes one worker's share of a join through an epoch.
//!
//! A worker builds a table of the right rows whose keys it owns. When the right side has closed, it
//! lends that table to every worker, so a left row can be probed, and stored, wherever it is. Stored
//! left rows meet new right rows by going through the same kernel again. When every worker has released
//! the table, its owner expires the rows whose time is up.

use std::sync::Arc;

use super::distribution::{Lending, Route};
use super::matching::{JoinState, ProbePass, Prober, Shard};
use super::queue::ProbeQueue;
use super::spec::{JoinSpec, Match};
use super::waiting::WaitingChanges;

use crate::ops::operator::{
    Checkpoint, Emit, Epoch, Message, OpError, Operator, Port, Progress, Spill, Summary, Worker,
};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{HashTable, Ref, Store};

pub(super) enum Phase {
    Building,
    /// The right side has closed. The join may still spill, until it has lent its shard.
    Built,
    /// The join waits for the other workers' shards.
    Gathering,
    Probing(Box<Prober>),
    /// The join waits for the other workers to release its own shard.
    Returning,
    /// The join reports the right rows without a partner, from this address on.
    Sweeping(Ref),
    Reporting(WaitingChanges),
    Done,
}

pub struct Join {
    pub(super) state: JoinState,
    pub(super) lending: Lending,
    pub(super) phase: Phase,
    /// The flags are indexed by port.
    is_closed: [bool; 2],
    pub(super) queued: ProbeQueue,
}

impl Join {
    pub fn new(spec: Arc<JoinSpec>, route: Route, worker: Worker) -> Self {
        Self {
            state: JoinState::new(spec, worker),
            lending: Lending::new(worker, route == Route::Local && worker.processes > 1),
            phase: Phase::Done,
            is_closed: [false; 2],
            queued: ProbeQueue::default(),
        }
    }

    /// Whether left rows are stored as they come, and probed when all are in. Only then can `once` tell
    /// which is the earliest.
    pub(super) fn stores_first(&self) -> bool {
        self.state.spec.matching == Match::Once
    }

    /// Takes rows that have keys.
    pub(super) fn take(&mut self, port: Port, rows: Keyed) -> Result<(), OpError> {
        if port == Port::Right || self.stores_first() {
            return self.state.store(port, &rows);
        }
        if rows.batch.rows > 0 {
            self.state.counts.rows_in += rows.batch.rows as u64;
            self.queued.push(rows);
        }
        Ok(())
    }

    fn probe(&mut self, prober: &mut Prober, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let JoinState { spec, right, .. } = &self.state;
        self.lending.settle_loans(spec, &right.rows, prober.right(), out)?;
        if prober.is_idle()
            && let Some(rows) = self.queued.pop()
        {
            prober.take_fresh(rows);
        }
        let input_ended = self.is_closed[Port::Main as usize] && self.queued.is_empty();
        let progress = prober.step(&mut self.state, input_ended, out)?;
        Ok(if self.queued.is_empty() { progress } else { Progress::Working })
    }
}

impl Operator for Join {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        self.state.begin(epoch);
        (self.phase, self.is_closed) = (Phase::Building, [false; 2]);
        self.lending.begin();
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        match message {
            Message::Rows(port, keyed, rows) => {
                let rows = self.state.take_keyless(port, keyed.select(rows), out);
                self.take(port, rows)
            }
            message => self.lending.receive(message.open(), &self.state.right.rows, out),
        }
    }

    fn close(&mut self, port: Port) {
        self.is_closed[port as usize] = true;
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let [left_closed, right_closed] = self.is_closed;
        self.phase = match std::mem::replace(&mut self.phase, Phase::Done) {
            Phase::Building if right_closed => {
                self.state.withdraw();
                out.push(Emit::Built);
                Phase::Built
            }
            Phase::Built if left_closed || !self.stores_first() => {
                self.lending.lend(&mut self.state.right, out);
                Phase::Gathering
            }
            Phase::Gathering if let Some(shards) = self.lending.gather() => {
                let pass = ProbePass { stores_first: self.stores_first(), ..ProbePass::default() };
                if self.state.matched.rows() > 0 && shards.stores().any(Store::has_grown_keys) {
                    self.state.matched.ask();
                }
                let mut prober = Prober::new(&self.state, shards, pass);
                prober.resume_orders(&self.state.left, std::mem::take(&mut self.state.orders));
                Phase::Probing(Box::new(prober))
            }
            Phase::Probing(mut prober) => match self.probe(&mut prober, out)? {
                Progress::EpochDone => {
                    self.state.orders = prober.suspend_orders(&self.state.left);
                    self.lending.release(prober.finish().0, out);
                    Phase::Returning
                }
                progress => {
                    self.phase = Phase::Probing(prober);
                    return Ok(progress);
                }
            },
            Phase::Returning if let Some(marks) = self.lending.take_back() => {
                marks.local.iter().for_each(|rows| self.state.note_marked(rows));
                let right = Shard::rows_mut(&mut self.state.right);
                marks.remote.into_iter().flatten().for_each(|at| right.mark_own(at));
                self.state.right.forget_pairs();
                Phase::Sweeping(HashTable::FIRST)
            }
            Phase::Sweeping(from) => match self.state.sweep(from, out) {
                Some(next) => Phase::Sweeping(next),
                None => Phase::Reporting(WaitingChanges::new(&self.state)),
            },
            Phase::Reporting(mut changes) => match changes.next_batch(&self.state) {
                Some(rows) => {
                    out.push(rows);
                    Phase::Reporting(changes)
                }
                None => return Ok(Progress::EpochDone),
            },
            waiting => {
                self.phase = waiting;
                return Ok(Progress::NeedsInput);
            }
        };
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        self.state.summary()
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(&mut self.state)
    }

    fn spill(&mut self) -> Option<&mut dyn Spill> {
        Some(self)
    }
}
