//! The interface between the runtime and whatever runs the stages: the actors on one machine, or a
//! cluster.

use std::sync::Arc;

use super::{Report, SavedState, Work};
use crate::data::Micros;
use crate::error::Result;
use crate::format::{Fault, File, Resume, Survey};
use crate::plan::Plan;
use crate::protocol::manifest::Member;
use crate::protocol::{FileKey, Stamp};
use crate::storage::location::Location;

/// Dropping a host stops its stages, even within an epoch. After an error, a host cannot be used
/// again.
pub trait Host {
    fn run_epoch(&mut self, work: &Arc<Work>) -> Result<EpochResult>;

    /// Returns the earliest deadline in any reducer's state.
    fn next_deadline(&self) -> Option<Micros>;

    /// Fails if the host has broken since the last epoch.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// What an epoch did.
#[derive(Default)]
pub struct EpochResult {
    pub reports: Vec<Report>,
    /// A cluster lists each of its processes here.
    pub members: Vec<Member>,
}

impl EpochResult {
    pub fn rejected(&self) -> u64 {
        self.reports.iter().flat_map(|report| &report.counts).map(|counts| counts.rejected).sum()
    }
}

/// The leader of a cluster reaches the other processes through this interface.
pub trait Followers: Send + Sync {
    /// Waits until every follower is connected.
    fn wait_for_all(&self) -> Result<()>;

    /// Proves a file in the process that has the fewest proofs under way.
    fn prove(&self, proving: FileToProve) -> Result<Survey, Fault>;

    /// Starts the stages, and returns when every reducer has its state. Both lists are indexed by
    /// node.
    fn start(
        self: Arc<Self>,
        plan: &Plan,
        saved: Vec<Option<SavedState>>,
        input_bytes: &[u64],
    ) -> Result<Box<dyn Host>>;

    /// Tells the followers that the job is over.
    fn shut_down(&self, ending: JobOutcome);
}

/// A job ends with a JSON summary, which every process reports, or with an error's message.
pub type JobOutcome = Result<String, String>;

#[derive(Clone, Copy)]
pub struct FileToProve<'a> {
    pub key: &'a FileKey,
    pub location: &'a Location,
    pub stamp: &'a Stamp,
    pub file: &'a File<'a>,
    pub resume: Resume<'a>,
}
