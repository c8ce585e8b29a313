//! `why` follows the rows that hold a value, from their files to where each is now.
//!
//! The engine records nothing for this, so a `watch` pays nothing. The rows are found again in the input
//! files, and go through the plan's own operators one at a time, with the state of one commit standing in
//! for all other rows. The outputs and the rejects confirm where they went. Whatever is only likely is
//! marked so, and whatever could not be searched is listed.
//!
//! `inputs` finds the rows, and `trace` carries them from node to node. `maps`, `join`, `per_key`, `groups`
//! and `sinks` each know one kind of node. `keyed` looks the value up as a key, whatever rows hold it.

mod file_search;
mod found;
mod groups;
mod input_files;
mod inputs;
mod inquiry;
mod join;
mod keyed;
mod maps;
mod needle;
mod output_search;
mod paths;
mod per_key;
mod rejected;
mod report;
mod retained;
mod shown;
mod sinks;
mod stored;
mod summary;
mod trace;
mod value;

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use serde::Serialize;

use found::InputRow;
use inputs::Inputs;
use inquiry::Inquiry;
pub use inquiry::WhyOptions;
pub use keyed::{Answer, JoinAnswer, SideAnswer};
use rejected::Rejects;
pub use report::{Fate, OutputRow, RowPath, Step, TracedRow, Unsearched};
use retained::Places;
use summary::{Findings, summary};
use trace::Tracer;

use super::committed::{time_text, well_formed};
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::job::{Settings, Topology};
use crate::ops::operator::Outlet;
use crate::plan::Op;

/// Where the rows that hold a value are, as of one commit. Nodes go by name.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The value is given as it was asked for.
    pub key: String,
    /// One sentence with the most useful part of the answer.
    pub summary: String,
    /// Whether a `watch` is running.
    pub running: bool,
    /// The last commit, which is 0 if `watch` has never run.
    pub commit: u64,
    /// The time of that commit, in RFC 3339.
    pub committed_at: Option<String>,
    /// The rows that hold the value. Those that call for attention come first.
    pub rows: Vec<TracedRow>,
    /// Rows of the sinks that hold the value, and that none of `rows` has led to.
    pub outputs: Vec<OutputRow>,
    /// More rows hold the value than are listed.
    pub more: bool,
    /// The search ran out of time.
    pub stopped: bool,
    /// If this is empty and there is no row, no row with the value has come.
    pub unsearched: Vec<Unsearched>,
    /// Each join's rows with the value as their key, and with its near misses.
    pub joins: BTreeMap<String, JoinAnswer>,
    /// The row with that key that each distinct has passed.
    pub distincts: BTreeMap<String, Answer>,
    /// Each aggregate's group with that key, as it stands.
    pub aggregates: BTreeMap<String, Answer>,
}

/// Follows the rows that hold a value, in any column, through a `watch` that may be running.
///
/// With several values, a row must hold them all. They are also looked up as a key, with a value for each
/// column. A single value finds the longer keys that have it in any column too. No list has more than
/// `limit` rows.
pub fn why(
    topology: &Topology,
    settings: &Settings,
    key: &[&str],
    limit: usize,
) -> Result<Explanation> {
    why_with(topology, settings, key, &WhyOptions { limit, ..WhyOptions::default() })
}

/// Does what [`why`] does, within a time. Either may read every input and output that is on disk, on
/// as many threads as the settings have workers.
pub fn why_with(
    topology: &Topology,
    settings: &Settings,
    key: &[&str],
    options: &WhyOptions,
) -> Result<Explanation> {
    let (start, job) = (Instant::now(), well_formed(topology, settings)?);
    Snapshot::read(&job, |snapshot| {
        snapshot.pin_logs()?;
        let (inquiry, places) = (&Inquiry::new(snapshot, key, options, start), Places::default());
        let inputs = Inputs::search(inquiry, &places)?;
        let (files, mut answer) = (inputs.files, Explanation::default());
        let mut tracer = start_traces(inquiry, &places, inputs)?;
        for node in 0..snapshot.plan.ops.len() {
            follow(&mut tracer, node, &mut answer)?;
        }
        answer.rows = paths::rows(&mut tracer)?;
        answer.more = tracer.has_more || answer.outputs.len() > inquiry.limit;
        answer.outputs.truncate(inquiry.limit);
        if inquiry.was_stopped() {
            inquiry.note_unsearched(None, "all that was left when the search was stopped".into());
        }
        let is_group = answer.aggregates.values().any(|it| it.count > 0);
        let findings = Findings {
            rows: &answer.rows,
            outputs: &answer.outputs,
            has_more: answer.more,
            files,
            is_group,
        };
        let manifest = &snapshot.manifest;
        Ok(Explanation {
            key: key.join(", "),
            summary: summary(inquiry, findings),
            running: job.state()?.is_locked(),
            commit: manifest.commit,
            committed_at: (manifest.commit > 0).then(|| time_text(manifest, manifest.now)),
            stopped: inquiry.was_stopped(),
            unsearched: inquiry.unsearched(),
            ..answer
        })
    })
}

fn start_traces<'a>(
    inquiry: &'a Inquiry,
    places: &'a Places,
    inputs: Inputs,
) -> Result<Tracer<'a>> {
    let mut lines = HashSet::new();
    for origin in inputs.rows.iter().filter_map(|row| row.found.origin) {
        lines.extend(
            inquiry.snapshot.origins.locate(origin)?.map(|(file, line)| (file.to_string(), line)),
        );
    }
    let mut tracer =
        Tracer::new(inquiry, places, Rejects::search(inquiry, &lines, inputs.has_more)?);
    (tracer.has_more, tracer.has_gaps) = (inputs.has_more, inputs.has_gaps);
    for InputRow { found, step, row } in inputs.rows {
        let source = found.source;
        let Some((mut trace, node)) = tracer.start(found).zip(source) else { continue };
        let is_filtered = step.outcome == Fate::Filtered;
        trace.is_doubted = (row.is_some() || is_filtered) && tracer.predates(&trace, node);
        match row {
            Some(row) if is_filtered => {
                let passed = maps::passed(&tracer, node);
                let other = maps::dropped(&mut tracer, node, trace.with_row(row), step);
                other
                    .into_iter()
                    .for_each(|it| tracer.send(node, Outlet::Main, it.after(passed.clone())));
            }
            Some(row) => tracer.send(node, Outlet::Main, trace.with_row(row).after(step)),
            None => tracer.end(trace, step),
        }
    }
    Ok(tracer)
}

/// Takes the traces that have come to a node one step further, and adds what the node has of the value.
fn follow(tracer: &mut Tracer, node: usize, answer: &mut Explanation) -> Result<()> {
    let (inquiry, name) = (tracer.inquiry, tracer.inquiry.node(node).name.clone());
    match &inquiry.snapshot.plan.ops[node] {
        Op::Source(_) | Op::Values(_) => {}
        Op::Map(map) => maps::follow(tracer, node, map),
        _ if inquiry.must_stop() => {
            tracer.take_arrivals(node).into_iter().for_each(|(_, trace)| tracer.lose(trace, node));
        }
        Op::Join { spec, keying, select, .. } => {
            answer.joins.insert(name, join::follow(tracer, node, spec, &keying[..], select)?);
        }
        Op::Distinct { spec, keying } => {
            answer.distincts.insert(name, per_key::follow_distinct(tracer, node, spec, keying)?);
        }
        Op::Recompute { spec, keying, select } => {
            let found = per_key::follow_function(tracer, node, (spec, keying), select.as_ref())?;
            answer.distincts.extend(found.map(|found| (name, found)));
        }
        Op::Aggregate { spec, keying, having, select } => {
            let aggregate =
                groups::Aggregate { node, spec, keying, having: having.as_ref(), select };
            answer.aggregates.extend(aggregate.follow(tracer)?.map(|found| (name, found)));
        }
        Op::Sink(sink) => answer.outputs.extend(sinks::follow(tracer, node, sink)?),
    }
    Ok(())
}
