//! The receipts of a job's files, as `status --files` prints them. They come from one commit, so they
//! account for every line that it has read.

use std::time::SystemTime;

use serde::Serialize;

use super::committed::{committed, time_text, well_formed};
use crate::error::Result;
use crate::job::{Settings, Topology};
use crate::protocol::ReceiptId;
use crate::protocol::ledger::{Disposition, Ledger, Receipt};
use crate::protocol::manifest::Manifest;

/// Gives a receipt for each version of each file that has been read, earliest first.
pub fn receipts(topology: &Topology, settings: &Settings) -> Result<Vec<FileReceipt>> {
    let (manifest, files) = committed(&well_formed(topology, settings)?)?;
    let describe = |(id, receipt)| FileReceipt::of(&files.ledger, id, &receipt, &manifest);
    files.ledger.receipts().map(|entry| describe(entry?)).collect()
}

/// Accounts for every line of a file: `lines` is `header + rows + continued + skipped`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileReceipt {
    pub source: String,
    pub file: String,
    pub bytes: u64,
    pub lines: u64,
    pub header: u64,
    /// The count includes rejected and filtered rows.
    pub rows: u64,
    pub rejected: u64,
    pub filtered: u64,
    /// The second and later lines of rows that have several.
    pub continued: u64,
    /// Titles, and lines that are blank or hold only delimiters.
    pub skipped: u64,
    /// Some node has rejected a row of the file. `rejected` counts only those of its source.
    pub has_rejects: bool,
    /// The last commit that read from it.
    pub commit: u64,
    /// When it was last read from, in UTC. A rebuild keeps the time. A file that was ignored has none,
    /// and nor has one that a version of joinflow without this field has read.
    pub read_at: Option<String>,
    /// Each version of a file has a receipt, and they count from 1.
    pub version: u64,
    /// This commit replaced or withdrew the version, whose counts are then a record of the past.
    pub taken_back_in: Option<u64>,
    /// `read`, `replaced`, `withdrawn`, `archived` or `deleted`.
    pub state: &'static str,
    /// The file's name in the archive.
    pub archived_as: Option<String>,
}

impl FileReceipt {
    /// A receipt's time is cut to the millisecond, so the rest of that millisecond counts too.
    pub(super) fn is_since(&self, since: SystemTime) -> bool {
        let read_at = self.read_at.as_ref().and_then(|at| at.parse::<jiff::Timestamp>().ok());
        let times = read_at.zip(jiff::Timestamp::try_from(since).ok());
        times.is_some_and(|(at, since)| at.as_millisecond() >= since.as_millisecond())
    }

    pub(crate) fn of(
        ledger: &Ledger,
        id: ReceiptId,
        Receipt { key, extent, line_counts, commit, disposition, .. }: &Receipt,
        manifest: &Manifest,
    ) -> Result<Self> {
        let (version, record) = (ledger.version(id)?, ledger.read_record(id)?);
        let (state, archived_as) = match disposition {
            Disposition::Kept => ("read", None),
            Disposition::Replaced => ("replaced", None),
            Disposition::Deleted => ("deleted", None),
            Disposition::Archived(name) => ("archived", Some(name.to_string_lossy().into())),
        };
        Ok(Self {
            source: key.source.clone(),
            file: key.name.to_string_lossy().into(),
            bytes: extent.bytes,
            lines: line_counts.header
                + line_counts.rows
                + line_counts.continued
                + line_counts.skipped,
            header: line_counts.header,
            rows: line_counts.rows,
            rejected: line_counts.rejected,
            filtered: line_counts.filtered,
            continued: line_counts.continued,
            skipped: line_counts.skipped,
            has_rejects: record.has_rejects || line_counts.rejected > 0,
            commit: *commit,
            read_at: record.at.map(|at| time_text(manifest, at)),
            version: version.number,
            taken_back_in: version.taken_back_in,
            state: if version.withdrawal.is_some() { "withdrawn" } else { state },
            archived_as,
        })
    }
}
