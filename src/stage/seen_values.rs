//! Collects the values that a source's files have in the column `per` of its `expect`.
//!
//! Both the number of values and their length are bounded, so a column that was chosen by mistake is
//! refused within its first batches.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::data::Column;
use crate::error::{Error, Result};
use crate::protocol::deliveries::MOST_VALUES;

/// A longer value is known by its start.
const VALUE_BYTES: usize = 200;

/// Maps each value to the latest file that had it, which is named by any number that grows with time.
#[derive(Default, Serialize, Deserialize)]
pub struct SeenValues(HashMap<Vec<u8>, u64>);

impl SeenValues {
    /// Spaces around a value are ignored, and a blank cell has no value.
    pub fn add(&mut self, source: &str, (column, rows): (&Column, usize), file: u64) -> Result<()> {
        let (cells, mut previous) = (column.to_text(rows), &[][..]);
        for cell in cells.iter().flatten() {
            if std::mem::replace(&mut previous, cell) == cell {
                continue;
            }
            let value = cell.trim_ascii();
            let value = &value[..value.len().min(VALUE_BYTES)];
            match self.0.get_mut(value) {
                Some(latest) => *latest = file.max(*latest),
                None if value.is_empty() => {}
                None => _ = self.0.insert(value.to_vec(), file),
            }
        }
        Self::require_room(source, self.0.len())
    }

    pub fn require_room(source: &str, values: usize) -> Result<()> {
        if values <= MOST_VALUES {
            return Ok(());
        }
        let reason = format!(
            "`per` of `expect` has more than {MOST_VALUES} values; name a column that says who \
             sends the files, such as a store, or leave `per` out"
        );
        Err(Error::Limit { node: format!("source.{source}"), reason })
    }

    pub fn into_values(self) -> impl Iterator<Item = (String, u64)> {
        self.0.into_iter().map(|(value, file)| (String::from_utf8_lossy(&value).into(), file))
    }
}
