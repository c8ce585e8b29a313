//! What all text formats share: decompression, decoding, growth and cutting into pieces.

mod closing;
mod content;
mod lanes;
mod pieces;
mod resume;
mod survey;
mod syntax;
mod window;

pub(super) use content::top;
pub use lanes::Lanes;
pub(super) use pieces::Pieces;
pub(super) use survey::{read_header, survey};
pub(super) use syntax::Parser;
pub(super) use window::{View, Window, batch_block, view_lengths};

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The whole records at the front of a view.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frame {
    pub bytes: usize,
    pub lines: u64,
    /// Whether what follows them ends inside quotes.
    pub in_quotes: bool,
}

/// LF, CRLF and CR each end a line.
pub(super) fn line_ends(text: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}

/// Counts a last line that has no line end.
pub(super) fn line_count(text: &[u8]) -> u64 {
    line_ends(text) + u64::from(text.last().is_some_and(|byte| !b"\r\n".contains(byte)))
}

/// The length of the first line with its line end, if it has one.
pub(super) fn first_line(text: &[u8]) -> Option<usize> {
    let at = memchr::memchr2(b'\n', b'\r', text)?;
    Some(at + 1 + usize::from(text[at..].starts_with(b"\r\n")))
}
