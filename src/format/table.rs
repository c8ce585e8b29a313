//! The interface that each format's reader offers once a file is proven.
//!
//! A [`Table`] is one file's rows, whatever its format. Its pieces are independent, so workers can
//! read them at the same time.

use std::ops::Range;
use std::sync::Arc;

use super::{BadRow, Fault, Input};
use crate::data::{Bounds, Column, Specials, Text};

/// Gives the most rows for a batch, where their length in the file does not bound their memory.
pub(super) fn most_rows(columns: usize) -> usize {
    ((1 << 20) / columns.max(1)).clamp(1, 2560)
}

/// Most output has commas, so that is the one delimiter that is worth a search.
pub(super) fn lacks_comma(text: &[u8]) -> Specials {
    Specials::delimiter(b',').filter(|_| memchr::memchr(b',', text).is_none()).unwrap_or_default()
}

/// A surveyed file's rows, in pieces that can be read at the same time.
pub(super) trait Table: Send + Sync {
    fn pieces(&self) -> usize;

    /// Gives a piece's share of the file's stored size.
    fn piece_bytes(&self, piece: usize) -> u64;

    /// Gives the offsets of a piece in the text of a file that is one text.
    fn piece_text(&self, _piece: usize) -> Option<Range<u64>> {
        None
    }

    /// Gives the size of the content in memory. If it is not 0, the rows can be read without the
    /// file.
    fn kept_bytes(&self) -> usize {
        0
    }

    fn release(&mut self) {}

    /// Encodes, for a [`Proof`](super::Proof), what opening the file again would not tell.
    fn cuts(&self) -> Option<Vec<u8>> {
        None
    }

    /// `columns` are indexes into the header, each at most once.
    fn open(
        &self,
        piece: usize,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
    ) -> Result<Box<dyn RowStream>, Fault>;

    /// Opens the first piece in batches as small as the format allows, for a look at its first
    /// cells.
    fn open_top(
        &self,
        input: &Arc<dyn Input>,
        columns: &[usize],
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        (self.pieces() > 0).then(|| self.open(0, Some(input), columns)).transpose()
    }

    /// Does what [`Table::open`] does, but gives each marked column in the type that the header has
    /// for it.
    fn open_typed(
        &self,
        piece: usize,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
        _are_typed: &[bool],
    ) -> Result<Box<dyn RowStream>, Fault> {
        self.open(piece, input, columns)
    }

    /// Applies the limits that concern only the columns in use.
    fn check_limits(&self, _input: &Arc<dyn Input>, _columns: &[usize]) -> Result<(), Fault> {
        Ok(())
    }

    /// Counts a piece's rows, or gives `None` if only reading the piece would tell.
    fn piece_rows(&self, _piece: usize) -> Option<u64> {
        None
    }

    /// Gives a column's bounds from the file's statistics, in the type that [`Table::open_typed`]
    /// would give.
    fn bounds(&self, _piece: usize, _column: usize, _is_typed: bool) -> Option<Bounds> {
        None
    }

    /// Opens the rows that were read before the file grew.
    fn open_earlier(
        &self,
        _input: &Arc<dyn Input>,
        _columns: &[usize],
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        Ok(None)
    }

    /// Makes sure that some columns can be read, each with whether it is used as an untyped number.
    fn check(&self, _input: &Arc<dyn Input>, _columns: &[(usize, bool)]) -> Result<(), Fault> {
        Ok(())
    }

    /// Words the log's notes about the lines that are left out as titles or totals.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Counts the first lines that were skipped as a footer before the file grew.
    fn former_footer(&self) -> u64 {
        0
    }

    fn commas(&self) -> DecimalCommas {
        DecimalCommas::Unusual
    }

    /// Whether the format writes null and the empty string alike.
    fn empty_is_null(&self) -> bool {
        false
    }
}

/// How likely a file is to write numbers with a decimal comma.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalCommas {
    /// No cell holds a comma.
    Impossible,
    /// `1.234` has a decimal point unless another cell says otherwise.
    Unusual,
    Usual,
}

pub(super) trait RowStream: Send {
    fn next_rows(&mut self) -> Result<Option<RawRows>, Fault>;
}

/// Cells as they stand in the file: each column is text or [`Column::Null`], unless it was asked for
/// in its type.
#[derive(Default)]
pub(super) struct RawRows {
    pub columns: Vec<Column>,
    /// Each row starts on one of these lines.
    pub lines: Vec<u64>,
    pub raw: Option<Text>,
    /// The positions of the bad rows are still line numbers.
    pub bad: Vec<BadRow>,
    pub skipped_lines: u64,
    /// These lines repeat the header. They count among the skipped ones.
    pub headers: Vec<u64>,
    pub continued_lines: u64,
    /// An unquoted `\N` is null here, as MySQL, PostgreSQL and Hive write it.
    pub may_have_escaped_nulls: bool,
}

impl RawRows {
    /// Renumbers the lines for a part of a file that has `before` lines above it.
    pub fn shift_lines(&mut self, before: u64) {
        let bad = self.bad.iter_mut().map(|bad| &mut bad.position);
        self.lines.iter_mut().chain(&mut self.headers).chain(bad).for_each(|line| *line += before);
    }
}
