//! The same sort on one thread, for rows that come from no stage.

use std::io;

use super::ranges::Ranges;
use super::sorter::Sorter;
use crate::data::Batch;
use crate::ops::expr::SortKey;
use crate::ops::operator::Rejected;
use crate::ops::shared::spill::Budget;

pub struct LocalSort {
    sorter: Sorter,
    limit: usize,
}

impl LocalSort {
    pub fn new(keys: &[SortKey], limit: Option<usize>, budget: &Budget) -> Self {
        let limit = limit.unwrap_or(usize::MAX);
        Self { sorter: Sorter::new(keys, limit, budget), limit }
    }

    pub fn push(&mut self, batch: &Batch, rejected: &mut Vec<Rejected>) -> io::Result<()> {
        self.sorter.push(batch, rejected)
    }

    pub fn finish(self) -> io::Result<impl Iterator<Item = io::Result<Batch>>> {
        let mut merge = Ranges::new(vec![self.sorter.finish()?], self.limit, usize::MAX).take()?;
        Ok(std::iter::from_fn(move || merge.next_batch().transpose()))
    }
}
