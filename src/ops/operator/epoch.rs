//! Describes an epoch to an operator, and the operator's progress and totals to its stage.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::{Counts, Levels, Micros};

/// An epoch is the unit of work and of commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u64,
    /// No two epochs have the same time.
    pub now: Micros,
    /// Deadlines up to this time fire.
    pub horizon: Micros,
    /// The rows at these positions came from files that have been replaced.
    pub withdrawn: Vec<Range<u64>>,
    /// Earlier epochs withdrew these positions, whose rows a spilled join may still have on disk.
    pub unpurged: Vec<Range<u64>>,
    /// Sources with `corrections` retract all rows of these files. Each has its source's node and
    /// its rank.
    pub withdrawn_files: Vec<(usize, u64)>,
    /// By node, this marks the sinks that write their whole table in this epoch, and their
    /// aggregates.
    pub refresh: Vec<bool>,
    /// By node, this marks the nodes whose logs must be rewritten without the rows that were
    /// removed.
    pub compact: Vec<bool>,
    /// A lookup join over a table is listed here with the sorted ranges of positions that can still be
    /// taken back. Its other left rows came in files that are older than `corrections`.
    pub correctable: Vec<(usize, Vec<Range<u64>>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Working,
    NeedsInput,
    EpochDone,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// The counts cover the time since the last summary.
    pub counts: Counts,
    pub levels: Levels,
    pub next_deadline: Option<Micros>,
}
