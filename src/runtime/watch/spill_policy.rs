//! Decides which nodes keep their state on disk.
//!
//! A node is spilled when an epoch outgrows the memory budget, and returns to memory once its state
//! and its input have been small for several epochs in a row.

use std::collections::BTreeMap;

use crate::plan::Plan;
use crate::protocol::manifest::LogRef;
use crate::stage::Report;

/// This many epochs in a row must fit in memory, so that a node does not swing back and forth.
const EPOCHS_TO_FIT: u32 = 16;

/// Maps a node's title to the number of epochs that have yet to fit before it returns to memory.
#[derive(Default)]
pub struct SpillPolicy(BTreeMap<String, u32>);

impl SpillPolicy {
    /// Until the policy has an entry for a node, the node is spilled if its logs were written that
    /// way.
    pub fn is_spilled(&self, title: &str, logs: &[Vec<LogRef>]) -> bool {
        let was_spilled = logs.iter().flatten().any(|log| log.buckets.is_some());
        self.0.get(title).map_or(was_spilled, |&epochs| epochs > 0)
    }

    pub fn spill(&mut self, title: String) {
        tracing::info!("[{title}] has outgrown the memory budget, and goes on from disk");
        self.0.insert(title, EPOCHS_TO_FIT);
    }

    /// Returns true if a node has returned to memory, in which case the actors have to start again.
    pub fn observe(&mut self, plan: &Plan, reports: &[Report]) -> bool {
        let mut has_returned = false;
        for node in plan.reducers() {
            let (title, mut own) =
                (&plan.graph.nodes[node].title, reports.iter().filter(|it| it.node == node));
            if own.all(|report| report.fits_memory) {
                let epochs = self.0.entry(title.clone()).or_insert(1);
                *epochs = epochs.saturating_sub(1);
                if *epochs == 0 {
                    tracing::info!("[{title}] fits in memory again");
                    has_returned = true;
                }
            } else if let Some(epochs @ 1..) = self.0.get_mut(title) {
                *epochs = EPOCHS_TO_FIT;
            }
        }
        has_returned
    }
}
