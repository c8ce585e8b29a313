//! What the text formats have in common: line ends, and the interface of a record parser.
//!
//! To frame a text is to find the whole records at its front. A record that the text cuts off is
//! never parsed, and is left for a longer view.

use super::table::RawRows;
use super::window::View;
use crate::data::Block;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The whole records at the front of a view.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frame {
    pub bytes: usize,
    pub lines: u64,
    /// Whether the text after those records ends inside quotes.
    pub in_quotes: bool,
}

/// Counts line ends, which are LF, CRLF and CR.
pub(super) fn line_ends(text: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}

/// Counts lines, including a last one that has no line end.
pub(super) fn line_count(text: &[u8]) -> u64 {
    line_ends(text) + u64::from(text.last().is_some_and(|byte| !b"\r\n".contains(byte)))
}

/// Gives the length of the first line with its line end, if it has one.
pub(super) fn first_line(text: &[u8]) -> Option<usize> {
    let at = memchr::memchr2(b'\n', b'\r', text)?;
    Some(at + 1 + usize::from(text[at..].starts_with(b"\r\n")))
}

pub(super) trait Parser: Send {
    /// Reads whole records at the front of `view`, the first of which is on `line`.
    /// A `block` starts with the same text, and saves a copy of it.
    fn parse(&mut self, view: View, block: Option<&Block>, line: u64) -> (Frame, RawRows);
}
