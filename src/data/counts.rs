//! A node's statistics: [`Counts`] says what became of its rows, and [`Levels`] how many it stores.
//! Both add up over workers, and the manifest stores both, so their fields must not change.

use serde::{Deserialize, Serialize};

/// These totals only grow. A node leaves at zero the ones that do not apply to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// A source counts its records, bad ones included, and a join counts its left rows.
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

/// These figures describe a node's state as it is now, so they can also fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    /// This many left rows have no partner yet.
    pub waiting: u64,
    /// This many right rows have no partner yet, where the join keeps track of that.
    pub waiting_right: u64,
    /// A join counts its right rows, an aggregate its groups, and a distinct its keys.
    pub stored: u64,
}

impl std::ops::AddAssign for Levels {
    fn add_assign(&mut self, other: Self) {
        self.waiting += other.waiting;
        self.waiting_right += other.waiting_right;
        self.stored += other.stored;
    }
}
