//! The records of an aggregate's log, and the one place where they are encoded and decoded.

use std::io;

use serde::{Deserialize, Serialize};

use super::groups::{Groups, Partials, numbers};
use super::idle::IdleGroups;
use super::spec::AggregateSpec;
use crate::data::Micros;
use crate::data::codec::{self, Malformed};
use crate::ops::accumulate::Tally;
use crate::ops::operator::RecordWriter;
use crate::ops::shared::keys::Keys;

/// Each record starts with a header. Partial aggregates follow a `Merge`.
#[derive(Serialize, Deserialize)]
enum Header {
    Merge(Vec<Micros>),
    Forget(Vec<Vec<u8>>),
    Tallies(Vec<Vec<u8>>, Vec<Tallies>),
}

/// This is the first byte of [`Header::Tallies`].
pub const TALLIES: u8 = 2;

/// A group has a tally for each call that keeps a set.
pub type Tallies = Vec<Tally>;

/// A slice is the values whose hash starts with some 2 to 7 bits. Its byte has a one and then those
/// bits, so no header starts with such a byte. The byte may precede a `Merge`, which then has
/// nothing but values of that slice.
#[derive(Clone, Copy)]
pub struct Slice(pub u8);

impl Slice {
    pub const BITS: std::ops::RangeInclusive<u32> = 2..=7;

    /// Gives the smallest slice that has all of `part`, where parts are numbered by `bits` bits.
    pub fn of_part(part: usize, bits: u32) -> Self {
        Self(((1 << bits | part) >> bits.saturating_sub(*Self::BITS.end())) as u8)
    }

    pub fn of_record(first_byte: u8) -> Option<Self> {
        (first_byte >> Self::BITS.start() != 0).then_some(Self(first_byte))
    }
}

pub enum Record {
    /// The partial aggregates are added to the totals. Each group has the time of its last row.
    Merge(Vec<Micros>, Partials),
    /// The groups with these keys were idle for `keep`.
    Forget(Keys),
    /// These groups' sets have this many values in the records so far. A spilled bucket that ends
    /// with such a record has tallies for all of its groups. Any other reader counts for itself.
    Tallies(Keys, Vec<Tallies>),
}

impl Record {
    pub fn decode(spec: &AggregateSpec, mut bytes: &[u8]) -> Result<Self, Malformed> {
        if bytes.first().copied().and_then(Slice::of_record).is_some() {
            bytes = &bytes[1..];
        }
        let keys_of = |keys: Vec<Vec<u8>>| Keys::from_text(keys.iter().map(Some).collect());
        match codec::decode(&mut bytes)? {
            Header::Merge(times) => match Partials::load(spec, &mut bytes)? {
                partials if partials.keys.len() == times.len() => Ok(Self::Merge(times, partials)),
                _ => Err(Malformed("its groups and their times differ in number".into())),
            },
            Header::Forget(keys) => Ok(Self::Forget(keys_of(keys))),
            Header::Tallies(keys, tallies) if keys.len() == tallies.len() => {
                Ok(Self::Tallies(keys_of(keys), tallies))
            }
            Header::Tallies(..) => {
                Err(Malformed("its groups and their tallies differ in number".into()))
            }
        }
    }

    pub fn keys(&self) -> &Keys {
        let (Self::Merge(_, Partials { keys, .. }) | Self::Forget(keys) | Self::Tallies(keys, _)) =
            self;
        keys
    }

    /// Encodes a record that has only the given groups.
    pub fn encode(&self, groups: &[u32]) -> Vec<u8> {
        let each = groups.iter().map(|&group| group as usize);
        let key = |at| self.keys().text.get(at).unwrap_or_default().to_vec();
        match self {
            Self::Merge(times, partials) => {
                let mut bytes = codec::encode(&Header::Merge(each.map(|at| times[at]).collect()));
                partials.save(groups, &mut bytes);
                bytes
            }
            Self::Forget(_) => codec::encode(&Header::Forget(each.map(key).collect())),
            Self::Tallies(_, tallies) => {
                let (keys, tallies) = each.map(|at| (key(at), tallies[at].clone())).unzip();
                codec::encode(&Header::Tallies(keys, tallies))
            }
        }
    }

    /// Replays the record for some of its groups. A group that is known keeps its position.
    pub fn apply(
        &self,
        groups: &[u32],
        totals: &mut Groups,
        idle: &mut IdleGroups,
    ) -> Result<(), Malformed> {
        match self {
            Self::Merge(times, partials) => {
                let merged = totals.merge(partials, groups, totals.numbered() as u32);
                let merged = merged.map_err(|error| Malformed(error.to_string()))?;
                for (total, &group) in merged.into_iter().zip(groups) {
                    idle.touch(&[total], times[group as usize]);
                }
            }
            Self::Forget(keys) => {
                for total in totals.find(&keys.take(groups)).into_iter().flatten() {
                    totals.forget(total);
                    idle.forget(total);
                }
            }
            Self::Tallies(..) => {}
        }
        Ok(())
    }
}

pub fn write_groups(
    table: &Groups,
    last_seen: impl Fn(u32) -> Micros,
    write: RecordWriter,
) -> io::Result<()> {
    table.live_batches().try_for_each(|groups| {
        let times = groups.iter().map(|&group| last_seen(group)).collect();
        write(&Record::Merge(times, table.partials(&groups)).encode(&numbers(0, groups.len())))
    })
}

pub fn write_forgotten(table: &Groups, forgotten: &[u32], write: RecordWriter) -> io::Result<()> {
    table.batches(forgotten).try_for_each(|groups| {
        write(&Record::Forget(table.keys(groups)).encode(&numbers(0, groups.len())))
    })
}
