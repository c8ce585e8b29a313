//! `roll`: a part stays hidden, and grows by each commit, until it is large or old enough. The manifest
//! keeps each open part's committed length, so a crash neither loses nor repeats its rows.

use std::collections::BTreeMap;

use crate::data::Micros;
use crate::error::Result;
use crate::plan::Plan;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, OpenPart, Roll, SinkKind, SinkState, Staged};
use crate::storage::disk::Writer;
use crate::storage::sinks::{Destination, Sinks};

/// Returns a sink's open parts, by partition. A part is forgotten if a reader has removed its
/// folder.
pub fn open_parts(sink: &Destination, next: &mut Manifest) -> Result<BTreeMap<String, Staged>> {
    let mut open = BTreeMap::new();
    if let Some(state) = next.sinks.get_mut(&sink.name) {
        for (partition, part) in &state.open {
            if is_there(sink, part)? {
                open.insert(partition.clone(), part.staged.clone());
            }
        }
        state.open.retain(|partition, _| open.contains_key(partition));
    }
    Ok(open)
}

/// Notes that a partition's open part has begun or has grown. The part will be published at its
/// first `target`.
pub fn keep_open(
    sink: &Destination,
    partition: String,
    staged: Staged,
    target: String,
    next: &mut Manifest,
) {
    let fresh =
        OpenPart { staged: staged.clone(), target, first_commit: next.commit, opened: next.now };
    let state = next.sinks.entry(sink.name.clone()).or_default();
    state.open.entry(partition).or_insert(fresh).staged = staged;
}

fn is_there(sink: &Destination, part: &OpenPart) -> Result<bool> {
    let is_there = sink.staging.contains(&part.staged)?;
    if !is_there {
        let (folder, commit) = (sink.staging.location(), part.first_commit);
        tracing::warn!(
            "someone removed an open part from {folder}, with rows from commit {commit}"
        );
    }
    Ok(is_there)
}

/// Gives `None` unless this plan can go on with the sink's open parts.
fn rule(plan: &Plan, name: &str, state: &SinkState) -> Option<Roll> {
    let (node, _, sink) = plan.graph.sinks().find(|(.., sink)| sink.path.value == name)?;
    sink.roll.filter(|_| state.layout == Some(plan.sink_layout(node)))
}

/// With no rule to go by, a part is due at once.
fn deadline(part: &OpenPart, rule: Option<Roll>) -> Option<Micros> {
    rule.map_or(Some(Micros::MIN), |rule| part.deadline(rule))
}

pub fn next_due(plan: &Plan, manifest: &Manifest) -> Option<Micros> {
    let first = |(name, state): (&String, &SinkState)| {
        let rule = rule(plan, name, state);
        state.open.values().filter_map(|part| deadline(part, rule)).min()
    };
    manifest.sinks.iter().filter_map(first).min()
}

pub fn close_due(
    sinks: &Sinks,
    plan: &Plan,
    next: &mut Manifest,
    now: Option<Micros>,
) -> Result<()> {
    for (name, state) in &mut next.sinks {
        let rule = rule(plan, name, state);
        let is_due = |_: &String, part: &mut OpenPart| {
            now.is_none_or(|now| deadline(part, rule).is_some_and(|due| due <= now))
        };
        for (_, part) in state.open.extract_if(.., is_due) {
            let sink = sinks.find(name, &SinkKind::Folder)?;
            let sink = sink.destination();
            if is_there(sink, &part)? {
                // An epoch that was never committed may have added to the part.
                Writer::at(&sink.staging.draft(&part.staged)?, part.staged.len)?.sync()?;
                next.publications
                    .push(sink.publication(part.staged, Action::Rename(Some(part.target))));
            }
        }
    }
    Ok(())
}
