//! The reducer actor, which runs one worker's share of a join, an aggregate, a distinct or a sort.
//! A reducer finishes each message, including any wait for credit, before it takes the next.

use std::sync::Arc;

use actix::prelude::*;

use super::events::{Event, Events};
use super::wiring::Deliver;
use crate::error::Result;
use crate::ops::operator::Worker;
use crate::ops::shared::spill::Budget;
use crate::plan::Plan;
use crate::stage::{ReducerStage, Restore, Stage, Work};

pub struct Reducer {
    /// The stage is moved into each message's future, and is not put back if that fails.
    stage: Option<Box<ReducerStage>>,
    events: Events,
}

impl Actor for Reducer {
    type Context = Context<Self>;
}

impl Reducer {
    pub fn new(events: Events) -> Self {
        Self { stage: None, events }
    }

    /// Takes no other message until the work is done.
    fn run_exclusively(
        &mut self,
        context: &mut Context<Self>,
        work: impl Future<Output = Result<Box<ReducerStage>>> + 'static,
    ) {
        let guarded = self.events.clone().guard("a reducer", work);
        context.wait(guarded.into_actor(self).map(|stage, reducer, _| reducer.stage = stage));
    }
}

pub struct Start {
    pub plan: Arc<Plan>,
    pub node: usize,
    pub worker: Worker,
    pub budget: Budget,
    pub restore: Option<Restore>,
}

impl Message for Start {
    type Result = ();
}

impl Handler<Start> for Reducer {
    type Result = ();

    fn handle(
        &mut self,
        Start { plan, node, worker, budget, restore }: Start,
        context: &mut Context<Self>,
    ) {
        let events = self.events.clone();
        self.run_exclusively(context, async move {
            let mut stage = Box::new(ReducerStage::new(&plan, node, worker, &budget));
            events.send(Event::Restored(
                restore.map_or(Ok(None), |restore| stage.restore(&restore))?,
            ));
            Ok(stage)
        });
    }
}

/// Every reducer is sent this before any mapper starts, so it precedes the epoch's messages.
pub struct Begin(pub Arc<Work>);

impl Message for Begin {
    type Result = ();
}

impl Handler<Begin> for Reducer {
    type Result = ();

    fn handle(&mut self, Begin(work): Begin, context: &mut Context<Self>) {
        let Some(mut stage) = self.stage.take() else { return };
        self.run_exclusively(context, async move {
            stage.begin(&work);
            Ok(stage)
        });
    }
}

impl Handler<Deliver> for Reducer {
    type Result = ();

    fn handle(&mut self, deliver: Deliver, context: &mut Context<Self>) {
        let Some(stage) = self.stage.take() else { return };
        self.run_exclusively(context, deliver.to(stage));
    }
}
