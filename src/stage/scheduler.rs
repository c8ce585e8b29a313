//! Decides when an epoch may read each source. A source waits until the joins that it feeds on the left
//! have their right sides, so that its rows need not queue there. The plan makes sure that this ends.

use std::sync::Arc;

use crate::plan::Plan;

/// A scheduler lasts one epoch.
pub struct SourceScheduler {
    plan: Arc<Plan>,
    /// For each join, this many workers do not have their right side yet.
    unbuilt: Vec<usize>,
}

impl SourceScheduler {
    pub fn new(plan: &Arc<Plan>, workers: usize) -> Self {
        Self { plan: plan.clone(), unbuilt: vec![workers; plan.ops.len()] }
    }

    /// Takes one worker's [`Outgoing::Built`](super::Outgoing::Built).
    pub fn note_built(&mut self, join: usize) {
        self.unbuilt[join] -= 1;
    }

    pub fn may_read(&self, source: usize) -> bool {
        let schedule = self.plan.schedule.iter().filter(|entry| entry.source == source);
        schedule.flat_map(|entry| &entry.after_built).all(|&join| self.unbuilt[join] == 0)
    }
}
