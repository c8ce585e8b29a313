//! Aggregates a spilled bucket that has `count(DISTINCT)` sets, which may be larger than memory.
//!
//! The values are spilled by their own hash and counted a part at a time. The groups then go
//! through the epoch as usual, with tallies in place of their sets. The log gets the values by
//! slice, and then the tallies. So a later epoch reads only the slices in which its own values fall,
//! and writes only those values that are new. Small sets stay in their groups.

use std::io;
use std::sync::Arc;

use foldhash::{HashSet, HashSetExt};

use super::Aggregate;
use super::groups::{Groups, numbers};
use super::members::{Member, MemberWriter};
use super::record::{Record, Slice, TALLIES, Tallies, write_forgotten, write_groups};
use crate::ops::accumulate::Tally;
use crate::ops::operator::{
    BucketContents, BucketOutcome, Checkpoint, Emit, InputKind, OpError, Operator, Port, Progress,
    RecordWriter, SlicedOperator, Spill, StateSize, Worker,
};
use crate::ops::shared::keys::Keys;
use crate::ops::shared::spill::{Disk, SpillReader};
use crate::ops::shared::state::Chunk;

/// Sets are worth records of their own if a group has this many bytes of values on average.
const LARGE_SET_BYTES: usize = 2 << 10;

/// Says where the sizes of the bucket's sets come from.
#[derive(Clone, Copy, PartialEq)]
enum Counting {
    /// The sets are small, and stay in their groups.
    InMemory,
    /// Every value is counted.
    Anew,
    /// The log has tallies, to which the epoch's new values are added.
    FromTallies,
}

pub struct SlicedSets {
    aggregate: Aggregate,
    counting: Counting,
    members: SpillReader,
    /// These parts of the members have yet to be counted. A part's number has `bits` bits.
    parts: Vec<usize>,
    bits: u32,
    /// The epoch's groups have these keys.
    changed: Keys,
    /// Each of the epoch's groups has this number among the totals, if it is there.
    known: Vec<Option<u32>>,
}

impl SlicedSets {
    pub fn new(
        like: &Aggregate,
        bucket: &mut dyn BucketContents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Self, OpError> {
        let mut aggregate = Aggregate::new(like.spec.clone(), Worker::ALONE);
        let (stored_bytes, has_tallies) =
            (bucket.stored_bytes(), bucket.last_stored() == Some(TALLIES));
        // A spilled row is a few times as large as its value.
        let input_bytes = bucket.bytes() - stored_bytes;
        let mut writer = MemberWriter::new(disk, room, stored_bytes + input_bytes / 2);
        if has_tallies {
            writer.skip_unmatched(input_bytes);
        }
        aggregate.begin(&like.epoch);
        for kind in InputKind::ALL {
            bucket.each_spilled(kind, &mut |chunk| {
                aggregate.replay(kind, chunk, &mut Vec::new())?;
                Ok(writer.take_if_full(&mut aggregate.fresh, true)?)
            })?;
        }
        if has_tallies {
            writer.take(&mut aggregate.fresh, true)?;
        }
        restore(&mut aggregate, bucket, &mut writer, has_tallies)?;
        let counting = match has_tallies {
            true => Counting::FromTallies,
            false if writer.is_empty && !has_large_sets(&mut aggregate) => Counting::InMemory,
            false => Counting::Anew,
        };
        if counting != Counting::InMemory {
            writer.take(&mut aggregate.fresh, true)?;
            writer.take(&mut aggregate.totals, false)?;
        }
        aggregate.close(Port::Main);

        let (bits, (members, parts)) = (writer.bits, writer.finish()?);
        let changed = aggregate.fresh.keys(&numbers(0, aggregate.fresh.numbered()));
        let known = aggregate.totals.find(&changed);
        Ok(Self { aggregate, counting, members, parts, bits, changed, known })
    }

    /// Counts one part's members. A member counts as fresh only if it is not among the stored ones.
    fn count(
        &mut self,
        part: usize,
        chunks: &[Chunk],
        save: Option<(bool, RecordWriter)>,
    ) -> Result<(), OpError> {
        let Aggregate { totals, fresh, .. } = &mut self.aggregate;
        let members = chunks.iter().flat_map(Chunk::items).map(Member::read);
        let (mut new, mut old): (Vec<Member>, Vec<Member>) = members.partition(|it| it.is_fresh);
        let mut seen = HashSet::with_capacity(old.len() + new.len());
        old.retain(|member| totals.is_live(member.group) && seen.insert(*member));
        new.retain(|member| match self.known[member.group as usize] {
            Some(group) => seen.insert(Member { is_fresh: false, group, ..*member }),
            None => seen.insert(*member),
        });
        drop(seen);
        if self.counting == Counting::FromTallies {
            old.clear();
        }
        for (groups, members) in [(totals, &old), (fresh, &new)] {
            groups.alter_sets(|call, sets| {
                for member in members.iter().filter(|member| member.call as usize == call) {
                    let bytes = 1 + member.value.len() as u64;
                    sets[member.group as usize].spilled += Tally { count: 1, bytes };
                }
            });
        }
        let Some((whole, write)) = save else { return Ok(()) };
        let slice = Slice::of_part(part, self.bits);
        let write = &mut |record: &[u8]| write(&[&[slice.0], record].concat());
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

    /// Writes the groups' own records, and then the tallies that the log lacks.
    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        let is_changed = self.changed.len() + self.aggregate.forgotten.len() > 0;
        if whole && self.counting != Counting::InMemory {
            write_forgotten(&self.aggregate.totals, &self.aggregate.forgotten, write)?;
        }
        self.aggregate.save(whole, write)?;
        let totals = &mut self.aggregate.totals;
        let groups: Vec<u32> = match self.counting {
            Counting::Anew => totals.live_batches().flatten().collect(),
            Counting::FromTallies if is_changed => {
                totals.find(&self.changed).into_iter().flatten().collect()
            }
            _ => return Ok(()),
        };
        let mut tallies = vec![Tallies::new(); groups.len()];
        totals.alter_sets(|_, sets| {
            for (tallies, &group) in tallies.iter_mut().zip(&groups) {
                tallies.push(sets[group as usize].spilled);
            }
        });
        // The record is written even for no group, because it has to be the last.
        write(&Record::Tallies(totals.keys(&groups), tallies).encode(&numbers(0, groups.len())))
    }
}

/// Restores the totals. With `has_tallies`, only the values that fresh ones may equal are read.
fn restore(
    aggregate: &mut Aggregate,
    bucket: &mut dyn BucketContents,
    writer: &mut MemberWriter,
    has_tallies: bool,
) -> Result<(), OpError> {
    let (fresh_slices, mut tallies) = (writer.fresh_slices, Vec::<Tallies>::new());
    let is_wanted = |first_byte| match Slice::of_record(first_byte) {
        Some(slice) if has_tallies => fresh_slices[usize::from(slice.0)],
        _ => true,
    };
    bucket.each_stored_if(&is_wanted, &mut |bytes| {
        let Aggregate { spec, totals, idle, .. } = aggregate;
        match Record::decode(spec, bytes)? {
            Record::Tallies(keys, stored) if has_tallies => {
                tallies.resize(totals.numbered(), Tallies::new());
                for (group, stored) in totals.find(&keys).into_iter().zip(stored) {
                    if let Some(group) = group {
                        tallies[group as usize] = stored;
                    }
                }
            }
            record => record.apply(&numbers(0, record.keys().len()), totals, idle)?,
        }
        Ok(writer.take_if_full(totals, false)?)
    })?;
    aggregate.restored();
    let live = tallies.iter_mut().zip(0..).filter(|(_, group)| aggregate.totals.is_live(*group));
    let mut live: Vec<_> =
        live.map(|(tallies, group)| (group as usize, tallies.drain(..))).collect();
    aggregate.totals.alter_sets(|_, sets| {
        for (group, tallies) in &mut live {
            sets[*group].spilled = tallies.next().unwrap_or_default();
        }
    });
    Ok(())
}

fn has_large_sets(Aggregate { totals, fresh, .. }: &mut Aggregate) -> bool {
    let (groups, mut bytes) = (totals.live().max(fresh.live()), 0);
    for table in [totals, fresh] {
        table
            .alter_sets(|_, sets| bytes += sets.iter().map(|set| set.value_bytes()).sum::<usize>());
    }
    bytes > groups * LARGE_SET_BYTES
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
            return self.count(part, &chunks, save).map(|()| None);
        }
        while self.aggregate.step(out)? != Progress::EpochDone {
            if !out.is_empty() {
                return Ok(None);
            }
        }
        if let Some((whole, write)) = save {
            self.save(whole, write)?;
        }
        let (mut outcome, mut live_bytes) = (BucketOutcome::default(), self.aggregate.live_bytes());
        self.aggregate.totals.alter_sets(|_, sets| {
            live_bytes += sets.iter().map(|set| set.spilled.bytes as usize).sum::<usize>();
        });
        outcome.add(StateSize::default(), self.aggregate.summary(), live_bytes);
        Ok(Some(outcome))
    }
}
