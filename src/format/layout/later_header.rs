//! Recognises a header among a table's rows, as where exports were joined end to end.
//!
//! An exact repeat is harmless and is skipped. Below any other header the cells would be read into
//! the wrong columns, so the file is refused, however far down that header stands.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::row::{CellKind, Row};
use crate::format::ambiguity::Line;
use crate::format::{Ambiguity, ReadOptions};

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::format) struct HeaderCheck {
    header: Row,
    names: HashSet<String>,
    /// Whether each of the first rows has a number or a date, so that a row of words stands out.
    rows_have_values: bool,
    /// Whether `skip` or `footer` says where the table is, so that a second one is no ambiguity.
    is_stated: bool,
}

impl HeaderCheck {
    pub fn new(header: &Row, first_rows: &[Row], options: &ReadOptions) -> Self {
        let mut rows = first_rows.iter().filter(|row| !row.repeats(header));
        Self {
            header: header.clone(),
            names: header.names().collect(),
            rows_have_values: !first_rows.is_empty() && rows.all(Row::has_values),
            is_stated: options.skip.is_some() || options.footer.is_some_and(|lines| lines > 0),
        }
    }

    pub fn header(&self) -> &Row {
        &self.header
    }

    /// Says whether `row` repeats the header, and fails if it is another header.
    pub fn is_repeat(&self, row: &Row) -> Result<bool, Ambiguity> {
        if row.repeats(&self.header) {
            return Ok(true);
        }
        let names: HashSet<String> = row.names().collect();
        if names.len() > 1 && names == self.names && row.filled() == self.header.filled() {
            return Err(Ambiguity::Reordered(Line::from(&self.header), row.into()));
        }
        let shared = names.intersection(&self.names).count();
        let adds_or_drops = shared > 1 && shared == row.filled().min(self.names.len());
        let renames = self.rows_have_values && 2 * shared >= row.filled().max(self.names.len());
        let is_words = || row.cells().all(|(_, cell)| !CellKind::of(cell).is_value());
        if !self.is_stated && names.len() > 1 && (adds_or_drops || renames) && is_words() {
            return Err(Ambiguity::TwoTables(Line::from(&self.header), row.into()));
        }
        Ok(false)
    }
}
