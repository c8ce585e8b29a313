//! What became of a node's rows.

use serde::{Deserialize, Serialize};

/// Totals that only grow. A node uses those that apply to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Records of a source, bad ones included; left rows of a join; rows of any other node.
    pub rows_in: u64,
    pub emitted: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub unmatched: u64,
    pub unmatched_right: u64,
    pub replaced: u64,
    pub partials: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.rows_in += other.rows_in;
        self.emitted += other.emitted;
        self.filtered += other.filtered;
        self.rejected += other.rejected;
        self.unmatched += other.unmatched;
        self.unmatched_right += other.unmatched_right;
        self.replaced += other.replaced;
        self.partials += other.partials;
    }
}

/// What a node's state holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    /// Left rows that have no partner yet.
    pub waiting: u64,
    /// Right rows that have no partner yet, where the join keeps track of that.
    pub waiting_right: u64,
    /// Right rows of a join, groups of an aggregate, keys of a distinct.
    pub stored: u64,
}

impl std::ops::AddAssign for Levels {
    fn add_assign(&mut self, other: Self) {
        self.waiting += other.waiting;
        self.waiting_right += other.waiting_right;
        self.stored += other.stored;
    }
}
