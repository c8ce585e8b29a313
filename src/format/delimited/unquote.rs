//! Takes the quotes off the cells of one column. A cell is copied only if it has quotes inside.

use crate::data::Span;
use crate::data::simd::{Kernel, Lanes, block_at};

/// No cell of `text` may go on after its closing quote, so the quotes inside a cell come in pairs.
pub(super) struct Unquoter<'a> {
    pub text: &'a [u8],
    pub spans: &'a mut [Span],
    /// Whether any cell of the text may have quotes inside.
    pub has_inner_quotes: bool,
    /// The copies are appended here, and will follow `text` in the batch's block.
    pub unescaped: &'a mut Vec<u8>,
}

#[inline(always)]
pub(super) fn is_quoted(text: &[u8], span: Span) -> bool {
    (text.get(span.start()) == Some(&b'"')) & (span.len() >= 2)
}

impl Kernel for Unquoter<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { text, spans, has_inner_quotes, unescaped } = self;
        for span in spans {
            // Cells with and without quotes mix at random, so this is arithmetic and no branch.
            let quotes = usize::from(is_quoted(text, *span));
            let (mut from, len) = (span.start() + quotes, span.len() - 2 * quotes);
            *span = Span::or_null(from, len);
            let end = from + len * quotes;
            if !has_inner_quotes || next_quote(lanes, text, from, end) == end {
                continue;
            }
            let start = unescaped.len();
            while from < end {
                // A whole block is copied faster than a part of one.
                let mut spare = None;
                let block = block_at(text, from, &mut spare);
                let plain = (lanes.equal(block, b'"').trailing_zeros() as usize).min(end - from);
                let quote = usize::from((plain < 64) & (from + plain < end));
                unescaped.extend_from_slice(block);
                unescaped.truncate(unescaped.len() - 64 + plain + quote);
                from += plain + 2 * quote;
            }
            *span = Span::or_null(text.len() + start, unescaped.len() - start);
        }
    }
}

/// Gives the offset of the first quote between `from` and `end`, or else `end`.
#[inline(always)]
fn next_quote(lanes: impl Lanes, text: &[u8], mut from: usize, end: usize) -> usize {
    loop {
        let quotes = lanes.equal(block_at(text, from, &mut None), b'"');
        from += quotes.trailing_zeros() as usize;
        if (quotes != 0) | (from >= end) {
            return from.min(end);
        }
    }
}
