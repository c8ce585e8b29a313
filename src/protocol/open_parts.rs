//! The parts of one sink that `roll` has not published yet. A sink may have one for each of many
//! thousands of partitions, so no step here looks at all of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::log_ref::LogRef;
use super::outputs::{OpenPart, Roll};
use crate::data::Micros;

/// The log of a sink that has more open parts than a manifest should list. Each record gives some
/// partitions their part, or takes it away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenPartLog {
    pub log: LogRef,
    /// The oldest of the sink's open parts began with this commit.
    pub first_commit: u64,
}

#[derive(Debug, Default)]
pub struct OpenParts {
    by_partition: BTreeMap<String, OpenPart>,
    by_first_commit: BTreeSet<(u64, String)>,
    by_len: BTreeSet<(u64, String)>,
}

impl OpenParts {
    pub fn by_partition(&self) -> &BTreeMap<String, OpenPart> {
        &self.by_partition
    }

    /// Gives a partition its part, or leaves it without one. Returns the part that it had.
    pub fn set(&mut self, partition: &str, part: Option<OpenPart>) -> Option<OpenPart> {
        let old = self.by_partition.remove(partition);
        if let Some(old) = &old {
            self.by_first_commit.remove(&(old.first_commit, partition.into()));
            self.by_len.remove(&(old.staged.len, partition.into()));
        }
        if let Some(part) = part {
            self.by_first_commit.insert((part.first_commit, partition.into()));
            self.by_len.insert((part.staged.len, partition.into()));
            self.by_partition.insert(partition.into(), part);
        }
        old
    }

    pub fn oldest(&self) -> Option<(&str, &OpenPart)> {
        let (_, partition) = self.by_first_commit.first()?;
        Some((partition, &self.by_partition[partition]))
    }

    /// Gives a partition whose part is due before any that is not, and the time at which it is due.
    /// With no rule to go by, every part is due at once.
    pub fn next_due(&self, rule: Option<Roll>) -> Option<(&str, Micros)> {
        let (_, partition) = match rule {
            Some(Roll::AtBytes(_)) => self.by_len.last(),
            Some(Roll::After(_)) | None => self.by_first_commit.first(),
        }?;
        let part = &self.by_partition[partition];
        Some((partition, rule.map_or(Some(Micros::MIN), |rule| part.deadline(rule))?))
    }
}
