//! The aggregate operator. Combiners fold rows before the shuffle, and each reducer merges the
//! groups that it owns.
//!
//! An epoch's rows are first aggregated apart from the totals. Those partial aggregates are the
//! epoch's checkpoint record, and their groups are the ones whose output changes.

mod combiner;
mod group_cache;
mod groups;
mod idle;
mod members;
mod message;
mod packer;
mod parts;
mod record;
mod row_format;
pub mod search;
mod sliced;
mod spec;
mod spill;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

pub use combiner::Combiner;
use groups::{Groups, Partials, numbers};
use idle::IdleGroups;
pub use message::CombinerMessage;
use parts::Parts;
use record::{Record, write_forgotten, write_groups};
pub use spec::AggregateSpec;

use crate::data::codec::Malformed;
use crate::data::{Batch, Change, Failures, Levels, NO_POSITION};
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, Message, OpError, Operator, Outlet, Port, Progress, RecordWriter,
    Rejected, Spill, Summary, Worker,
};
use crate::ops::shared::batching::{self, BATCH_ROWS};
use crate::ops::shared::difference::difference;
use crate::ops::shared::keys::{Keys, Nulls};

/// The number in a phase is the first group that the phase has not yet dealt with.
#[derive(Clone, Copy)]
enum Phase {
    Open,
    Merging(usize),
    /// The totals were empty, so the epoch's groups became the totals.
    Adopted(usize),
    Forgetting,
    Repeating(usize),
}

pub struct Aggregate {
    spec: Arc<AggregateSpec>,
    worker: Worker,
    epoch: Arc<Epoch>,
    phase: Phase,
    totals: Groups,
    fresh: Groups,
    /// A step looks at this many of the epoch's groups. Few large groups fit a batch, and looking at
    /// all the others each time would take quadratic time.
    merge_window: usize,
    /// Parts exist once packed rows have come. At the end they absorb `fresh`, and each in turn
    /// becomes `totals`.
    parts: Option<Parts>,
    /// The parts that have been emitted and dropped had this many groups.
    retired: usize,
    adopted: bool,
    idle: IdleGroups,
    forgotten: Vec<u32>,
    restored_from_all: bool,
}

impl Aggregate {
    pub fn new(spec: Arc<AggregateSpec>, worker: Worker) -> Self {
        Self {
            totals: Groups::new(&spec),
            fresh: Groups::new(&spec),
            idle: IdleGroups::new(spec.keep),
            spec,
            worker,
            epoch: Arc::default(),
            phase: Phase::Open,
            merge_window: BATCH_ROWS,
            parts: None,
            retired: 0,
            adopted: false,
            forgotten: Vec::new(),
            restored_from_all: false,
        }
    }

    /// Without `group_by` there is one row, even over no input. Returns that row's key.
    fn grand_total(&self) -> Option<Keys> {
        self.spec.key_types.is_empty().then(|| Keys::new(&[], &[], 1, Nulls::FormAGroup))
    }

    fn ensure_grand_total(&mut self) -> Result<(), OpError> {
        if let Some(keys) = self.grand_total().filter(|keys| self.worker.owns(keys.hashes[0])) {
            let nowhere =
                std::iter::repeat_n(Arc::new(vec![NO_POSITION]), self.spec.position_words)
                    .collect::<Vec<_>>();
            self.fresh.ensure(&keys, &nowhere)?;
        }
        Ok(())
    }

    /// An `Insert` always follows a `Retract`, even if it is empty, so that a sink can pair them.
    fn emit(&mut self, groups: &[u32], change: Change, out: &mut Vec<Emit>) {
        let batch = self.rows_of(groups, change, out);
        out.push(Emit::Rows(Outlet::Main, batch));
    }

    /// Rejects the groups whose result fails, and returns the others.
    fn rows_of(&mut self, groups: &[u32], change: Change, out: &mut Vec<Emit>) -> Batch {
        let mut failures = Failures::default();
        self.totals.settle(groups);
        let mut batch = self.totals.finish(groups, &mut failures);
        batch.change = change;
        if !failures.is_empty() {
            let survivors = batch.take(&failures.survivors(batch.rows));
            out.push(Emit::Rejected(Rejected(std::mem::replace(&mut batch, survivors), failures)));
        }
        batch
    }

    fn touch(&mut self, groups: &[u32]) {
        if self.spec.streaming {
            self.idle.touch(groups, self.epoch.now);
        }
    }

    /// Merges one batch of the epoch's groups, and returns the number at which the next one starts.
    fn merge_fresh(&mut self, start: usize, out: &mut Vec<Emit>) -> Result<usize, OpError> {
        let (groups, next) = self.fresh.live_batch(start, self.merge_window);
        let keys = self.fresh.keys(&groups);
        let found = self.totals.find(&keys).into_iter().enumerate();
        let (rows, known): (Vec<usize>, Vec<u32>) =
            found.filter_map(|(row, group)| Some((row, group?))).unzip();
        // A group that got one small row may be large already.
        let fitting = batching::leading(self.totals.sizes(&known));
        let count = rows.get(fitting).copied().unwrap_or(groups.len());
        self.merge_window = (2 * count).clamp(1, BATCH_ROWS);
        let partials = self.fresh.partials_with(keys.take(&numbers(0, count)), &groups[..count]);
        let old = self.rows_of(&known[..fitting], Change::Retract, out);
        let mut merged = self.merge_settled(&partials, &numbers(0, count))?;
        self.touch(&merged);
        self.forget_empty(&mut merged);
        let new = self.rows_of(&merged, Change::Insert, out);
        let changes = if self.spec.retracts {
            difference(vec![old], vec![new]).concat()
        } else {
            vec![old, new]
        };
        out.extend(changes.into_iter().map(|rows| Emit::Rows(Outlet::Main, rows)));
        Ok(groups.get(count).map_or(next, |&group| group as usize))
    }

    /// Drops the groups whose last row was retracted. The grand total stays, even over no rows.
    fn forget_empty(&mut self, groups: &mut Vec<u32>) {
        if self.spec.retracts && !self.spec.key_types.is_empty() {
            let mut have_rows = self.totals.have_rows(groups).into_iter();
            for group in groups.extract_if(.., |_| have_rows.next() == Some(false)) {
                self.totals.forget(group);
                self.idle.forget(group);
                self.forgotten.push(group);
            }
        }
    }

    fn close_parts(&mut self) {
        if let Some(parts) = &mut self.parts {
            parts.close(std::mem::replace(&mut self.fresh, Groups::new(&self.spec)));
        }
    }

    fn next_part(&mut self) -> Result<Option<Groups>, OpError> {
        self.parts.as_mut().map_or(Ok(None), Parts::pop)
    }

    fn add_partials(&mut self, partials: &Partials) -> Result<(), OpError> {
        let all = numbers(0, partials.keys.len());
        all.chunks(BATCH_ROWS).try_for_each(|from| self.fresh.merge(partials, from, 0).map(drop))
    }

    /// Groups that have been emitted keep their positions.
    fn merge_settled(&mut self, partials: &Partials, from: &[u32]) -> Result<Vec<u32>, OpError> {
        self.totals.merge(partials, from, self.totals.numbered() as u32)
    }

    /// Renumbers the live groups, to free the room of forgotten ones.
    fn rebuild(&mut self) {
        let old = std::mem::replace(&mut self.totals, Groups::new(&self.spec));
        let old_idle = std::mem::replace(&mut self.idle, IdleGroups::new(self.spec.keep));
        for groups in old.live_batches() {
            let merged = self.merge_settled(&old.partials(&groups), &numbers(0, groups.len()));
            for (new, old) in merged.expect("the groups fitted before").into_iter().zip(groups) {
                self.idle.touch(&[new], old_idle.last_seen(old));
            }
        }
        self.idle.sort();
    }
}

impl Operator for Aggregate {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        (self.epoch, self.merge_window) = (epoch.clone(), BATCH_ROWS);
    }

    fn push(&mut self, message: Message, _: &mut Vec<Emit>) -> Result<(), OpError> {
        match message {
            Message::Rows(_, keyed, rows) => self.fresh.add(&keyed.select(rows)),
            message => match message.open() {
                CombinerMessage::Partials(partials) => self.add_partials(&partials),
                CombinerMessage::Packed(part, rows) => {
                    let new = || Parts::new(&self.spec, self.worker.count);
                    self.parts.get_or_insert_with(new).add(part, rows)
                }
            },
        }
    }

    fn close(&mut self, _: Port) {
        self.close_parts();
        self.phase = Phase::Merging(0);
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        self.phase = match self.phase {
            Phase::Open => return Ok(Progress::NeedsInput),
            Phase::Merging(0) if self.totals.numbered() == 0 => {
                self.ensure_grand_total()?;
                std::mem::swap(&mut self.totals, &mut self.fresh);
                self.adopted = true;
                Phase::Adopted(0)
            }
            Phase::Adopted(start) if start < self.totals.numbered() => {
                let (groups, next) = self.totals.live_batch(start, BATCH_ROWS);
                self.touch(&groups);
                self.emit(&groups, Change::Insert, out);
                Phase::Adopted(next)
            }
            Phase::Merging(start) if start < self.fresh.numbered() => {
                Phase::Merging(self.merge_fresh(start, out)?)
            }
            Phase::Merging(_) | Phase::Adopted(_) => match self.next_part()? {
                Some(part) => {
                    self.retired += std::mem::replace(&mut self.totals, part).live();
                    Phase::Adopted(0)
                }
                None => Phase::Forgetting,
            },
            Phase::Forgetting => {
                match self.idle.take_due(self.epoch.horizon, |group| self.totals.sizes(&[group])[0])
                {
                    due if due.is_empty() => Phase::Repeating(0),
                    due => {
                        self.emit(&due, Change::Retract, out);
                        self.emit(&[], Change::Insert, out);
                        due.iter().for_each(|&group| self.totals.forget(group));
                        self.forgotten.extend(due);
                        Phase::Forgetting
                    }
                }
            }
            Phase::Repeating(start) => {
                let is_wanted = self.spec.streaming && self.epoch.refresh[self.spec.node];
                if !is_wanted || start >= self.totals.numbered() {
                    self.phase = Phase::Open;
                    return Ok(Progress::EpochDone);
                }
                let (groups, next) = self.totals.live_batch(start, BATCH_ROWS);
                self.emit(&groups, Change::Snapshot, out);
                Phase::Repeating(next)
            }
        };
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        Summary {
            levels: Levels {
                stored: (self.retired + self.totals.live()) as u64,
                ..Levels::default()
            },
            next_deadline: self.idle.next_deadline(),
            ..Summary::default()
        }
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(self)
    }

    fn spill(&mut self) -> Option<&mut dyn Spill> {
        Some(self)
    }
}

impl Checkpoint for Aggregate {
    fn live_bytes(&self) -> usize {
        self.totals.bytes()
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        if std::mem::take(&mut self.adopted) || whole {
            write_groups(&self.totals, |group| self.idle.last_seen(group), write)?;
        } else {
            write_groups(&self.fresh, |_| self.epoch.now, write)?;
            write_forgotten(&self.totals, &self.forgotten, write)?;
        }
        self.fresh = Groups::new(&self.spec);
        self.forgotten.clear();
        if self.totals.numbered() > 2 * self.totals.live() + BATCH_ROWS {
            self.rebuild();
        }
        Ok(())
    }

    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        self.restored_from_all |= only_owned;
        let (record, Worker { index, count, .. }) =
            (Record::decode(&self.spec, record)?, self.worker);
        let owned = self.spec.by_owner(record.keys(), count).swap_remove(index);
        if !only_owned && owned.len() < record.keys().len() {
            return Err(Malformed("the partitioner has changed under the same name".into()));
        }
        record.apply(&owned, &mut self.totals, &mut self.idle)
    }

    fn restored(&mut self) -> bool {
        self.idle.sort();
        self.restored_from_all
    }
}
