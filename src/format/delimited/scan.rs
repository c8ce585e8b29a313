//! Finds delimiters and line ends outside quotes, as bit masks over blocks of 64 bytes.
//!
//! Each step runs over a stripe of blocks before the next begins. Such short loops keep their values
//! in registers, and a stripe without quotes or CRs skips their steps with no branch to mispredict.

use crate::data::simd::{self, Kernel, Lanes, block_at};
use crate::format::dialect::{Dialect, Padding};
use crate::format::framing::{Frame, line_count};
use crate::format::window::View;

const STRIPE_BLOCKS: usize = 64;
pub(super) const STRIPE_BYTES: usize = 64 * STRIPE_BLOCKS;

/// A mask for each block of a stripe.
type Masks = [u64; STRIPE_BLOCKS];

/// The masks of blocks past the end of the text are zero.
pub(super) struct StripeMasks {
    pub delimiters: Masks,
    /// This mask marks the last byte of each line end.
    pub line_ends: Masks,
    /// This mask marks the bytes inside quotes.
    pub quoted: Masks,
    returns: Masks,
}

impl StripeMasks {
    pub const NONE: Self = {
        let none = [0; STRIPE_BLOCKS];
        Self { delimiters: none, line_ends: none, quoted: none, returns: none }
    };

    #[inline(always)]
    pub fn record_ends(&self, block: usize) -> u64 {
        self.line_ends[block] & !self.quoted[block]
    }

    #[inline(always)]
    fn breaks(&self, block: usize) -> u64 {
        self.delimiters[block] | self.line_ends[block] | self.returns[block]
    }
}

/// Whether any block of a stripe has a bit in its `mask`.
#[inline(always)]
pub(super) fn any(mask: impl Fn(usize) -> u64) -> bool {
    let mut all = 0;
    for block in 0..STRIPE_BLOCKS {
        all |= mask(block);
    }
    all != 0
}

/// Counts the bits in the `mask` of all blocks of a stripe.
#[inline(always)]
pub(super) fn count(mask: impl Fn(usize) -> u64) -> u64 {
    let mut bits = 0;
    for block in 0..STRIPE_BLOCKS {
        bits += u64::from(mask(block).count_ones());
    }
    bits
}

/// What a text has been seen to hold.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SeenSyntax {
    pub quotes: bool,
    /// Whether some quote does more than enclose a whole cell.
    pub inner_quotes: bool,
    /// Whether some cell that is not quoted holds a quote.
    pub stray_quotes: bool,
    /// Whether some cell goes on after its closing quote, if only with spaces.
    pub text_after_quote: bool,
    pub carriage_returns: bool,
}

/// Reads a text that starts with a record, one stripe after another.
pub(super) struct StripeScanner<'a> {
    text: &'a [u8],
    dialect: Dialect,
    /// All bits are set if the last block ended inside quotes.
    inside: u64,
    /// The lowest bit is set if the last block ended with a closing quote.
    just_closed: u64,
    /// The lowest bit is set if the last block ended a cell.
    after_break: u64,
    /// Some bit is set once a quote has closed before the end of its cell.
    early_closes: u64,
    /// Some bit is set once a closing quote is followed by neither a quote nor the end of its cell.
    text_after_quote: u64,
    seen: SeenSyntax,
}

impl<'a> StripeScanner<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect) -> Self {
        Self {
            text,
            dialect,
            inside: 0,
            just_closed: 0,
            after_break: 1,
            early_closes: 0,
            text_after_quote: 0,
            seen: SeenSyntax::default(),
        }
    }

    pub fn seen(&self) -> SeenSyntax {
        SeenSyntax {
            inner_quotes: self.seen.stray_quotes || self.early_closes != 0,
            text_after_quote: self.text_after_quote != 0,
            ..self.seen
        }
    }

    pub fn in_quotes(&self) -> bool {
        self.inside != 0
    }

    /// Marks the stripe that starts at `base`, and returns how many blocks it has.
    #[inline(always)]
    pub fn mark(&mut self, lanes: impl Lanes, base: usize, marks: &mut StripeMasks) -> usize {
        let stripe = &self.text[base..];
        let stripe = &stripe[..stripe.len().min(STRIPE_BYTES)];
        let (blocks, delimiter) = (stripe.len().div_ceil(64), self.dialect.delimiter);
        let (whole, rest) = stripe.as_chunks();
        if whole.len() < STRIPE_BLOCKS {
            *marks = StripeMasks::NONE;
        }
        for (at, block) in whole.iter().enumerate() {
            find_bytes(lanes, block, delimiter, marks, at);
        }
        if !rest.is_empty() {
            find_bytes(lanes, block_at(rest, 0, &mut None), delimiter, marks, whole.len());
        }
        if any(|block| marks.returns[block]) {
            self.seen.carriage_returns = true;
            let feed_follows = self.text.get(base + STRIPE_BYTES) == Some(&b'\n');
            let mut feeds = [u64::from(feed_follows); STRIPE_BLOCKS + 1];
            feeds[..STRIPE_BLOCKS].copy_from_slice(&marks.line_ends);
            for block in 0..STRIPE_BLOCKS {
                let before_feeds = feeds[block] >> 1 | feeds[block + 1] << 63;
                marks.line_ends[block] |= marks.returns[block] & !before_feeds;
            }
        }
        if self.inside | self.just_closed != 0 || any(|block| marks.quoted[block]) {
            self.seen.quotes = true;
            if whole.len() < STRIPE_BLOCKS || !self.quote_without_strays(lanes, marks) {
                for block in 0..blocks {
                    let (quotes, breaks) = (marks.quoted[block], marks.breaks(block));
                    marks.quoted[block] = self.quoted(lanes, quotes, breaks, base + 64 * block);
                    self.after_break = breaks >> 63;
                }
            }
        }
        self.after_break = marks.breaks(STRIPE_BLOCKS - 1) >> 63;
        blocks
    }

    /// Does the work of [`StripeScanner::quoted`] for all blocks at once, in vector instructions. If a
    /// quote that would open a cell stands in the middle of one, this changes nothing and says so.
    #[inline(always)]
    fn quote_without_strays(&mut self, lanes: impl Lanes, marks: &mut StripeMasks) -> bool {
        let (mut quoted, mut odd_blocks) = ([0; STRIPE_BLOCKS], 0);
        for (block, quoted) in quoted.iter_mut().enumerate() {
            *quoted = simd::parity_by_shifts(marks.quoted[block]);
            odd_blocks |= *quoted >> 63 << block;
        }
        let starts_inside = lanes.prefix_parity(odd_blocks) << 1 ^ self.inside;
        // The first entry of each array stands for the block before the stripe.
        let mut closing = [self.just_closed << 63; STRIPE_BLOCKS + 1];
        let mut breaks = [self.after_break << 63; STRIPE_BLOCKS + 1];
        for (block, quoted) in quoted.iter_mut().enumerate() {
            *quoted ^= 0u64.wrapping_sub(starts_inside >> block & 1);
            closing[block + 1] = marks.quoted[block] & !*quoted;
            breaks[block + 1] = marks.breaks(block);
        }
        let after = |masks: &[u64; STRIPE_BLOCKS + 1], block: usize| {
            masks[block + 1] << 1 | masks[block] >> 63
        };
        let may_open = |block| after(&breaks, block) | after(&closing, block);
        if any(|block| marks.quoted[block] & quoted[block] & !may_open(block)) {
            return false;
        }
        let early_closes = |block| after(&closing, block) & !breaks[block + 1];
        if any(early_closes) {
            self.early_closes = 1;
            self.text_after_quote |=
                u64::from(any(|block| early_closes(block) & !marks.quoted[block]));
        }
        self.inside = 0u64.wrapping_sub(quoted[STRIPE_BLOCKS - 1] >> 63);
        self.just_closed = closing[STRIPE_BLOCKS] >> 63;
        marks.quoted = quoted;
        true
    }

    /// Assumes that quotes open and close in turn, and drops each opening quote that stands in the
    /// middle of a cell, until none is left.
    #[inline(always)]
    fn quoted(&mut self, lanes: impl Lanes, mut quotes: u64, breaks: u64, base: usize) -> u64 {
        let cell_starts = breaks << 1 | self.after_break;
        let mut doubtful = !cell_starts;
        loop {
            let quoted = lanes.prefix_parity(quotes) ^ self.inside;
            let closing = quotes & !quoted;
            let after_closing = closing << 1 | self.just_closed;
            let strays = quotes & quoted & doubtful & !after_closing;
            if strays == 0 {
                // A view may end just after a quote, and the bytes past its end are no text.
                let past_end = u64::MAX.unbounded_shl((self.text.len() - base).min(64) as u32);
                self.early_closes |= after_closing & !breaks;
                self.text_after_quote |= after_closing & !(breaks | quotes | past_end);
                self.inside = 0u64.wrapping_sub(quoted >> 63);
                self.just_closed = closing >> 63;
                return quoted;
            }
            std::hint::cold_path();
            let first = strays.trailing_zeros();
            doubtful &= !(1 << first);
            if !self.follows_padding(base + first as usize) {
                self.seen.stray_quotes = true;
                quotes ^= 1 << first;
            }
        }
    }

    #[inline(always)]
    fn follows_break(&self, before: &[u8]) -> bool {
        let delimiter = self.dialect.delimiter;
        before.last().is_none_or(|&byte| (byte == delimiter) | (byte == b'\n') | (byte == b'\r'))
    }

    #[inline(always)]
    fn follows_padding(&self, at: usize) -> bool {
        self.dialect.padding != Padding::None && {
            let spaces = self.text[..at].iter().rev().take_while(|&&byte| byte == b' ').count();
            self.follows_break(&self.text[..at - spaces])
        }
    }
}

/// At first the line ends are only the LFs, and the quoted bytes only the quotes.
#[inline(always)]
fn find_bytes(
    lanes: impl Lanes,
    block: &[u8; 64],
    delimiter: u8,
    marks: &mut StripeMasks,
    at: usize,
) {
    marks.delimiters[at] = lanes.equal(block, delimiter);
    marks.line_ends[at] = lanes.equal(block, b'\n');
    marks.returns[at] = lanes.equal(block, b'\r');
    marks.quoted[at] = lanes.equal(block, b'"');
}

/// Finds the whole records, and whether the view holds any quote.
pub(super) fn frame(view: View, dialect: Dialect) -> (Frame, bool) {
    let (mut frame, seen) = simd::run(Framer(StripeScanner::new(view.text, dialect)));
    if view.is_last && !frame.in_quotes {
        frame.lines += line_count(&view.text[frame.bytes..]);
        frame.bytes = view.text.len();
    }
    (frame, seen.quotes)
}

struct Framer<'a>(StripeScanner<'a>);

impl Kernel for Framer<'_> {
    type Output = (Frame, SeenSyntax);

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Self::Output {
        let Self(mut scanner) = self;
        let text = scanner.text;
        let (mut marks, mut lines, mut bytes) = (StripeMasks::NONE, 0, 0);
        for base in (0..text.len()).step_by(STRIPE_BYTES) {
            scanner.mark(lanes, base, &mut marks);
            lines += count(|block| marks.line_ends[block]);
            if let Some(last) = (0..STRIPE_BLOCKS).rfind(|&block| marks.record_ends(block) != 0) {
                bytes = base + 64 * (last + 1) - marks.record_ends(last).leading_zeros() as usize;
            }
        }
        lines -= crate::format::framing::line_ends(&text[bytes..]);
        (Frame { bytes, lines, in_quotes: scanner.in_quotes() }, scanner.seen())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each byte that is a delimiter or ends a record, the line ends, and what was seen.
    type Found = (Vec<usize>, u64, [bool; 3]);

    struct Scan<'a>(&'a [u8]);

    impl Kernel for Scan<'_> {
        type Output = Found;

        fn run<L: Lanes>(self, lanes: L) -> Found {
            let dialect = Dialect { delimiter: b',', padding: Padding::None };
            let (mut scanner, mut marks) = (StripeScanner::new(self.0, dialect), StripeMasks::NONE);
            let (mut separators, mut lines) = (Vec::new(), 0);
            for base in (0..self.0.len()).step_by(STRIPE_BYTES) {
                let blocks = scanner.mark(lanes, base, &mut marks);
                let found = |at| marks.record_ends(at) | marks.delimiters[at] & !marks.quoted[at];
                let is_found = |at: &usize| found(at / 64) >> (at % 64) & 1 == 1;
                separators.extend((0..64 * blocks).filter(is_found).map(|at| base + at));
                lines += count(|block| marks.line_ends[block]);
            }
            let seen = scanner.seen();
            (separators, lines, [scanner.in_quotes(), seen.quotes, seen.inner_quotes])
        }
    }

    fn byte_by_byte(text: &[u8]) -> Found {
        let (mut separators, mut lines, mut inner_quotes) = (Vec::new(), 0, false);
        let (mut inside, mut just_closed, mut at_start) = (false, false, true);
        for (at, &byte) in text.iter().enumerate() {
            let ends_line = byte == b'\n' || byte == b'\r' && text.get(at + 1) != Some(&b'\n');
            let (is_quote, is_break) = (byte == b'"', b",\r\n".contains(&byte));
            let counts = is_quote && (inside || just_closed || at_start);
            inner_quotes |= is_quote && !counts || just_closed && !is_break;
            (just_closed, inside, at_start) = (counts && inside, inside != counts, is_break);
            separators.extend((!inside && (ends_line || byte == b',')).then_some(at));
            lines += u64::from(ends_line);
        }
        (separators, lines, [inside, text.contains(&b'"'), inner_quotes])
    }

    #[test]
    fn stripes_find_what_a_reading_of_single_bytes_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let cells = ["a", "", "\"b,c\"", "\"\r\n\"", "\"d\"\"e\"", "\"f\"g", "h\"", "\""];
        for _ in 0..600 {
            let (usual, ends) = (rng.usize(1..=cells.len()), rng.usize(2..=4));
            let mut text = String::new();
            for _ in 0..rng.usize(..6000) {
                let kinds = if rng.u16(..5000) == 0 { cells.len() } else { usual };
                text += cells[rng.usize(..kinds)];
                text += [",", "\n", "\r\n", "\r"][rng.usize(..ends)];
            }
            assert!(simd::run(Scan(text.as_bytes())) == byte_by_byte(text.as_bytes()), "{text:?}");
        }
    }
}
