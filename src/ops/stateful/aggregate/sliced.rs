//! Aggregates a bucket whose `count(DISTINCT)` sets do not fit in memory. A single group can cause
//! that.
//!
//! The values are spilled by their own hash and counted a part at a time. The groups then go
//! through the epoch as usual, with counts in place of their sets.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;

use super::Aggregate;
use super::groups::{Groups, numbers};
use super::record::{write_forgotten, write_groups};
use crate::ops::operator::{
    BucketContents, BucketOutcome, Checkpoint, Emit, InputKind, OpError, Operator, Port, Progress,
    RecordWriter, SlicedOperator, Spill, StateSize, Worker,
};
use crate::ops::shared::cells::array;
use crate::ops::shared::keys::{self, BUCKETS};
use crate::ops::shared::spill::{Disk, SpillReader, SpillWriter};
use crate::ops::shared::state::Chunk;

/// A member is one value in the set of one group and call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Member<'a> {
    /// The group's number refers to the epoch's groups, not to the totals.
    is_fresh: bool,
    call: u32,
    group: u32,
    value: &'a [u8],
}

impl<'a> Member<'a> {
    fn write(self, out: &mut Vec<u8>) {
        out.push(self.is_fresh.into());
        out.extend([self.call, self.group].iter().flat_map(|word| word.to_le_bytes()));
        out.extend_from_slice(self.value);
    }

    fn read(item: &'a [u8]) -> Self {
        let [call, group] = [1, 5].map(|at| u32::from_le_bytes(array(item, at)));
        Self { is_fresh: item[0] == 1, call, group, value: &item[9..] }
    }
}

/// Empties the sets into `writer`, if the table has outgrown `room`.
fn spill_sets(
    groups: &mut Groups,
    is_fresh: bool,
    room: usize,
    writer: &mut SpillWriter,
) -> io::Result<()> {
    let (mut item, mut spilled) = (Vec::new(), Ok(()));
    if groups.footprint() >= room {
        groups.alter_sets(|call, sets| {
            for (group, set) in (0..).zip(sets) {
                for value in set.drain() {
                    item.clear();
                    Member { is_fresh, call: call as u32, group, value: &value }.write(&mut item);
                    if spilled.is_ok() {
                        spilled = writer.write(keys::bucket(keys::hash(&value)), &item);
                    }
                }
            }
        });
    }
    spilled
}

pub struct SlicedSets {
    aggregate: Aggregate,
    members: SpillReader,
    /// These hash partitions of the members have yet to be counted.
    parts: Vec<usize>,
    /// Each of the epoch's groups has this number among the totals, if it is there.
    known: Vec<Option<u32>>,
    member_bytes: usize,
}

impl SlicedSets {
    pub fn new(
        like: &Aggregate,
        bucket: &mut dyn BucketContents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Self, OpError> {
        let (mut aggregate, mut writer) =
            (Aggregate::new(like.spec.clone(), Worker::ALONE), SpillWriter::new(disk, room / 2));
        bucket.each_stored(&mut |record| {
            aggregate.restore(record, false)?;
            Ok(spill_sets(&mut aggregate.totals, false, room / 4, &mut writer)?)
        })?;
        spill_sets(&mut aggregate.totals, false, 0, &mut writer)?;
        aggregate.restored();
        aggregate.begin(&like.epoch);
        for kind in InputKind::ALL {
            bucket.each_spilled(kind, &mut |chunk| {
                aggregate.replay(kind, chunk, &mut Vec::new())?;
                Ok(spill_sets(&mut aggregate.fresh, true, room / 4, &mut writer)?)
            })?;
        }
        spill_sets(&mut aggregate.fresh, true, 0, &mut writer)?;
        aggregate.close(Port::Main);

        let members = SpillReader::new(&[Arc::new(writer.seal()?)], &(0..BUCKETS), room);
        let parts = (0..BUCKETS).rev().filter(|&part| members.bytes(part) > 0).collect();
        let known =
            aggregate.totals.find(&aggregate.fresh.keys(&numbers(0, aggregate.fresh.numbered())));
        Ok(Self { aggregate, members, parts, known, member_bytes: 0 })
    }

    /// Counts one part's members. Stored members were spilled first, so a member counts as fresh
    /// only if it is new.
    fn count<'c>(
        &mut self,
        chunks: &'c [Chunk],
        save: Option<(bool, RecordWriter)>,
    ) -> Result<(), OpError> {
        let Aggregate { totals, fresh, .. } = &mut self.aggregate;
        let mut seen = HashSet::default();
        let is_first = |member: &Member<'c>| match member.is_fresh {
            false => totals.is_live(member.group) && seen.insert(*member),
            true => seen.insert(match self.known[member.group as usize] {
                Some(group) => Member { is_fresh: false, group, ..*member },
                None => *member,
            }),
        };
        let members = chunks.iter().flat_map(Chunk::items).map(Member::read).filter(is_first);
        let (new, old): (Vec<Member>, Vec<Member>) = members.partition(|member| member.is_fresh);
        for (groups, members) in [(totals, &old), (fresh, &new)] {
            self.member_bytes += members.iter().map(|member| 1 + member.value.len()).sum::<usize>();
            groups.alter_sets(|call, sets| {
                let own = members.iter().filter(|member| member.call as usize == call);
                own.for_each(|member| sets[member.group as usize].spilled_count += 1);
            });
        }
        let Some((whole, write)) = save else { return Ok(()) };
        // A group takes its position from the first record that has it.
        let (known, unknown): (Vec<Member>, _) =
            new.iter().partition(|member| self.known[member.group as usize].is_some());
        let in_totals = |group: u32| self.known[group as usize].unwrap_or_default();
        let mut of_totals = if whole { old } else { Vec::new() };
        of_totals.extend(
            known.into_iter().map(|member| Member { group: in_totals(member.group), ..member }),
        );
        self.write_members(&self.aggregate.totals, &of_totals, write)?;
        self.write_members(&self.aggregate.fresh, &unknown, write)
    }

    /// Writes the members as groups that have no other state. The groups' own records follow later,
    /// with their times.
    fn write_members(
        &self,
        of: &Groups,
        members: &[Member],
        write: RecordWriter,
    ) -> Result<(), OpError> {
        let groups: Vec<u32> = members.iter().map(|member| member.group).collect();
        let mut bare = Groups::new(&self.aggregate.spec);
        let groups = bare.ensure(&of.keys(&groups), &of.positions(&groups))?;
        bare.alter_sets(|call, sets| {
            let own =
                members.iter().zip(&groups).filter(|(member, _)| member.call as usize == call);
            own.for_each(|(member, &group)| sets[group as usize].insert(member.value));
        });
        Ok(write_groups(&bare, |_| self.aggregate.epoch.now, write)?)
    }
}

impl SlicedOperator for SlicedSets {
    fn step(
        &mut self,
        out: &mut Vec<Emit>,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<Option<BucketOutcome>, OpError> {
        if let Some(part) = self.parts.pop() {
            self.members.start(part);
            let chunks = std::iter::from_fn(|| self.members.next_chunk().transpose());
            let chunks = chunks.collect::<io::Result<Vec<Chunk>>>()?;
            return self.count(&chunks, save).map(|()| None);
        }
        if self.aggregate.step(out)? != Progress::EpochDone {
            return Ok(None);
        }
        if let Some((whole, write)) = save {
            if whole {
                write_forgotten(&self.aggregate.totals, &self.aggregate.forgotten, write)?;
            }
            self.aggregate.save(whole, write)?;
        }
        let (mut outcome, live_bytes) =
            (BucketOutcome::default(), self.aggregate.live_bytes() + self.member_bytes);
        outcome.add(StateSize::default(), self.aggregate.summary(), live_bytes);
        Ok(Some(outcome))
    }
}
