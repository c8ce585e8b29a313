//! Turns a changing table into rows that say what changed: `_commit` and `_deleted` are added.

use foldhash::HashSet;

use crate::data::{Batch, Change, Column};

#[derive(Default)]
pub struct Changelog {
    /// Retracted rows wait here until the inserts that follow show which of them were only updated.
    retracted: Vec<Batch>,
}

impl Changelog {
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
                self.retracted.iter_mut().for_each(|old| *old = without_successors(old, &batch));
                self.retracted.retain(|old| old.rows > 0);
                let deleted =
                    if is_last { std::mem::take(&mut self.retracted) } else { Vec::new() };
                let deleted = deleted.into_iter().map(|rows| stamped(rows, commit, true));
                deleted.chain([stamped(batch, commit, false)]).collect()
            }
        }
    }
}

fn without_successors(old: &Batch, new: &Batch) -> Batch {
    let position = |batch: &Batch, row: usize| -> Vec<u64> {
        batch.positions.iter().map(|words| words[row]).collect()
    };
    let successors: HashSet<Vec<u64>> = (0..new.rows).map(|row| position(new, row)).collect();
    let is_gone = |&row: &u32| !successors.contains(&position(old, row as usize));
    old.take(&(0..old.rows as u32).filter(is_gone).collect::<Vec<_>>())
}

fn stamped(mut batch: Batch, commit: u64, deleted: bool) -> Batch {
    batch.columns.push(std::iter::repeat_n(Some(commit as i64), batch.rows).collect::<Column>());
    batch.columns.push(std::iter::repeat_n(Some(deleted), batch.rows).collect::<Column>());
    batch.change = Change::Insert;
    batch
}
