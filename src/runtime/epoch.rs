//! Prepares one epoch's work, and adds its reports to the manifest.
//!
//! `run` and `watch` share both steps, so they count rows alike. Nothing here commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::executor::Executor;
use crate::error::Result;
use crate::ops::operator::Epoch;
use crate::plan::{Mode, Op, OutputMode, Plan, edits};
use crate::protocol::ledger::Origins;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::Author;
use crate::stage::{EpochResult, InputSplit, Rejects, Retention, Work};
use crate::storage::disk::Writer;
use crate::storage::random;
use crate::storage::sinks::WriteMode;

/// `modes` says how each sink takes the rows, by node. A sink without one prints them as they come.
pub fn work(
    (Executor { job, control, .. }, plan): (&Executor, &Plan),
    manifest: &Manifest,
    mut epoch: Epoch,
    mut files: Vec<InputSplit>,
    origins: &Origins,
    modes: BTreeMap<usize, WriteMode>,
) -> Result<Arc<Work>> {
    let (token, processes) = (manifest.token, job.settings.processes());
    let author =
        Author { token, commit: epoch.number, attempt: random() as u32, process: 0, processes };
    let sinks = modes.into_iter().map(|(node, mode)| {
        let sink = job.sinks.by_node[&node].destination();
        (node, mode, sink.kind.keeps_output() && manifest.sinks.contains_key(&sink.name))
    });
    let rejects = Rejects::new(job.sinks.rejects.as_ref(), author, origins.clone())?;
    let retained = (manifest, origins.retained());
    for (join, sources) in plan.forgetful_lookups().filter(|(join, _)| epoch.compact[*join]) {
        let titles = sources.iter().map(|&source| plan.graph.nodes[source].title.as_str());
        epoch.correctable.push((join, retained.1.correctable(titles)?));
    }
    let retention = Retention::new((job, plan), (&epoch, author), retained, &mut files)?;
    Work::new((job, plan), (epoch, author), files, sinks, (rejects, retention), control)
}

/// Adds an epoch's reports to the manifest. Returns the logs that have to be synced.
pub fn absorb(
    manifest: &mut Manifest,
    plan: &Plan,
    work: &Work,
    EpochResult { reports, members }: EpochResult,
) -> Result<Vec<Writer>> {
    manifest.count(members);
    let workers = reports.iter().map(|report| report.worker + 1).max().unwrap_or(0);
    let mut states: Vec<_> = plan
        .graph
        .nodes
        .iter()
        .map(|node| manifest.nodes.remove(&node.title).unwrap_or_default())
        .collect();
    for (node, state) in states.iter_mut().enumerate() {
        state.levels = Default::default();
        state.logs = vec![Vec::new(); if plan.ops[node].is_reducer() { workers } else { 0 }];
        state.files +=
            work.splits[node].files.iter().filter(|file| file.is_new_file).count() as u64;
        match &plan.ops[node] {
            Op::Join { .. } if state.reducer_rows.len() != workers => {
                state.reducer_rows = vec![0; workers]
            }
            Op::Sink(sink)
                if sink.output_mode == OutputMode::Complete && work.epoch.refresh[node] =>
            {
                state.counts.emitted = 0
            }
            _ => {}
        }
    }
    let mut written = Vec::new();
    for report in reports {
        states.iter_mut().zip(&report.counts).for_each(|(state, counts)| state.counts += *counts);
        let state = &mut states[report.node];
        state.levels += report.levels;
        state.is_broadcast = report.is_broadcast;
        if let Some(rows) = state.reducer_rows.get_mut(report.worker) {
            *rows += report.counts[report.node].rows_in;
        }
        if let Some(logs) = state.logs.get_mut(report.worker) {
            *logs = report.logs;
        }
        written.extend(report.written);
    }
    manifest.nodes = plan.graph.nodes.iter().map(|node| node.title.clone()).zip(states).collect();
    (manifest.commit, manifest.now) = (work.epoch.number, work.epoch.now);
    if plan.mode == Mode::Watch {
        edits::record_epoch(plan, manifest);
        let files = |node: usize| &work.splits[node].files[..];
        written.extend(work.retention.record((plan, &work.epoch), files, manifest)?);
    }
    Ok(written)
}
