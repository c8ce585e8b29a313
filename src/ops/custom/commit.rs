//! The rows of one commit, as a sink's callback reads them. They are loaded a batch at a time, so a
//! commit need not fit in memory.

use std::sync::Arc;

use super::row::Rows;
use super::{CodeError, Row};
use crate::data::Batch;

type NextBatch<'a> = &'a mut dyn FnMut() -> Result<Option<Batch>, CodeError>;

/// The rows that one commit gave to one sink, in no set order.
///
/// In `watch` they are durable before the callback sees them. Commits come one at a time, in order,
/// and none is left out unless it has no rows. If the process dies before it has noted that the
/// callback returned `Ok`, the next start delivers that one commit again, with the same
/// [`id`](Self::id) and the same rows. So a callback that stores the id together with the rows, and
/// skips an id that it has, takes each row exactly once.
pub struct Commit<'a> {
    id: u64,
    series: String,
    names: Arc<[String]>,
    batches: NextBatch<'a>,
    rows: Rows,
    next: usize,
}

impl<'a> Commit<'a> {
    pub(crate) fn new(id: u64, series: String, names: &[String], batches: NextBatch<'a>) -> Self {
        let names: Arc<[String]> = names.into();
        Self { id, series, rows: Rows::new(&names, &[], 0), names, batches, next: 0 }
    }

    /// The id grows from one commit of a [`series`](Self::series) to the next, with gaps. `run` has
    /// only commit 1.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Names the state that the commit belongs to. It stays across restarts. Each `run`, rebuild or
    /// fresh state starts another series, which delivers all rows anew.
    pub fn series(&self) -> &str {
        &self.series
    }

    /// The names of the rows' columns, in order.
    pub fn columns(&self) -> &[String] {
        &self.names
    }

    /// Loads the rows for the Python module, in the place of [`Self::next_row`].
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn to_arrow(
        &mut self,
    ) -> Result<(arrow_schema::SchemaRef, Vec<arrow_array::RecordBatch>), CodeError> {
        let batches =
            std::iter::from_fn(|| (self.batches)().transpose()).collect::<Result<_, _>>()?;
        Ok(crate::data::arrow::to_arrow(&self.names, batches)?)
    }

    /// Returns `None` after the last row. Rows are read from disk as they are asked for.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, CodeError> {
        while self.next == self.rows.len {
            let Some(batch) = (self.batches)()? else { return Ok(None) };
            (self.rows, self.next) = (Rows::new(&self.names, &batch.columns, batch.rows), 0);
        }
        self.next += 1;
        Ok(Some(self.rows.row(self.next - 1)))
    }
}
