//! The join: build, probe, hold.
//!
//! A worker builds the right rows of the keys that it owns. When the right side of an epoch has
//! closed, it lends them to every worker, so a left row can be probed, and held, wherever it is.
//! Held rows meet new right rows by going through the same kernel again. When every worker has let
//! go, the owner has its rows to itself once more, and expires them.

mod distant;
mod misses;
mod order;
mod picks;
mod probe;
mod prober;
mod shards;
mod sliced;
mod slices;
mod spec;
mod spill;
mod unmatched;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, PoisonError};

use distant::{Copies, Dealings};
use prober::{Pass, Prober};
pub use shards::Shard;
use shards::Shards;
pub use spec::{JoinSpec, Kind, Match, Side};
use unmatched::Cause;

use super::keys::Keyed;
use super::operator::{
    Checkpoint, Distant, Emit, Epoch, OpError, Operator, Parcel, Port, Progress, RecordWriter,
    Summary, Worker,
};
use super::spill::Spill;
use super::state::{Keep, NONE, Ref, Replay, Store, Table};
use crate::data::codec::Malformed;
use crate::data::{Batch, Change, Counts, Levels};

enum Phase {
    Building,
    /// The right side has closed. The join may still go cold, until it has lent that.
    Built,
    /// Collecting the workers' shards.
    Gathering,
    Probing(Box<Prober>),
    /// Waiting for the others to let go of this worker's shard.
    Returning,
    /// Reporting right rows without a partner. In `run`, those before this address are done.
    Sweeping(Ref),
    Done,
}

pub struct Join {
    spec: Arc<JoinSpec>,
    worker: Worker,
    epoch: Arc<Epoch>,
    phase: Phase,
    right: Arc<Shard>,
    left: Store,
    right_closed: bool,
    left_closed: bool,
    /// Left rows go into the store, and are probed when all are in. Only then can `once` tell which
    /// is the earliest.
    holds_first: bool,
    /// Left rows that came before the right side had closed, and their weight.
    early: VecDeque<Keyed>,
    early_bytes: usize,
    lent: Vec<Option<Arc<Shard>>>,
    /// What each prober said when it let go.
    returned: Vec<Vec<Ref>>,
    /// `None` unless it is a broadcast across processes.
    copies: Option<Copies>,
    dealings: Dealings,
    counts: Counts,
    replays: [Replay; 2],
}

impl Join {
    pub fn new(spec: Arc<JoinSpec>, worker: Worker) -> Self {
        let right = Store::new(spec.right.layout.clone(), spec.right_lifetime());
        Self {
            right: Shard::shared(right),
            holds_first: spec.matching == Match::Once,
            early_bytes: 0,
            left: Store::new(spec.left.layout.clone(), spec.left_lifetime()),
            spec,
            worker,
            epoch: Arc::default(),
            phase: Phase::Done,
            right_closed: false,
            left_closed: false,
            early: VecDeque::new(),
            lent: vec![None; worker.count],
            returned: Vec::new(),
            copies: None,
            dealings: Dealings::default(),
            counts: Counts::default(),
            replays: Default::default(),
        }
    }

    /// One whose left rows may arrive in any process.
    pub fn with_copies(spec: Arc<JoinSpec>, worker: Worker) -> Self {
        Self { copies: Some(Copies::default()), ..Self::new(spec, worker) }
    }

    /// Gives up on the rows without a key, and returns the others.
    fn screen(&mut self, port: Port, rows: Keyed, out: &mut Vec<Emit>) -> Keyed {
        let (rows, keyless) = rows.split_off_nulls();
        match keyless.filter(|keyless| keyless.change == Change::Insert) {
            Some(keyless) if port == Port::Main => {
                self.counts.rows_in += keyless.rows as u64;
                self.give_up(port, keyless, Cause::NullKey, out);
            }
            Some(keyless) if self.spec.tracks_right() => {
                self.give_up(port, keyless, Cause::NullKey, out)
            }
            _ => {}
        }
        rows
    }

    /// Takes rows that have keys.
    fn take(&mut self, port: Port, rows: Keyed) -> Result<(), OpError> {
        match (port, rows.batch.change) {
            (Port::Right, Change::Snapshot) => {}
            (Port::Right, Change::Retract) => own(&mut self.right).retract(&rows),
            (Port::Right, Change::Insert) => {
                let right = own(&mut self.right);
                let before = right.len() + rows.batch.rows;
                right.insert(&rows, self.spec.right_duplicates(), self.epoch.now)?;
                self.counts.replaced += (before - right.len()) as u64;
            }
            (Port::Main, _) => {
                self.counts.rows_in += rows.batch.rows as u64;
                if self.holds_first {
                    self.left.insert(&rows, Keep::All, self.epoch.now)?;
                } else if rows.batch.rows > 0 {
                    self.early_bytes += rows.weight();
                    self.early.push_back(rows);
                }
            }
        }
        Ok(())
    }

    fn give_up(&mut self, side: Port, rows: Batch, cause: Cause, out: &mut Vec<Emit>) {
        unmatched::give_up(&self.spec, side, rows, cause, &mut self.counts, out);
    }

    fn withdraw(&mut self) {
        if !self.epoch.withdrawn.is_empty() {
            let right = own(&mut self.right);
            let is_withdrawn = |&at: &Ref| {
                let position = right.table().word(at, 0);
                self.epoch.withdrawn.iter().any(|range| range.contains(&position))
            };
            let gone: Vec<Ref> =
                right.table().live_from(Table::FIRST).filter(is_withdrawn).collect();
            gone.into_iter().for_each(|at| right.remove(at));
        }
    }

    fn lend(&mut self, out: &mut Vec<Emit>) {
        if self.copies.is_some() {
            self.send_changes(out);
        }
        let probers = self.probers();
        for owner in (0..self.worker.count).filter(|owner| !probers.contains(owner)) {
            self.lent[owner] = Some(Shard::shared(self.right.rows.emptied()));
        }
        for worker in self.worker.neighbours() {
            out.push(Emit::Peer(worker, Parcel::Shard(self.worker.index, self.right.clone())));
        }
    }

    /// `marked` is by owner.
    fn let_go(&self, mut marked: Vec<Vec<Ref>>, out: &mut Vec<Emit>) {
        for owner in self.probers() {
            let rows = std::mem::take(&mut marked[owner]);
            out.push(Emit::Peer(
                owner,
                match self.worker.neighbours().contains(&owner) {
                    true => Parcel::Probed(rows),
                    false => Parcel::Distant(Distant::Probed(rows)),
                },
            ));
        }
    }

    fn take_back(&mut self) {
        let shard = Arc::get_mut(&mut self.right).expect("every prober has let go");
        for at in self.returned.drain(..).flatten() {
            shard.rows.note_marked(at);
            if self.spec.matching == Match::Once {
                shard.rows.remove(at);
            }
        }
        self.dealings.returned.drain(..).flatten().for_each(|at| shard.rows.mark_own(at));
    }

    /// The next right rows that will never match, or `None` at the end.
    fn sweep(&mut self, from: Ref) -> Option<Vec<Ref>> {
        let right = own(&mut self.right);
        let rows = if self.spec.streaming {
            right.expire(self.epoch.horizon)
        } else if self.spec.tracks_right() {
            right.one_batch(right.table().live_from(from).filter(|&at| !right.is_marked(at)))
        } else {
            Vec::new()
        };
        Some(rows).filter(|rows| !rows.is_empty())
    }
}

fn own(shard: &mut Arc<Shard>) -> &mut Store {
    &mut Arc::get_mut(shard).expect("a shard changes only while it is not lent").rows
}

impl Operator for Join {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        self.epoch = epoch.clone();
        self.phase = Phase::Building;
        (self.left_closed, self.right_closed, self.dealings) = Default::default();
    }

    fn push(&mut self, parcel: Parcel, out: &mut Vec<Emit>) -> Result<(), OpError> {
        match parcel {
            Parcel::Rows(port, keyed, rows) => {
                let rows = self.screen(port, keyed.select(rows), out);
                self.take(port, rows)?;
            }
            Parcel::Shard(owner, shard) => self.lent[owner] = Some(shard),
            Parcel::Probed(marked) => self.returned.push(marked),
            Parcel::Distant(parcel) => self.receive(parcel, out)?,
            _ => unreachable!("the plan sends a join only keyed rows"),
        }
        Ok(())
    }

    fn close(&mut self, port: Port) {
        match port {
            Port::Main => self.left_closed = true,
            Port::Right => self.right_closed = true,
        }
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        self.phase = match std::mem::replace(&mut self.phase, Phase::Done) {
            Phase::Building if self.right_closed => {
                self.withdraw();
                out.push(Emit::Built);
                Phase::Built
            }
            Phase::Built if self.left_closed || !self.holds_first => {
                self.lend(out);
                Phase::Gathering
            }
            Phase::Gathering if self.lent.iter().all(Option::is_some) => {
                let shards = Shards::new(self.lent.iter_mut().filter_map(Option::take).collect());
                let (spec, epoch) = (self.spec.clone(), self.epoch.clone());
                let pass = Pass { holds_first: self.holds_first, ..Pass::default() };
                Phase::Probing(Box::new(Prober::new(spec, epoch, shards, pass)))
            }
            Phase::Probing(mut prober) => {
                if let Some(borrowed) = self.trade(out)? {
                    prober.right().stand_in(self.worker.neighbours(), &borrowed);
                }
                if prober.is_idle()
                    && let Some(rows) = self.early.pop_front()
                {
                    self.early_bytes -= rows.weight();
                    prober.take_fresh(rows)?;
                }
                let input_ended = self.left_closed && self.early.is_empty();
                match prober.step(&mut self.left, input_ended, &mut self.counts, out)? {
                    Progress::EpochDone => {
                        self.let_go(prober.finish().0, out);
                        Phase::Returning
                    }
                    progress => {
                        self.phase = Phase::Probing(prober);
                        return Ok(if self.early.is_empty() {
                            progress
                        } else {
                            Progress::Working
                        });
                    }
                }
            }
            Phase::Returning
                if self.returned.len() + self.dealings.returned.len() == self.probers().len() =>
            {
                self.take_back();
                self.right.pairs.lock().unwrap_or_else(PoisonError::into_inner).clear();
                Phase::Sweeping(Table::FIRST)
            }
            Phase::Sweeping(from) => {
                let Some(rows) = self.sweep(from) else { return Ok(Progress::EpochDone) };
                if self.spec.tracks_right() {
                    let batch = self.right.rows.read(&rows).batch;
                    self.give_up(Port::Right, batch, Cause::NoPartner, out);
                }
                Phase::Sweeping(rows.last().map_or(NONE, |&at| self.right.rows.table().after(at)))
            }
            waiting => {
                self.phase = waiting;
                return Ok(Progress::NeedsInput);
            }
        };
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        let right = own(&mut self.right);
        let waits = self.spec.streaming && self.spec.tracks_right();
        Summary {
            counts: std::mem::take(&mut self.counts),
            levels: Levels {
                waiting: self.left.unmarked() as u64,
                waiting_right: if waits { right.unmarked() as u64 } else { 0 },
                held: right.len() as u64,
            },
            next_deadline: self.left.next_deadline().into_iter().chain(right.next_deadline()).min(),
        }
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(self)
    }

    fn spill(&mut self) -> Option<&mut dyn Spill> {
        Some(self)
    }
}

impl Checkpoint for Join {
    fn live_bytes(&self) -> usize {
        self.left.live_bytes() + self.right.rows.live_bytes()
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        self.left.save(Port::Main as u8, whole, write)?;
        own(&mut self.right).save(Port::Right as u8, whole, write)
    }

    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        let owner = only_owned.then_some(self.worker);
        let port = spill::side_of(record)?;
        let store = if port == Port::Right { own(&mut self.right) } else { &mut self.left };
        self.replays[port as usize].apply(store, &record[1..], owner)
    }

    fn restored(&mut self) -> bool {
        let [left, right] = std::mem::take(&mut self.replays);
        left.finish(&mut self.left) | right.finish(own(&mut self.right))
    }
}
