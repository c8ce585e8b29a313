//! One stage as a timely operator. It holds a capability for each epoch until it has finished that.

use std::time::Instant;

use timely::dataflow::channels::pushers::Output;
use timely::dataflow::operators::Capability;

use super::context::Desk;
use super::packet::{Content, Mail};
use crate::error::Result;
use crate::ops::operator::{Message, Port};
use crate::stage::{MapperStage, Outgoing, ReducerStage};

/// A reducer's steps before the others have their turn. A mapper does one, so that its rows are taken
/// while they are in the cache.
const REDUCER_STEPS: usize = 32;

pub enum Stage {
    /// It lasts one epoch.
    Mapper(Option<Box<MapperStage>>),
    Reducer {
        stage: Box<ReducerStage>,
        has_more: bool,
    },
}

impl Stage {
    pub fn reducer(stage: ReducerStage) -> Self {
        Self::Reducer { stage: Box::new(stage), has_more: false }
    }
}

pub struct Exit {
    /// `None` for notes.
    pub to: Option<(usize, Port)>,
    pub output: Output<u64, Mail>,
    pub capability: Capability<u64>,
}

pub struct Operator {
    node: usize,
    stage: Stage,
    exits: Vec<Exit>,
    /// The last that it began, and whether that is still in hand.
    epoch: u64,
    is_running: bool,
    /// Since when it has waited for room at a port.
    stall: Option<(Instant, (usize, Port))>,
}

impl Operator {
    pub fn new(node: usize, stage: Stage, exits: Vec<Exit>) -> Self {
        Self { node, stage, exits, epoch: 0, is_running: false, stall: None }
    }

    pub fn run(&mut self, desk: &mut Desk) -> Result<()> {
        let Some(work) = desk.work.clone().filter(|_| desk.failure.is_none()) else {
            return Ok(());
        };
        if self.epoch < work.epoch.number {
            (self.epoch, self.is_running) = (work.epoch.number, true);
            self.hold(self.epoch);
            match &mut self.stage {
                Stage::Mapper(stage) => {
                    *stage = Some(Box::new(MapperStage::new(
                        &desk.plan,
                        self.node,
                        desk.worker,
                        work.clone(),
                    )))
                }
                Stage::Reducer { stage, .. } => stage.begin(work.clone()),
            }
        }
        for _ in 0..if matches!(self.stage, Stage::Mapper(_)) { 1 } else { REDUCER_STEPS } {
            let full = self.exits.iter().filter_map(|exit| exit.to).find(|to| !desk.has_room(to.0));
            if let Some((since, (node, port))) = self.stall.take() {
                let wait = since.elapsed() / desk.worker.per_process() as u32;
                work.control
                    .gauges
                    .board()
                    .inspect(|it| it.nodes[node].gates[port as usize].add(wait));
            }
            self.stall = full.filter(|_| self.is_running).map(|port| (Instant::now(), port));
            if !self.is_running || full.is_some() {
                return Ok(());
            }
            let Some(outbox) = self.step(desk)? else { return Ok(()) };
            outbox.into_iter().for_each(|outgoing| self.deliver(outgoing, desk));
        }
        desk.wake(self.node);
        Ok(())
    }

    /// `None` if it has to wait.
    fn step(&mut self, desk: &mut Desk) -> Result<Option<Vec<Outgoing>>> {
        let (outbox, receipt) = match &mut self.stage {
            Stage::Mapper(stage) => {
                let turn = desk.plan.turns.iter().find(|turn| turn.source == self.node);
                let may_read = turn
                    .is_none_or(|turn| turn.after_built.iter().all(|&join| desk.is_built(join)));
                let Some(mapper) = stage.as_mut().filter(|_| may_read) else { return Ok(None) };
                return match mapper.step()? {
                    None => stage.take().map(|mapper| mapper.finish()).transpose(),
                    outbox => Ok(outbox),
                };
            }
            Stage::Reducer { stage, has_more } => {
                let mut receipt = None;
                if !*has_more {
                    let Some((letter, due)) = desk.take(self.node) else { return Ok(None) };
                    receipt = due.map(|weight| (letter.from, weight));
                    match letter.content {
                        Content::Message(message) => stage.accept(message)?,
                        Content::Closed(port) => stage.close(port),
                        Content::Credit(_) | Content::Built => unreachable!("the desk keeps these"),
                    }
                }
                let outbox;
                (outbox, *has_more) = stage.step()?;
                (outbox, receipt)
            }
        };
        if let Some((sender, weight)) = receipt {
            self.send(None, desk.post(self.node, sender, Content::Credit(weight)));
        }
        Ok(Some(outbox))
    }

    fn deliver(&mut self, outgoing: Outgoing, desk: &mut Desk) {
        match outgoing {
            // The frontier says that.
            Outgoing::Parcel { parcel: Message::End(_), .. } => {}
            Outgoing::Parcel { node, worker, parcel: message } => {
                desk.work
                    .as_ref()
                    .inspect(|work| _ = work.control.gauges.send(node, worker, &message));
                let port = if let Message::Rows(port, ..) = message { port } else { Port::Main };
                let to = (node != self.node).then_some((node, port));
                self.send(to, desk.post(node, worker, Content::Message(message)));
            }
            Outgoing::Built { node } => (0..desk.worker.count)
                .for_each(|worker| self.send(None, desk.post(node, worker, Content::Built))),
            Outgoing::Done(report) => {
                desk.reports.push(*report);
                self.is_running = false;
                self.hold(self.epoch + 1);
            }
            Outgoing::Print(_) => unreachable!("a cluster stages what it prints"),
        }
    }

    fn send(&mut self, to: Option<(usize, Port)>, mail: Option<Mail>) {
        let Some(mut mail) = mail else { return };
        let exit =
            self.exits.iter_mut().find(|exit| exit.to == to).expect("the plan lists its exits");
        exit.output.activate().give(&exit.capability, &mut mail);
    }

    /// Gives up the right to send in any earlier epoch.
    fn hold(&mut self, epoch: u64) {
        self.exits.iter_mut().for_each(|exit| exit.capability.downgrade(&epoch));
    }
}
