//! The history records what each commit read, and when. A rebuild replays this history, so that
//! rows meet the same partners and the same deadlines as they did the first time.

use serde::{Deserialize, Serialize};

use super::ReceiptId;
use crate::data::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Read,
    /// The user had these bytes ignored.
    Skipped,
    /// The user had a changed version ignored, so the content of the earlier steps is gone.
    Overwritten,
    /// The step read nothing, and took the receipt's rows back.
    Withdrawn,
}

/// One step through a file: all of it, or what it had gained since the step before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub receipt: ReceiptId,
    /// The step ended after this many bytes of the unpacked content.
    pub until: u64,
    pub outcome: Outcome,
    /// The rows of these receipts were taken back.
    pub replaces: Vec<ReceiptId>,
}

/// A commit that read something, or in which a deadline fired.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub now: Micros,
    /// Deadlines up to this time fired.
    pub horizon: Micros,
    /// The readings come in the order of their rows' positions.
    pub readings: Vec<Reading>,
    /// This entry stands for commits of format 1, which recorded neither their files nor their times.
    pub is_approximate: bool,
}

impl Commit {
    pub fn new(now: Micros, horizon: Micros, readings: Vec<Reading>) -> Self {
        Self { now, horizon, readings, is_approximate: false }
    }
}

/// Takes the readings of lookups out of their commits, to be repeated ahead of all others. They get
/// the time of the last of them, so that `keep` drops none too early.
pub fn take_lookups(commits: &mut [Commit], is_lookup: impl Fn(&Reading) -> bool) -> Commit {
    let mut lookups = Commit::new(0, Micros::MIN, Vec::new());
    for commit in commits {
        let before = lookups.readings.len();
        lookups.readings.extend(commit.readings.extract_if(.., |reading| is_lookup(reading)));
        if lookups.readings.len() > before {
            lookups.now = commit.now + 1;
        }
    }
    lookups
}

/// Merges neighbouring commits where that changes no result. The topology must have no deadlines.
///
/// An epoch takes in right sides first. So a commit may merge with the one before it unless it
/// brings a right side that the earlier left rows did not see.
pub fn coalesce(commits: &[Commit], is_right: impl Fn(&Reading) -> bool) -> Vec<Commit> {
    /// Memory holds a few kilobytes for each reading of an epoch.
    const MOST_READINGS: usize = 2000;
    let mut epochs: Vec<Commit> = Vec::new();
    for commit in commits {
        let has_room = |epoch: &&mut Commit| epoch.readings.len() < MOST_READINGS;
        match epochs.last_mut().filter(has_room) {
            Some(epoch) if !commit.readings.iter().any(&is_right) => {
                epoch.now = commit.now;
                commit.readings.iter().for_each(|reading| append(&mut epoch.readings, reading));
            }
            _ => epochs.push(commit.clone()),
        }
    }
    epochs
}

/// Two steps through one file, with nothing in between, are one step.
fn append(readings: &mut Vec<Reading>, next: &Reading) {
    match readings.last_mut() {
        Some(last) if (last.receipt, last.outcome) == (next.receipt, next.outcome) => {
            last.until = next.until
        }
        _ => readings.push(next.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Receipts below 10 are of a lookup.
    fn commit(now: Micros, steps: &[(ReceiptId, u64)]) -> Commit {
        let reading = |&(receipt, until)| Reading {
            receipt,
            until,
            outcome: Outcome::Read,
            replaces: Vec::new(),
        };
        Commit::new(now, Micros::MIN, steps.iter().map(reading).collect())
    }

    #[test]
    fn commits_are_joined_until_a_right_side_comes() {
        let commits =
            [commit(1, &[(1, 5), (10, 5)]), commit(2, &[(10, 9), (11, 5)]), commit(3, &[(2, 5)])];
        let epochs = coalesce(&commits, |reading| reading.receipt < 10);
        assert_eq!(epochs, [commit(2, &[(1, 5), (10, 9), (11, 5)]), commit(3, &[(2, 5)])]);
    }

    #[test]
    fn lookups_are_taken_out_and_other_rows_keep_their_times() {
        let mut commits = [commit(10, &[(1, 5), (10, 5)]), commit(20, &[(2, 5)])];
        assert_eq!(take_lookups(&mut commits, |it| it.receipt < 10), commit(21, &[(1, 5), (2, 5)]));
        assert_eq!(commits, [commit(10, &[(10, 5)]), commit(20, &[])]);
    }
}
