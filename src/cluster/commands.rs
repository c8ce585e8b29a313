//! The commands that the leader sends on a control connection, and the replies of a follower.

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::{Micros, Slot};
use crate::error::{Error, Result};
use crate::format::{BadRow, Extent, Proof};
use crate::job::{Cluster, Job};
use crate::ops::operator::Epoch;
use crate::plan::{Columns, Mode, Plan};
use crate::protocol::ledger::LineCounts;
use crate::protocol::outputs::Author;
use crate::protocol::{FileKey, ReceiptId, Stamp};
use crate::stage::{JobOutcome, NewChunk, Report, SavedState};
use crate::storage::location::Location;
use crate::storage::sinks::StagedFile;
use crate::storage::state::Uploads;

#[derive(Serialize, Deserialize)]
pub enum Command {
    /// The follower is to prove a file, and to repeat this number in its reply.
    Prove(u64, Box<ProofRequest>),
    Start(Start),
    Epoch(Assignment),
    /// The follower is to stop its stages, and to reply `Halted` once they have stopped.
    Halt,
    End(JobOutcome),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The proof is `None` if anything went wrong. The leader then surveys the file itself.
    Proven(u64, Option<Box<Proof>>),
    /// The follower's reducers have restored their state, whose earliest deadline this is.
    Restored(Option<Micros>),
    /// The node with this title rejected these rows.
    Rejected(String, Vec<BadRow>),
    /// A source with `corrections` has read these rows, which the leader is to retain.
    Retained(NewChunk),
    /// Each of the job's counters has grown by this much since the last reply.
    Progress(Vec<u64>),
    Done(EpochReply),
    Failed(Failure),
    Halted,
}

/// One version of an input.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileVersion {
    pub key: FileKey,
    /// The path is relative to the topology's folder, which may differ from machine to machine.
    path: OsString,
    pub stamp: Stamp,
}

impl FileVersion {
    pub fn new(job: &Job, key: &FileKey, location: &Location, stamp: Stamp) -> Self {
        let path = location.name();
        // An absolute path in the topology is the same everywhere.
        let within = path.strip_prefix(&job.base).ok().filter(|_| path != key.name);
        Self { key: key.clone(), path: within.unwrap_or(path).into(), stamp }
    }

    pub fn location(&self, job: &Job) -> Location {
        Location::new(&job.base, &self.path)
    }
}

/// The fields after `file` are those of a [`Resume`](crate::format::Resume).
#[derive(Serialize, Deserialize)]
pub struct ProofRequest {
    pub file: FileVersion,
    pub known: Option<Extent>,
    pub follow: bool,
    pub appended: bool,
    pub until: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub generation: u64,
    pub columns: Columns,
    /// Both lists are indexed by node.
    pub broadcasts: Vec<bool>,
    pub saved: Vec<Option<SavedState>>,
}

impl Start {
    pub fn plan(&self, job: &Job, mode: Mode) -> Result<Plan> {
        let plan = Plan::new(&job.graph, &self.columns, mode, job.settings.max_pairs)?;
        Ok(plan.distribute(&self.broadcasts))
    }
}

/// One follower's part of an epoch.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub epoch: Epoch,
    pub author: Author,
    /// The follower writes parts for these sinks. The flag says whether a sink bears the state's
    /// mark.
    pub folders: Vec<(usize, bool)>,
    pub files: Vec<AssignedFile>,
}

#[derive(Serialize, Deserialize)]
pub struct AssignedFile {
    pub file: FileVersion,
    pub proof: Proof,
    pub first_position: u64,
    pub follow: bool,
    pub pieces: Range<usize>,
    /// These two fields are those of the leader's [`InputSplit`](crate::stage::InputSplit).
    pub rank: ReceiptId,
    pub follows_slot: Option<Slot>,
}

/// A follower sends this only once every file that it names is durable.
#[derive(Serialize, Deserialize)]
pub struct EpochReply {
    pub reports: Vec<Report>,
    /// There is one tally for each assigned file, in the same order.
    pub line_counts: Vec<LineCounts>,
    /// The staged files are listed with their sink's node.
    pub parts: Vec<(usize, Vec<StagedFile>)>,
    pub uploads: Uploads,
    pub sent_bytes: u64,
}

/// A failure carries an error to the leader. The errors that `watch` recovers from keep their kind.
#[derive(Serialize, Deserialize)]
pub enum Failure {
    Changed { file: String },
    BadFile { file: String, reason: String },
    OverBudget { node: String },
    Disrupted(String),
    Other(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Changed { file } => Self::Changed { file },
            Error::BadFile { file, reason } => Self::BadFile { file, reason },
            Error::OverBudget { node } => Self::OverBudget { node },
            Error::Disrupted(cause) => Self::Disrupted(cause),
            other => Self::Other(other.to_string()),
        }
    }
}

impl Failure {
    pub fn into_error(self, cluster: &Cluster, process: usize) -> Error {
        match self {
            Self::Changed { file } => Error::Changed { file },
            Self::BadFile { file, reason } => Error::BadFile { file, reason },
            Self::OverBudget { node } => Error::OverBudget { node },
            Self::Disrupted(cause) => Error::Disrupted(cause),
            Self::Other(message) => cluster.blame(process, message),
        }
    }
}
