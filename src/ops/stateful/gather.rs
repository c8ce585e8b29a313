//! The gather operator, which passes rows on as they come. It brings a sink's rows to the one
//! process that can write them.

use std::sync::Arc;

use crate::ops::operator::{
    Checkpoint, Emit, Epoch, Message, OpError, Operator, Outlet, Port, Progress, Summary,
};

#[derive(Default)]
pub struct Gather {
    is_closed: bool,
}

impl Operator for Gather {
    fn begin(&mut self, _: &Arc<Epoch>) {
        self.is_closed = false;
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        let Message::Plain(batch) = message else {
            unreachable!("the plan sends a sink only rows")
        };
        out.push(Emit::Rows(Outlet::Main, batch));
        Ok(())
    }

    fn close(&mut self, _: Port) {
        self.is_closed = true;
    }

    fn step(&mut self, _: &mut Vec<Emit>) -> Result<Progress, OpError> {
        Ok(if self.is_closed { Progress::EpochDone } else { Progress::NeedsInput })
    }

    fn summary(&mut self) -> Summary {
        Summary::default()
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        None
    }
}
