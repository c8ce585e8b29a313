//! What each format provides once a file is proven.

use std::sync::Arc;

use super::{BadRow, Fault, Input};
use crate::data::{Bounds, Column, Specials, Text};

/// The rows of a batch, where their length in the file does not bound their memory.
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

    /// Of the file as stored.
    fn piece_bytes(&self, piece: usize) -> u64;

    /// Not 0 if the rows can be read without the file.
    fn kept_bytes(&self) -> usize {
        0
    }

    fn release(&mut self) {}

    /// For a [`Proof`](super::Proof): what opening the file again would not tell.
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

    /// The first piece, in batches as small as the format allows, for a look at its first cells.
    fn open_top(
        &self,
        input: &Arc<dyn Input>,
        columns: &[usize],
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        (self.pieces() > 0).then(|| self.open(0, Some(input), columns)).transpose()
    }

    /// Like [`Table::open`], but each column that is marked comes in the type that the header gives it.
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

    /// `None` if only reading the piece would tell.
    fn piece_rows(&self, _piece: usize) -> Option<u64> {
        None
    }

    /// What the file's statistics say of a column, as [`Table::open_typed`] would give it.
    fn bounds(&self, _piece: usize, _column: usize, _is_typed: bool) -> Option<Bounds> {
        None
    }

    /// The rows before the new end of a file that grew.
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

    /// For the log: which lines are left out as titles or totals.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// How many of the first lines were skipped as a footer before the file grew.
    fn former_footer(&self) -> u64 {
        0
    }

    fn commas(&self) -> Commas {
        Commas::Unusual
    }

    /// Whether the format writes null and the empty string alike.
    fn empty_is_null(&self) -> bool {
        false
    }
}

/// How likely a file is to write numbers with a decimal comma.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Commas {
    /// No cell holds a comma.
    Impossible,
    /// `1.234` has a decimal point unless another cell says otherwise.
    Unusual,
    Usual,
}

pub(super) trait RowStream: Send {
    fn next_rows(&mut self) -> Result<Option<Rows>, Fault>;
}

/// Cells as they stand in the file: each column is text or [`Column::Null`], unless it was asked for
/// in its type.
#[derive(Default)]
pub(super) struct Rows {
    pub columns: Vec<Column>,
    /// Each row's first line.
    pub lines: Vec<u64>,
    pub raw: Option<Text>,
    /// Their positions are still lines.
    pub bad: Vec<BadRow>,
    pub skipped_lines: u64,
    /// The lines that repeat the header. They count among the skipped ones.
    pub headers: Vec<u64>,
    pub continued_lines: u64,
    /// An unquoted `\N` is null here, as MySQL, PostgreSQL and Hive write it.
    pub may_have_escaped_nulls: bool,
}
