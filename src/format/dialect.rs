//! What the top of a delimited file settles: its delimiter, its padding, its titles and its width.
//!
//! Receipts store these types by position, so their fields cannot change. A file that grows is read
//! with the layout in its receipt, so its later rows are read as its earlier ones were.

use serde::{Deserialize, Serialize};

/// How a file separates and pads its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Dialect {
    /// A delimiter of several bytes is recorded by its first. The source's settings give the rest.
    pub delimiter: u8,
    pub padding: Padding,
}

/// The spaces around a cell that are not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Padding {
    None,
    Before,
    Around,
}

/// Everything that is settled from the top of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TableLayout {
    pub dialect: Dialect,
    pub title_lines: u64,
    pub width: usize,
    /// A record may have this many delimiters after its last cell.
    pub trailing: usize,
}
