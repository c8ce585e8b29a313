//! Starts the actors, and takes them through one epoch at a time. The first error from any actor
//! ends the epoch, and dropping the coordinator stops them all.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use actix::{Actor, Addr, Arbiter, System, SystemRunner};

use super::combiner::Combiner;
use super::events::{Event, Events};
use super::mapper::{Mapper, Read};
use super::printer::Printer;
use super::reducer::{Begin, Reducer, Start};
use super::wiring::{Mailbox, Print, Wiring};
use crate::data::Micros;
use crate::error::{IoContext, Result};
use crate::format::Assembler;
use crate::ops::operator::Worker;
use crate::ops::shared::spill::Budget;
use crate::plan::{Mode, Plan};
use crate::protocol::outputs::SinkKind;
use crate::stage::{
    CombinerStage, Control, EpochResult, Host, Restore, SourceScheduler, StageId, Work,
};

/// A request to stop is noticed within this time.
const STOP_CHECK: Duration = Duration::from_millis(20);

/// A coordinator must not be dropped inside a Tokio runtime.
pub struct Coordinator {
    plan: Arc<Plan>,
    control: Arc<Control>,
    inbox: mpsc::Receiver<Event>,
    wiring: Arc<Wiring>,
    mappers: Vec<Addr<Mapper>>,
    reducers: Vec<Addr<Reducer>>,
    workers: Vec<Arbiter>,
    printing: Option<Arbiter>,
    next_deadline: Option<Micros>,
    _system: SystemRunner,
}

impl Coordinator {
    /// Returns when every reducer has its state. `restores` is indexed by node.
    pub fn start(
        plan: &Arc<Plan>,
        budget: &Budget,
        control: &Arc<Control>,
        restores: &[Option<Restore>],
    ) -> Result<Self> {
        let (system, count) = (System::new(), budget.workers);
        let (sender, inbox) = mpsc::channel();
        let events = Events(sender);
        let arbiter = || Arbiter::try_new().context("start a thread for", Path::new("--workers"));
        let workers = (0..count).map(|_| arbiter()).collect::<Result<Vec<_>>>()?;

        let mut mailboxes = Vec::from_iter((0..StageId::slots(plan)).map(|_| Vec::new()));
        let (mut mappers, mut reducers) = (Vec::new(), Vec::new());
        for (index, arbiter) in workers.iter().map(Arbiter::handle).enumerate() {
            let worker = Worker::of(index, count);
            let mapper = Mapper { plan: plan.clone(), worker };
            mappers.push(Mapper::start_in_arbiter(&arbiter, |_| mapper));
            for id in StageId::all(plan) {
                let (plan, budget, events) = (plan.clone(), budget.clone(), events.clone());
                let bytes = budget.mailbox_bytes();
                let recipient = match id {
                    StageId::Mapper(_) => continue,
                    StageId::Combiner(node) => {
                        let stage =
                            Some(Box::new(CombinerStage::new(&plan, node, worker, &budget)));
                        Combiner::start_in_arbiter(&arbiter, |_| Combiner { stage, events })
                            .recipient()
                    }
                    StageId::Reducer(node) => {
                        let reducer = Reducer::start_in_arbiter(&arbiter, |_| Reducer::new(events));
                        reducer.do_send(Start {
                            plan,
                            node,
                            worker,
                            budget,
                            restore: restores[node].clone(),
                        });
                        reducers.push(reducer.clone());
                        reducer.recipient()
                    }
                };
                mailboxes[id.slot()].push(Mailbox::new(recipient, bytes));
            }
        }
        let printer = printer(plan, &events);
        let printing = printer.as_ref().map(|_| arbiter()).transpose()?;
        let printer = (printer.zip(printing.as_ref())).map(|(printer, arbiter)| {
            Mailbox::new(
                Printer::start_in_arbiter(&arbiter.handle(), |_| printer).recipient(),
                budget.mailbox_bytes(),
            )
        });

        control.gauges.follow(plan, count);
        let wiring = Arc::new(Wiring { mailboxes, printer, events, control: control.clone() });
        let (plan, control) = (plan.clone(), control.clone());
        let mut this = Self {
            plan,
            control,
            inbox,
            wiring,
            mappers,
            reducers,
            workers,
            printing,
            next_deadline: None,
            _system: system,
        };
        for _ in 0..this.reducers.len() {
            if let Event::Restored(deadline) = this.next_event()? {
                this.next_deadline = this.next_deadline.into_iter().chain(deadline).min();
            }
        }
        Ok(this)
    }

    fn next_event(&self) -> Result<Event> {
        loop {
            self.control.check()?;
            match self.inbox.recv_timeout(STOP_CHECK) {
                Ok(Event::Failed(error)) => return Err(error),
                Ok(event) => return Ok(event),
                Err(_) => {}
            }
        }
    }
}

impl Host for Coordinator {
    fn run_epoch(&mut self, work: &Arc<Work>) -> Result<EpochResult> {
        self.reducers.iter().for_each(|reducer| reducer.do_send(Begin(work.clone())));
        let has_no_input = |node: &usize| self.plan.graph.nodes[*node].inputs.is_empty();
        self.plan.reducers().filter(has_no_input).for_each(|node| self.wiring.prompt(node));
        let mut scheduler = SourceScheduler::new(&self.plan, self.workers.len());
        let mut unread = Vec::from_iter(self.plan.schedule.iter().map(|entry| entry.source));
        let (expected, mut reports) =
            (unread.len() * self.mappers.len() + self.reducers.len(), Vec::new());
        while reports.len() < expected {
            for source in unread.extract_if(.., |source| scheduler.may_read(*source)) {
                for mapper in &self.mappers {
                    mapper.do_send(Read {
                        source,
                        work: work.clone(),
                        wiring: self.wiring.clone(),
                    });
                }
            }
            match self.next_event()? {
                Event::Built { join } => scheduler.note_built(join),
                Event::Done(report) => reports.push(*report),
                _ => {}
            }
        }
        if let Some(printer) = &self.wiring.printer {
            printer.recipient.do_send(Print::End);
            self.next_event()?;
        }
        self.next_deadline = reports.iter().filter_map(|report| report.next_deadline).min();
        Ok(EpochResult { reports, members: Vec::new() })
    }

    fn next_deadline(&self) -> Option<Micros> {
        self.next_deadline
    }
}

/// Only `run` has a printer. In `watch`, standard output is staged like any other sink.
fn printer(plan: &Plan, events: &Events) -> Option<Printer> {
    let (node, _, sink) = plan.graph.sinks().find(|(.., sink)| sink.kind == SinkKind::Stdout)?;
    (plan.mode == Mode::Run).then(|| Printer {
        assembler: Some(Assembler::new(&sink.write, &plan.sink(node).fields)),
        is_only_sink: plan.graph.sinks().count() == 1,
        events: events.clone(),
    })
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.workers.iter().chain(&self.printing).for_each(|arbiter| _ = arbiter.stop());
        // The printer's thread is not joined: it may be stuck on a pipe, and it writes none of the
        // job's files.
        self.workers.drain(..).for_each(|arbiter| _ = arbiter.join());
    }
}
