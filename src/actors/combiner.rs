//! Folds one worker's rows for an aggregate into partial aggregates, and sends those to the
//! reducers. A combiner shares an arbiter with the actors that feed it, so no row crosses a thread
//! before it is folded.

use actix::prelude::*;

use super::events::Events;
use super::wiring::Deliver;
use crate::stage::CombinerStage;

pub struct Combiner {
    /// The stage is moved into each message's future, and is not put back if that fails.
    pub stage: Option<Box<CombinerStage>>,
    pub events: Events,
}

impl Actor for Combiner {
    type Context = Context<Self>;
}

impl Handler<Deliver> for Combiner {
    type Result = ();

    fn handle(&mut self, deliver: Deliver, context: &mut Context<Self>) {
        let Some(stage) = self.stage.take() else { return };
        let work = self.events.clone().guard("a combiner", deliver.to(stage));
        context.wait(work.into_actor(self).map(|stage, combiner, _| combiner.stage = stage));
    }
}
