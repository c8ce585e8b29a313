//! The sinks of a `watch`: whose they are, what an epoch stages for them, and when parts roll.

mod rolling;
mod staging;
mod tables;

use std::collections::BTreeSet;
use std::sync::Arc;

use tables::Tables;

use crate::error::{Error, Result};
use crate::job::Job;
use crate::plan::problem::Problem;
use crate::plan::{Op, Plan, Shape};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::PlaceKind;
use crate::storage::output::{Place, Publisher, Tenant};

const TABLE: &str = "a table";

pub struct Outputs {
    job: Arc<Job>,
    /// The places that the next commit claims, by name.
    to_claim: BTreeSet<String>,
    /// Some of them hold output, which must stay until its successor is complete.
    pub replaces_output: bool,
    pub tables: Tables,
}

/// What rows that are appended to one another have to agree on. Any table may follow another.
fn layout(plan: &Plan, node: usize) -> String {
    let (options, sink) = (&plan.graph.sink(node).write, plan.sink(node));
    if sink.shape == Shape::Table {
        return TABLE.into();
    }
    let names: Vec<&str> = sink.fields.iter().map(|field| field.name.as_str()).collect();
    let mut layout = format!("{} rows of {names:?}", options.extension());
    layout.extend(options.delimiter.map(|mark| format!(" parted by {:?}", char::from(mark))));
    layout.extend(sink.partitions.iter().map(|name| format!(", by {name}")));
    layout
}

/// The files whose content this plan could not go on from.
pub fn misfits(job: &Job, plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    const HELP: &str =
        "move that file away, choose another path, or recompute everything with `watch --rebuild`";
    let misfit = |(&node, place): (&usize, &Place)| {
        let (old, new) = (manifest.sinks.get(&place.name)?.layout.as_ref()?, layout(plan, node));
        let sink = &plan.graph.nodes[node];
        let message = format!("`{}.path` holds {old}, and would now be given {new}", sink.title);
        (place.kind == PlaceKind::File && *old != new && place.path.exists())
            .then(|| Problem::at(sink.place_of("path"), message).help(HELP))
    };
    job.places.iter().filter_map(misfit).collect()
}

/// An outer join can write rows, and with them a header, before one of its sides has had a file.
fn warn_of_late_columns(job: &Job, plan: &Plan) {
    let is_outer = |(op, feeds): (&Op, bool)| matches!(op, Op::Join { spec, .. } if feeds && spec.kind.is_outer());
    for (&node, place) in job.places.iter().filter(|(_, place)| place.kind == PlaceKind::File) {
        let (sink, upstream) = (plan.sink(node), plan.graph.upstream(node));
        if sink.shape == Shape::Rows
            && !sink.is_known
            && plan.ops.iter().zip(upstream).any(is_outer)
            && job.feeds.values().any(|feed| feed.scanner.scan(None).files.is_empty())
        {
            tracing::warn!(
                "if a row outlasts `wait` before every source has had a file, {} will lack columns, and \
                 the files that bring them will be held; set `columns` on the sources",
                place.name
            );
        }
    }
}

impl Outputs {
    /// Completes the last commit, and clears away what was staged after it.
    pub fn recover(
        job: &Arc<Job>,
        plan: &Plan,
        manifest: &Manifest,
        publisher: &Publisher,
        is_rebuild: bool,
    ) -> Result<Self> {
        let mut outputs = Self {
            job: job.clone(),
            to_claim: BTreeSet::new(),
            replaces_output: is_rebuild,
            tables: Tables::new(job, plan),
        };
        publisher.complete(manifest)?;
        warn_of_late_columns(job, plan);
        for (&node, place) in job.places.iter().filter(|(_, at)| at.kind.is_on_disk()) {
            let goes_on = place.kind == PlaceKind::File
                && plan.sink(node).shape != Shape::Table
                && manifest.sinks.contains_key(&place.name);
            match place.tenant()? {
                Tenant::Watch(token) if token != manifest.token && !is_rebuild => {
                    return Err(Error::Occupied { path: place.path.clone() });
                }
                Tenant::Watch(token) if token == manifest.token && place.is_marked()? => continue,
                Tenant::Run if goes_on => return Err(foreign_file(place)),
                tenant => outputs.replaces_output |= tenant != Tenant::Nobody,
            }
            outputs.to_claim.insert(place.name.clone());
        }
        let starts_anew = is_rebuild || manifest.commit == 0;
        let rejects = job.rejects.iter().filter(|place| starts_anew && place.path.exists());
        outputs.to_claim.extend(rejects.map(|place| place.name.clone()));
        // A rebuild may fail, and the old state then needs what it had staged.
        if !is_rebuild {
            outputs.sweep(manifest)?;
        }
        Ok(outputs)
    }

    fn sweep(&self, manifest: &Manifest) -> Result<()> {
        let parts = manifest.sinks.values().flat_map(|sink| sink.open.values());
        let open: BTreeSet<&str> = parts.map(|part| part.staged.name.as_str()).collect();
        let mut places = self.job.places.values().chain(&self.job.rejects);
        places.try_for_each(|place| place.sweep(|name, by| by.of_watch && !open.contains(name)))
    }
}

fn foreign_file(place: &Place) -> Error {
    let reason = "it is not the file that this `watch` was appending to; move it away, or replace \
                  it with `watch --rebuild`";
    Error::Unwritable { place: place.name.clone(), reason: reason.into() }
}
