//! Schedules the compaction that removes withdrawn lookup rows from a join's logs.
//!
//! The manifest stores when each compaction is due, so a restart does not forget it.

use crate::data::Micros;
use crate::plan::{Op, Plan};
use crate::protocol::manifest::Manifest;
use crate::runtime::intake::Admitted;

/// Logs below this size are rewritten in the commit that withdraws rows.
const SMALL_LOGS: u64 = 16 << 20;
/// Larger logs wait this long, so that a lookup file which changes often does not rewrite them
/// often.
const DELAY: Micros = 600_000_000;

pub fn next_due(manifest: &Manifest) -> Option<Micros> {
    manifest.nodes.values().filter_map(|state| state.purge_by).min()
}

/// Marks, by node, the joins that this epoch compacts, including those due by `until`. Any other
/// join that loses rows in the epoch gets a due time in `next`.
pub fn schedule(
    plan: &Plan,
    files: &[Admitted],
    (now, until): (Micros, Micros),
    next: &mut Manifest,
) -> Vec<bool> {
    let withdrawn: Vec<&Admitted> = files.iter().filter(|it| !it.withdrawn.is_empty()).collect();
    let compacts = |node: usize| {
        let written = &plan.graph.nodes[node];
        let Some(state) = next.nodes.get_mut(&written.title) else { return false };
        if !withdrawn.is_empty() && matches!(plan.ops[node], Op::Join { .. }) {
            let feeds_right = plan.graph.upstream(written.inputs[1].node);
            if withdrawn.iter().any(|file| feeds_right[file.node]) {
                let due = if state.log_bytes() < SMALL_LOGS { now } else { now + DELAY };
                state.purge_by = Some(state.purge_by.map_or(due, |earlier| earlier.min(due)));
            }
        }
        state.purge_by.take_if(|due| *due <= until.max(now)).is_some()
    };
    (0..plan.ops.len()).map(compacts).collect()
}
