//! The mapper actor, which reads one source at a time. It takes no further message until that
//! source has no piece left.

use std::sync::Arc;

use actix::prelude::*;

use super::wiring::Wiring;
use crate::ops::operator::Worker;
use crate::plan::Plan;
use crate::stage::{MapperStage, Stage, Work};

pub struct Mapper {
    pub plan: Arc<Plan>,
    pub worker: Worker,
}

impl Actor for Mapper {
    type Context = Context<Self>;
}

/// Tells a mapper to take pieces of this source until none is left.
pub struct Read {
    pub source: usize,
    pub work: Arc<Work>,
    pub wiring: Arc<Wiring>,
}

impl actix::Message for Read {
    type Result = ();
}

impl Handler<Read> for Mapper {
    type Result = ();

    fn handle(&mut self, Read { source, work, wiring }: Read, context: &mut Context<Self>) {
        let (plan, worker, events) = (self.plan.clone(), self.worker, wiring.events.clone());
        let read = async move {
            let mut stage = MapperStage::new(&plan, source, worker);
            stage.begin(&work);
            // The commit takes the work back as soon as the last stage has reported.
            drop(work);
            wiring.drive(&mut stage).await
        };
        context.wait(events.guard("a mapper", read).into_actor(self).map(|_, _, _| ()));
    }
}
