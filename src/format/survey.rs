//! The result of checking a file to its end: its header, its fingerprint and its pieces.
//!
//! No row of a file is used before the file has a survey, so a faulty file contributes no rows.

use std::ops::Range;

use super::table::Table;
use super::{Extent, Header, Relation, TextBoundaries};

/// A survey covers the new end of a file that grew, nothing of one that is the same, and all of any
/// other.
pub struct Survey {
    pub(super) header: Header,
    pub(super) extent: Extent,
    pub(super) relation: Relation,
    pub(super) ends: Option<TextBoundaries>,
    pub(super) first_line: u64,
    /// The header takes these lines, which follow the titles and count from the file's top.
    pub(super) header_at: Range<u64>,
    pub(super) table: Box<dyn Table>,
}

impl Survey {
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Leaves the keys of Hive folders out of the header. A plan that wants one still gets it.
    pub fn hide_partitions(&mut self) {
        self.header.hide_partitions();
    }

    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    pub fn relation(&self) -> Relation {
        self.relation
    }

    /// Says how a text file begins and ends. Other formats give `None`.
    pub fn ends(&self) -> Option<TextBoundaries> {
        self.ends
    }

    /// Whether the whole file, and not only its new end, has any line below its header.
    pub fn has_rows(&self) -> bool {
        self.extent.lines >= self.header_at.end.max(1)
    }

    /// Gives the line numbers that the survey covers, counted from 1.
    pub fn lines(&self) -> Range<u64> {
        self.first_line..self.extent.lines + 1
    }

    /// Counts those of [`Survey::lines`] that stand above the header.
    pub fn title_lines(&self) -> u64 {
        self.header_at.start.saturating_sub(self.first_line)
    }

    /// Counts those of [`Survey::lines`] that the header takes.
    pub fn header_lines(&self) -> u64 {
        self.header_at.end.saturating_sub(self.header_at.start.max(self.first_line))
    }

    /// A small file, or one that is costly to unpack, keeps its content so that it is read once.
    pub fn kept_bytes(&self) -> usize {
        self.table.kept_bytes()
    }

    /// Drops the kept content; the reader will need the file.
    pub fn release(&mut self) {
        self.table.release();
    }
}
