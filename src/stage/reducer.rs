//! The stage behind an exchange: one worker's share of a join, an aggregate, a distinct or a sort.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::tail::Tail;
use super::{Context, Outgoing, Report, Work};
use crate::data::Micros;
use crate::error::{Error, Result};
use crate::ops::aggregate::Aggregate;
use crate::ops::distinct::Distinct;
use crate::ops::gather::Gather;
use crate::ops::join::Join;
use crate::ops::operator::{Emit, Operator, Outlet, Parcel, Progress, Worker};
use crate::ops::sort::Sorter;
use crate::plan::topology::Edge;
use crate::plan::{Op, Plan, SinkPlan};
use crate::protocol::manifest::LogRef;
use crate::storage::log::{self, Log};
use crate::storage::state::log_name;

/// Where a node's state is kept, and the logs that its workers last committed.
#[derive(Clone)]
pub struct Restore {
    pub folder: PathBuf,
    pub logs: Vec<Option<LogRef>>,
}

pub struct ReducerStage {
    plan: Arc<Plan>,
    node: usize,
    worker: Worker,
    operator: Box<dyn Operator>,
    /// `None` in `run`.
    log: Option<Log>,
    needs_whole_save: bool,
    running: Option<Running>,
}

/// What lasts one epoch.
struct Running {
    context: Context,
    /// By outlet.
    tails: [Tail; 3],
    /// By port: the senders that have not ended yet.
    open_senders: Vec<usize>,
}

impl ReducerStage {
    pub fn new(plan: &Arc<Plan>, node: usize, worker: Worker) -> Self {
        let operator: Box<dyn Operator> = match &plan.ops[node] {
            Op::Join { spec, .. } => Box::new(Join::new(spec.clone(), worker)),
            Op::Aggregate { spec, .. } => Box::new(Aggregate::new(spec.clone(), worker)),
            Op::Distinct { spec, .. } => Box::new(Distinct::new(spec, worker)),
            Op::Sink(SinkPlan { sort: Some((keys, limit)), .. }) => {
                Box::new(Gather::new(Sorter::new(keys.clone(), *limit)))
            }
            _ => unreachable!("node {node} is a reducer"),
        };
        Self {
            plan: plan.clone(),
            node,
            worker,
            operator,
            log: None,
            needs_whole_save: false,
            running: None,
        }
    }

    /// With as many workers as before, each takes up its own log. Otherwise each picks its keys out
    /// of all the logs. Returns the earliest deadline.
    pub fn restore(&mut self, Restore { folder, logs }: &Restore) -> Result<Option<Micros>> {
        let Some(state) = self.operator.state() else { return Ok(None) };
        let own =
            (logs.len() == self.worker.count).then(|| &logs[self.worker.index..=self.worker.index]);
        for log in own.unwrap_or(logs).iter().flatten() {
            log::replay(folder, log, |record| state.restore(record, own.is_none()))?;
        }
        self.needs_whole_save = state.restored();
        self.log = Some(Log::new(folder, own.and_then(|own| own[0].clone())));
        Ok(self.operator.summary().next_deadline)
    }

    pub fn begin(&mut self, work: Arc<Work>) {
        let (plan, node, worker) = (&self.plan, self.node, self.worker);
        self.operator.begin(&work.epoch);
        let others = |outlet| Tail::new(plan, Edge { node, outlet }, worker);
        self.running = Some(Running {
            context: Context::new(plan, work, worker),
            tails: [
                Tail::after_reducer(plan, node, worker),
                others(Outlet::Unmatched),
                others(Outlet::UnmatchedRight),
            ],
            open_senders: plan.graph.nodes[node]
                .inputs
                .iter()
                .map(|input| plan.feeders(**input) * worker.count)
                .collect(),
        });
    }

    pub fn accept(&mut self, parcel: Parcel) -> Result<()> {
        let running = self.running.as_mut().expect("an epoch begins before its parcels are sent");
        if let Parcel::End(port) = parcel {
            running.open_senders[port as usize] -= 1;
            if running.open_senders[port as usize] == 0 {
                self.operator.close(port);
            }
            return Ok(());
        }
        let mut emits = Vec::new();
        self.operator
            .push(parcel, &mut emits)
            .map_err(|error| running.context.blame(self.node, error))?;
        running.pass_on(self.node, emits)
    }

    /// Does a bounded amount of work. Also says whether there is more to do without further input.
    pub fn step(&mut self) -> Result<(Vec<Outgoing>, bool)> {
        let running = self.running.as_mut().expect("a stage steps within an epoch");
        let mut emits = Vec::new();
        let progress = self
            .operator
            .step(&mut emits)
            .map_err(|error| running.context.blame(self.node, error))?;
        running.pass_on(self.node, emits)?;
        match progress {
            Progress::EpochDone => Ok((self.finish()?, false)),
            _ => Ok((std::mem::take(&mut running.context.outbox), progress == Progress::Working)),
        }
    }

    fn finish(&mut self) -> Result<Vec<Outgoing>> {
        let Running { mut context, mut tails, .. } =
            self.running.take().expect("an epoch ends once");
        tails.iter_mut().try_for_each(|tail| tail.close(&mut context))?;
        self.save(&context.work)?;
        let (log, written) = self.log.as_mut().map(Log::seal).unwrap_or_default();
        let summary = self.operator.summary();
        context.counts[self.node] += summary.counts;
        let (levels, next_deadline) = (summary.levels, summary.next_deadline);
        Ok(context.finish(Report {
            node: self.node,
            levels,
            next_deadline,
            log,
            written,
            ..Report::default()
        }))
    }

    fn save(&mut self, work: &Work) -> Result<()> {
        let (Some(log), Some(state)) = (&mut self.log, self.operator.state()) else {
            return Ok(());
        };
        let is_whole = std::mem::take(&mut self.needs_whole_save)
            || work.epoch.compact[self.node]
            || log.is_bloated(state.live_bytes());
        if is_whole {
            log.start_anew();
        }
        let name = log_name(
            work.token,
            work.epoch.number,
            &format!("{}-{}", self.node, self.worker.index),
        );
        let saved =
            state.save(is_whole, &mut |record| log.append(&name, record).map_err(io::Error::other));
        saved.map_err(|error| error.downcast::<Error>().expect("only the log can fail a save"))
    }
}

impl Running {
    fn pass_on(&mut self, node: usize, emits: Vec<Emit>) -> Result<()> {
        for emit in emits {
            match emit {
                Emit::Rows(outlet, batch) => {
                    self.tails[outlet as usize].push(&batch, &mut self.context)?
                }
                Emit::Rejected(rejected) => _ = self.context.reject(node, [rejected])?,
                Emit::Peer(worker, parcel) => self.context.sender(node)(worker, parcel),
                Emit::Misses(misses) => self.context.work.control.gauges.miss(node, *misses),
                Emit::Built => self.context.outbox.push(Outgoing::Built { node }),
            }
        }
        Ok(())
    }
}
