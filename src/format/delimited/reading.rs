//! The top of a file as one delimiter would have it.

use std::ops::Range;

use super::index::{Index, is_blank};
use super::{Dialect, Padding};
use crate::format::ReadOptions;
use crate::format::text::View;
use crate::format::titles::{SAMPLE_ROWS, Shape, find_header, usual_width};

pub(super) struct Reading<'a> {
    text: &'a [u8],
    pub dialect: Dialect,
    index: Index,
    /// The cells of each record that is not blank, from the header on.
    records: Vec<Range<usize>>,
    shapes: Vec<Shape>,
    has_header: bool,
    pub width: usize,
    pub trailing: usize,
}

impl<'a> Reading<'a> {
    /// Settles the padding too.
    pub fn new(view: View<'a>, delimiter: u8, options: &ReadOptions, find_titles: bool) -> Self {
        let read = |padding| Self::with(view, Dialect { delimiter, padding }, options, find_titles);
        let mut reading = read(if delimiter == b' ' { Padding::None } else { Padding::Before });
        let padding = reading.padding();
        if padding != reading.dialect.padding && reading.index.seen.quotes {
            return read(padding);
        }
        reading.dialect.padding = padding;
        reading
    }

    pub fn with(
        view: View<'a>,
        dialect: Dialect,
        options: &ReadOptions,
        find_titles: bool,
    ) -> Self {
        let (text, mut index) = (view.text, Index::default());
        index.build(view, dialect);
        let (mut records, mut shapes, mut after_blank) = (Vec::new(), Vec::new(), false);
        for cells in index.records(text, dialect) {
            if is_blank(&text[index.span(text, cells.clone())], dialect.delimiter) {
                after_blank = true;
                continue;
            }
            let values = cells.clone().map(|cell| index.value(text, cell, dialect.padding));
            shapes.push(Shape::new(values, std::mem::take(&mut after_blank)));
            records.push(cells);
            if records.len() == SAMPLE_ROWS {
                break;
            }
        }
        let titles = if find_titles && options.header { find_header(&shapes) } else { 0 };
        records.drain(..titles);
        shapes.drain(..titles);
        let (width, trailing) = measure(&shapes, options);
        Self { text, dialect, index, records, shapes, has_header: options.header, width, trailing }
    }

    /// Spaces are padding if they follow every delimiter of the header, or else of the rows. Some
    /// writers put none before a quote, so a quoted cell may go without.
    fn padding(&self) -> Padding {
        let shown = if self.has_header { self.records.len().min(1) } else { self.records.len() };
        let gaps = || {
            let records = self.records.iter().zip(&self.shapes).take(shown);
            let cells =
                records.flat_map(|(cells, shape)| cells.start + 1..cells.start + shape.used);
            let gaps = cells.map(|cell| self.text.split_at(self.index.start(cell) - 1));
            gaps.filter(|(_, after)| self.has_header || after.get(1) != Some(&b'"'))
        };
        if gaps().next().is_none() || !gaps().all(|(_, after)| after.get(1) == Some(&b' ')) {
            Padding::None
        } else if gaps().any(|(before, _)| before.ends_with(b" ")) {
            Padding::Around
        } else {
            Padding::Before
        }
    }

    pub fn rows(&self) -> usize {
        self.records.len()
    }

    pub fn fitting_rows(&self) -> usize {
        self.shapes.iter().filter(|shape| shape.fits(self.width)).count()
    }

    pub fn has_inner_quotes(&self) -> bool {
        self.index.seen.inner_quotes
    }

    /// Whether the rows' delimiters could all be decimal commas.
    pub fn splits_only_numbers(&self) -> bool {
        let rows = self.records.iter().skip(self.has_header.into());
        let mut gaps = rows.flat_map(|cells| cells.start + 1..cells.end).peekable();
        let is_digit = |at: usize| self.text.get(at).is_some_and(u8::is_ascii_digit);
        self.dialect.delimiter == b','
            && gaps.peek().is_some()
            && gaps
                .map(|cell| self.index.start(cell))
                .all(|at| is_digit(at.wrapping_sub(2)) && is_digit(at))
    }

    /// Where the first record lies, with its line end.
    pub fn first_record(&self) -> Option<Range<usize>> {
        let cells = self.records.first()?;
        Some(self.index.start(cells.start)..self.index.start(cells.end).min(self.text.len()))
    }

    /// The length of the whole records.
    pub fn bytes(&self) -> usize {
        self.index.bytes
    }

    pub fn in_quotes(&self) -> bool {
        self.index.in_quotes
    }

    /// The first `most` cells of the first record.
    pub fn names(&self, most: usize) -> Vec<String> {
        let cells = self.records.iter().take(1).flat_map(Range::clone).take(most);
        let value = |cell| self.index.value(self.text, cell, self.dialect.padding);
        cells.map(|cell| String::from_utf8_lossy(&value(cell)).into_owned()).collect()
    }
}

/// The number of columns, and of the delimiters that may follow the last.
fn measure(shapes: &[Shape], options: &ReadOptions) -> (usize, usize) {
    let usual = |shapes: &[Shape]| usual_width(shapes.iter().map(|shape| shape.cells));
    let (width, most, body) = match (shapes, &options.columns) {
        ([header, body @ ..], _) if options.header => {
            // A last column without a name is a column only if some row uses it.
            let used = body.iter().map(|row| row.used).filter(|&used| used <= header.cells);
            (used.fold(header.used.max(1), usize::max), header.cells, body)
        }
        (_, Some(names)) if !options.header => (names.len(), names.len(), shapes),
        _ => (usual(shapes).unwrap_or(0), 0, shapes),
    };
    // One row that ends in a delimiter may just as well have one too many in its middle.
    let usual = usual(body).unwrap_or(0);
    let trailing_rows = body.iter().filter(|row| row.cells == usual && row.fits(width)).count();
    let most = if 2 * trailing_rows > body.len() { most.max(usual) } else { most };
    (width, most.saturating_sub(width))
}
