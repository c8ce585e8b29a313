//! Reads delimited text, such as CSV.
//!
//! A quote is special only at the start of a cell, `""` inside quotes is one quote, and LF, CRLF
//! and CR end a record. Quoting is strict: a record with text after a closing quote is a bad row.

mod general;
mod head;
mod index;
mod later_header;
mod records;
mod rules;
mod scan;
mod split;
mod trial;
mod unquote;

pub(super) use head::read_head;
pub(super) use records::Records;
pub(super) use rules::Rules;
pub(super) use split::Splitter;

pub(super) use self::head::declared_delimiter;
use super::framing::Frame;
use super::window::View;

/// Finds the whole records, and whether any cell may be quoted.
pub(super) fn frame(view: View, rules: &Rules) -> (Frame, bool) {
    match rules.grammar.is_usual() {
        true => scan::frame(view, rules.layout.dialect),
        false => (general::frame(view, &rules.grammar), true),
    }
}
