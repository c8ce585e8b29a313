//! Live counters of what the stages have done, committed or not. Other threads read them to show a
//! job's progress, and no result depends on them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::address::StageId;
use crate::data::{Batch, Change};
use crate::ops::operator::{Message, Outlet, Port};
use crate::ops::shared::near_miss::Misses;
use crate::plan::Plan;
use crate::plan::topology::Edge;
use crate::storage::locked;

#[derive(Debug, Default)]
pub struct Gauges {
    graph_gauges: OnceLock<GraphGauges>,
    pub printer: StallTimer,
}

#[derive(Debug)]
pub struct GraphGauges {
    /// The job's first plan serves throughout, since later plans have the same nodes and routes.
    pub plan: Arc<Plan>,
    pub nodes: Vec<NodeGauges>,
}

#[derive(Debug, Default)]
pub struct NodeGauges {
    /// Counts the rows that have left each outlet.
    pub sent: [AtomicU64; Outlet::ALL.len()],
    /// Counts the rows and partial groups that each worker's reducer has been sent.
    pub received: Vec<AtomicU64>,
    /// Counts the rows that each worker's combiner has been sent.
    pub combined: Vec<AtomicU64>,
    /// Each port has its own timer.
    pub stalls: [StallTimer; 2],
    misses: Mutex<Misses>,
}

impl NodeGauges {
    pub fn misses(&self) -> Misses {
        locked(&self.misses).clone()
    }
}

impl Gauges {
    pub fn follow(&self, plan: &Arc<Plan>, workers: usize) {
        let node = |_| NodeGauges {
            received: (0..workers).map(|_| AtomicU64::new(0)).collect(),
            combined: (0..workers).map(|_| AtomicU64::new(0)).collect(),
            ..NodeGauges::default()
        };
        let nodes = || plan.ops.iter().map(node).collect();
        self.graph_gauges.get_or_init(|| GraphGauges { plan: plan.clone(), nodes: nodes() });
    }

    /// Returns `None` until the stages first start.
    pub fn graph_gauges(&self) -> Option<&GraphGauges> {
        self.graph_gauges.get()
    }

    fn node(&self, node: usize) -> Option<&NodeGauges> {
        self.graph_gauges()?.nodes.get(node)
    }

    pub fn pass(&self, edge: Edge, batch: &Batch) {
        if let Some(node) = self.node(edge.node).filter(|_| batch.change == Change::Insert) {
            node.sent[edge.outlet as usize].fetch_add(batch.rows as u64, Relaxed);
        }
    }

    /// Counts a message's rows.
    pub fn send(&self, to: StageId, worker: usize, message: &Message) {
        let counts = self.node(to.node()).map(|node| match to {
            StageId::Combiner(_) => &node.combined,
            _ => &node.received,
        });
        if let Some(count) = counts.and_then(|counts| counts.get(worker)) {
            count.fetch_add(message.rows() as u64, Relaxed);
        }
    }

    /// Starts to time a sender that waits for credit at a port.
    pub fn stall(&self, to: StageId, port: Port) -> Option<Stall> {
        self.node(to.node()).map(|node| node.stalls[port as usize].stall())
    }

    /// The order is the same in every process, so that a cluster can add the counters up.
    pub fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        let nodes = self.graph_gauges().into_iter().flat_map(|graph_gauges| &graph_gauges.nodes);
        nodes.flat_map(|node| node.sent.iter().chain(&node.received).chain(&node.combined))
    }

    pub fn miss(&self, node: usize, misses: Misses) {
        if let Some(node) = self.node(node) {
            locked(&node.misses).merge(misses);
        }
    }
}

/// Measures backpressure: for how long any sender has waited for room in a mailbox.
#[derive(Clone, Debug, Default)]
pub struct StallTimer(Arc<Mutex<Stalls>>);

#[derive(Debug, Default)]
struct Stalls {
    senders: usize,
    since: Option<Instant>,
    ended: Duration,
}

/// A sender counts as waiting until it drops this guard.
pub struct Stall(StallTimer);

impl StallTimer {
    pub fn stall(&self) -> Stall {
        let mut stalls = locked(&self.0);
        stalls.senders += 1;
        stalls.since.get_or_insert_with(Instant::now);
        Stall(self.clone())
    }

    pub fn blocked(&self) -> Duration {
        let stalls = locked(&self.0);
        stalls.ended + stalls.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        let stalls = &mut *locked(&self.0.0);
        stalls.senders -= 1;
        if let Some(since) = stalls.since.take_if(|_| stalls.senders == 0) {
            stalls.ended += since.elapsed();
        }
    }
}
