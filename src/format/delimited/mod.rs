//! Delimited text.
//!
//! A quote is special only at the start of a cell, `""` inside quotes is one quote, and LF, CRLF and
//! CR end a record. Quoting is strict: a record with text after a closing quote is a bad row.

mod general;
mod head;
mod index;
mod reading;
mod records;
mod rules;
mod scan;
mod split;

use serde::{Deserialize, Serialize};

pub(super) use head::read_head;
pub(super) use records::Records;
pub(super) use rules::Rules;
pub(super) use split::Splitter;

use super::text::{Frame, View};

/// Finds the whole records, and whether any cell may be quoted.
pub(super) fn frame(view: View, rules: &Rules) -> (Frame, bool) {
    match rules.grammar.is_usual() {
        true => scan::frame(view, rules.layout.dialect),
        false => (general::frame(view, &rules.grammar), true),
    }
}

/// What is found out about how a file writes its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Dialect {
    /// The first byte of one that has several.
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

/// All that is settled from the top of a file. Receipts store it, so its fields cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub dialect: Dialect,
    title_lines: u64,
    pub width: usize,
    /// How many delimiters a record may have after its last cell.
    trailing: usize,
}
