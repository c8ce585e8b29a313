//! Grouping. Combiners fold rows on the way; each reducer merges the groups that it owns.
//!
//! An epoch's rows are folded apart from the totals. That fold is the checkpoint record, and its
//! groups are the ones that changed.

mod combiner;
mod groups;
mod idle;
mod memo;
mod packer;
mod parts;
pub mod peek;
mod sets;
mod spill;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

pub use combiner::Combiner;
pub use groups::{Folded, Groups};
use idle::Idle;
pub use packer::PackedRows;
use parts::Parts;
use serde::{Deserialize, Serialize};

use super::accumulate::{Accumulator, Call};
use super::batching::{self, BATCH_ROWS};
use super::custom::Placement;
use super::keys::{Keys, Nulls, owner};
use super::operator::{
    Checkpoint, Emit, Epoch, OpError, Operator, Outlet, Parcel, Port, Progress, RecordWriter,
    Rejected, Summary, Worker,
};
use super::spill::Spill;
use super::state::Layout;
use crate::data::codec::{self, Malformed};
use crate::data::{Change, Failures, Levels, Micros, NO_POSITION, Type};

#[derive(Debug)]
pub struct AggregateSpec {
    pub node: usize,
    pub key_types: Vec<Type>,
    pub calls: Vec<Call>,
    pub position_words: usize,
    /// How its input rows are parked.
    pub input: Layout,
    pub streaming: bool,
    pub keep: Option<Micros>,
    pub placement: Option<Placement>,
}

impl AggregateSpec {
    fn owners(&self, keys: &Keys, workers: usize) -> Vec<usize> {
        match &self.placement {
            Some(placement) => placement.owners(keys, &self.key_types, workers),
            None => keys.hashes.iter().map(|&hash| owner(hash, workers)).collect(),
        }
    }

    /// By worker: those of `keys` that it owns.
    fn by_owner(&self, keys: &Keys, workers: usize) -> Vec<Vec<u32>> {
        let mut owned = vec![Vec::new(); workers];
        (0..).zip(self.owners(keys, workers)).for_each(|(key, owner)| owned[owner].push(key));
        owned
    }

    /// The call whose states serve this one.
    fn state_of(&self, call: usize) -> usize {
        self.calls[call].shares().unwrap_or(call)
    }

    fn accumulators(&self) -> Vec<Box<dyn Accumulator>> {
        self.calls.iter().map(Call::accumulator).collect()
    }
}

#[derive(Serialize, Deserialize)]
enum Record {
    /// When each group was last seen; the groups follow.
    Merge(Vec<Micros>),
    Forget(Vec<Vec<u8>>),
}

/// A phase's number is the first group that it has not yet dealt with.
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
    /// Once rows have come packed. In the end they take in `fresh`, and each in turn is the totals.
    parts: Option<Parts>,
    /// The groups of the parts that have had their turn.
    retired: usize,
    adopted: bool,
    idle: Idle,
    forgotten: Vec<u32>,
    restored_from_all: bool,
}

impl Aggregate {
    pub fn new(spec: Arc<AggregateSpec>, worker: Worker) -> Self {
        Self {
            totals: Groups::new(&spec),
            fresh: Groups::new(&spec),
            idle: Idle::new(spec.keep),
            spec,
            worker,
            epoch: Arc::default(),
            phase: Phase::Open,
            parts: None,
            retired: 0,
            adopted: false,
            forgotten: Vec::new(),
            restored_from_all: false,
        }
    }

    /// With no `group_by` there is one row, even over no input. This is its key.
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
    fn emit(&self, groups: &[u32], change: Change, out: &mut Vec<Emit>) {
        let mut failures = Failures::default();
        let mut batch = self.totals.finish(groups, &mut failures);
        batch.change = change;
        if !failures.is_empty() {
            let survivors = batch.take(&failures.survivors(batch.rows));
            out.push(Emit::Rejected(Rejected(std::mem::replace(&mut batch, survivors), failures)));
        }
        out.push(Emit::Rows(Outlet::Main, batch));
    }

    fn touch(&mut self, groups: &[u32]) {
        if self.spec.streaming {
            self.idle.touch(groups, self.epoch.now);
        }
    }

    /// Merges one batch of the epoch's groups, and returns the number at which the next one starts.
    fn merge_fresh(&mut self, start: usize, out: &mut Vec<Emit>) -> Result<usize, OpError> {
        let (groups, next) = self.fresh.live_batch(start);
        let folded = self.fresh.fold(&groups);
        let found = self.totals.find(&folded.keys).into_iter().enumerate();
        let (rows, known): (Vec<usize>, Vec<u32>) =
            found.filter_map(|(row, group)| Some((row, group?))).unzip();
        // A group that got one small row may be large already.
        let fitting = batching::leading(self.totals.sizes(&known));
        let count = rows.get(fitting).copied().unwrap_or(groups.len());
        self.emit(&known[..fitting], Change::Retract, out);
        let merged = self.merge_settled(&folded, &numbers(0, count))?;
        self.touch(&merged);
        self.emit(&merged, Change::Insert, out);
        Ok(groups.get(count).map_or(next, |&group| group as usize))
    }

    fn close_parts(&mut self) {
        if let Some(parts) = &mut self.parts {
            parts.close(std::mem::replace(&mut self.fresh, Groups::new(&self.spec)));
        }
    }

    fn next_part(&mut self) -> Result<Option<Groups>, OpError> {
        self.parts.as_mut().map_or(Ok(None), Parts::pop)
    }

    fn add_partials(&mut self, folded: &Folded) -> Result<(), OpError> {
        let all = numbers(0, folded.keys.len());
        all.chunks(BATCH_ROWS).try_for_each(|from| self.fresh.merge(folded, from, 0).map(drop))
    }

    /// Groups that have been emitted keep their positions.
    fn merge_settled(&mut self, folded: &Folded, from: &[u32]) -> Result<Vec<u32>, OpError> {
        self.totals.merge(folded, from, self.totals.numbered() as u32)
    }

    fn write_forgotten(&self, write: RecordWriter) -> io::Result<()> {
        self.totals.batches(&self.forgotten).try_for_each(|groups| {
            let keys = self.totals.keys(groups).text;
            let keys = keys.iter().map(|key| key.unwrap_or_default().to_vec()).collect();
            write(&codec::encode(&Record::Forget(keys)))
        })
    }

    /// Renumbers the live groups, to free the room of forgotten ones.
    fn rebuild(&mut self) {
        let old = std::mem::replace(&mut self.totals, Groups::new(&self.spec));
        let old_idle = std::mem::replace(&mut self.idle, Idle::new(self.spec.keep));
        for groups in old.live_batches() {
            let merged = self.merge_settled(&old.fold(&groups), &numbers(0, groups.len()));
            for (new, old) in merged.expect("the groups fitted before").into_iter().zip(groups) {
                self.idle.touch(&[new], old_idle.last_seen(old));
            }
        }
        self.idle.sort();
    }
}

fn numbers(start: usize, end: usize) -> Vec<u32> {
    (start as u32..end as u32).collect()
}

fn write_groups(
    table: &Groups,
    seen: impl Fn(u32) -> Micros,
    write: RecordWriter,
) -> io::Result<()> {
    for groups in table.live_batches() {
        let mut record =
            codec::encode(&Record::Merge(groups.iter().map(|&group| seen(group)).collect()));
        table.fold(&groups).save(&numbers(0, groups.len()), &mut record);
        write(&record)?;
    }
    Ok(())
}

impl Operator for Aggregate {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        self.epoch = epoch.clone();
    }

    fn push(&mut self, parcel: Parcel, _: &mut Vec<Emit>) -> Result<(), OpError> {
        match parcel {
            Parcel::Rows(_, keyed, rows) => self.fresh.add(&keyed.select(rows)),
            Parcel::Partials(folded) => self.add_partials(&folded),
            Parcel::Packed(rows) => self
                .parts
                .get_or_insert_with(|| Parts::new(&self.spec, self.worker.count))
                .add(rows),
            _ => unreachable!("the plan sends an aggregate only rows and partials"),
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
                let (groups, next) = self.totals.live_batch(start);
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
                let (groups, next) = self.totals.live_batch(start);
                self.emit(&groups, Change::Snapshot, out);
                Phase::Repeating(next)
            }
        };
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        Summary {
            levels: Levels {
                held: (self.retired + self.totals.live()) as u64,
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
            self.write_forgotten(write)?;
        }
        self.fresh = Groups::new(&self.spec);
        self.forgotten.clear();
        if self.totals.numbered() > 2 * self.totals.live() + BATCH_ROWS {
            self.rebuild();
        }
        Ok(())
    }

    fn restore(&mut self, mut record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        self.restored_from_all |= only_owned;
        match codec::decode(&mut record)? {
            Record::Merge(seen) => {
                let folded = Folded::load(&self.spec, &mut record)?;
                let Worker { index, count, .. } = self.worker;
                let mut from = self.spec.by_owner(&folded.keys, count).swap_remove(index);
                if !only_owned && from.len() < folded.keys.len() {
                    return Err(Malformed(
                        "the partitioner has changed under the same name".into(),
                    ));
                }
                from.retain(|&group| (group as usize) < seen.len());
                let merged = self.merge_settled(&folded, &from);
                for (group, from) in
                    merged.map_err(|error| Malformed(error.to_string()))?.into_iter().zip(from)
                {
                    self.idle.touch(&[group], seen[from as usize]);
                }
            }
            Record::Forget(keys) => {
                let keys = Keys::from_text(keys.iter().map(Some).collect());
                for group in self.totals.find(&keys).into_iter().flatten() {
                    self.totals.forget(group);
                    self.idle.forget(group);
                }
            }
        }
        Ok(())
    }

    fn restored(&mut self) -> bool {
        self.idle.sort();
        self.restored_from_all
    }
}
