//! How actors reach each other: the messages that carry rows, and the mailboxes that they wait in.

use std::sync::Arc;
use std::task::Poll;

use actix::Recipient;
use futures::{FutureExt, TryStreamExt, future, stream};

use super::events::{Event, Events};
use crate::data::Batch;
use crate::error::Result;
use crate::format::Chunk;
use crate::ops::operator::Message;
use crate::stage::StageId;
use crate::stage::gauges::Stall;
use crate::stage::{Control, Credit, Outgoing, Stage};

/// A message for a combiner's or a reducer's stage.
pub struct Deliver {
    message: Message,
    permit: Permit,
    wiring: Arc<Wiring>,
}

impl actix::Message for Deliver {
    type Result = ();
}

impl Deliver {
    /// Gives the message to a stage, and drives the stage until it needs another.
    pub async fn to<S: Stage>(self, mut stage: Box<S>) -> Result<Box<S>> {
        stage.accept(self.message)?;
        drop(self.permit);
        self.wiring.drive(&mut *stage).await.map(|()| stage)
    }
}

pub enum Print {
    Rows(Chunk, Permit),
    End,
}

impl actix::Message for Print {
    type Result = ();
}

/// A permit stands for the credit that a message has spent. Dropping it grants that credit again.
pub struct Permit(Arc<Credit>, usize);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.grant(self.1);
    }
}

/// actix's `do_send` ignores a mailbox's capacity, so credit is what bounds a mailbox.
pub struct Mailbox<M: actix::Message<Result = ()> + Send> {
    pub recipient: Recipient<M>,
    credit: Arc<Credit>,
}

impl<M: actix::Message<Result = ()> + Send> Mailbox<M> {
    pub fn new(recipient: Recipient<M>, bytes: usize) -> Self {
        Self { recipient, credit: Arc::new(Credit::new(bytes)) }
    }

    async fn permit(&self, bytes: usize, stall: impl FnOnce() -> Option<Stall>) -> Permit {
        if bytes > 0 && self.credit.is_overdrawn() {
            let _stall = stall();
            self.credit.wait().await;
        }
        self.credit.spend(bytes);
        Permit(self.credit.clone(), bytes)
    }
}

pub struct Wiring {
    /// The mailboxes are indexed by the stage's slot, and then by worker.
    pub mailboxes: Vec<Vec<Mailbox<Deliver>>>,
    pub printer: Option<Mailbox<Print>>,
    pub events: Events,
    pub control: Arc<Control>,
}

impl Wiring {
    /// Starts the reducers of a node that has no input, and so would never be sent a message.
    pub fn prompt(self: &Arc<Self>, node: usize) {
        for mailbox in &self.mailboxes[StageId::Reducer(node).slot()] {
            let (message, permit) =
                (Message::Plain(Batch::default()), Permit(mailbox.credit.clone(), 0));
            mailbox.recipient.do_send(Deliver { message, permit, wiring: self.clone() });
        }
    }

    /// Steps a stage for as long as it has work, and delivers what each step gives.
    pub async fn drive(self: &Arc<Self>, stage: &mut impl Stage) -> Result<()> {
        let mut has_work = true;
        let steps = std::iter::from_fn(|| {
            has_work.then(|| stage.step().inspect(|step| has_work = step.has_more()))
        });
        stream::iter(steps)
            .try_filter(|step| future::ready(step.has_more() || !step.outbox.is_empty()))
            .try_for_each(|step| self.deliver(step.outbox).map(Ok))
            .await
    }

    /// Delivers in order, then lets the arbiter's other actors run while the rows are in the cache.
    async fn deliver(self: &Arc<Self>, outbox: Vec<Outgoing>) {
        let gauges = &self.control.gauges;
        for outgoing in outbox {
            match outgoing {
                Outgoing::Message { to, worker, message } => {
                    let (mailbox, port) = (&self.mailboxes[to.slot()][worker], message.port());
                    gauges.send(to, worker, &message);
                    let permit = mailbox.permit(message.weight(), || gauges.stall(to, port)).await;
                    mailbox.recipient.do_send(Deliver { message, permit, wiring: self.clone() });
                }
                Outgoing::Print(chunk) => {
                    let mailbox =
                        self.printer.as_ref().expect("a sink without a spool has a printer");
                    let permit =
                        mailbox.permit(chunk.weight(), || Some(gauges.printer.stall())).await;
                    mailbox.recipient.do_send(Print::Rows(chunk, permit));
                }
                Outgoing::Built { join } => self.events.send(Event::Built { join }),
                Outgoing::Borrowed { .. } => unreachable!("keys are borrowed from other processes"),
                Outgoing::Done(report) => self.events.send(Event::Done(report)),
            }
        }
        yield_once().await;
    }
}

/// Moves this task to the back of the queue. Tokio's `yield_now` also polls for I/O, which costs a
/// system call.
async fn yield_once() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
