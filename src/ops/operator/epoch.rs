//! The unit in which operators work, and what they say about it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::{Counts, Levels, Micros};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Working,
    NeedsInput,
    EpochDone,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// Since the last summary.
    pub counts: Counts,
    pub levels: Levels,
    pub next_deadline: Option<Micros>,
}
