//! A row that holds the value, as it was found and before it is followed.

use super::report::{Cells, Step};
use super::retained::Place;
use crate::data::Batch;

pub struct FoundRow {
    /// The row came from the source that has this node.
    pub source: Option<usize>,
    pub place: Place,
    /// The row was first read from the line at this position, unless it has not been read.
    pub origin: Option<u64>,
    /// These columns hold the value.
    pub columns: Vec<String>,
    pub cells: Cells,
}

/// A row of a source.
pub struct InputRow {
    pub found: FoundRow,
    /// What the source did with the row.
    pub step: Step,
    /// The source has made this of the row, unless it did not get as far as its `where`.
    pub row: Option<Batch>,
}
