//! What all stages of a process share during one epoch.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::job::Job;
use crate::ops::operator::{Epoch, Worker};
use crate::ops::shared::spill::Budget;
use crate::plan::Plan;
use crate::protocol::outputs::Author;
use crate::storage::log;
use crate::storage::output::{Framing, Spool};
use super::{Control, Delivery, Rejects};
use super::delivery::Deliveries;

pub struct Work {
    pub epoch: Arc<Epoch>,
    pub author: Author,
    pub budget: Budget,
    /// By node.
    pub deliveries: Vec<Deliveries>,
    /// By node. A sink without one prints.
    pub spools: Vec<Option<Spool>>,
    pub rejects: Rejects,
    pub control: Arc<Control>,
    /// By join and worker: the hot keys that it has borrowed from other processes.
    pub(super) borrowed: Mutex<Borrowed>,
}

type Borrowed = HashMap<(usize, usize), Vec<Vec<u8>>>;

impl Work {
    /// `staging` is asked of each sink, by node, for its framing and whether its place is marked.
    pub fn new(
        (job, plan): (&Job, &Plan),
        (epoch, author): (Epoch, Author),
        files: Vec<Delivery>,
        staging: impl Fn(usize) -> Option<(Framing, bool)>,
        rejects: Rejects,
        control: &Arc<Control>,
    ) -> Arc<Self> {
        let spool = |node| {
            let (place, (framing, is_owned)) = (job.places.get(&node)?, staging(node)?);
            let (options, fields) = (&plan.graph.sink(node).write, &plan.sink(node).fields);
            Some(Spool::new(place, options, fields, framing, author, is_owned))
        };
        let mut deliveries: Vec<Deliveries> =
            plan.ops.iter().map(|_| Deliveries::default()).collect();
        for file in files {
            control.bytes_found.fetch_add(file.bytes(), Relaxed);
            deliveries[file.node].files.push(file);
        }
        Arc::new(Self {
            epoch: Arc::new(epoch),
            author,
            budget: job.budget(plan.mode),
            deliveries,
            spools: (0..plan.ops.len()).map(spool).collect(),
            rejects,
            control: control.clone(),
            borrowed: Mutex::default(),
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &Delivery> {
        self.deliveries.iter().flat_map(|deliveries| &deliveries.files)
    }

    /// For a log that a reducer starts in this epoch.
    pub(super) fn log_name(&self, node: usize, worker: Worker) -> String {
        let Author { token, commit, attempt, .. } = self.author;
        log::name(token, commit, &format!("{node}-{}-{attempt:08x}", worker.index))
    }
}
