//! Runs one stage as a timely operator. The operator keeps its capability for an epoch until the
//! stage has finished that epoch.

use timely::dataflow::channels::pushers::Output;
use timely::dataflow::operators::Capability;

use super::context::WorkerContext;
use super::packet::{EnvelopeBody, Packet};
use crate::error::Result;
use crate::ops::operator::{Message, Port, Progress};
use crate::stage::gauges::Stall;
use crate::stage::{Outgoing, Stage, StageId};

/// A stage takes this many steps before the others have their turn. A mapper takes one, so that its
/// rows are used while they are in the cache.
const STEPS: usize = 32;

/// A stage and port that rows go to.
pub type Target = (StageId, Port);

pub struct OperatorOutput {
    /// The exit for control messages has no target.
    pub to: Option<Target>,
    pub output: Output<u64, Packet>,
    pub capability: Capability<u64>,
}

pub struct StageOperator {
    id: StageId,
    stage: Box<dyn Stage>,
    /// The targets include this worker's combiners, which need no exit.
    targets: Vec<Target>,
    exits: Vec<OperatorOutput>,
    has_input: bool,
    /// The stage last began this epoch, and has made this much progress in it.
    epoch: u64,
    progress: Progress,
    stall: Option<Stall>,
}

impl StageOperator {
    pub fn new(
        id: StageId,
        stage: Box<dyn Stage>,
        targets: Vec<Target>,
        exits: Vec<OperatorOutput>,
        has_input: bool,
    ) -> Self {
        Self {
            id,
            stage,
            targets,
            exits,
            has_input,
            epoch: 0,
            progress: Progress::EpochDone,
            stall: None,
        }
    }

    pub fn run(&mut self, context: &mut WorkerContext) -> Result<()> {
        let Some(work) = context.work.clone().filter(|_| context.failure.is_none()) else {
            return Ok(());
        };
        let is_mapper = matches!(self.id, StageId::Mapper(_));
        if self.epoch < work.epoch.number {
            self.epoch = work.epoch.number;
            self.progress = if self.has_input { Progress::NeedsInput } else { Progress::Working };
            self.downgrade(self.epoch);
            self.stage.begin(&work);
        }
        for (join, key) in context.take_borrowed(self.id) {
            self.stage.note_borrowed(join, &key);
        }
        if is_mapper && !context.scheduler.may_read(self.id.node()) {
            return Ok(());
        }
        for _ in 0..if is_mapper { 1 } else { STEPS } {
            if self.progress == Progress::EpochDone {
                return Ok(());
            }
            let full = self.targets.iter().find(|(stage, _)| context.is_overdrawn(*stage));
            self.stall = full.and_then(|&(stage, port)| work.control.gauges.stall(stage, port));
            if full.is_some()
                || self.progress == Progress::NeedsInput && !self.take_input(context)?
            {
                return Ok(());
            }
            let step = self.stage.step()?;
            step.outbox.into_iter().for_each(|outgoing| self.deliver(outgoing, context));
            self.progress = step.progress;
            if self.progress == Progress::EpochDone {
                self.downgrade(self.epoch + 1);
            }
        }
        context.wake(self.id);
        Ok(())
    }

    /// Gives the stage its next message. Returns false if there is none.
    fn take_input(&mut self, context: &mut WorkerContext) -> Result<bool> {
        let Some((envelope, credit)) = context.take(self.id) else { return Ok(false) };
        match envelope.content {
            EnvelopeBody::Message(message) => self.stage.accept(message)?,
            EnvelopeBody::Closed(port) => self.stage.close(port),
            EnvelopeBody::Credit(_) | EnvelopeBody::Built => {
                unreachable!("the worker's context keeps these")
            }
        }
        if let Some(bytes) = credit {
            self.send(None, context.address(self.id, envelope.from, EnvelopeBody::Credit(bytes)));
        }
        Ok(true)
    }

    fn deliver(&mut self, outgoing: Outgoing, context: &mut WorkerContext) {
        match outgoing {
            // A reducer learns of the end of its input from the frontier.
            Outgoing::Message { to: StageId::Reducer(_), message: Message::End(_), .. } => {}
            Outgoing::Message { to, worker, message } => {
                context.work.iter().for_each(|work| work.control.gauges.send(to, worker, &message));
                let target = Some((to, message.port())).filter(|_| to != self.id);
                self.send(target, context.address(to, worker, EnvelopeBody::Message(message)));
            }
            Outgoing::Built { .. } => (0..context.worker.count).for_each(|worker| {
                self.send(None, context.address(self.id, worker, EnvelopeBody::Built))
            }),
            Outgoing::Borrowed { join, key } => context.send_borrowed(join, &key),
            Outgoing::Done(report) => context.reports.push(*report),
            Outgoing::Print(_) => unreachable!("a cluster stages what it prints"),
        }
    }

    fn send(&mut self, to: Option<Target>, packet: Option<Packet>) {
        let Some(mut packet) = packet else { return };
        let exit =
            self.exits.iter_mut().find(|exit| exit.to == to).expect("the plan lists its exits");
        exit.output.activate().give(&exit.capability, &mut packet);
    }

    /// Gives up the right to send in any earlier epoch.
    fn downgrade(&mut self, epoch: u64) {
        self.exits.iter_mut().for_each(|exit| exit.capability.downgrade(&epoch));
    }
}
