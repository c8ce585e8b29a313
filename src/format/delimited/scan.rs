//! Finds delimiters and line ends outside quotes, as bit masks over 64 bytes.

use super::{Dialect, Padding};
use crate::data::simd::{self, Kernel, Lanes, block_at};
use crate::format::text::{Frame, View, line_count};

pub(super) struct Marks {
    pub delimiters: u64,
    /// The last byte of each line end.
    pub line_ends: u64,
    /// The bytes inside quotes.
    pub quoted: u64,
}

/// What a text has been seen to hold.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seen {
    pub quotes: bool,
    /// A quote that does more than enclose a whole cell.
    pub inner_quotes: bool,
    pub carriage_returns: bool,
}

/// Reads a text that starts with a record, one block after another.
pub(super) struct Scanner<'a> {
    text: &'a [u8],
    dialect: Dialect,
    /// All ones if the last block ended inside quotes.
    inside: u64,
    /// 1 if the last block ended with a closing quote.
    just_closed: u64,
    /// 1 if the last block ended a cell.
    after_break: u64,
    /// Not 0 once a quote has closed before the end of its cell.
    early_closes: u64,
    seen: Seen,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect) -> Self {
        Self {
            text,
            dialect,
            inside: 0,
            just_closed: 0,
            after_break: 1,
            early_closes: 0,
            seen: Seen::default(),
        }
    }

    pub fn seen(&self) -> Seen {
        Seen { inner_quotes: self.seen.inner_quotes || self.early_closes != 0, ..self.seen }
    }

    pub fn in_quotes(&self) -> bool {
        self.inside != 0
    }

    #[inline(always)]
    pub fn marks(&mut self, lanes: impl Lanes, block: &[u8; 64], base: usize) -> Marks {
        let delimiters = lanes.equal(block, self.dialect.delimiter);
        let mut line_ends = lanes.equal(block, b'\n');
        let returns = lanes.equal(block, b'\r');
        let quotes = lanes.equal(block, b'"');
        if returns != 0 {
            self.seen.carriage_returns = true;
            let feed_follows = u64::from(self.text.get(base + 64) == Some(&b'\n'));
            line_ends |= returns & !(line_ends >> 1 | feed_follows << 63);
        }
        let (breaks, mut quoted) = (delimiters | line_ends | returns, 0);
        if quotes | self.inside | self.just_closed != 0 {
            quoted = self.quoted(lanes, quotes, breaks, base);
        }
        self.after_break = breaks >> 63;
        Marks { delimiters, line_ends, quoted }
    }

    /// Takes every other quote to open, and drops those that cannot until all the rest can.
    #[inline(always)]
    fn quoted(&mut self, lanes: impl Lanes, mut quotes: u64, breaks: u64, base: usize) -> u64 {
        self.seen.quotes = true;
        let cell_starts = breaks << 1 | self.after_break;
        let mut doubtful = !cell_starts;
        loop {
            let quoted = lanes.prefix_parity(quotes) ^ self.inside;
            let closing = quotes & !quoted;
            let after_closing = closing << 1 | self.just_closed;
            let strays = quotes & quoted & doubtful & !after_closing;
            if strays == 0 {
                self.early_closes |= after_closing & !breaks;
                self.inside = 0u64.wrapping_sub(quoted >> 63);
                self.just_closed = closing >> 63;
                return quoted;
            }
            let first = strays.trailing_zeros();
            doubtful &= !(1 << first);
            if !self.follows_padding(base + first as usize) {
                self.seen.inner_quotes = true;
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

/// Finds the whole records, and whether the view holds any quote.
pub(in crate::format) fn frame(view: View, dialect: Dialect) -> (Frame, bool) {
    let (mut frame, seen) = simd::run(Framer(Scanner::new(view.text, dialect)));
    if view.is_last && !frame.in_quotes {
        frame.lines += line_count(&view.text[frame.bytes..]);
        frame.bytes = view.text.len();
    }
    (frame, seen.quotes)
}

struct Framer<'a>(Scanner<'a>);

impl Kernel for Framer<'_> {
    type Output = (Frame, Seen);

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Self::Output {
        let Self(mut scanner) = self;
        let text = scanner.text;
        let mut spare = None;
        let (mut lines, mut last_base, mut last_ends) = (0, 0, 0);
        for base in (0..text.len()).step_by(64) {
            let marks = scanner.marks(lanes, block_at(text, base, &mut spare), base);
            let record_ends = marks.line_ends & !marks.quoted;
            lines += u64::from(marks.line_ends.count_ones());
            (last_base, last_ends) = std::hint::select_unpredictable(
                record_ends != 0,
                (base, record_ends),
                (last_base, last_ends),
            );
        }
        let bytes = last_base + 64 - last_ends.leading_zeros() as usize;
        lines -= crate::format::text::line_ends(&text[bytes..]);
        (Frame { bytes, lines, in_quotes: scanner.in_quotes() }, scanner.seen())
    }
}
