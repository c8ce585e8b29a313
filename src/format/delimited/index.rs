//! An index of the separators in a text, from which any cell can be located.
//!
//! The index covers only whole records, so a record that the text cuts off is never seen in part.

use std::ops::Range;

use super::scan::{self, STRIPE_BYTES, SeenSyntax, StripeMasks, StripeScanner};
use crate::data::Span;
use crate::data::simd::{self, Kernel, Lanes};
use crate::format::dialect::{Dialect, Padding};
use crate::format::window::View;

#[derive(Default)]
pub(super) struct Index {
    /// The first entry is -1, and the others are the offsets of the delimiters and record ends.
    /// Entries after the first `cells + 1` are spare room.
    separators: Vec<u32>,
    pub cells: usize,
    pub records: usize,
    /// The whole records take this many bytes.
    pub bytes: usize,
    pub seen: SeenSyntax,
    pub quoted_delimiters: bool,
    pub quoted_line_ends: bool,
    pub in_quotes: bool,
}

impl Index {
    pub fn build(&mut self, view: View, dialect: Dialect) {
        simd::run(Indexer { index: self, text: view.text, dialect });
        let ends_record = |&at: &u32| view.text[at as usize] != dialect.delimiter;
        let found = &self.separators[1..=self.cells];
        let whole = found.iter().rposition(ends_record).map_or(0, |last| last + 1);
        self.bytes = self.start(whole);
        if view.is_last && !self.in_quotes && self.bytes < view.text.len() {
            self.cells += 1;
            self.separators[self.cells] = view.text.len() as u32;
            self.records += 1;
            self.bytes = view.text.len();
        } else {
            self.cells = whole;
        }
    }

    #[inline]
    pub fn start(&self, cell: usize) -> usize {
        self.separators[cell].wrapping_add(1) as usize
    }

    /// Gives the end of a cell, which includes the CR of a CRLF.
    #[inline]
    pub fn end(&self, cell: usize) -> usize {
        self.separators[cell + 1] as usize
    }

    /// Gives the same cell of each record. All records must have `stride` cells.
    pub fn column(&self, column: usize, stride: usize) -> Vec<Span> {
        simd::run(ColumnSpans { separators: &self.separators[..=self.cells], column, stride })
    }

    /// Gives the separator before the first record, and the last separator of each. All records
    /// must have `stride` cells.
    pub fn record_ends(&self, stride: usize) -> Vec<u32> {
        let mut ends = Vec::with_capacity(self.records + 1);
        ends.extend(self.separators[..self.cells].chunks_exact(stride).map(|record| record[0]));
        ends.push(self.separators[self.cells]);
        ends
    }

    /// Locates a run of cells, with their quotes and padding.
    #[inline]
    pub fn span(&self, text: &[u8], cells: Range<usize>) -> Range<usize> {
        let (start, end) = (self.start(cells.start), self.end(cells.end - 1));
        let has_return = self.seen.carriage_returns && text[start..end].ends_with(b"\r");
        start..end - usize::from(has_return)
    }

    #[inline]
    pub fn ends_record(&self, text: &[u8], cell: usize, dialect: Dialect) -> bool {
        text.get(self.end(cell)) != Some(&dialect.delimiter)
    }

    /// Gives each record as a range of cells.
    pub fn records<'a>(
        &'a self,
        text: &'a [u8],
        dialect: Dialect,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let mut first = 0;
        let lasts = (0..self.cells).filter(move |&cell| self.ends_record(text, cell, dialect));
        lasts.map(move |last| std::mem::replace(&mut first, last + 1)..last + 1)
    }

    /// Whether these cells hold nothing but spaces and a pair of quotes.
    #[inline]
    pub fn are_empty(&self, text: &[u8], mut cells: Range<usize>) -> bool {
        cells.all(|cell| {
            let range = unpadded(text, self.span(text, cell..cell + 1), Padding::Around);
            matches!(&text[range], b"" | b"\"\"")
        })
    }
}

#[inline]
pub(super) fn unpadded(text: &[u8], cell: Range<usize>, padding: Padding) -> Range<usize> {
    let Range { mut start, mut end } = cell;
    while padding != Padding::None && start < end && text[start] == b' ' {
        start += 1;
    }
    while padding == Padding::Around && start < end && text[end - 1] == b' ' {
        end -= 1;
    }
    start..end
}

/// Whether a record holds nothing but delimiters and spaces.
#[inline]
pub(super) fn is_blank(record: &[u8], delimiter: u8) -> bool {
    record.iter().all(|&byte| byte == delimiter || byte == b' ' || byte == b'\t')
}

/// Gives the span between two separators.
#[inline(always)]
pub(super) fn between(before: u32, end: u32) -> Span {
    let start = before.wrapping_add(1);
    Span::or_null(start as usize, (end - start) as usize)
}

struct ColumnSpans<'a> {
    separators: &'a [u32],
    column: usize,
    stride: usize,
}

impl Kernel for ColumnSpans<'_> {
    type Output = Vec<Span>;

    /// The first loop only copies, and the second is compiled to vector instructions.
    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Vec<Span> {
        let Self { separators, column, stride } = self;
        let around = |cell: &[u32]| u64::from(cell[0]) | u64::from(cell[1]) << 32;
        let mut bounds = Vec::with_capacity(separators.len() / stride + 1);
        if stride < 2 {
            bounds.extend(separators.windows(2).map(around));
        } else {
            // Chunks of one length need no check of their bounds, but the last may be shorter.
            let chunks = separators.get(column..).unwrap_or_default().chunks_exact(stride);
            let last = chunks.remainder().get(..2);
            bounds.extend(chunks.map(around));
            bounds.extend(last.map(around));
        }
        let mut spans = vec![Span::NULL; bounds.len()];
        for (span, &bounds) in spans.iter_mut().zip(&bounds) {
            *span = between(bounds as u32, (bounds >> 32) as u32);
        }
        spans
    }
}

struct Indexer<'a> {
    index: &'a mut Index,
    text: &'a [u8],
    dialect: Dialect,
}

impl Kernel for Indexer<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { index, text, dialect } = self;
        let mut scanner = StripeScanner::new(text, dialect);
        let mut separators = std::mem::take(&mut index.separators);
        let (mut marks, mut count, mut records) = (StripeMasks::NONE, 1, 0);
        let (mut quoted_delimiters, mut quoted_line_ends) = (false, false);
        for base in (0..text.len()).step_by(STRIPE_BYTES) {
            let blocks = scanner.mark(lanes, base, &mut marks);
            if separators.len() < count + 64 * blocks {
                separators.resize(count + count / 2 + text.len() / 16 + 64 * blocks, 0);
            }
            let StripeMasks { delimiters, line_ends, quoted, .. } = &marks;
            for block in 0..blocks {
                let found = (delimiters[block] | line_ends[block]) & !quoted[block];
                let room = separators[count..].first_chunk_mut().expect("it has just been made");
                lanes.positions(found, (base + 64 * block) as u32, room);
                count += found.count_ones() as usize;
            }
            records += scan::count(|block| marks.record_ends(block)) as usize;
            quoted_delimiters |= scan::any(|block| delimiters[block] & quoted[block]);
            quoted_line_ends |= scan::any(|block| line_ends[block] & quoted[block]);
        }
        separators.resize(separators.len().max(count + 1), 0);
        separators[0] = u32::MAX;
        *index = Index {
            separators,
            cells: count - 1,
            records,
            bytes: 0,
            seen: scanner.seen(),
            quoted_delimiters,
            quoted_line_ends,
            in_quotes: scanner.in_quotes(),
        };
    }
}
