//! What the stages have done so far, committed or not, for whoever follows a job.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::data::{Batch, Change};
use crate::ops::operator::Message;
use crate::ops::shared::near_miss::Misses;
use crate::plan::Plan;
use crate::plan::topology::Edge;
use crate::storage::locked;

#[derive(Debug, Default)]
pub struct Gauges {
    board: OnceLock<Board>,
    pub printer: Gate,
}

#[derive(Debug)]
pub struct Board {
    /// The first. Later ones have the same nodes and routes.
    pub plan: Arc<Plan>,
    pub nodes: Vec<NodeGauges>,
}

#[derive(Debug, Default)]
pub struct NodeGauges {
    /// Rows, by outlet.
    pub sent: [AtomicU64; 3],
    /// Rows and partial groups, by worker.
    pub received: Vec<AtomicU64>,
    /// By port.
    pub gates: [Gate; 2],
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
            ..NodeGauges::default()
        };
        let nodes = || plan.ops.iter().map(node).collect();
        self.board.get_or_init(|| Board { plan: plan.clone(), nodes: nodes() });
    }

    /// `None` until the actors first start.
    pub fn board(&self) -> Option<&Board> {
        self.board.get()
    }

    fn node(&self, node: usize) -> Option<&NodeGauges> {
        self.board()?.nodes.get(node)
    }

    pub fn pass(&self, edge: Edge, batch: &Batch) {
        if let Some(node) = self.node(edge.node).filter(|_| batch.change == Change::Insert) {
            node.sent[edge.outlet as usize].fetch_add(batch.rows as u64, Relaxed);
        }
    }

    /// Counts a message, and gives the gate at which it may have to wait.
    pub fn send(&self, node: usize, worker: usize, message: &Message) -> Option<&Gate> {
        let node = self.node(node)?;
        node.received.get(worker)?.fetch_add(message.rows() as u64, Relaxed);
        Some(&node.gates[message.port() as usize])
    }

    /// In one order on every process, so that a cluster can add them up.
    pub fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        let nodes = self.board().into_iter().flat_map(|board| &board.nodes);
        nodes.flat_map(|node| node.sent.iter().chain(&node.received))
    }

    pub fn miss(&self, node: usize, misses: Misses) {
        if let Some(node) = self.node(node) {
            locked(&node.misses).merge(misses);
        }
    }
}

/// Measures backpressure: for how long any sender has waited for room in a mailbox.
#[derive(Debug, Default)]
pub struct Gate(Mutex<Stalls>);

#[derive(Debug, Default)]
struct Stalls {
    senders: usize,
    since: Option<Instant>,
    ended: Duration,
}

/// One sender's wait, which ends when this is dropped.
pub struct Stall<'a>(&'a Gate);

impl Gate {
    pub fn stall(&self) -> Stall<'_> {
        let mut stalls = locked(&self.0);
        stalls.senders += 1;
        stalls.since.get_or_insert_with(Instant::now);
        Stall(self)
    }

    /// For a host that cannot hold a [`Stall`].
    pub fn add(&self, wait: Duration) {
        locked(&self.0).ended += wait;
    }

    pub fn blocked(&self) -> Duration {
        let stalls = locked(&self.0);
        stalls.ended + stalls.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        let stalls = &mut *locked(&self.0.0);
        stalls.senders -= 1;
        if let Some(since) = stalls.since.take_if(|_| stalls.senders == 0) {
            stalls.ended += since.elapsed();
        }
    }
}
