//! Rows as delimited text, with quotes only where they are needed.

use super::buffer::{Buffer, BufferCursor};
use crate::data::simd::{self, Kernel, Lanes};
use crate::data::{Cell, Span, Specials, Style, Text, parse_float};
use crate::format::WriteOptions;

pub(super) struct DelimitedStyle {
    delimiter: u8,
    excel: bool,
}

impl DelimitedStyle {
    pub fn new(options: &WriteOptions) -> Self {
        let delimiter = options.separator();
        Self { delimiter, excel: options.excel }
    }

    pub fn write(&self, mut columns: Vec<Text>, rows: usize, out: &mut Buffer) {
        if self.excel {
            columns = columns.iter().map(without_formulas).collect();
        }
        let specials =
            Specials::delimiter(self.delimiter).map(|it| it | Specials::QUOTE_AND_LINE_ENDS);
        let columns: Vec<_> = (columns.iter())
            .map(|text| ColumnCells {
                padded: text.block().padded(),
                spans: &text.spans()[..rows],
                is_plain: specials.is_some_and(|specials| text.lacks().contains(specials)),
            })
            .collect();
        if !columns.is_empty() {
            simd::run(RowWriter { columns: &columns, rows, delimiter: self.delimiter, out });
        }
    }
}

/// Puts an apostrophe before text that a spreadsheet would evaluate.
fn without_formulas(text: &Text) -> Text {
    let is_formula = |bytes: &[u8]| {
        let is_number = |style| parse_float(Cell { bytes, style }).is_some();
        bytes.first().is_some_and(|first| b"=+-@\t\r".contains(first))
            && !is_number(Style::Plain)
            && !is_number(Style::DecimalComma)
    };
    if !text.iter().flatten().any(is_formula) {
        return text.clone();
    }
    text.rewrite(text.lacks(), |cell, out| {
        out.extend(is_formula(cell).then_some(b'\''));
        out.extend_from_slice(cell);
    })
}

struct ColumnCells<'a> {
    padded: &'a [u8],
    spans: &'a [Span],
    /// No cell needs quotes.
    is_plain: bool,
}

impl ColumnCells<'_> {
    #[inline(always)]
    fn most_bytes(&self) -> usize {
        let bytes: usize = self.spans.iter().map(|span| span.len()).sum();
        bytes * if self.is_plain { 1 } else { 2 } + self.spans.len() * "\"\",".len()
    }
}

struct RowWriter<'a> {
    columns: &'a [ColumnCells<'a>],
    rows: usize,
    delimiter: u8,
    out: &'a mut Buffer,
}

impl Kernel for RowWriter<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { columns, rows, delimiter, out } = self;
        if columns.len() > 1 && columns.iter().all(|column| column.is_plain) {
            let columns: Vec<_> =
                columns.iter().map(|column| (column.padded, column.spans)).collect();
            return out.plain_rows(&columns, rows, delimiter);
        }
        let mut most = 0;
        for column in columns {
            most += column.most_bytes();
        }
        out.fill(
            most,
            #[inline(always)]
            |cursor| match columns {
                [only] => write_alone(lanes, only, delimiter, cursor),
                _ => {
                    for row in 0..rows {
                        for column in columns {
                            write_cell(lanes, column, column.spans[row], delimiter, cursor);
                            cursor.byte(delimiter);
                        }
                        cursor.replace_last(b'\n');
                    }
                }
            },
        );
    }
}

/// A blank cell is quoted, as a blank line is not a row.
#[inline(always)]
fn write_alone(lanes: impl Lanes, column: &ColumnCells, delimiter: u8, cursor: &mut BufferCursor) {
    for &span in column.spans {
        let bytes = &column.padded[span.start()..span.start() + span.len()];
        if bytes.trim_ascii_start().is_empty() {
            write_escaped(lanes, column.padded, span, cursor);
        } else {
            write_cell(lanes, column, span, delimiter, cursor);
        }
        cursor.byte(b'\n');
    }
}

#[inline(always)]
fn write_cell(
    lanes: impl Lanes,
    column: &ColumnCells,
    span: Span,
    delimiter: u8,
    cursor: &mut BufferCursor,
) {
    let (start, len) = (span.start(), span.len());
    if column.is_plain {
        return cursor.cell(column.padded, start, len);
    }
    let (mut quotes, mut breaks) = (0, 0);
    for (block, within) in simd::blocks(column.padded, start, len) {
        quotes |= lanes.equal(block, b'"') & within;
        breaks |=
            (lanes.equal(block, delimiter) | lanes.equal(block, b'\n') | lanes.equal(block, b'\r'))
                & within;
    }
    // Without quotes, the text `\N` would be read back as null.
    let looks_null = len == 2 && column.padded[start..].starts_with(b"\\N");
    if quotes != 0 {
        return write_escaped(lanes, column.padded, span, cursor);
    }
    let is_quoted = (breaks != 0) | looks_null;
    cursor.byte_if(is_quoted, b'"');
    cursor.cell(column.padded, start, len);
    cursor.byte_if(is_quoted, b'"');
}

#[inline(always)]
fn write_escaped(lanes: impl Lanes, padded: &[u8], span: Span, cursor: &mut BufferCursor) {
    cursor.byte(b'"');
    let (mut base, mut from) = (span.start(), span.start());
    for (block, within) in simd::blocks(padded, span.start(), span.len()) {
        let mut quotes = lanes.equal(block, b'"') & within;
        while quotes != 0 {
            // The quote ends this run and starts the next.
            let quote = base + quotes.trailing_zeros() as usize;
            cursor.cell(padded, from, quote + 1 - from);
            (from, quotes) = (quote, quotes & (quotes - 1));
        }
        base += 64;
    }
    cursor.cell(padded, from, span.start() + span.len() - from);
    cursor.byte(b'"');
}
