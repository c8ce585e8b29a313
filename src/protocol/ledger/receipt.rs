//! What the ledger keeps of a file.

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::Micros;
use crate::format::{Extent, Partition};
use crate::protocol::{FileKey, ReceiptId, Stamp};

/// What became of a file's lines. But for `filtered` and `rejected`, which count among `rows`, these
/// add up to all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineCounts {
    pub rows: u64,
    pub rejected: u64,
    /// By the source's own `where`.
    pub filtered: u64,
    pub header: u64,
    /// Titles above the header, and lines that are blank or hold only delimiters.
    pub skipped: u64,
    /// The second and later lines of rows that have several.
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
    /// A later version's rows took the place of its own.
    Replaced,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// Where it was first read.
    pub key: FileKey,
    pub extent: Extent,
    pub line_counts: LineCounts,
    /// The last commit that added rows from it.
    pub commit: u64,
    pub disposition: Disposition,
    /// Where the last stretch of its lines starts.
    pub last_range: u64,
}

impl Receipt {
    /// Whether all of its content has been read, and held no row.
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
    /// The file lies here now, seen from the topology's folder.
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
    /// The latest.
    pub receipt: ReceiptId,
    /// Each that it was seen under.
    pub names: Vec<OsString>,
}

impl InodeEntry {
    /// True if the name is new.
    pub fn add(&mut self, name: &OsString) -> bool {
        let is_new = !self.names.contains(name);
        self.names.extend(is_new.then(|| name.clone()));
        is_new
    }
}
