//! How the records of a manifest name a log of the state.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The committed part of a log file. Whatever follows was never committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogRef {
    pub name: String,
    pub len: u64,
    /// Each record of a spilled node belongs to one bucket, and only the records of these buckets
    /// count. A node in memory has `None`.
    pub buckets: Option<Range<usize>>,
}

impl LogRef {
    pub fn may_have(&self, wanted: &Range<usize>) -> bool {
        self.buckets.as_ref().is_none_or(|own| own.start < wanted.end && wanted.start < own.end)
    }
}
