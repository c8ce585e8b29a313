//! Schedules the compaction that removes withdrawn rows from the logs: replaced lookup rows from a
//! join's, and the rows of a corrected file from its source's and from those of every node downstream.
//!
//! The manifest stores when each compaction is due, so a restart does not forget it.

use std::ops::Range;

use crate::data::Micros;
use crate::plan::topology::{Node, Source};
use crate::plan::{Op, Plan};
use crate::protocol::manifest::Manifest;
use crate::protocol::retained::{Retained, purge_delay};
use crate::runtime::intake::Admitted;

/// Each manifest lists the unpurged ranges, so joins are compacted early once there are this many.
const MOST_UNPURGED: usize = 256;

pub fn next_due(manifest: &Manifest) -> Option<Micros> {
    manifest.nodes.values().filter_map(|state| state.purge_by).min()
}

/// Gives the time at which some source's oldest retained rows should expire.
pub fn next_expiry(plan: &Plan, manifest: &Manifest) -> Option<Micros> {
    let of_source = |(_, node, source): (_, &Node, &Source)| {
        manifest
            .retained
            .get(&node.title)?
            .next_expiry(source.corrections.filter(|&it| it < Micros::MAX)?)
    };
    plan.graph.sources().filter_map(of_source).min()
}

/// Marks, by node, the logs that this epoch compacts, including those due by `until`. Any other
/// node that loses rows in the epoch gets a due time in `next`. `withdrawn_files` is that of the
/// [`Epoch`](crate::ops::operator::Epoch), whose `unpurged` is returned too.
pub fn schedule(
    plan: &Plan,
    (files, withdrawn_files): (&[Admitted], &[(usize, u64)]),
    (now, until): (Micros, Micros),
    next: &mut Manifest,
) -> (Vec<bool>, Vec<Range<u64>>) {
    let lookups = Vec::from_iter(files.iter().filter(|it| !it.withdrawn.is_empty()));
    let unpurged = std::mem::take(&mut next.unpurged);
    let is_join = |node: usize| matches!(plan.ops[node], Op::Join { .. });
    let mut is_put_off = false;
    let replaced = files.iter().filter(|it| it.split.as_ref().is_some_and(|it| it.is_replacement));
    let corrected = replaced.map(|it| it.node).chain(withdrawn_files.iter().map(|it| it.0));
    let is_corrected = downstream(plan, corrected);
    let bytes_of = |node: usize| {
        let written = &plan.graph.nodes[node];
        let retained = next.retained.get(&written.title).map_or(0, Retained::bytes);
        retained + next.nodes.get(&written.title).map_or(0, |state| state.log_bytes())
    };
    let bytes = Vec::from_iter((0..plan.ops.len()).map(bytes_of));
    // A corrected row stays on the disk until its last copy goes, so all of its logs wait alike.
    let corrected_bytes = bytes.iter().zip(&is_corrected).filter(|it| *it.1).map(|it| it.0).sum();
    let compacts = |node: usize| {
        let written = &plan.graph.nodes[node];
        let Some(state) = next.nodes.get_mut(&written.title) else { return false };
        let loses_lookups = !lookups.is_empty() && is_join(node) && {
            let feeds_right = plan.graph.upstream(written.inputs[1].node);
            lookups.iter().any(|file| feeds_right[file.node])
        };
        let sizes = [(loses_lookups, bytes[node]), (is_corrected[node], corrected_bytes)];
        let dues = sizes.into_iter().filter(|it| it.0).map(|(_, bytes)| now + purge_delay(bytes));
        state.purge_by = dues.chain(state.purge_by).min();
        let is_early = is_join(node) && unpurged.len() >= MOST_UNPURGED;
        let is_due = state.purge_by.take_if(|due| is_early || *due <= until.max(now)).is_some();
        is_put_off |= is_join(node) && state.purge_by.is_some();
        is_due
    };
    let compact = (0..plan.ops.len()).map(compacts).collect();
    if is_put_off {
        let withdrawn = lookups.iter().flat_map(|file| &file.withdrawn);
        next.unpurged = unpurged.iter().chain(withdrawn).cloned().collect();
    }
    (compact, unpurged)
}

/// Marks these sources, and every node that they feed.
fn downstream(plan: &Plan, sources: impl Iterator<Item = usize>) -> Vec<bool> {
    let mut is_fed = vec![false; plan.ops.len()];
    sources.for_each(|node| is_fed[node] = true);
    for (index, node) in plan.graph.nodes.iter().enumerate() {
        is_fed[index] |= node.inputs.iter().any(|input| is_fed[input.node]);
    }
    is_fed
}
