//! Sorts the rows of one sink. Each worker sorts its own, and the first merges them all.

use std::sync::Arc;

use super::operator::{
    Checkpoint, Emit, Epoch, OpError, Operator, Outlet, Parcel, Port, Progress, Rejected, Summary,
    Worker,
};
use super::sort::{Merge, SortKey, Sorted, Sorter};
use super::spill::Budget;
use crate::data::Failures;

pub struct Gather {
    keys: Vec<SortKey>,
    limit: usize,
    worker: Worker,
    budget: Budget,
    /// Until this worker's rows are sorted.
    sorter: Option<Sorter>,
    closed: bool,
    gathered: Vec<Sorted>,
    merge: Option<Merge>,
}

impl Gather {
    pub fn new(keys: Vec<SortKey>, limit: Option<usize>, worker: Worker, budget: &Budget) -> Self {
        let (limit, budget) = (limit.unwrap_or(usize::MAX), budget.clone());
        Self {
            keys,
            limit,
            worker,
            budget,
            sorter: None,
            closed: false,
            gathered: Vec::new(),
            merge: None,
        }
    }
}

impl Operator for Gather {
    fn begin(&mut self, _: &Arc<Epoch>) {
        (self.sorter, self.closed) =
            (Some(Sorter::new(&self.keys, self.limit, &self.budget)), false);
    }

    fn push(&mut self, parcel: Parcel, out: &mut Vec<Emit>) -> Result<(), OpError> {
        match (parcel, &mut self.sorter) {
            (Parcel::Plain(batch), Some(sorter)) => {
                let mut failures = Failures::default();
                sorter.push(&batch, &mut failures)?;
                if !failures.is_empty() {
                    out.push(Emit::Rejected(Rejected(batch, failures)));
                }
            }
            (Parcel::Sorted(sorted), _) => self.gathered.push(*sorted),
            _ => unreachable!("the plan sends a sort only rows, and those before their end"),
        }
        Ok(())
    }

    fn close(&mut self, _: Port) {
        self.closed = true;
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        if let Some(sorter) = self.sorter.take_if(|_| self.closed) {
            out.push(Emit::Peer(0, Parcel::Sorted(Box::new(sorter.finish()?))));
            if self.worker.index > 0 {
                return Ok(Progress::EpochDone);
            }
        }
        if self.gathered.len() == self.worker.count {
            self.merge = Some(Merge::new(std::mem::take(&mut self.gathered), self.limit)?);
        }
        let Some(merge) = &mut self.merge else { return Ok(Progress::NeedsInput) };
        let Some(batch) = merge.next_batch()? else {
            self.merge = None;
            return Ok(Progress::EpochDone);
        };
        out.push(Emit::Rows(Outlet::Main, batch));
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        Summary::default()
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        None
    }
}
