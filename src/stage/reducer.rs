//! The stage behind an exchange, which runs one worker's share of a join, an aggregate, a distinct
//! or a sort. It restores and saves the operator's state, and spills it when it outgrows the memory
//! budget.

use std::sync::Arc;

use super::chain::Chain;
use super::context::Context;
use super::interface::{Stage, Step};
use super::operators::new_operator;
use super::saved::Restore;
use super::spilled::{SpillMessage, Spilled};
use super::state_log::StateLog;
use super::{Outgoing, Report, Work};
use crate::data::Micros;
use crate::error::{Error, Result};
use crate::ops::operator::{Emit, Message, OpError, Operator, Port, Progress, Summary, Worker};
use crate::ops::shared::spill::{Budget, Reservation};
use crate::ops::stateful::join::Route;
use crate::plan::topology::{Edge, Located};
use crate::plan::{Mode, Op, Plan};
use crate::protocol::manifest::LogRef;
use crate::storage::disk::Writer;

pub struct ReducerStage {
    plan: Arc<Plan>,
    node: usize,
    worker: Worker,
    operator: Box<dyn Operator>,
    budget: Budget,
    reservation: Reservation,
    /// Once this is set, the state is on disk and `operator` only spills its input.
    spilled: Option<Spilled>,
    /// There is no log in `run`. A spilled reducer's logs are in `spilled`.
    log: Option<StateLog>,
    running: Option<Running>,
}

/// This state lasts one epoch.
struct Running {
    context: Context,
    chain: Chain,
    /// The operator reported this after its last step. New input resets it to `Working`.
    progress: Progress,
    /// This many senders have not yet ended each port.
    open_senders: Vec<usize>,
    /// A join that spills may say a second time that it is built.
    is_built: bool,
}

impl ReducerStage {
    pub fn new(plan: &Arc<Plan>, node: usize, worker: Worker, budget: &Budget) -> Self {
        Self {
            plan: plan.clone(),
            node,
            worker,
            operator: new_operator(plan, node, worker, budget),
            budget: budget.clone(),
            reservation: budget.reservation(),
            spilled: None,
            log: None,

            running: None,
        }
    }

    fn node_error(&self, error: OpError) -> Error {
        Error::in_node(&self.plan.graph.nodes[self.node].title, error)
    }

    fn is_broadcast(&self) -> bool {
        matches!(self.plan.ops[self.node], Op::Join { route: Route::Local, .. })
    }

    fn new_spilled(&mut self) -> Spilled {
        Spilled::new(&self.plan, self.node, self.worker, &self.budget, self.reservation.room())
    }

    /// Returns the earliest deadline.
    pub fn restore(&mut self, from: &Restore) -> Result<Option<Micros>> {
        if from.1.is_spilled && self.operator.spill().is_some() {
            let mut spilled = self.new_spilled();
            spilled.restore(from, &mut *self.operator).map_err(|error| self.node_error(error))?;
            self.spilled = Some(spilled);
            return Ok(None);
        }
        if self.operator.state().is_none() {
            return Ok(None);
        }
        let place = (self.worker, self.is_broadcast());
        let mut check = budget_check(&self.plan, self.node, &mut self.reservation);
        self.log = Some(StateLog::restore(from, place, &mut *self.operator, &mut check)?);
        Ok(self.operator.summary().next_deadline)
    }

    fn running(&mut self) -> &mut Running {
        self.running.as_mut().expect("an epoch begins before its messages are sent")
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        // A peer that got `Start` sooner may send its input before `Start` arrives here.
        if self.spilled.is_none() && message.is::<SpillMessage>() {
            self.start_spilling()?;
        }
        match (message, &mut self.spilled) {
            (Message::End(port), _) => {
                let open = &mut self.running().open_senders[port as usize];
                *open -= 1;
                if *open == 0 {
                    self.close(port);
                }
                Ok(())
            }
            (message, Some(spilled)) => spilled.push(message, &mut *self.operator, out),
            (message, None) => {
                self.operator.push(message, out).and_then(|()| self.keep_to_budget(out))
            }
        }
    }

    /// Handles a state that outgrows its reservation. `watch` goes back to the last commit, and
    /// starts again with the state on disk. `run` starts to spill in place, unless other processes
    /// have replicas of its rows.
    fn keep_to_budget(&mut self, out: &mut Vec<Emit>) -> Result<(), OpError> {
        let has_copies = self.worker.processes > 1 && self.is_broadcast();
        let Some(spill) = self.operator.spill() else { return Ok(()) };
        match self.plan.mode {
            _ if self.reservation.try_resize(spill.footprint()) => Ok(()),
            Mode::Watch => Err(OpError::OverBudget),
            Mode::Run if has_copies => Err(OpError::OverBudget),
            Mode::Run if spill.can_evict() => {
                if matches!(self.plan.ops[self.node], Op::Join { .. }) {
                    let others = self.worker.neighbours().filter(|&at| at != self.worker.index);
                    out.extend(others.map(|worker| Emit::Peer(worker, SpillMessage::Start.into())));
                }
                self.start_spilling()
            }
            Mode::Run => Ok(()),
        }
    }

    fn start_spilling(&mut self) -> Result<(), OpError> {
        let mut spilled = self.new_spilled();
        let Running { context, open_senders, .. } = self.running();
        spilled.begin(&context.work);
        let closed = [Port::Main, Port::Right].into_iter().zip(open_senders);
        closed.filter(|(_, open)| **open == 0).for_each(|(port, _)| spilled.close(port));
        self.spilled.insert(spilled).evict(&mut *self.operator)
    }

    fn step_operator(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let progress = match &mut self.spilled {
            Some(spilled) => spilled.step(&mut *self.operator, out),
            None => self.operator.step(out),
        }?;
        // Only `watch` stores more rows as it steps.
        if self.log.is_some() {
            self.keep_to_budget(out)?;
        }
        Ok(progress)
    }

    fn finish(&mut self) -> Result<Vec<Outgoing>> {
        let Running { mut context, mut chain, .. } =
            self.running.take().expect("an epoch ends once");
        chain.close(&mut context)?;
        let report = match &mut self.spilled {
            Some(spilled) => {
                context.counts[self.node] += self.operator.summary().counts;
                spilled.finish(&mut context.counts[self.node], self.reservation.reserve())
            }
            None => {
                let (log, written) = self.save()?;
                let Summary { counts, levels, next_deadline } = self.operator.summary();
                context.counts[self.node] += counts;
                let (logs, written) = (Vec::from_iter(log), Vec::from_iter(written));
                Report { levels, next_deadline, logs, written, ..Report::default() }
            }
        };
        // Nothing outlives the epoch of a `run`, and the nodes downstream can use the memory.
        if self.plan.mode == Mode::Run {
            self.operator = new_operator(&self.plan, self.node, self.worker, &self.budget);
            (self.spilled, self.reservation) = (None, self.budget.reservation());
        }
        Ok(context.finish(Report { node: self.node, is_broadcast: self.is_broadcast(), ..report }))
    }

    fn save(&mut self) -> Result<(Option<LogRef>, Option<Writer>)> {
        let Some(log) = &mut self.log else { return Ok((None, None)) };
        let mut check = budget_check(&self.plan, self.node, &mut self.reservation);
        let is_whole = log.prepare_save(&mut *self.operator, &mut check)?;
        drop(check);
        log.save(&mut *self.operator, is_whole).map_err(|error| self.node_error(error))
    }
}

/// Only `watch` reads a log, and it answers a state that is too large by starting again.
fn budget_check(
    plan: &Plan,
    node: usize,
    reservation: &mut Reservation,
) -> impl FnMut(&mut dyn Operator) -> Result<()> {
    move |operator| match operator.spill().is_none_or(|it| reservation.try_resize(it.footprint())) {
        true => Ok(()),
        false => Err(Error::in_node(&plan.graph.nodes[node].title, OpError::OverBudget)),
    }
}

impl Stage for ReducerStage {
    fn begin(&mut self, work: &Arc<Work>) {
        let (plan, node, worker) = (&self.plan, self.node, self.worker);
        self.operator.begin(&work.epoch);
        if let Some(spilled) = &mut self.spilled {
            spilled.begin(work);
        }
        if let Some(log) = &mut self.log {
            log.begin(work.log_name(node, worker), work.epoch.compact[node]);
        }
        // An aggregate has one combiner on each worker, however many stages feed that.
        let is_combined = matches!(plan.ops[node], Op::Aggregate { .. });
        let senders = |input: &Located<Edge>| {
            worker.count * if is_combined { 1 } else { plan.feeders(**input) }
        };
        self.running = Some(Running {
            context: Context::new(plan, work.clone(), worker),
            chain: Chain::new(plan, node, worker),
            progress: Progress::NeedsInput,
            open_senders: plan.graph.nodes[node].inputs.iter().map(senders).collect(),
            is_built: false,
        });
    }

    fn accept(&mut self, message: Message) -> Result<()> {
        let (node, mut emits) = (self.node, Vec::new());
        if let Op::Aggregate { .. } = self.plan.ops[node] {
            self.running().context.counts[node].partials += message.rows() as u64;
        }
        self.push(message, &mut emits).map_err(|error| self.node_error(error))?;
        self.running().progress = Progress::Working;
        self.running().pass_on(node, emits)
    }

    fn step(&mut self) -> Result<Step> {
        let (node, mut emits) = (self.node, Vec::new());
        if self.running().chain.is_idle() {
            let progress =
                self.step_operator(&mut emits).map_err(|error| self.node_error(error))?;
            self.running().progress = progress;
            if let Some(log) = &mut self.log {
                let mut check = budget_check(&self.plan, node, &mut self.reservation);
                log.serve(&mut *self.operator, &mut check)?;
            }
        }
        let running = self.running();
        running.pass_on(node, emits)?;
        let progress = if running.chain.is_idle() { running.progress } else { Progress::Working };
        let outbox = match progress {
            Progress::EpochDone => self.finish()?,
            _ => std::mem::take(&mut running.context.outbox),
        };
        Ok(Step { outbox, progress })
    }

    fn note_borrowed(&mut self, join: usize, key: &[u8]) {
        self.running.iter_mut().for_each(|running| running.chain.note_borrowed(join, key));
    }

    fn close(&mut self, port: Port) {
        let running = self.running();
        (running.open_senders[port as usize], running.progress) = (0, Progress::Working);
        match &mut self.spilled {
            Some(spilled) => spilled.close(port),
            None => self.operator.close(port),
        }
    }
}

impl Running {
    fn pass_on(&mut self, node: usize, emits: Vec<Emit>) -> Result<()> {
        for emit in emits {
            match emit {
                Emit::Rows(outlet, batch) => self.chain.push(outlet, batch),
                Emit::Rejected(rejected) => _ = self.context.reject(node, [rejected])?,
                Emit::Peer(worker, message) => self.context.sender(node)(worker, message),
                Emit::Borrowed(key) => {
                    self.context.outbox.push(Outgoing::Borrowed { join: node, key })
                }
                Emit::Misses(misses) => self.context.work.control.gauges.miss(node, *misses),
                Emit::Built if std::mem::replace(&mut self.is_built, true) => {}
                Emit::Built => self.context.outbox.push(Outgoing::Built { join: node }),
            }
        }
        self.chain.advance(&mut self.context)
    }
}
