//! Plans for a state that an earlier topology, or fewer columns, may have left.

use std::sync::Arc;

use super::outputs;
use super::temperature::Temperatures;
use crate::actors::Coordinator;
use crate::error::Result;
use crate::job::Job;
use crate::plan::{Columns, Mode, Plan, edits};
use crate::protocol::manifest::Manifest;
use crate::stage::{Control, Restore};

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

/// Returns when every reducer has loaded and verified its logs.
pub fn start_actors(
    job: &Job,
    plan: &Arc<Plan>,
    (manifest, temperatures): (&Manifest, &Temperatures),
    control: &Arc<Control>,
) -> Result<Coordinator> {
    let folder = job.state()?.path();
    let restore = |node: usize| {
        let title = &plan.graph.nodes[node].title;
        let logs = manifest.nodes.get(title).map(|state| state.logs.clone()).unwrap_or_default();
        Some(Restore {
            folder: folder.to_owned(),
            is_cold: temperatures.is_cold(title, &logs),
            logs,
        })
    };
    Coordinator::start(plan, &job.budget(Mode::Watch), control, restore)
}
