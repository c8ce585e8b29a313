//! A row that cannot be used, and why.

use crate::data::{Batch, Column, Failures, Text};

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct BadRow {
    pub position: u64,
    pub reason: String,
    pub raw: String,
}

impl BadRow {
    pub(super) fn new(position: u64, reason: String, raw: &[u8]) -> Self {
        Self { position, reason, raw: String::from_utf8_lossy(raw).into_owned() }
    }

    /// Gives the rows of `batch` that failed, in order, each with its first reason.
    pub fn all(batch: &Batch, failures: Failures) -> Vec<Self> {
        let is_read = |column: &&Column| batch.raw.is_none() && !matches!(column, Column::Null);
        let columns: Vec<Text> =
            batch.columns.iter().filter(is_read).map(|column| column.to_text(batch.rows)).collect();
        let bad_row = |(row, reason): (u32, String)| {
            let (row, position) = (row as usize, batch.origin(row as usize));
            match &batch.raw {
                Some(raw) => Self::new(position, reason, raw.get(row).unwrap_or_default()),
                None => Self { position, reason, raw: as_line(&columns, row) },
            }
        };
        failures.into_rows().into_iter().map(bad_row).collect()
    }
}

/// Writes a row as CSV, for when its own record is no longer at hand.
pub(super) fn as_line(columns: &[Text], row: usize) -> String {
    let cell = |column: &Text| match String::from_utf8_lossy(column.get(row).unwrap_or_default()) {
        cell if cell.contains([',', '"', '\r', '\n']) => {
            format!("\"{}\"", cell.replace('"', "\"\""))
        }
        cell => cell.into_owned(),
    };
    columns.iter().map(cell).collect::<Vec<_>>().join(",")
}
