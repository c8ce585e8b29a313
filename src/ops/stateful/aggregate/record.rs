//! The records of an aggregate's log, and the one place where they are encoded and decoded.

use std::io;

use serde::{Deserialize, Serialize};

use super::groups::{Groups, Partials, numbers};
use super::idle::IdleGroups;
use super::spec::AggregateSpec;
use crate::data::Micros;
use crate::data::codec::{self, Malformed};
use crate::ops::operator::RecordWriter;
use crate::ops::shared::keys::Keys;

/// Each record starts with a header. Partial aggregates follow a `Merge`.
#[derive(Serialize, Deserialize)]
enum Header {
    Merge(Vec<Micros>),
    Forget(Vec<Vec<u8>>),
}

pub enum Record {
    /// The partial aggregates are added to the totals. Each group has the time of its last row.
    Merge(Vec<Micros>, Partials),
    /// The groups with these keys were idle for `keep`.
    Forget(Keys),
}

impl Record {
    pub fn decode(spec: &AggregateSpec, mut bytes: &[u8]) -> Result<Self, Malformed> {
        match codec::decode(&mut bytes)? {
            Header::Merge(times) => match Partials::load(spec, &mut bytes)? {
                partials if partials.keys.len() == times.len() => Ok(Self::Merge(times, partials)),
                _ => Err(Malformed("its groups and their times differ in number".into())),
            },
            Header::Forget(keys) => {
                Ok(Self::Forget(Keys::from_text(keys.iter().map(Some).collect())))
            }
        }
    }

    pub fn keys(&self) -> &Keys {
        let (Self::Merge(_, Partials { keys, .. }) | Self::Forget(keys)) = self;
        keys
    }

    /// Encodes a record that has only the given groups.
    pub fn encode(&self, groups: &[u32]) -> Vec<u8> {
        let each = groups.iter().map(|&group| group as usize);
        match self {
            Self::Merge(times, partials) => {
                let mut bytes = codec::encode(&Header::Merge(each.map(|at| times[at]).collect()));
                partials.save(groups, &mut bytes);
                bytes
            }
            Self::Forget(keys) => {
                let keys = each.map(|at| keys.text.get(at).unwrap_or_default().to_vec());
                codec::encode(&Header::Forget(keys.collect()))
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
