//! Traces rejected rows to their file and line, and writes them to the rejects' sink or to the log.
//! The rows are also counted by cause, for the job's summary.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::data::{Batch, Change, Column, Failures};
use crate::error::Result;
use crate::format::BadRow;
use crate::ops::operator::Rejected;
use crate::ops::shared::batching;
use crate::protocol::ledger::{Origins, ReceiptId};
use crate::protocol::outputs::Author;
use crate::storage::locked;
use crate::storage::sinks::{Output, PendingOutput, Sink, WriteMode, rejects_layout};

/// Reasons quote cells, so without a limit there could be as many causes as rows.
const MAX_CAUSES: usize = 256;

/// Rows that were rejected for one reason.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RejectCause {
    pub node: String,
    pub reason: String,
    pub rows: u64,
    /// The file and the line are those of one of the rows.
    pub file: String,
    pub line: u64,
}

#[derive(Default)]
pub struct Rejects {
    pub output: Option<PendingOutput>,
    origins: Origins,
    causes: Mutex<BTreeMap<(String, String), RejectCause>>,
    /// Rows of these receipts were rejected.
    receipts: Mutex<BTreeSet<ReceiptId>>,
    /// In a cluster, only the first process knows the files and lines.
    forward: Option<RejectHandler>,
}

/// The function is given a node's title, and the rows that the node rejected.
type RejectHandler = Box<dyn Fn(&str, Vec<BadRow>) + Send + Sync>;

impl Rejects {
    /// Without a sink, rejected rows are logged.
    pub fn new(sink: Option<&Arc<dyn Sink>>, author: Author, origins: Origins) -> Result<Self> {
        let (fields, options) = &rejects_layout();
        let output = Output { author, fields, options, mode: WriteMode::Append, is_owned: false };
        let output = sink.map(|sink| PendingOutput::start(sink, output)).transpose()?;
        Ok(Self { output, origins, ..Self::default() })
    }

    pub fn forwarding(forward: RejectHandler) -> Self {
        Self { forward: Some(forward), ..Self::default() }
    }

    /// Returns how many rows were rejected. Retractions and snapshots are skipped, since their rows
    /// were rejected when first inserted.
    pub fn add_failed(&self, node: &str, Rejected(batch, failures): Rejected) -> Result<u64> {
        if batch.change != Change::Insert || failures.is_empty() {
            return Ok(0);
        }
        // Rows that stem from one record each repeat its text, so they are written a batch at a
        // time.
        let raw = batch.raw.clone().map(Column::Text);
        let sizes = batching::row_bytes(batch.rows, batch.columns.iter().chain(&raw));
        let failed = failures.into_rows();
        let mut rest = &failed[..];
        while !rest.is_empty() {
            let some;
            (some, rest) =
                rest.split_at(batching::leading(rest.iter().map(|(row, _)| sizes[*row as usize])));
            let (mut rows, mut failures) = (Vec::new(), Failures::default());
            for (row, reason) in some {
                failures.push(rows.len(), reason.clone());
                rows.push(*row);
            }
            self.add(node, BadRow::all(&batch.take(&rows), failures))?;
        }
        Ok(failed.len() as u64)
    }

    pub fn add(&self, node: &str, rows: Vec<BadRow>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if let Some(forward) = &self.forward {
            forward(node, rows);
            return Ok(());
        }
        let locate = |row: &BadRow| Ok(self.origins.locate(row.position)?.unwrap_or_default());
        let places: Vec<_> = rows.iter().map(locate).collect::<Result<_>>()?;
        let mut causes = locked(&self.causes);
        for (row, (file, line)) in rows.iter().zip(&places) {
            let key = (node.to_owned(), row.reason.clone());
            if causes.len() < MAX_CAUSES || causes.contains_key(&key) {
                let first = |(node, reason): &(String, String)| RejectCause {
                    node: node.clone(),
                    reason: reason.clone(),
                    rows: 0,
                    file: file.to_string(),
                    line: *line,
                };
                causes.entry(key).or_insert_with_key(first).rows += 1;
            }
            if self.output.is_none() {
                tracing::warn!("rejected {file}, line {line}: {}", row.reason);
            }
        }
        drop(causes);
        for row in &rows {
            locked(&self.receipts).extend(self.origins.receipt_at(row.position)?);
        }
        self.write(node, &rows, &places)
    }

    /// Writes a line about a whole file. The line is no rejected row, so its `line` is 0.
    pub fn note(&self, node: &str, file: &str, reason: String) -> Result<()> {
        self.write(
            node,
            &[BadRow { position: 0, reason, raw: Default::default() }],
            &[(file.into(), 0)],
        )
    }

    pub fn receipts(&self) -> BTreeSet<ReceiptId> {
        locked(&self.receipts).clone()
    }

    fn write(&self, node: &str, rows: &[BadRow], places: &[(Arc<str>, u64)]) -> Result<()> {
        let Some(output) = &self.output else { return Ok(()) };
        let columns = vec![
            Column::Text(places.iter().map(|(file, _)| Some(file.as_bytes())).collect()),
            places.iter().map(|(_, line)| Some(*line as i64)).collect(),
            Column::Text(rows.iter().map(|row| Some(&row.reason)).collect()),
            Column::Text(rows.iter().map(|row| Some(&row.raw)).collect()),
            Column::Text(rows.iter().map(|_| Some(node)).collect()),
        ];
        let mut writer = output.writer(0);
        writer.write("", &Batch { rows: rows.len(), columns, ..Batch::default() })?;
        writer.flush()
    }

    /// The most common cause comes first.
    pub fn causes(&self) -> Vec<RejectCause> {
        let mut causes: Vec<_> = locked(&self.causes).values().cloned().collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.rows));
        causes
    }
}
