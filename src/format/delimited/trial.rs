//! Parses the top of a file with one candidate delimiter.
//!
//! Each candidate gets its own header, padding and width, so the layout module can compare whole
//! readings.

use std::ops::Range;

use super::records::{Grammar, Record, Records};
use crate::format::dialect::Padding;
use crate::format::framing::line_count;
use crate::format::layout::{self, Candidate, Heading, Row, SAMPLE_ROWS, usual_width};
use crate::format::window::View;
use crate::format::{Ambiguity, ReadOptions};

pub(super) struct TrialParse<'a> {
    text: &'a [u8],
    options: &'a ReadOptions,
    pub grammar: Grammar,
    /// The sample has the first rows that are not blank, with any titles, but without a stated footer.
    pub rows: Vec<Row>,
    bounds: Vec<RecordBounds>,
    /// There were this many rows before the footer was left out.
    pub sampled: usize,
    pub heading: Heading,
    pub width: usize,
    pub trailing: usize,
    /// The sampled records take this many bytes.
    pub bytes: usize,
    pub in_quotes: bool,
}

/// Where a row stands in the text.
struct RecordBounds {
    record: Record,
    /// The next record starts here, after this one's line end.
    end: usize,
    /// Each cell starts at one of these offsets.
    starts: Vec<u32>,
}

impl<'a> TrialParse<'a> {
    /// Finds the header and the padding. The view starts on `line`.
    pub fn new(view: View<'a>, line: u64, delimiter: &[u8], options: &'a ReadOptions) -> Self {
        let read = |padding| {
            let grammar = Grammar::new(delimiter, padding, options);
            let mut reading = Self::of_rows(view, line, grammar, options, SAMPLE_ROWS);
            reading.heading = layout::find_header(&reading.rows, options);
            reading.measured()
        };
        let mut reading = read(if delimiter == b" " { Padding::None } else { Padding::Before });
        let padding = reading.padding();
        let mut starts = reading.bounds.iter().flat_map(|bounds| &bounds.starts);
        let any_spaces = starts.any(|&start| view.text.get(start as usize) == Some(&b' '));
        if padding != reading.grammar.padding && any_spaces {
            return read(padding);
        }
        reading.grammar.padding = padding;
        reading
    }

    /// Reads a file whose layout is known. The view starts with its header, if it has one.
    pub fn settled(view: View<'a>, line: u64, grammar: Grammar, options: &'a ReadOptions) -> Self {
        Self::of_rows(view, line, grammar, options, SAMPLE_ROWS / 4).measured()
    }

    fn of_rows(
        view: View<'a>,
        line: u64,
        grammar: Grammar,
        options: &'a ReadOptions,
        most: usize,
    ) -> Self {
        let mut records = Records::new(view, &grammar, line);
        let (mut rows, mut bounds, mut row) = (Vec::new(), Vec::new(), Row::default());
        while rows.len() < most
            && let Some(record) = records.next_row(&mut row)
        {
            bounds.push(RecordBounds {
                record,
                end: records.bytes,
                starts: records.starts.clone(),
            });
            rows.push(row.clone());
        }
        let Records { bytes, in_quotes, .. } = records;
        let sampled = rows.len();
        if let Some(footer @ 1..) = options.footer {
            let end = line + line_count(view.text.trim_ascii_end());
            let above = rows.partition_point(|row| row.line + (footer as u64) < end);
            rows.truncate(above.max(1));
            bounds.truncate(rows.len());
        }
        let (text, heading) = (view.text, Heading::default());
        Self {
            text,
            options,
            grammar,
            rows,
            bounds,
            sampled,
            heading,
            width: 0,
            trailing: 0,
            bytes,
            in_quotes,
        }
    }

    fn measured(mut self) -> Self {
        (self.width, self.trailing) = measure(self.table(), self.options);
        self
    }

    /// Gives the rows from the header on.
    pub fn table(&self) -> &[Row] {
        &self.rows[self.heading.at..]
    }

    pub fn body(&self) -> &[Row] {
        self.table().get(self.options.header.into()..).unwrap_or_default()
    }

    /// Spaces are padding if they follow every delimiter of the header, or else of the rows. Some
    /// writers put none before a quote, so a quoted cell may go without.
    fn padding(&self) -> Padding {
        let has_header = self.options.header;
        let gaps = || {
            let rows = self.bounds.iter().zip(&self.rows).skip(self.heading.at);
            let rows = rows.take(if has_header { 1 } else { SAMPLE_ROWS });
            let starts =
                rows.flat_map(|(bounds, row)| bounds.starts.iter().take(row.used()).skip(1));
            let gaps = starts.map(|&start| self.text.split_at(start as usize));
            gaps.filter(|(_, after)| has_header || after.first().copied() != self.grammar.quote)
        };
        let follows_space =
            |before: &[u8]| before[..before.len() - self.grammar.delimiter.len()].ends_with(b" ");
        if self.grammar.delimiter == b" "
            || gaps().next().is_none()
            || !gaps().all(|(_, after)| after.starts_with(b" "))
        {
            Padding::None
        } else if gaps().any(|(before, _)| follows_space(before)) {
            Padding::Around
        } else {
            Padding::Before
        }
    }

    pub fn fitting_rows(&self) -> usize {
        self.table().iter().filter(|row| row.fits(self.width)).count()
    }

    pub fn candidate(&self) -> (u8, Candidate) {
        let delimiter = self.grammar.delimiter[0];
        let is_clean = |(bounds, row): (&RecordBounds, &Row)| {
            !bounds.record.has_text_after_quote
                && !row.cells().any(|(_, cell)| cell.contains(&b'"'))
        };
        let candidate = Candidate {
            known_names: self.heading.known_names,
            fitting_rows: self.fitting_rows(),
            has_clean_quotes: memchr::memchr(b'"', &self.text[..self.bytes]).is_none()
                || self.bounds.iter().zip(&self.rows).all(is_clean),
            is_control: delimiter.is_ascii_control(),
            parts_more_than_numbers: !self.splits_only_numbers(),
            names: if self.options.header { self.width } else { 0 },
        };
        (delimiter, candidate)
    }

    /// Whether the rows' delimiters could all be decimal commas.
    pub fn splits_only_numbers(&self) -> bool {
        let rows = self.bounds.iter().skip(self.heading.at + usize::from(self.options.header));
        let mut starts =
            rows.flat_map(|bounds| &bounds.starts[1..]).map(|&at| at as usize).peekable();
        let is_digit = |at: usize| self.text.get(at).is_some_and(u8::is_ascii_digit);
        self.grammar.delimiter == b","
            && starts.peek().is_some()
            && starts.all(|at| is_digit(at.wrapping_sub(2)) && is_digit(at))
    }

    /// Whether the file seems to have a delimiter or a quote that is not looked for.
    pub fn other_dialect(&self) -> Option<Ambiguity> {
        let first = self.table().first()?;
        if self.heading.known_names == first.filled() {
            return None;
        }
        let line =
            |bounds: &RecordBounds| str::from_utf8(&self.text[bounds.record.span.clone()]).ok();
        let lines: Vec<_> = self.bounds.iter().take(self.heading.at + 12).map_while(line).collect();
        layout::other_dialect(&self.rows, &lines, self.heading.at, self.grammar.delimiter[0])
            .filter(|ambiguity| {
                self.options.quote.is_none() || !matches!(ambiguity, Ambiguity::OtherQuote)
            })
    }

    /// Whether the delimiter parts a table, even if only one below the line that counts as its header.
    pub fn has_columns(&self) -> bool {
        let is_set_off = self.rows.get(1).is_some_and(|row| row.after_blank);
        let lacks_header = matches!(self.heading.ambiguity, Some(Ambiguity::NoHeader(_)));
        let is_whole =
            |row: &Row| row.cell(0).iter().skip(1).all(|byte| b"0123456789. ".contains(byte));
        let has_decimals = || self.splits_only_numbers() && self.body().iter().all(is_whole);
        let is_parted = self.rows.iter().any(|row| row.width() > 1);
        self.width > 1 || lacks_header && is_parted && (is_set_off || !has_decimals())
    }

    /// Whether a line like the header cannot be a row, as it can in a list of words.
    pub fn can_tell_repeats(&self) -> bool {
        let is_figure = |row: &Row| row.cell(0).iter().any(u8::is_ascii_digit);
        let Some(header) = self.table().first().filter(|_| self.options.header) else {
            return false;
        };
        header.filled() > 1 || header.filled() == 1 && self.body().first().is_some_and(is_figure)
    }

    /// Locates the first record, with its line end.
    pub fn first_record(&self) -> Option<Range<usize>> {
        self.bounds.get(self.heading.at).map(|bounds| bounds.record.span.start..bounds.end)
    }

    /// Gives the first `most` cells of the first record.
    pub fn names(&self, most: usize) -> Vec<String> {
        let Some(row) = self.table().first() else { return Vec::new() };
        let name = |column| String::from_utf8_lossy(row.cell(column)).into_owned();
        (0..row.width().min(most)).map(name).collect()
    }
}

/// Counts the columns, and the delimiters that may follow the last one.
fn measure(rows: &[Row], options: &ReadOptions) -> (usize, usize) {
    let usual = |rows: &[Row]| usual_width(rows.iter().map(Row::width));
    let (width, most, body) = match (rows, &options.columns) {
        ([header, body @ ..], _) if options.header => {
            // A last column without a name is a column only if some row uses it.
            let used = body.iter().map(|row| row.used()).filter(|&used| used <= header.width());
            (used.fold(header.used().max(1), usize::max), header.width(), body)
        }
        (_, Some(names)) if !options.header => (names.len(), names.len(), rows),
        _ => (usual(rows).unwrap_or(0), 0, rows),
    };
    // One row that ends in a delimiter may just as well have one too many in its middle.
    let usual = usual(body).unwrap_or(0);
    let trailing_rows = body.iter().filter(|row| row.width() == usual && row.fits(width)).count();
    let most = if 2 * trailing_rows > body.len() { most.max(usual) } else { most };
    (width, most.saturating_sub(width))
}
