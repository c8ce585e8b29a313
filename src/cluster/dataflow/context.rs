//! What the operators of one worker share: the current epoch, their mailboxes, and their credit.
//!
//! A sender starts each epoch with the least window of credit for each receiver. The receiver
//! grants more as it takes messages in, up to a window of its own choice, so processes need not
//! agree on a budget.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use timely::scheduling::Activator;

use super::packet::{Envelope, EnvelopeBody, Packet};
use super::wire;
use crate::error::{Error, Result};
use crate::ops::operator::{Port, Worker};
use crate::ops::shared::spill::Budget;
use crate::plan::Plan;
use crate::stage::{Credit, Report, SourceScheduler, StageId, Work};

/// A smaller window would leave the network idle.
const LEAST_WINDOW: usize = 256 << 10;

/// A mailbox has one stage's input on this worker, and this worker's credit with that stage on
/// every worker. It lasts one epoch.
struct Mailbox {
    inbox: VecDeque<Envelope>,
    /// Joins on this worker have borrowed these keys. They bypass the inbox, since a busy stage
    /// needs them at once.
    borrowed: Vec<(usize, Vec<u8>)>,
    /// The flags are indexed by port.
    is_closed: [bool; 2],
    /// For each worker, `credit` is what may still be sent to the stage there, and `owed` is what
    /// the stage here has yet to grant it.
    credit: Vec<Credit>,
    owed: Vec<usize>,
}

pub struct WorkerContext {
    pub plan: Arc<Plan>,
    pub worker: Worker,
    window: usize,
    /// Both lists are indexed by the stage's slot.
    pub activators: Vec<Option<Activator>>,
    mailboxes: Vec<Mailbox>,
    pub scheduler: SourceScheduler,
    pub work: Option<Arc<Work>>,
    pub reports: Vec<Report>,
    sent_bytes: u64,
    /// Every stage on every worker has finished the epoch.
    pub is_over: bool,
    pub failure: Option<Error>,
}

impl WorkerContext {
    pub fn new(plan: &Arc<Plan>, worker: Worker, budget: &Budget) -> Self {
        let window = (budget.mailbox_bytes() / worker.count).max(LEAST_WINDOW);
        Self {
            plan: plan.clone(),
            worker,
            window,
            activators: vec![None; StageId::slots(plan)],
            mailboxes: empty_mailboxes(plan, worker, window),
            scheduler: SourceScheduler::new(plan, worker.count),
            work: None,
            reports: Vec::new(),
            sent_bytes: 0,
            is_over: false,
            failure: None,
        }
    }

    /// Messages from workers that began sooner may be waiting.
    pub fn begin(&mut self, work: Arc<Work>) {
        self.work = Some(work);
        self.wake_all();
    }

    pub fn epoch(&self) -> Option<u64> {
        self.work.as_ref().map(|work| work.epoch.number)
    }

    /// Returns the reports and the bytes sent, if the epoch is over. No message of the next epoch
    /// can have come yet.
    pub fn end(&mut self) -> Result<Option<(Vec<Report>, u64)>> {
        self.failure.take().map_or(Ok(()), Err)?;
        if !std::mem::take(&mut self.is_over) {
            return Ok(None);
        }
        self.work = None;
        self.mailboxes = empty_mailboxes(&self.plan, self.worker, self.window);
        self.scheduler = SourceScheduler::new(&self.plan, self.worker.count);
        Ok(Some((std::mem::take(&mut self.reports), std::mem::take(&mut self.sent_bytes))))
    }

    /// Runs `work`, and keeps its error or its panic for [`WorkerContext::end`].
    pub fn guard(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        let outcome = guarded(|| work(self));
        self.failure = self.failure.take().or(outcome.err());
    }

    pub fn wake(&self, stage: StageId) {
        self.activators[stage.slot()].iter().for_each(Activator::activate);
    }

    fn wake_all(&self) {
        self.activators.iter().flatten().for_each(Activator::activate);
    }

    /// Returns the packet for timely to carry. Content for this same worker is delivered at once,
    /// and gives `None`.
    pub fn address(
        &mut self,
        stage: StageId,
        worker: usize,
        content: EnvelopeBody,
    ) -> Option<Packet> {
        let weight =
            if let EnvelopeBody::Message(message) = &content { message.weight() } else { 0 };
        let envelope = Envelope { stage, from: self.worker.index, weight, content };
        let credit = &self.mailboxes[stage.slot()].credit[worker];
        if !self.worker.neighbours().contains(&worker) {
            let bytes = wire::pack(envelope);
            credit.spend(if weight > 0 { wire::weight(&bytes) } else { 0 });
            self.sent_bytes += bytes.len() as u64;
            return Some(Packet::Bytes(worker, bytes));
        }
        credit.spend(weight);
        if worker != self.worker.index {
            return Some(Packet::Envelope(worker, Box::new(envelope)));
        }
        self.enqueue(envelope);
        None
    }

    pub fn receive(&mut self, packet: Packet) {
        self.guard(|context| {
            let damaged =
                |cause| Error::Disrupted(format!("rows were damaged on their way: {cause}"));
            match packet {
                Packet::Empty => {}
                Packet::Envelope(_, envelope) => context.enqueue(*envelope),
                Packet::Bytes(_, bytes) => {
                    context.enqueue(wire::unpack(&context.plan, bytes).map_err(damaged)?)
                }
            }
            Ok(())
        });
    }

    fn enqueue(&mut self, envelope: Envelope) {
        let (stage, mailbox) = (envelope.stage, &mut self.mailboxes[envelope.stage.slot()]);
        match envelope.content {
            EnvelopeBody::Credit(bytes) => mailbox.credit[envelope.from].grant(bytes),
            EnvelopeBody::Built => self.scheduler.note_built(stage.node()),
            EnvelopeBody::Message(_) | EnvelopeBody::Closed(_) => {
                mailbox.inbox.push_back(envelope);
                return self.wake(stage);
            }
        }
        self.wake_all();
    }

    /// Notes that all of a port's rows are in the inbox.
    pub fn close(&mut self, stage: StageId, port: Port) {
        if !std::mem::replace(&mut self.mailboxes[stage.slot()].is_closed[port as usize], true) {
            self.address(stage, self.worker.index, EnvelopeBody::Closed(port));
        }
    }

    /// Takes the stage's next message, with any credit that is now due to its sender. What stays
    /// owed is less than a window, so a sender whose messages have all been taken is never left
    /// overdrawn.
    pub fn take(&mut self, stage: StageId) -> Option<(Envelope, Option<usize>)> {
        let mailbox = &mut self.mailboxes[stage.slot()];
        let envelope = mailbox.inbox.pop_front()?;
        let owed = &mut mailbox.owed[envelope.from];
        *owed += envelope.weight;
        let is_due = envelope.weight > 0 && *owed >= self.window / 4;
        Some((envelope, is_due.then(|| std::mem::take(owed))))
    }

    /// Tells this worker's stages before a join that the join has borrowed a key.
    pub fn send_borrowed(&mut self, join: usize, key: &[u8]) {
        for stage in StageId::all(&self.plan).take_while(|stage| stage.node() < join) {
            self.mailboxes[stage.slot()].borrowed.push((join, key.to_vec()));
        }
    }

    pub fn take_borrowed(&mut self, stage: StageId) -> Vec<(usize, Vec<u8>)> {
        std::mem::take(&mut self.mailboxes[stage.slot()].borrowed)
    }

    pub fn is_overdrawn(&self, stage: StageId) -> bool {
        self.mailboxes[stage.slot()].credit.iter().any(Credit::is_overdrawn)
    }
}

fn empty_mailboxes(plan: &Plan, worker: Worker, window: usize) -> Vec<Mailbox> {
    let mailbox = |_| Mailbox {
        inbox: VecDeque::new(),
        borrowed: Vec::new(),
        is_closed: [false; 2],
        credit: (0..worker.count).map(|_| Credit::new(LEAST_WINDOW)).collect(),
        owed: vec![window - LEAST_WINDOW; worker.count],
    };
    (0..StageId::slots(plan)).map(mailbox).collect()
}

/// Turns a panic into an error. A panic that passed through timely would poison its queues, and
/// make its other threads panic too.
pub fn guarded(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.unwrap_or_else(|panic| Err(Error::from_panic("a worker", &*panic)))
}
