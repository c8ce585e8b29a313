//! Records when each source last had a delivery, which is a file whose content was read.
//!
//! A commit stores only times, and never a verdict. Whoever asks compares them with the clock and with
//! the topology's `expect`, so the answer is right while `watch` is stopped, and after any edit.

use serde::{Deserialize, Serialize};

use crate::data::Micros;

/// A source's `per` may have this many values, since `status` looks at each.
pub const MOST_VALUES: usize = 100_000;

/// States store this type by position. Its times are by the clock of `watch`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deliveries {
    /// The source has been watched since this time, which counts until it has a delivery.
    pub since: Micros,
    pub last: Option<Micros>,
    /// The ledger has the last sighting of each value of this column, whose name is folded.
    pub per: Option<String>,
    pub values: u64,
    /// This many versions of files have been replaced or withdrawn.
    pub taken_back: u64,
}

/// The last delivery that had one value of `per`. States store this type by position.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LastSeen {
    pub at: Micros,
    /// The file's content had this hash, so that the same file can be told when it is sent again.
    pub content: u128,
}

/// What a receipt has no room for. States store this type by position.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReadRecord {
    /// The file was last read from at this time. A state of format 1 recorded none.
    pub at: Option<Micros>,
    /// Some node has rejected one of its rows.
    pub has_rejects: bool,
}
