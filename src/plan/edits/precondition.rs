//! The preconditions of an edit: what must be true of every file read so far, if the state is to
//! stay right. This module only states them, since `plan` reads no file.

use crate::format::ReadOptions;
use crate::plan::Plan;
use crate::plan::problem::Problem;

/// What must hold of each file that a source has read, for an edit to be right.
pub struct Precondition {
    /// The source's node.
    pub source: usize,
    pub test: FileTest,
    /// Whether the files that no longer exist are known to pass.
    pub passes_if_gone: bool,
    /// Whether versions of a lookup file that have been replaced still have an effect on the state.
    pub includes_replaced: bool,
    /// The refusal, which the caller completes with the file that fails.
    pub problem: Problem,
}

pub enum FileTest {
    /// The file gives the same rows as it did with these options.
    SameRows(Box<ReadOptions>),
    /// The file has no column of this name.
    LacksColumn(String),
}

/// Whether a source's rows pass through one node with state and into another. Rows that were joined
/// with a version of a lookup file then outlast that version.
pub fn outlasts_replacement(plan: &Plan, source: usize) -> bool {
    let stateful: Vec<usize> = stateful_readers(plan, source).collect();
    stateful.iter().any(|&last| {
        let upstream = plan.graph.upstream(last);
        stateful.iter().any(|&first| first != last && upstream[first])
    })
}

/// The joins, aggregates and distincts that a source's rows reach.
pub fn stateful_readers(plan: &Plan, source: usize) -> impl Iterator<Item = usize> {
    let graph = &plan.graph;
    plan.reducers()
        .filter(move |&node| !graph.nodes[node].is_sink() && graph.upstream(node)[source])
}
