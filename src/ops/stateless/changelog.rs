//! Turns an aggregate's changes into rows that say what changed: `_commit` and `_deleted` are added. A
//! group that is updated gets one row, which replaces the earlier one with its key.

use foldhash::HashMap;

use crate::data::{Batch, Change, Column};
use crate::ops::shared::cells;

#[derive(Default)]
pub struct Changelog {
    /// Retracted rows wait here until the inserts that follow show which of them were only updated.
    retracted: Vec<Batch>,
    /// An update is left out if it changes none of these columns.
    compared: Option<Vec<usize>>,
}

impl Changelog {
    pub fn new(compared: Option<Vec<usize>>) -> Self {
        Self { retracted: Vec::new(), compared }
    }

    /// A sink's first commit on an existing table has every row of it, in place of the changes.
    pub fn whole_table(batch: &Batch, commit: u64) -> Vec<Batch> {
        Vec::from_iter(
            (batch.change == Change::Snapshot).then(|| stamped(batch.clone(), commit, false)),
        )
    }

    /// A large batch may come in pieces, and `is_last` marks the last of them.
    pub fn push(&mut self, batch: Batch, is_last: bool, commit: u64) -> Vec<Batch> {
        match batch.change {
            Change::Snapshot => Vec::new(),
            Change::Retract => {
                self.retracted.push(batch);
                Vec::new()
            }
            Change::Insert => {
                let batch = if self.retracted.is_empty() { batch } else { self.pair_up(batch) };
                let deleted =
                    if is_last { std::mem::take(&mut self.retracted) } else { Vec::new() };
                let deleted = deleted.into_iter().map(|rows| stamped(rows, commit, true));
                deleted.chain([stamped(batch, commit, false)]).collect()
            }
        }
    }

    /// Forgets the retracted rows that have a successor in `new`, and gives the new rows that are changes.
    fn pair_up(&mut self, new: Batch) -> Batch {
        let successors: HashMap<_, _> =
            (0..new.rows).map(|row| (position(&new, row), row)).collect();
        let mut is_unchanged = vec![false; new.rows];
        for old in &mut self.retracted {
            let mut gone = Vec::new();
            for row in 0..old.rows {
                match (successors.get(&position(old, row)), &self.compared) {
                    (None, _) => gone.push(row as u32),
                    (Some(&next), Some(columns)) => {
                        is_unchanged[next] =
                            packed(old, row, columns) == packed(&new, next, columns)
                    }
                    (Some(_), None) => {}
                }
            }
            *old = old.take(&gone);
        }
        self.retracted.retain(|old| old.rows > 0);
        if !is_unchanged.contains(&true) {
            return new;
        }
        new.take(&Vec::from_iter((0..new.rows as u32).filter(|&row| !is_unchanged[row as usize])))
    }
}

pub fn position(batch: &Batch, row: usize) -> Vec<u64> {
    batch.position(row).collect()
}

fn packed(batch: &Batch, row: usize, columns: &[usize]) -> Vec<u8> {
    let mut bytes = Vec::new();
    columns.iter().for_each(|&column| cells::pack(&mut bytes, &batch.columns[column], row));
    bytes
}

/// Adds `_commit` and `_deleted`.
pub fn stamped(mut batch: Batch, commit: u64, deleted: bool) -> Batch {
    batch.columns.push(std::iter::repeat_n(Some(commit as i64), batch.rows).collect::<Column>());
    batch.columns.push(std::iter::repeat_n(Some(deleted), batch.rows).collect::<Column>());
    batch.change = Change::Insert;
    batch
}
