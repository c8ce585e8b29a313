//! Starts the stages of a plan from the state of the last commit.
//!
//! Each node loads its committed logs, and starts spilled or in memory as the spill policy says.

use std::sync::Arc;

use super::spill_policy::SpillPolicy;
use crate::error::Result;
use crate::plan::Plan;
use crate::protocol::manifest::Manifest;
use crate::runtime::executor::Executor;
use crate::stage::{Host, SavedState};

pub fn start_host(
    executor: &Executor,
    plan: &Arc<Plan>,
    (manifest, spill_policy): (&Manifest, &SpillPolicy),
) -> Result<Box<dyn Host>> {
    let saved = plan.graph.nodes.iter().map(|node| {
        let state = manifest.nodes.get(&node.title).cloned().unwrap_or_default();
        Some(SavedState {
            is_spilled: spill_policy.is_spilled(&node.title, &state.logs),
            logs: state.logs,
            processes: manifest.members.len().max(1),
            was_broadcast: state.is_broadcast,
        })
    });
    executor.start(plan, saved.collect(), &[])
}
