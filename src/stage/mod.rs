//! Operators wired into stages. A stage is everything between two exchanges, on one worker: a reader
//! or a reducer, and the maps, combiners and encoders after it.
//!
//! Stages are synchronous. They leave what they have for others in an outbox, for a host to deliver.

mod chain;
mod cold;
mod delivery;
pub mod gauges;
mod host;
pub mod lanes;
mod mapper;
mod parked;
mod reducer;
mod rejects;
mod work;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

pub use delivery::{Delivery, Progress};
#[cfg(feature = "cluster")]
pub use host::Ending;
pub use host::{Finished, Followers, Host, Proving};
pub use mapper::MapperStage;
pub use reducer::{ReducerStage, Restore, Saved};
pub use rejects::{RejectCause, Rejects};
pub use work::Work;

use crate::data::{Counts, Levels, Micros};
use crate::error::{Error, Result};
use crate::format::Chunk;
use crate::ops::operator::{OpError, Parcel, Rejected, Worker};
use crate::ops::shared::batching::Oversized;
use crate::plan::Plan;
use crate::protocol::manifest::LogRef;
use crate::storage::disk::Writer;

/// Follows a job from another thread, and can stop it.
#[derive(Debug, Default)]
pub struct Control {
    stopped: AtomicBool,
    is_winding_up: AtomicBool,
    pub(crate) bytes_found: AtomicU64,
    pub(crate) bytes_read: AtomicU64,
    pub(crate) gauges: gauges::Gauges,
}

impl Control {
    /// Whatever has not been committed is dropped.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// The bytes of input read so far, and those found.
    pub fn progress(&self) -> (u64, u64) {
        (self.bytes_read.load(Relaxed), self.bytes_found.load(Relaxed))
    }

    /// All that a cluster adds up, in one order on every process.
    pub(crate) fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        std::iter::once(&self.bytes_read).chain(self.gauges.counters())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let must_end = self.stopped.load(Relaxed) && !self.is_winding_up.load(Relaxed);
        if must_end { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// For the last, short piece of work after a stop.
    pub(crate) fn despite_stop<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_winding_up.store(true, Relaxed);
        let outcome = work();
        self.is_winding_up.store(false, Relaxed);
        outcome
    }
}

pub enum Outgoing {
    Parcel {
        node: usize,
        worker: usize,
        parcel: Parcel,
    },
    Print(Chunk),
    Built {
        node: usize,
    },
    /// The stage has finished the epoch.
    Done(Box<Report>),
}

/// What one stage did in one epoch.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub node: usize,
    pub worker: usize,
    /// By node, since a stage runs parts of several.
    pub counts: Vec<Counts>,
    pub levels: Levels,
    pub next_deadline: Option<Micros>,
    /// It wants another epoch soon, even one without input.
    pub has_chores: bool,
    /// It is cold, but its state and this epoch's input would easily have fitted in memory.
    pub fits_memory: bool,
    pub logs: Vec<LogRef>,
    /// It is a join whose left rows stayed where they were read.
    pub is_broadcast: bool,
    /// The logs that have to be synced.
    #[serde(skip)]
    pub written: Vec<Writer>,
}

/// Why a step of a chain did not take a batch.
enum StepError {
    Oversized,
    Failed(Error),
}

impl From<Oversized> for StepError {
    fn from(_: Oversized) -> Self {
        Self::Oversized
    }
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// One stage's surroundings during one epoch.
struct Context {
    plan: Arc<Plan>,
    work: Arc<Work>,
    worker: Worker,
    counts: Vec<Counts>,
    outbox: Vec<Outgoing>,
}

impl Context {
    fn new(plan: &Arc<Plan>, work: Arc<Work>, worker: Worker) -> Self {
        Self {
            counts: vec![Counts::default(); plan.ops.len()],
            plan: plan.clone(),
            work,
            worker,
            outbox: Vec::new(),
        }
    }

    fn sender(&mut self, node: usize) -> impl FnMut(usize, Parcel) {
        move |worker, parcel| self.outbox.push(Outgoing::Parcel { node, worker, parcel })
    }

    /// Returns how many rows were rejected.
    fn reject(&mut self, node: usize, rejected: impl IntoIterator<Item = Rejected>) -> Result<u64> {
        let mut rows = 0;
        for rejected in rejected {
            rows += self.work.rejects.add_failed(&self.plan.graph.nodes[node].title, rejected)?;
        }
        self.counts[node].rejected += rows;
        Ok(rows)
    }

    fn blame(&self, node: usize, source: OpError) -> Error {
        Error::in_node(&self.plan.graph.nodes[node].title, source)
    }

    /// Lets go of the work, and returns the last of the outbox.
    fn finish(mut self, report: Report) -> Vec<Outgoing> {
        let report = Report { worker: self.worker.index, counts: self.counts, ..report };
        self.outbox.push(Outgoing::Done(Box::new(report)));
        self.outbox
    }
}
