//! Plans for a state that an earlier topology, or fewer columns, may have left.

use std::sync::Arc;

use super::outputs;
use super::temperature::Temperatures;
use crate::error::Result;
use crate::job::Job;
use crate::plan::{Columns, Mode, Plan, edits};
use crate::protocol::manifest::Manifest;
use crate::runtime::site::Site;
use crate::stage::{Host, Saved};

pub fn plan(job: &Job, manifest: &Manifest, columns: &Columns) -> Result<Arc<Plan>> {
    let plan = job.plan(columns, Mode::Watch)?;
    job.refuse(outputs::misfits(job, &plan, manifest)).map(|()| plan)
}

/// Drops what an edit has outdated, or refuses the edit.
pub fn fit_to_topology(job: &Job, manifest: &mut Manifest) -> Result<Arc<Plan>> {
    // What an edit does to the state does not depend on columns, which the edit may no longer fit.
    let blind = job.plan(&Columns::new(), Mode::Watch)?;
    edits::fit(&blind, manifest)?;
    manifest.definitions = edits::definitions(&blind);
    manifest.columns.retain(|name, _| job.feeds.contains_key(name));
    plan(job, manifest, &manifest.columns)
}

pub fn start_host(
    site: &Site,
    plan: &Arc<Plan>,
    (manifest, temperatures): (&Manifest, &Temperatures),
) -> Result<Box<dyn Host>> {
    let saved = plan.graph.nodes.iter().map(|node| {
        let state = manifest.nodes.get(&node.title).cloned().unwrap_or_default();
        Some(Saved {
            is_cold: temperatures.is_cold(&node.title, &state.logs),
            logs: state.logs,
            processes: manifest.members.len().max(1),
            was_broadcast: state.is_broadcast,
        })
    });
    site.start(plan, saved.collect(), &[])
}
