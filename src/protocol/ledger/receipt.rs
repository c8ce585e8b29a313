//! Defines the records that the ledger keeps for each file.
//!
//! States store these types by position, so their fields and variants must keep their order.

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::Micros;
use crate::format::{Extent, Partition};
use crate::protocol::{FileKey, ReceiptId, Stamp};

/// Counts a file's lines by what became of them. `filtered` and `rejected` are part of `rows`, and
/// the other counts add up to all lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineCounts {
    pub rows: u64,
    pub rejected: u64,
    /// The source's own `where` dropped these rows.
    pub filtered: u64,
    pub header: u64,
    /// These lines are titles above the header, are blank, or hold only delimiters.
    pub skipped: u64,
    /// These lines continue a row that began on an earlier line.
    pub continued: u64,
}

impl std::ops::AddAssign for LineCounts {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.rejected += other.rejected;
        self.filtered += other.filtered;
        self.header += other.header;
        self.skipped += other.skipped;
        self.continued += other.continued;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Disposition {
    #[default]
    Kept,
    Archived(OsString),
    Deleted,
    /// A later version's rows took the place of this file's rows.
    Replaced,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The file was first read under this name.
    pub key: FileKey,
    pub extent: Extent,
    pub line_counts: LineCounts,
    /// This commit was the last to add rows from the file.
    pub commit: u64,
    pub disposition: Disposition,
    /// The file's last [`PositionRange`] starts at this position.
    pub last_range: u64,
}

impl Receipt {
    /// Whether the whole file has been read, and had no row.
    pub fn is_blank(&self) -> bool {
        self.line_counts.rows == 0
            && self.line_counts.header + self.line_counts.skipped == self.extent.lines
    }
}

/// A path at which a receipt's content was last seen. Several may lead to one receipt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    pub receipt: ReceiptId,
    pub stamp: Stamp,
    /// Nothing reads this field, which keeps the layout of format 1.
    pub(super) unused: Option<u64>,
}

/// Files can repeat each other only within one source and one Hive partition.
pub struct Scope<'a> {
    pub source: &'a str,
    pub partitions: Vec<Partition>,
}

/// An input that `after` removed while it was unknown whether a writer had it open. Whatever such a
/// writer adds still reaches the file, so the file is kept and checked for a while.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SoftRemoval {
    /// Each source that read the file has one key.
    pub keys: Vec<FileKey>,
    /// The file is now at this path, relative to the topology's folder.
    pub path: OsString,
    /// Whether that path is in the archive, where the file stays for good.
    pub is_archived: bool,
    /// The file had this stamp when it was read.
    pub stamp: Stamp,
    pub since: Micros,
}

/// Lines of one file that have consecutive positions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PositionRange {
    pub receipt: ReceiptId,
    pub lines: Range<u64>,
}

impl PositionRange {
    pub(super) fn positions(&self, first: u64) -> Range<u64> {
        first..first + (self.lines.end - self.lines.start)
    }
}

/// What is known of one file of a source, whatever its name.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct InodeEntry {
    /// The file was last read under this receipt.
    pub receipt: ReceiptId,
    /// The file has been seen under each of these names.
    pub names: Vec<OsString>,
}

impl InodeEntry {
    /// Returns true if the name is new.
    pub fn add(&mut self, name: &OsString) -> bool {
        let is_new = !self.names.contains(name);
        self.names.extend(is_new.then(|| name.clone()));
        is_new
    }
}
