//! Sorts the rows of one sink. They are all sent to the first worker.

use std::sync::Arc;

use super::operator::{
    Checkpoint, Emit, Epoch, OpError, Operator, Outlet, Parcel, Port, Progress, Rejected, Summary,
};
use super::sort::Sorter;
use crate::data::Failures;

pub struct Gather {
    sorter: Sorter,
    closed: bool,
}

impl Gather {
    pub fn new(sorter: Sorter) -> Self {
        Self { sorter, closed: false }
    }
}

impl Operator for Gather {
    fn begin(&mut self, _: &Arc<Epoch>) {}

    fn push(&mut self, parcel: Parcel, out: &mut Vec<Emit>) -> Result<(), OpError> {
        let Parcel::Plain(batch) = parcel else { unreachable!("the plan sends a sort only rows") };
        let mut failures = Failures::default();
        self.sorter.push(&batch, &mut failures);
        if !failures.is_empty() {
            out.push(Emit::Rejected(Rejected(batch, failures)));
        }
        Ok(())
    }

    fn close(&mut self, _: Port) {
        self.closed = true;
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        if !self.closed {
            return Ok(Progress::NeedsInput);
        }
        let batch = self.sorter.next_batch();
        self.closed = batch.is_some();
        out.extend(batch.map(|batch| Emit::Rows(Outlet::Main, batch)));
        Ok(if self.closed { Progress::Working } else { Progress::EpochDone })
    }

    fn summary(&mut self) -> Summary {
        Summary::default()
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        None
    }
}
