//! The sinks of a `watch`: whose they are, what an epoch stages for them, and when parts roll.

mod rolling;
mod staging;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tables::Tables;

use crate::error::Result;
use crate::inspect;
use crate::job::Job;
use crate::plan::Plan;
use crate::protocol::manifest::Manifest;
use crate::storage::output::{Publisher, Tenant};

pub struct Outputs {
    job: Arc<Job>,
    /// The places that the next commit claims, by name.
    to_claim: BTreeSet<String>,
    /// Some of them hold output, which must stay until its successor is complete.
    pub replaces_output: bool,
    /// The sinks whose file no `watch` has marked as its own, by node.
    foreign: BTreeSet<usize>,
    /// By node: the id and the name of each column that a sink had in the last commit.
    columns: BTreeMap<usize, Vec<(String, String)>>,
    pub tables: Tables,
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
            foreign: BTreeSet::new(),
            columns: job.places.keys().map(|&node| (node, staging::columns(plan, node))).collect(),
            tables: Tables::new(job, plan),
        };
        publisher.complete(manifest)?;
        for (&node, place) in job.places.iter().filter(|(_, at)| at.kind.is_on_disk()) {
            let tenant = match is_rebuild {
                true => place.tenant()?,
                false => inspect::occupant(job, plan, manifest, node)?,
            };
            if tenant == Tenant::Watch(manifest.token) && place.is_marked()? {
                continue;
            }
            outputs.replaces_output |= tenant != Tenant::Nobody;
            outputs.foreign.extend((tenant == Tenant::Run).then_some(node));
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
