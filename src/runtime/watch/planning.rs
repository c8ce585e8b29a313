//! Starts the stages of a plan from the state of the last commit.

use std::sync::Arc;

use super::temperature::Temperatures;
use crate::error::Result;
use crate::plan::Plan;
use crate::protocol::manifest::Manifest;
use crate::runtime::site::Site;
use crate::stage::{Host, Saved};

pub fn start_host(
    site: &Site,
    plan: &Arc<Plan>,
    (manifest, temperatures): (&Manifest, &Temperatures),
) -> Result<Box<dyn Host>> {
    let saved = plan.graph.nodes.iter().map(|node| {
        let state = manifest.nodes.get(&node.title).cloned().unwrap_or_default();
        Some(Saved {
            is_spilled: temperatures.is_cold(&node.title, &state.logs),
            logs: state.logs,
            processes: manifest.members.len().max(1),
            was_broadcast: state.is_broadcast,
        })
    });
    site.start(plan, saved.collect(), &[])
}
