//! Delimited text.
//!
//! The grammar is csv-core's: a quote is special only at the start of a cell, `""` inside quotes is
//! one quote, text after the closing quote belongs to the cell, and LF, CRLF and CR end a record.

mod head;
mod index;
mod reading;
mod scan;
mod split;

use serde::{Deserialize, Serialize};

pub(super) use head::read_head;
pub(super) use scan::frame;
pub(super) use split::Splitter;

/// What it takes to find the cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Dialect {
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

/// All that is settled from the top of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub dialect: Dialect,
    title_lines: u64,
    width: usize,
    /// How many delimiters a record may have after its last cell.
    trailing: usize,
}
