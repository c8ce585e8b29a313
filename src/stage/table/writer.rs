//! Takes one worker's changes to a stored table. A row that the sink could not write is rejected here,
//! once, so that writing a stored row again can never fail.

use std::sync::{Arc, Mutex};

use twox_hash::XxHash3_128;

use super::rows;
use super::spool::{Chunk, Chunker, Spool};
use crate::data::{Batch, Change, Column, Failures};
use crate::error::{Error, Result};
use crate::ops::operator::Rejected;
use crate::ops::shared::batching::Oversized;
use crate::ops::stateless::{changelog, partition};
use crate::plan::{OutputMode, SinkPlan, StoredPlan};
use crate::protocol::pattern::is_skipped;
use crate::storage::locked;

/// The key of a chunk of inserted rows is their partition. A retracted row has only its position.
#[derive(Default)]
pub struct Changes {
    /// The inserted rows take the place of all stored ones.
    pub is_whole: bool,
    pub inserted: Vec<Chunk<String>>,
    pub retracted: Vec<Chunk<String>>,
}

/// One table's changes in one epoch.
pub struct TableChanges {
    pub spool: Arc<Spool>,
    /// An aggregate repeats its whole table, which takes the place of the stored one.
    is_snapshot: bool,
    commit: u64,
    changes: Mutex<Changes>,
}

impl TableChanges {
    pub fn new(spool: Arc<Spool>, commit: u64, is_snapshot: bool) -> Arc<Self> {
        let changes = Mutex::new(Changes { is_whole: is_snapshot, ..Changes::default() });
        Arc::new(Self { spool, is_snapshot, commit, changes })
    }

    /// Every writer must have been flushed.
    pub fn take(&self) -> Changes {
        std::mem::take(&mut locked(&self.changes))
    }
}

pub struct TableWriter {
    table: Arc<TableChanges>,
    inserted: Chunker<String>,
    retracted: Chunker<String>,
}

impl TableWriter {
    pub fn new(table: &Arc<TableChanges>, plan: &StoredPlan) -> Self {
        let inserted = Chunker::new(&table.spool, plan.layout.head);
        let retracted = Chunker::new(&table.spool, plan.layout.head.without_identity());
        Self { table: table.clone(), inserted, retracted }
    }

    pub fn push<E: From<Oversized> + From<Error>>(
        &mut self,
        sink: &SinkPlan,
        input: &Batch,
        rejected: &mut Vec<Rejected>,
    ) -> Result<(), E> {
        let plan = sink.stored();
        assert_eq!(input.positions.len(), plan.layout.head.position_words);
        if (input.change == Change::Snapshot) != self.table.is_snapshot {
            return Ok(());
        }
        if input.change == Change::Retract {
            let pack =
                |out: &mut Vec<u8>, row: usize| rows::pack_bytes(out, input.position(row), &[]);
            return Ok(self.retracted.add(String::new(), 0..input.rows, pack)?);
        }
        let (batch, partitions) = screen(sink, input, self.table.commit, rejected)?;
        // A row may keep its identity at another position, and a later row may get the one that it left.
        let identify = |position: &[u8]| {
            // The commit is no seed, since XXH3 only adds a seed to a short input, and the two could cancel.
            let hash =
                || XxHash3_128::oneshot(&[&self.table.commit.to_le_bytes(), position].concat());
            plan.layout.head.has_identity.then(hash)
        };
        for (partition, rows) in partitions {
            let pack = |out: &mut Vec<u8>, row| rows::pack(out, (&batch, row as usize), identify);
            self.inserted.add(partition, rows, pack)?;
        }
        Ok(())
    }

    pub fn flush(self) -> Result<()> {
        let (inserted, retracted) = (self.inserted.finish()?, self.retracted.finish()?);
        let mut changes = locked(&self.table.changes);
        changes.inserted.extend(inserted);
        changes.retracted.extend(retracted);
        Ok(())
    }
}

/// Each partition's path, with its rows.
type Partitions = Vec<(String, Vec<u32>)>;

/// Gives the columns to store, and the rows of each partition. The rows that the sink could not write
/// are rejected.
pub fn screen(
    sink: &SinkPlan,
    input: &Batch,
    commit: u64,
    rejected: &mut Vec<Rejected>,
) -> Result<(Batch, Partitions), Oversized> {
    let (plan, mut input) = (sink.stored(), input.clone());
    if sink.output_mode == OutputMode::RowChanges {
        input = changelog::stamped(input, commit, false);
        input.columns.push(Column::Null);
    }
    let mut batch = plan.screen.apply(&input, rejected)?;
    let mut values = batch.columns.split_off(plan.indexes.len());
    values.truncate(sink.partitions.len());
    if values.is_empty() {
        let all = (0..batch.rows as u32).collect();
        return Ok((batch, vec![(String::new(), all)]));
    }
    let mut failures = Failures::default();
    let partitions =
        partition::split(&sink.partitions, &values, batch.rows, is_skipped, &mut failures);
    rejected.extend((!failures.is_empty()).then(|| Rejected(batch.clone(), failures)));
    Ok((batch, partitions))
}
