//! What the runtime asks of whatever runs the stages: actors here, or a cluster.

use std::sync::Arc;

use super::{Report, Saved, Work};
use crate::data::Micros;
use crate::error::Result;
use crate::format::{Fault, File, Resume, Survey};
use crate::plan::Plan;
use crate::protocol::manifest::Member;
use crate::protocol::{FileKey, Stamp};
use crate::storage::location::Location;

/// Dropping it stops the stages, wherever they are. After an error it is good for nothing more.
pub trait Host {
    fn run_epoch(&mut self, work: &Arc<Work>) -> Result<Finished>;

    /// The earliest in any reducer's state.
    fn next_deadline(&self) -> Option<Micros>;

    /// Fails if it has broken since the last epoch.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// What an epoch did.
#[derive(Default)]
pub struct Finished {
    pub reports: Vec<Report>,
    /// By process, in a cluster.
    pub members: Vec<Member>,
}

impl Finished {
    pub fn rejected(&self) -> u64 {
        self.reports.iter().flat_map(|report| &report.counts).map(|counts| counts.rejected).sum()
    }
}

/// The other processes of a cluster, as the first sees them.
pub trait Followers: Send + Sync {
    /// Waits until all are there.
    fn gather(&self) -> Result<()>;

    /// Has the process with the least to do prove a file.
    fn prove(&self, proving: Proving) -> Result<Survey, Fault>;

    /// Returns when every reducer has its state. Both lists are by node.
    fn start(
        self: Arc<Self>,
        plan: &Plan,
        saved: Vec<Option<Saved>>,
        input_bytes: &[u64],
    ) -> Result<Box<dyn Host>>;

    /// Tells them that the job is over.
    fn dismiss(&self, ending: Ending);
}

/// The summary that every process gives, in JSON, or the error that ended the job.
pub type Ending = Result<String, String>;

#[derive(Clone, Copy)]
pub struct Proving<'a> {
    pub key: &'a FileKey,
    pub location: &'a Location,
    pub stamp: &'a Stamp,
    pub file: &'a File<'a>,
    pub resume: Resume<'a>,
}
