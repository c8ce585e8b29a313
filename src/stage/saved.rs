//! Where a reducer finds the state that was last committed.

use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::ops::operator::Worker;
use crate::protocol::manifest::LogRef;
use crate::storage::state::StateFolder;

/// What a node's workers last committed.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedState {
    pub logs: Vec<Vec<LogRef>>,
    /// The state stays on disk.
    pub is_spilled: bool,
    /// This many processes wrote the logs.
    pub processes: usize,
    pub was_broadcast: bool,
}

impl SavedState {
    /// Pairs each node's saved state with the state's folder. Both lists are indexed by node.
    pub fn locate(all: Vec<Option<Self>>, job: &Job) -> Vec<Option<Restore>> {
        all.into_iter().map(|saved| job.state().ok().cloned().zip(saved)).collect()
    }

    /// Says whether the saved logs may be appended to. A process of a cluster may wake late and
    /// append to the logs that it had, so logs that a cluster wrote or starts from are only read.
    pub(super) fn may_continue(&self, worker: Worker) -> bool {
        self.processes == 1 && worker.processes == 1
    }
}

/// A node's saved state, and the folder that has its logs.
pub type Restore = (StateFolder, SavedState);
