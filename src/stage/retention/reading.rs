//! What one mapper does for a source with `corrections`. It retains the batches that it parses, and
//! between them it works off withdrawals and the replacements that it has completed.

use std::sync::Arc;

use super::replacement::Replacement;
use super::rows::RetainedRows;
use super::shared::Staged;
use crate::data::{Batch, Slot};
use crate::error::Result;
use crate::stage::InputSplit;
use crate::storage::locked;

#[derive(Default)]
pub struct Retainer {
    replacement: Option<Box<Replacement>>,
}

impl Retainer {
    /// Gives a parsed batch the positions of a table, and retains it. Returns the batch, unless it
    /// has to wait for the rest of a new version. The split's first line has the position `first`.
    pub fn take(
        &mut self,
        rows: &RetainedRows,
        (split, first): (&InputSplit, u64),
        mut batch: Batch,
    ) -> Result<Option<Batch>> {
        let Some(&first_line) = batch.positions[0].first() else { return Ok(None) };
        let lines = batch.positions[0].clone();
        batch.positions = match split.follows_slot {
            None => {
                let words = lines.iter().map(|&line| Slot::at(line).position(line)[1]).collect();
                vec![lines, Arc::new(words)]
            }
            Some(last) => {
                let word = |&line: &u64| last.advanced(line - first + 1).position(line)[1];
                vec![
                    Arc::new(vec![last.anchor; batch.rows]),
                    Arc::new(lines.iter().map(word).collect()),
                ]
            }
        };
        if !split.is_replacement {
            return rows.retain((split.rank, first_line), &batch).map(|()| Some(batch));
        }
        let staged = Staged::new(rows, first_line, batch)?;
        locked(&rows.source().staged).entry(split.rank).or_default().push(staged);
        Ok(None)
    }

    /// Every piece of this split has been parsed.
    pub fn complete(&mut self, rows: &RetainedRows, split: &InputSplit) -> Result<()> {
        if split.is_replacement {
            let staged = locked(&rows.source().staged).remove(&split.rank).unwrap_or_default();
            self.replacement = Some(Box::new(Replacement::new(rows, split.rank, staged)?));
        }
        Ok(())
    }

    /// Gives the next batch of changes, which may be empty, or `None` if there is none for now.
    pub fn next_changes(&mut self, rows: &RetainedRows) -> Result<Option<Batch>> {
        if let Some(replacement) = &mut self.replacement {
            match replacement.next_changes(rows)? {
                None => self.replacement = None,
                changes => return Ok(changes),
            }
        }
        rows.next_withdrawn()
    }
}
