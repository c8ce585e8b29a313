//! Moves the values of `count(DISTINCT)` sets out of their groups, into parts by the values' hashes.
//! Equal values meet in one part, so each part can be counted on its own.

use std::io;
use std::sync::Arc;

use super::groups::Groups;
use super::record::Slice;
use crate::ops::shared::cells::array;
use crate::ops::shared::keys::{self, BUCKETS};
use crate::ops::shared::spill::{Disk, SpillReader, SpillWriter};

/// A part has about this many bytes of values, which also makes a record that is worth a seek.
const PART_BYTES: u64 = 32 << 10;

/// A member is one value in the set of one group and call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Member<'a> {
    /// The group's number refers to the epoch's groups, not to the totals.
    pub is_fresh: bool,
    pub call: u32,
    pub group: u32,
    pub value: &'a [u8],
}

impl<'a> Member<'a> {
    fn write(self, out: &mut Vec<u8>) {
        out.push(self.is_fresh.into());
        out.extend([self.call, self.group].iter().flat_map(|word| word.to_le_bytes()));
        out.extend_from_slice(self.value);
    }

    pub fn read(item: &'a [u8]) -> Self {
        let [call, group] = [1, 5].map(|at| u32::from_le_bytes(array(item, at)));
        Self { is_fresh: item[0] == 1, call, group, value: &item[9..] }
    }
}

pub struct MemberWriter {
    writer: SpillWriter,
    room: usize,
    /// A part's number is this many leading bits of a value's hash.
    pub bits: u32,
    pub is_empty: bool,
    /// Each slice has a flag, by its byte, that says whether it has a fresh member.
    pub fresh_slices: [bool; 256],
    /// If this Bloom filter of the fresh members exists, no stored member that it lacks is written.
    fresh_values: Option<Vec<u64>>,
}

impl MemberWriter {
    /// All values together take about `bytes`.
    pub fn new(disk: &Arc<dyn Disk>, room: usize, bytes: u64) -> Self {
        let bits = (bytes / PART_BYTES).next_power_of_two().ilog2();
        Self {
            writer: SpillWriter::new(disk, room / 2),
            room,
            bits: bits.clamp(*Slice::BITS.start(), BUCKETS.ilog2()),
            is_empty: true,
            fresh_slices: [false; 256],
            fresh_values: None,
        }
    }

    /// Leaves out most of the stored members that equal no fresh one. All fresh members, which come
    /// from `input_bytes` of input, must then be written first.
    pub fn skip_unmatched(&mut self, input_bytes: u64) {
        self.fresh_values = Some(vec![0; input_bytes.min(self.room as u64 / 128) as usize + 1]);
    }

    /// Empties the groups' sets, if their table has outgrown its share of the room.
    pub fn take_if_full(&mut self, groups: &mut Groups, is_fresh: bool) -> io::Result<()> {
        if groups.footprint() >= self.room / 4 { self.take(groups, is_fresh) } else { Ok(()) }
    }

    pub fn take(&mut self, groups: &mut Groups, is_fresh: bool) -> io::Result<()> {
        let (mut item, mut written) = (Vec::new(), Ok(()));
        groups.alter_sets(|call, sets| {
            for (group, set) in (0..).zip(sets) {
                set.drain(|value| {
                    if written.is_ok() {
                        let member = Member { is_fresh, call: call as u32, group, value };
                        written = self.write(member, &mut item);
                    }
                });
            }
        });
        written
    }

    fn write(&mut self, member: Member, item: &mut Vec<u8>) -> io::Result<()> {
        let hash = keys::hash(member.value);
        if let Some(filter) = &mut self.fresh_values {
            let (word, bit) = ((hash as u32 >> 6) as usize % filter.len(), 1 << (hash % 64));
            if member.is_fresh {
                filter[word] |= bit;
                for bits in Slice::BITS {
                    self.fresh_slices[usize::from(Slice::of_part(part(hash, bits), bits).0)] = true;
                }
            } else if filter[word] & bit == 0 {
                return Ok(());
            }
        }
        item.clear();
        member.write(item);
        self.is_empty = false;
        self.writer.write(part(hash, self.bits), item)
    }

    /// Gives the members, and the parts that have any.
    pub fn finish(mut self) -> io::Result<(SpillReader, Vec<usize>)> {
        let parts = 0..1 << self.bits;
        let members = SpillReader::new(&[Arc::new(self.writer.seal()?)], &parts, self.room);
        let filled = parts.rev().filter(|&part| members.bytes(part) > 0).collect();
        Ok((members, filled))
    }
}

/// Logs have records by slice, so this function cannot change.
fn part(hash: u64, bits: u32) -> usize {
    (hash >> (64 - bits)) as usize
}
