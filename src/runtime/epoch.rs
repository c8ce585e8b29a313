//! One epoch's work, and what its reports add to the manifest. `run` and `watch` share this.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::job::Job;
use crate::ops::operator::Epoch;
use crate::ops::route::Route;
use crate::plan::{Op, Plan, Shape};
use crate::protocol::ledger::Origins;
use crate::protocol::manifest::Manifest;
use crate::stage::{Control, Deliveries, Delivery, Rejects, Report, Work};
use crate::storage::disk::Writer;
use crate::storage::output::{Framing, Spool};

/// `framing` is asked of each sink, by node. One without a framing prints.
pub fn work(
    (job, plan): (&Job, &Plan),
    manifest: &Manifest,
    epoch: Epoch,
    files: Vec<Delivery>,
    origins: &Origins,
    control: &Arc<Control>,
    framing: impl Fn(usize) -> Option<Framing>,
) -> Arc<Work> {
    let commit = (manifest.token, epoch.number);
    let mut spools: Vec<Option<Spool>> = plan.ops.iter().map(|_| None).collect();
    for (&node, place) in &job.places {
        let (options, fields) = (&plan.graph.sink(node).write, &plan.sink(node).fields);
        let is_owned = place.kind.is_on_disk() && manifest.sinks.contains_key(&place.name);
        spools[node] = framing(node)
            .map(|framing| Spool::new(place, options, fields, framing, commit, is_owned));
    }
    let (options, fields) = Rejects::format();
    let rejects = job
        .rejects
        .as_ref()
        .map(|place| Spool::new(place, &options, &fields, Framing::Whole, commit, false));

    let mut deliveries: Vec<Deliveries> = plan.ops.iter().map(|_| Deliveries::default()).collect();
    for file in files {
        control.bytes_found.fetch_add(file.bytes(), Relaxed);
        deliveries[file.node].files.push(file);
    }
    let rejects = Rejects::new(rejects, origins.clone());
    Arc::new(Work {
        epoch: Arc::new(epoch),
        token: manifest.token,
        budget: job.budget(plan.mode),
        deliveries,
        spools,
        rejects,
        control: control.clone(),
    })
}

/// Adds an epoch's reports to the manifest. Returns the logs that have to be synced.
pub fn absorb(
    manifest: &mut Manifest,
    plan: &Plan,
    work: &Work,
    reports: Vec<Report>,
) -> Vec<Writer> {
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
            work.deliveries[node].files.iter().filter(|file| file.is_new_file).count() as u64;
        match &plan.ops[node] {
            Op::Join { route, .. } => {
                state.is_broadcast = *route == Route::Local;
                if state.reducer_rows.len() != workers {
                    state.reducer_rows = vec![0; workers];
                }
            }
            Op::Sink(sink) if sink.shape == Shape::Table && work.epoch.refresh[node] => {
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
    written
}
