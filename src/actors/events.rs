//! The events that actors send to the coordinator. Every error and panic becomes an event, so the
//! coordinator never waits for an actor that has failed.

use std::panic::AssertUnwindSafe;
use std::sync::mpsc;

use futures::FutureExt;

use crate::data::Micros;
use crate::error::{Error, Result};
use crate::stage::Report;

pub enum Event {
    /// A reducer has restored its state, whose earliest deadline this is.
    Restored(Option<Micros>),
    Built {
        join: usize,
    },
    Done(Box<Report>),
    Printed,
    Failed(Error),
}

/// Events go to the coordinator's inbox. Nobody listens once the job has ended, and that is no
/// error.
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
