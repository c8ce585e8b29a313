//! Sorts the rows of one sink. Each worker sorts its own, and sends them to the first. That one hands
//! out ranges of keys for all to merge, and passes the merged rows on in order.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::merge::Merge;
use super::ranges::Ranges;
use super::runs::SortedRuns;
use super::sorter::Sorter;
use crate::ops::expr::SortKey;
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, Message, OpError, Operator, Outlet, Payload, Port, Progress, Summary,
    Worker,
};
use crate::ops::shared::spill::Budget;

const RANGE_BYTES: usize = 768 << 10;
/// Each worker may have this many ranges under way. That bounds their memory, so their messages
/// need no credit.
const RANGES_AHEAD: usize = 3;

enum SortMessage {
    /// A worker sends its sorted rows to the first worker.
    Rows(SortedRuns),
    /// The receiver is to merge the range with this number.
    ToMerge(usize, Merge),
    Merged {
        number: usize,
        merge: Merge,
        by: usize,
    },
    /// All rows have been passed on.
    Done,
}

impl SortMessage {
    fn to(self, worker: usize) -> Emit {
        Emit::Peer(worker, self.into())
    }
}

impl Payload for SortMessage {}

pub struct Sort {
    keys: Vec<SortKey>,
    limit: usize,
    worker: Worker,
    budget: Budget,
    /// The sorter exists until this worker's rows are sorted.
    sorter: Option<Sorter>,
    closed: bool,
    is_done: bool,
    gathered: Vec<SortedRuns>,
    scheduler: Option<MergeScheduler>,
}

impl Sort {
    pub fn new(keys: Vec<SortKey>, limit: Option<usize>, worker: Worker, budget: &Budget) -> Self {
        let (limit, budget) = (limit.unwrap_or(usize::MAX), budget.clone());
        Self {
            keys,
            limit,
            worker,
            budget,
            sorter: None,
            closed: false,
            is_done: false,
            gathered: Vec::new(),
            scheduler: None,
        }
    }

    fn receive(&mut self, message: SortMessage, out: &mut Vec<Emit>) -> io::Result<()> {
        match message {
            SortMessage::Rows(sorted) => self.gathered.push(sorted),
            SortMessage::ToMerge(number, mut merge) => {
                merge.work_ahead(RANGE_BYTES)?;
                out.push(SortMessage::Merged { number, merge, by: self.worker.index }.to(0));
            }
            SortMessage::Merged { number, merge, by } => {
                let scheduler = self.scheduler.as_mut().expect("it has assigned the range");
                scheduler.queue[number - scheduler.first] = Some(merge);
                scheduler.loads[by] -= 1;
            }
            SortMessage::Done => self.is_done = true,
        }
        Ok(())
    }
}

impl Operator for Sort {
    fn begin(&mut self, _: &Arc<Epoch>) {
        self.sorter = Some(Sorter::new(&self.keys, self.limit, &self.budget));
        (self.closed, self.is_done) = (false, false);
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        match (message, &mut self.sorter) {
            (Message::Plain(batch), Some(sorter)) => {
                let mut rejected = Vec::new();
                sorter.push(&batch, &mut rejected)?;
                out.extend(rejected.into_iter().map(Emit::Rejected));
            }
            (message, _) => self.receive(message.open(), out)?,
        }
        Ok(())
    }

    fn close(&mut self, _: Port) {
        self.closed = true;
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        if let Some(sorter) = self.sorter.take_if(|_| self.closed) {
            out.push(SortMessage::Rows(sorter.finish()?).to(0));
        }
        if self.gathered.len() == self.worker.count {
            let ranges = Ranges::new(std::mem::take(&mut self.gathered), self.limit, RANGE_BYTES);
            self.scheduler = Some(MergeScheduler::new(ranges, self.worker.count)?);
        }
        let progress = match &mut self.scheduler {
            Some(scheduler) => scheduler.step(out)?,
            None if self.is_done => return Ok(Progress::EpochDone),
            None => Progress::NeedsInput,
        };
        if progress == Progress::EpochDone {
            self.scheduler = None;
            out.extend((1..self.worker.count).map(|other| SortMessage::Done.to(other)));
        }
        Ok(progress)
    }

    fn summary(&mut self) -> Summary {
        Summary::default()
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        None
    }
}

/// The first worker hands out the ranges, and emits their rows in order.
struct MergeScheduler {
    ranges: Ranges,
    /// The ranges under way, in order. `None` stands for one that has not come back.
    queue: VecDeque<Option<Merge>>,
    /// The range at the front of the queue has this number.
    first: usize,
    /// Each worker has yet to send back this many ranges.
    loads: Vec<usize>,
}

impl MergeScheduler {
    /// The scheduler merges the first range itself, since that is usually the only one.
    fn new(mut ranges: Ranges, workers: usize) -> io::Result<Self> {
        let queue = [Some(ranges.take()?)].into();
        Ok(Self { ranges, queue, first: 0, loads: vec![0; workers] })
    }

    /// The first worker also writes the rows, so it takes one range at a time. That range goes
    /// through its mailbox, behind those that others have merged meanwhile.
    fn assign(&mut self, out: &mut Vec<Emit>) -> io::Result<()> {
        let most = RANGES_AHEAD * self.loads.len();
        for (worker, load) in self.loads.iter_mut().enumerate().rev() {
            let share = if worker == 0 { 1 } else { RANGES_AHEAD };
            while *load < share && self.queue.len() < most && !self.ranges.is_empty() {
                let number = self.first + self.queue.len();
                out.push(SortMessage::ToMerge(number, self.ranges.take()?).to(worker));
                self.queue.push_back(None);
                *load += 1;
            }
        }
        Ok(())
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> io::Result<Progress> {
        self.assign(out)?;
        match self.queue.front_mut() {
            None => return Ok(Progress::EpochDone),
            Some(None) => return Ok(Progress::NeedsInput),
            Some(Some(merge)) => match merge.next_batch()? {
                Some(batch) => out.push(Emit::Rows(Outlet::Main, batch)),
                None => {
                    self.queue.pop_front();
                    self.first += 1;
                }
            },
        }
        Ok(Progress::Working)
    }
}
