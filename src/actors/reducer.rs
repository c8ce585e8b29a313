//! Runs one worker's share of a join, an aggregate, a distinct or a sort.

use std::sync::Arc;

use actix::prelude::*;
use tokio::sync::OwnedSemaphorePermit;

use super::wiring::{Event, Events, Wiring};
use crate::error::Result;
use crate::ops::operator::{Message, Worker};
use crate::ops::shared::spill::Budget;
use crate::plan::Plan;
use crate::stage::{ReducerStage, Restore, Work};

pub struct Reducer {
    /// Lent to the work in hand, and not returned by work that fails.
    stage: Option<Box<ReducerStage>>,
    wiring: Option<Arc<Wiring>>,
    events: Events,
}

impl Actor for Reducer {
    type Context = Context<Self>;
}

impl Reducer {
    pub fn new(events: Events) -> Self {
        Self { stage: None, wiring: None, events }
    }

    /// Takes no other message until the work is done.
    fn attend(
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

impl actix::Message for Start {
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
        self.attend(context, async move {
            let mut stage = Box::new(ReducerStage::new(&plan, node, worker, &budget));
            events.send(Event::Restored(
                restore.map_or(Ok(None), |restore| stage.restore(&restore))?,
            ));
            Ok(stage)
        });
    }
}

/// Sent to every reducer before any mapper starts, so it precedes the epoch's messages.
pub struct Begin {
    pub work: Arc<Work>,
    pub wiring: Arc<Wiring>,
}

impl actix::Message for Begin {
    type Result = ();
}

impl Handler<Begin> for Reducer {
    type Result = ();

    fn handle(&mut self, Begin { work, wiring }: Begin, context: &mut Context<Self>) {
        let Some(mut stage) = self.stage.take() else { return };
        self.wiring = Some(wiring);
        self.attend(context, async move {
            stage.begin(work);
            Ok(stage)
        });
    }
}

pub struct Deliver {
    pub message: Message,
    pub permit: Option<OwnedSemaphorePermit>,
}

impl actix::Message for Deliver {
    type Result = ();
}

impl Handler<Deliver> for Reducer {
    type Result = ();

    fn handle(&mut self, Deliver { message, permit }: Deliver, context: &mut Context<Self>) {
        let Some((mut stage, wiring)) = self.stage.take().zip(self.wiring.clone()) else { return };
        self.attend(context, async move {
            stage.accept(message)?;
            drop(permit);
            loop {
                let (outbox, has_more) = stage.step()?;
                if has_more || !outbox.is_empty() {
                    wiring.deliver(outbox).await;
                }
                if !has_more {
                    return Ok(stage);
                }
            }
        });
    }
}
