//! What all stages of a process share during one epoch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::split::SourceSplits;
use super::table::TableChanges;
use super::table::spool::Spool;
use super::{Control, InputSplit, Rejects, Retention};
use crate::error::Result;
use crate::job::Job;
use crate::ops::operator::{Epoch, Worker};
use crate::ops::shared::spill::Budget;
use crate::plan::Plan;
use crate::protocol::outputs::Author;
use crate::storage::log;
use crate::storage::sinks::{Output, PendingOutput, WriteMode};

pub struct Work {
    pub epoch: Arc<Epoch>,
    pub author: Author,
    pub budget: Budget,
    /// The input is indexed by node.
    pub splits: Vec<SourceSplits>,
    /// Each sink stages its output here, under its node. A sink without an entry prints its rows as
    /// they come.
    pub outputs: BTreeMap<usize, PendingOutput>,
    /// Each sink that stores its table collects the changes here, under its node.
    pub tables: BTreeMap<usize, Arc<TableChanges>>,
    pub rejects: Rejects,
    pub retention: Retention,
    pub control: Arc<Control>,
}

impl Work {
    /// `sinks` has the node of each sink that stages, its mode, and whether it bears the state's mark.
    pub fn new(
        (job, plan): (&Job, &Plan),
        (epoch, author): (Epoch, Author),
        mut files: Vec<InputSplit>,
        sinks: impl Iterator<Item = (usize, WriteMode, bool)>,
        (rejects, retention): (Rejects, Retention),
        control: &Arc<Control>,
    ) -> Result<Arc<Self>> {
        let start = |(node, mode, is_owned)| {
            let (options, fields) = (&plan.graph.sink(node).write, &plan.sink(node).fields);
            let output = Output { author, fields, options, mode, is_owned };
            Ok((node, PendingOutput::start(&job.sinks.by_node[&node], output)?))
        };
        let mut splits: Vec<SourceSplits> =
            plan.ops.iter().map(|_| SourceSplits::default()).collect();
        control.bytes_found.fetch_add(files.iter().map(InputSplit::bytes).sum(), Relaxed);
        // The source with the most files keeps the list, since a copy of a long one would cost memory.
        let count = |node: &usize| files.iter().filter(|file| file.node == *node).count();
        let largest = (0..splits.len()).max_by_key(count).unwrap_or(0);
        for file in files.extract_if(.., |file| file.node != largest) {
            splits[file.node].files.push(file);
        }
        splits[largest].files = files;
        let budget = job.budget(plan.mode);
        let table = |node: usize| {
            let spool = Spool::new(&plan.graph.nodes[node].title, &budget);
            let is_snapshot = plan.sink(node).is_grouped && epoch.refresh[node];
            (node, TableChanges::new(spool, epoch.number, is_snapshot))
        };
        Ok(Arc::new(Self {
            tables: plan.stored_sinks().map(table).collect(),
            epoch: Arc::new(epoch),
            author,
            budget,
            splits,
            outputs: sinks.map(start).collect::<Result<_>>()?,
            rejects,
            retention,
            control: control.clone(),
        }))
    }

    /// Continues the output that an earlier, uncommitted epoch has staged. Each part of a sorted
    /// sink is sorted, so that sink starts new parts.
    pub fn continue_output(&mut self, plan: &Plan, earlier: &Self) -> Result<()> {
        for (node, output) in &mut self.outputs {
            match plan.sink(*node).sort {
                Some(_) => _ = output.adopt(earlier.outputs[node].finish(false)?)?,
                None => *output = earlier.outputs[node].clone(),
            }
        }
        self.rejects.output.clone_from(&earlier.rejects.output);
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &InputSplit> {
        self.splits.iter().flat_map(|splits| &splits.files)
    }

    /// Names a log that a reducer starts in this epoch.
    pub(super) fn log_name(&self, node: usize, worker: Worker) -> String {
        let Author { token, commit, attempt, .. } = self.author;
        log::name(token, commit, &format!("{node}-{}-{attempt:08x}", worker.index))
    }
}
