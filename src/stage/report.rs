//! What a mapper or a reducer hands to the commit.

use serde::{Deserialize, Serialize};

use super::seen_values::SeenValues;
use crate::data::{Counts, Levels, Micros};
use crate::protocol::manifest::LogRef;
use crate::storage::disk::Writer;

/// What one stage did in one epoch.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub node: usize,
    pub worker: usize,
    /// The counts are indexed by node, since a stage runs parts of several.
    pub counts: Vec<Counts>,
    pub levels: Levels,
    pub next_deadline: Option<Micros>,
    /// The stage has logs to compact, so it wants another epoch soon, even without input.
    pub needs_compaction: bool,
    /// The state is on disk, but it and this epoch's input would easily have fitted in memory.
    pub fits_memory: bool,
    pub logs: Vec<LogRef>,
    /// The node is a join whose left rows stayed where they were read.
    pub is_broadcast: bool,
    /// A mapper has seen these values of `per`, each with the first position of its latest file.
    pub values: SeenValues,
    /// The commit has to sync these logs.
    #[serde(skip)]
    pub written: Vec<Writer>,
}
