//! The one interface of every stateful operator. Operators are synchronous and know no host.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::aggregate::{Folded, PackedRows};
use super::gather::Sorting;
use super::join::Shard;
use super::keys::{BUCKETS, Keyed};
use super::near::Misses;
use super::spill::{Lanes, Parked, Spill};
use super::state::{Extract, Ref};
use crate::data::codec::Malformed;
use crate::data::{Batch, Counts, Failures, Levels, Micros};

/// One unit of work and of commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u64,
    /// Differs from every other epoch's.
    pub now: Micros,
    /// Deadlines up to this time fire.
    pub horizon: Micros,
    /// The positions of rows whose file was replaced.
    pub withdrawn: Vec<Range<u64>>,
    /// By node: the sinks that write their whole table in this epoch, and their aggregates.
    pub refresh: Vec<bool>,
    /// By node: the reducers whose logs must keep nothing of the rows that have left.
    pub compact: Vec<bool>,
}

/// One of the instances of an operator.
#[derive(Clone, Copy, Debug)]
pub struct Worker {
    pub index: usize,
    /// In all processes together. Each has an equal run of them.
    pub count: usize,
    pub processes: usize,
}

impl Worker {
    pub const ALONE: Self = Self::of(0, 1);

    /// In a job of one process.
    pub const fn of(index: usize, count: usize) -> Self {
        Self { index, count, processes: 1 }
    }

    pub fn per_process(self) -> usize {
        self.count / self.processes
    }

    pub fn process(self) -> usize {
        self.index / self.per_process()
    }

    /// The workers of its process, which share memory with it. It is one of them.
    pub fn neighbours(self) -> Range<usize> {
        self.process() * self.per_process()..(self.process() + 1) * self.per_process()
    }

    /// The worker that has its place in another process.
    pub fn counterpart(self, process: usize) -> usize {
        process * self.per_process() + self.index % self.per_process()
    }

    /// Those of the keys that it owns.
    pub fn buckets(self) -> Range<usize> {
        let first = |index: usize| (index * BUCKETS).div_ceil(self.count);
        first(self.index)..first(self.index + 1)
    }

    pub fn owns(self, hash: u64) -> bool {
        super::keys::owner(hash, self.count) == self.index
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Port {
    /// The only input, or a join's left.
    Main = 0,
    Right = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outlet {
    Main = 0,
    Unmatched = 1,
    UnmatchedRight = 2,
}

/// What one worker sends to an operator on another.
pub enum Parcel {
    /// All the rows, or a selection of them: the batch is shared, not copied.
    Rows(Port, Arc<Keyed>, Option<Vec<u32>>),
    /// Rows without keys.
    Plain(Batch),
    Partials(Folded),
    /// For an aggregate with very many groups.
    Packed(PackedRows),
    /// A worker's right rows, read-only until every worker has answered `Probed`.
    Shard(usize, Arc<Shard>),
    /// The sender has let go of the shards. These are the receiver's rows that it matched first.
    Probed(Vec<Ref>),
    /// The sender's share of a join has outgrown memory, so every worker's goes to disk.
    Cold,
    /// All of the sender's input to a cold join. Each worker takes the buckets that it owns.
    Parked(Lanes<Arc<Parked>>),
    /// What the workers of a sort tell each other.
    Sorted(Box<Sorting>),
    /// Between the workers of a join that share no memory.
    Distant(Distant),
    /// One sender has no more for this port in this epoch.
    End(Port),
}

/// What takes the place of lending, between processes.
#[derive(Serialize, Deserialize)]
pub enum Distant {
    /// For a broadcast: what has changed in this owner's right rows.
    Changes(usize, Extract),
    /// Like [`Parcel::Probed`], from a worker that probed a copy.
    Probed(Vec<Ref>),
    /// For salting: this worker has many left rows of this key, and would probe them itself.
    Ask(usize, Vec<u8>),
    /// The answer: that key, and its right rows.
    Loan(Vec<u8>, Extract),
}

impl Parcel {
    /// The bytes that it keeps alive while it waits in a mailbox.
    pub fn weight(&self) -> usize {
        match self {
            Self::Rows(_, keyed, None) => keyed.weight(),
            Self::Rows(_, keyed, Some(rows)) => keyed.weight() * rows.len() / keyed.batch.rows,
            Self::Plain(batch) => batch.weight(),
            Self::Partials(folded) => folded.weight(),
            Self::Packed(packed) => packed.chunk.bytes.capacity(),
            Self::Shard(..) | Self::Probed(_) | Self::End(_) => 0,
            Self::Cold | Self::Parked(_) | Self::Sorted(_) | Self::Distant(_) => 0,
        }
    }
}

/// Rows that go to the rejects, by their index in the batch.
pub struct Rejected(pub Batch, pub Failures);

pub enum Emit {
    Rows(Outlet, Batch),
    Rejected(Rejected),
    /// For the same operator on the given worker.
    Peer(usize, Parcel),
    /// Left rows no longer have to queue here.
    Built,
    /// For the rest of the epoch, this worker can probe left rows of this key of another process.
    Borrowed(Vec<u8>),
    /// Most left rows found no partner. This is what a sample of them shows.
    Misses(Box<Misses>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Working,
    NeedsInput,
    EpochDone,
}

#[derive(Debug, thiserror::Error)]
pub enum OpError {
    #[error(
        "key `{key}` makes over {limit} pairs in one commit; if the right side is a lookup table, \
         use `match = \"latest\"`, or else raise --max-pairs"
    )]
    TooManyPairs { key: String, limit: u64 },
    #[error("one worker's table has reached its limit of 16 GiB; use more --workers")]
    TableFull,
    /// `watch` answers this by going back to the last commit, with the node's state on disk.
    #[error("its state has outgrown the memory budget")]
    OverBudget,
    #[error("a record of its state is damaged: {0}; recompute it with `watch --rebuild`")]
    Malformed(String),
    /// From a temporary file or a [`RecordWriter`].
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// Since the last summary.
    pub counts: Counts,
    pub levels: Levels,
    pub next_deadline: Option<Micros>,
}

pub type RecordWriter<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

pub trait Operator {
    fn begin(&mut self, epoch: &Arc<Epoch>);

    /// Takes any parcel but `End`, which the stage counts.
    fn push(&mut self, parcel: Parcel, out: &mut Vec<Emit>) -> Result<(), OpError>;

    /// Every sender has ended the epoch on this port.
    fn close(&mut self, port: Port);

    /// Does a bounded amount of work.
    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError>;

    fn summary(&mut self) -> Summary;

    /// `None` if nothing outlives an epoch.
    fn state(&mut self) -> Option<&mut dyn Checkpoint>;

    /// `None` if it cannot work a bucket at a time.
    fn spill(&mut self) -> Option<&mut dyn Spill> {
        None
    }
}

/// State as a sequence of records. One worker's records make sense without any other's.
pub trait Checkpoint {
    /// About the size of a whole save.
    fn live_bytes(&self) -> usize;

    /// Writes everything, or what the last epoch changed. Called once after every epoch.
    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()>;

    /// Replays a record. With `only_owned`, the records of all workers pass by, and this one picks
    /// out its own keys.
    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed>;

    /// Ends the replay. True if the records are outdated, so that the next save must be whole.
    fn restored(&mut self) -> bool;
}
