//! Splits records into columns of spans, and copies no cell unless it holds an escaped quote.
//!
//! This fast path for the usual dialect takes only text in which every record is a row or blank,
//! and leaves any other text to [`general`], which says what is wrong with it.

use super::general;
use super::index::{Index, between, is_blank, unpadded};
use super::rules::Rules;
use super::unquote::{Unquoter, is_quoted};
use crate::data::simd::{self, Kernel, Lanes};
use crate::data::{Block, Column, Span, Specials, Text};
use crate::format::dialect::{Padding, TableLayout};
use crate::format::framing::{Frame, Parser, line_ends};
use crate::format::table::{RawRows, lacks_comma};
use crate::format::window::{View, batch_block};

pub(in crate::format) struct Splitter {
    layout: TableLayout,
    rules: Rules,
    /// Whether the header may come again. The survey rules that out for most files.
    may_repeat: bool,
    columns: Vec<usize>,
    index: Index,
    /// Each row's first cell has its index here. Regular rows need none.
    firsts: Vec<u32>,
}

impl Parser for Splitter {
    fn parse(&mut self, view: View, block: Option<&Block>, line: u64) -> (Frame, RawRows) {
        let usual = self.rules.grammar.is_usual().then(|| self.split(view, block, line));
        usual.flatten().unwrap_or_else(|| general::parse(view, line, &self.rules, &self.columns))
    }
}

impl Splitter {
    pub fn new(rules: &Rules, columns: &[usize], may_repeat: bool) -> Self {
        Self {
            layout: rules.layout,
            rules: rules.clone(),
            may_repeat,
            columns: columns.to_vec(),
            index: Index::default(),
            firsts: Vec::new(),
        }
    }

    fn split(&mut self, view: View, block: Option<&Block>, line: u64) -> Option<(Frame, RawRows)> {
        self.index.build(view, self.layout.dialect);
        if self.index.seen.text_after_quote {
            return None;
        }
        let text = &view.text[..self.index.bytes];
        let mut rows = RawRows::default();
        let regular = self.regular_rows(text);
        let is_regular = regular.is_some();
        let raw = match regular {
            Some(raw) => {
                rows.lines = (line..line + raw.len() as u64).collect();
                raw
            }
            None => self.sort_out_rows(text, line, &mut rows)?,
        };
        let finder = self.rules.finder.as_ref().filter(|_| self.may_repeat);
        if finder.is_some_and(|finder| finder.may_be_in(text, &self.rules.grammar)) {
            return None;
        }

        let mut unescaped = Vec::new();
        let columns: Vec<_> = self
            .columns
            .iter()
            .map(|&column| self.spans(text, column, is_regular, &mut unescaped))
            .collect();
        let is_comma = self.layout.dialect.delimiter == b',';
        let commas = if is_comma { Specials::NONE } else { lacks_comma(text) };
        let block = batch_block(text, &unescaped, block);
        let column = |(spans, has_quoted)| {
            Column::Text(Text::new(block.clone(), spans, self.lacks(has_quoted) | commas))
        };
        rows.columns = columns.into_iter().map(column).collect();
        rows.raw = Some(Text::new(block, raw, Specials::NONE));
        let lines = self.index.records as u64 + rows.continued_lines;
        Some((Frame { bytes: text.len(), lines, in_quotes: self.index.in_quotes }, rows))
    }

    /// Gives the records, if each is one line with the right number of cells.
    fn regular_rows(&self, text: &[u8]) -> Option<Vec<Span>> {
        let Self { index, layout: TableLayout { dialect, width, trailing, .. }, .. } = self;
        let (stride, delimiter) = (width + trailing, dialect.delimiter);
        if index.quoted_line_ends || index.cells != index.records * stride {
            return None;
        }
        let (mut raw, ends_early, may_be_blank) =
            simd::run(RegularRecords { text, delimiter, ends: &index.record_ends(stride) });
        if index.seen.carriage_returns {
            raw.iter_mut().for_each(|span| *span = without_return(text, *span));
        }
        let blank = |span: &Span| is_blank(&text[span.start()..][..span.len()], delimiter);
        let overflows =
            |row: usize| !index.are_empty(text, row * stride + width..(row + 1) * stride);
        let is_irregular = ends_early
            || may_be_blank && raw.iter().any(blank)
            || *trailing > 0 && (0..index.records).any(overflows);
        (!is_irregular).then_some(raw)
    }

    /// Gives the records that are not blank, or `None` if one of them is bad.
    fn sort_out_rows(
        &mut self,
        text: &[u8],
        mut line: u64,
        rows: &mut RawRows,
    ) -> Option<Vec<Span>> {
        let TableLayout { dialect, width, trailing, .. } = self.layout;
        let mut raw = Vec::with_capacity(self.index.records);
        self.firsts.clear();
        for cells in self.index.records(text, dialect) {
            let span = self.index.span(text, cells.clone());
            let record = &text[span.clone()];
            let found = cells.len();
            let fits = (width..=width + trailing).contains(&found)
                && self.index.are_empty(text, cells.start + width..cells.end);
            let continued = if self.index.quoted_line_ends { line_ends(record) } else { 0 };
            if is_blank(record, dialect.delimiter) {
                rows.skipped_lines += 1;
            } else if !fits || continued > 0 && self.rules.may_be_several_rows(record) {
                return None;
            } else {
                self.firsts.push(cells.start as u32);
                rows.lines.push(line);
                raw.push(Span::or_null(span.start, span.len()));
            }
            rows.continued_lines += continued;
            line += 1 + continued;
        }
        Some(raw)
    }

    /// Gives one column's spans, and whether any of its cells is quoted. A value with escaped quotes
    /// is appended to `unescaped`, which will follow `text` in the batch's block.
    fn spans(
        &self,
        text: &[u8],
        column: usize,
        is_regular: bool,
        unescaped: &mut Vec<u8>,
    ) -> (Vec<Span>, bool) {
        let (index, TableLayout { dialect, width, trailing, .. }) = (&self.index, self.layout);
        let span = |(start, end)| Span::or_null(start, end - start);
        let mut spans: Vec<_> = if is_regular {
            index.column(column, width + trailing)
        } else {
            let cells = self.firsts.iter().map(|&first| first as usize + column);
            cells.map(|cell| span((index.start(cell), index.end(cell)))).collect()
        };
        if index.seen.carriage_returns && column + 1 == width {
            spans.iter_mut().for_each(|span| *span = without_return(text, *span));
        }
        if dialect.padding != Padding::None {
            for span in &mut spans {
                let range =
                    unpadded(text, span.start()..span.start() + span.len(), dialect.padding);
                *span = Span::or_null(range.start, range.len());
            }
        }
        let has_quoted = index.seen.quotes && spans.iter().any(|&span| is_quoted(text, span));
        if has_quoted {
            let has_inner_quotes = index.seen.inner_quotes;
            simd::run(Unquoter { text, spans: &mut spans, has_inner_quotes, unescaped });
        }
        (spans, has_quoted)
    }

    /// A column without a quoted cell has none of the special bytes that its neighbours quote.
    fn lacks(&self, has_quoted: bool) -> Specials {
        let Index { seen, quoted_line_ends, quoted_delimiters, .. } = self.index;
        let mut lacks = Specials::NONE;
        if !(seen.stray_quotes || has_quoted && (seen.inner_quotes || quoted_line_ends)) {
            lacks = Specials::QUOTE_AND_LINE_ENDS;
        }
        if !(has_quoted && quoted_delimiters) {
            lacks = lacks | Specials::delimiter(self.layout.dialect.delimiter).unwrap_or_default();
        }
        lacks
    }
}

/// Cuts a text into records at `ends`, whose first entry is the position before the text.
struct RegularRecords<'a> {
    text: &'a [u8],
    delimiter: u8,
    ends: &'a [u32],
}

impl Kernel for RegularRecords<'_> {
    /// The output has the records' spans, whether any record ends at a delimiter, and whether any
    /// starts as a blank one would.
    type Output = (Vec<Span>, bool, bool);

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Self::Output {
        let Self { text, delimiter, ends } = self;
        // A record's end and the next one's first byte are read together.
        let seam = |&end: &u32| match text.get(end as usize..end as usize + 2) {
            Some(&[last, first]) => [last, first],
            _ if end == u32::MAX => [b'\n', text.first().copied().unwrap_or(0)],
            _ => [text.get(end as usize).copied().unwrap_or(b'\n'), u8::MAX],
        };
        let seams: Vec<[u8; 2]> = ends.iter().map(seam).collect();
        let (mut ends_early, mut may_be_blank) = (false, false);
        for &[last, first] in &seams {
            ends_early |= last == delimiter;
            may_be_blank |= (first == delimiter) | (first <= b' ');
        }
        let mut raw = vec![Span::NULL; ends.len() - 1];
        for ((span, &before), &end) in raw.iter_mut().zip(ends).zip(&ends[1..]) {
            *span = between(before, end);
        }
        (raw, ends_early, may_be_blank)
    }
}

#[inline]
fn without_return(text: &[u8], span: Span) -> Span {
    let has_return = text[span.start()..][..span.len()].ends_with(b"\r");
    Span::or_null(span.start(), span.len() - usize::from(has_return))
}
