//! How actors reach each other, and how their failures reach the coordinator.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, mpsc};
use std::task::Poll;

use actix::Addr;
use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::printer::{Print, Printer};
use super::reducer::{Deliver, Reducer};
use crate::data::Micros;
use crate::error::{Error, Result};
use crate::stage::gauges::Gate;
use crate::stage::{Control, Outgoing, Report};

pub enum Event {
    /// With the earliest deadline in the state.
    Restored(Option<Micros>),
    Built {
        node: usize,
    },
    Done(Box<Report>),
    Printed,
    Failed(Error),
}

/// The coordinator's inbox. Nobody listens once the job has ended, and that is no error.
#[derive(Clone)]
pub struct Events(pub mpsc::Sender<Event>);

impl Events {
    pub fn send(&self, event: Event) {
        _ = self.0.send(event);
    }

    /// Reports the error or the panic of an actor's work. actix would only drop the actor.
    pub async fn guard<T>(self, actor: &str, work: impl Future<Output = Result<T>>) -> Option<T> {
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        let result = outcome.unwrap_or_else(|panic| Err(Error::from_panic(actor, &*panic)));
        result.map_err(|error| self.send(Event::Failed(error))).ok()
    }
}

pub struct Mailbox<A: actix::Actor> {
    pub address: Addr<A>,
    /// The bytes of rows that may wait in it, and those of them that are free.
    size: usize,
    room: Arc<Semaphore>,
}

impl<A: actix::Actor> Mailbox<A> {
    pub fn new(address: Addr<A>, size: usize) -> Self {
        Self { address, size, room: Arc::new(Semaphore::new(size)) }
    }

    /// A message larger than the mailbox gets all of it.
    async fn permit(&self, bytes: usize, gate: Option<&Gate>) -> Option<OwnedSemaphorePermit> {
        match bytes.min(self.size) {
            0 => None,
            bytes => {
                let _stall =
                    gate.filter(|_| self.room.available_permits() < bytes).map(Gate::stall);
                self.room.clone().acquire_many_owned(bytes as u32).await.ok()
            }
        }
    }
}

pub struct Wiring {
    /// By node and worker.
    pub reducers: Vec<Vec<Mailbox<Reducer>>>,
    pub printer: Option<Mailbox<Printer>>,
    pub events: Events,
    pub control: Arc<Control>,
}

impl Wiring {
    /// Delivers in order, then lets the arbiter's other actors run while the rows are in the cache.
    pub async fn deliver(&self, outbox: Vec<Outgoing>) {
        for outgoing in outbox {
            match outgoing {
                Outgoing::Parcel { node, worker, parcel: message } => {
                    let mailbox = &self.reducers[node][worker];
                    let gate = self.control.gauges.send(node, worker, &message);
                    let permit = mailbox.permit(message.weight(), gate).await;
                    mailbox.address.do_send(Deliver { message, permit });
                }
                Outgoing::Print(chunk) => {
                    let mailbox =
                        self.printer.as_ref().expect("a sink without a spool has a printer");
                    let gate = &self.control.gauges.printer;
                    let permit = mailbox.permit(chunk.weight(), Some(gate)).await;
                    mailbox.address.do_send(Print::Rows(chunk, permit));
                }
                Outgoing::Built { node } => self.events.send(Event::Built { node }),
                Outgoing::Done(report) => self.events.send(Event::Done(report)),
            }
        }
        yield_once().await;
    }
}

/// Goes to the back of the queue. Tokio's own also polls the system for I/O, which costs a call.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_an_actor_reaches_the_coordinator() {
        let (sender, inbox) = mpsc::channel();
        let work = async { if inbox.try_recv().is_err() { panic!("boom") } else { Ok(()) } };
        assert!(Events(sender).guard("a mapper", work).now_or_never().unwrap().is_none());
        let Ok(Event::Failed(error)) = inbox.try_recv() else { panic!("no failure was reported") };
        assert!(error.to_string().starts_with("internal error in a mapper: boom"));
    }
}
