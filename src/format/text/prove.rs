//! One step of a text's survey, which frames, checks and hashes the next whole records.
//!
//! A step either takes in all of its records or fails, so the hash never covers unchecked text.

use super::pieces::Pieces;
use super::resume::TextPosition;
use crate::format::window::{View, view_lengths};
use crate::format::{Fault, Limits};

/// A step is small enough to stay in a core's cache through all the checks.
const STRIDE: usize = 256 << 10;

/// Takes in the next whole records, and says whether there may be more.
pub(super) fn prove_more(
    progress: &mut TextPosition,
    pieces: &mut Pieces,
    limits: &Limits,
    follow: bool,
) -> Result<bool, Fault> {
    let line = pieces.syntax.line_of(progress.lines + 1);
    let mut in_quotes = false;
    for length in view_lengths(STRIDE, limits) {
        let view = progress.window.view(length)?;
        let whole = View { is_last: view.is_last && !follow, ..view };
        let frame = pieces.syntax.frame(whole, progress.lines + 1)?;
        in_quotes = frame.in_quotes;
        if frame.bytes == 0 && !view.is_last {
            continue;
        }
        let (text, is_last) = (&view.text[..frame.bytes], view.is_last);
        pieces.has_backslash |= pieces.storage.check(text, line)?;
        if whole.is_last && in_quotes {
            return Err(Fault::OpenQuote { line: line + frame.lines });
        }
        pieces.add(text, frame.lines);
        progress.fingerprint.add(text);
        progress.window.consume(frame.bytes);
        progress.lines += frame.lines;
        return Ok(!is_last);
    }
    Err(Fault::RecordTooLong { line, limit: limits.record_bytes, in_quotes })
}
