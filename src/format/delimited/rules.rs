//! What makes a record of one file a row, a line to skip, or a bad row.

use serde::{Deserialize, Serialize};

use super::records::{Grammar, Record, Records};
use super::{Layout, Padding};
use crate::data::Span;
use crate::format::layout::Row;
use crate::format::text::{BYTE_ORDER_MARK, View};

/// A header with more names is not looked for in another order.
const MOST_REORDERED: usize = 100;
const NO_QUOTES: &str = "if quotes are ordinary text in this file, set `quote = \"none\"`";
const ESCAPES: &str = "if \\\" stands for a quote in this file, set `escape = \"\\\\\"`";

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::format) struct Rules {
    pub grammar: Grammar,
    pub layout: Layout,
    /// Whether the source says which quote its files have.
    pub(super) quote_is_stated: bool,
    /// The header as it stands in the file, if a line like it cannot be a row. Otherwise it is empty.
    pub(super) header: Vec<u8>,
}

pub(super) enum Verdict {
    Row,
    Blank,
    Header,
    Bad(String),
}

impl Rules {
    pub fn header(&self) -> Option<Row> {
        let (view, mut row) = (View { text: &self.header, is_last: true }, Row::default());
        Records::new(view, &self.grammar, 1).next_row(&mut row).map(|_| row)
    }

    /// `raw` is the text of `record`, and `row` has its cells.
    pub(super) fn judge(
        &self,
        record: &Record,
        raw: &[u8],
        row: &Row,
        header: Option<&Row>,
    ) -> Verdict {
        let Layout { width, trailing, .. } = self.layout;
        let last_line = row.line + record.continued;
        let hint = || match self.grammar.escape {
            None if raw.windows(2).any(|pair| pair == b"\\\"") => ESCAPES,
            _ => NO_QUOTES,
        };
        if record.is_blank {
            Verdict::Blank
        } else if header.is_some_and(|header| row.repeats(header)) {
            Verdict::Header
        } else if record.has_text_after_quote && record.continued > 0 {
            Verdict::Bad(format!(
                "text follows a closing quote, lines after it opened; {}; a stray quote has \
                 swallowed the lines up to {last_line}",
                hint()
            ))
        } else if record.has_text_after_quote {
            Verdict::Bad(format!(
                "text follows a closing quote; write a quote inside a quoted cell twice, or, {}",
                hint()
            ))
        } else if record.continued > 0 && self.may_be_several_rows(raw) {
            Verdict::Bad(format!(
                "the lines up to {last_line} are either one row with line ends in quotes, or a row \
                 each; for the first, set `quote = '\"'`, and {NO_QUOTES}"
            ))
        } else if !row.fits(width) || row.width() > width + trailing {
            let plural = if width == 1 { "" } else { "s" };
            let problem = format!("expected {width} field{plural}, found {}", row.width());
            let has_lone_quote = || self.lines(raw).iter().any(has_lone_quote);
            let is_about_quotes = hint() == ESCAPES || !self.quote_is_stated && has_lone_quote();
            Verdict::Bad(if is_about_quotes { format!("{problem}; {}", hint()) } else { problem })
        } else if header.is_some_and(|header| is_reordered(row, header)) {
            Verdict::Bad(
                "it is the header in another order, so the rows below it have their cells in the \
                 wrong columns; deliver each table as a file of its own"
                    .into(),
            )
        } else {
            Verdict::Row
        }
    }

    /// A record's lines, as they would be if nothing were quoted.
    fn lines(&self, raw: &[u8]) -> Vec<Row> {
        let grammar = Grammar { quote: None, padding: Padding::None, ..self.grammar.clone() };
        let mut records = Records::new(View { text: raw, is_last: true }, &grammar, 0);
        let next = || {
            let mut row = Row::default();
            records.next_row(&mut row).map(|_| row)
        };
        std::iter::from_fn(next).collect()
    }

    /// Whether each line of a record would be a row if its quotes were text. Prose has commas, so
    /// only a quote that is a cell by itself raises that doubt, unless tabs part a column of figures.
    pub(super) fn may_be_several_rows(&self, raw: &[u8]) -> bool {
        let Layout { width, dialect, .. } = self.layout;
        let has_delimiters = |line: &[u8]| {
            line.is_empty()
                || line.iter().filter(|&&it| it == dialect.delimiter).count() >= width - 1
        };
        if self.quote_is_stated
            || width == 1
            || !raw.split(|byte| b"\r\n".contains(byte)).all(has_delimiters)
        {
            return false;
        }
        // Only a program that quotes cells doubles a quote.
        if memchr::memmem::find(raw, b"\"\"").is_some() {
            return false;
        }
        let lines = self.lines(raw);
        let has_digit =
            |line: &Row, column| line.cell(column).first().is_some_and(u8::is_ascii_digit);
        lines.len() > 1
            && lines.iter().all(|line| line.fits(width))
            && (dialect.delimiter == b'\t'
                && (0..width).any(|at| lines.iter().all(|it| has_digit(it, at)))
                || lines.iter().filter(|line| has_lone_quote(line)).count() > 1)
    }
}

fn has_lone_quote(line: &Row) -> bool {
    line.cells().any(|(_, cell)| cell == b"\"")
}

fn is_reordered(row: &Row, header: &Row) -> bool {
    let sorted = |row: &Row| {
        let mut names: Vec<_> = row.names().collect();
        names.sort_unstable();
        names
    };
    let starts_with_name = || header.cells().any(|(_, name)| name == row.cell(0));
    row.filled() == header.filled()
        && (2..MOST_REORDERED).contains(&row.filled())
        && starts_with_name()
        && sorted(row) == sorted(header)
}

/// Rules out nearly all records as repeats of a header, by their length and three of their bytes.
pub(super) struct HeaderFilter {
    /// By byte: whether a repeat may have it first, second and last, as bits 0, 1 and 2.
    places: [u8; 256],
    shortest: u32,
    /// How much longer a repeat may be: it may have quotes, and a byte-order mark.
    slack: u32,
    header: Row,
    delimiter: u8,
}

impl HeaderFilter {
    pub fn new(header: Row, rules: &Rules) -> Self {
        let (mut places, delimiter) = ([0; 256], rules.layout.dialect.delimiter);
        let quoted = [b'"', header.cell(0).first().copied().unwrap_or(b'"'), b'"'];
        let forms = [&rules.header[..], &quoted, BYTE_ORDER_MARK];
        for text in header.cells().map(|(_, name)| name).chain(forms) {
            let bytes = [text[0], text.get(1).copied().unwrap_or(delimiter), text[text.len() - 1]];
            for (place, byte) in bytes.into_iter().enumerate() {
                places[usize::from(byte.to_ascii_lowercase())] |= 1 << place;
                places[usize::from(byte.to_ascii_uppercase())] |= 1 << place;
            }
        }
        let shortest =
            header.cells().map(|(_, name)| name.len()).sum::<usize>() + header.used() - 1;
        let longest = rules.header.len().max(shortest + 2 * header.used()) + BYTE_ORDER_MARK.len();
        let (shortest, slack) = (shortest as u32, (longest - shortest) as u32);
        Self { places, shortest, slack, header, delimiter }
    }

    pub fn header(&self) -> &Row {
        &self.header
    }

    /// Whether any of the `records` of `text` may be the header, in any order.
    pub fn finds_any(&self, text: &[u8], records: &[Span]) -> bool {
        let has_length = |it: &Span| (it.len() as u32).wrapping_sub(self.shortest) <= self.slack;
        let passes = |record: &Span| {
            let record = &text[record.start()..][..record.len()];
            let place = |byte: Option<&u8>| byte.map_or(7, |&byte| self.places[usize::from(byte)]);
            place(record.first()) & place(record.get(1)) >> 1 & place(record.last()) >> 2 & 1 == 1
                && self.starts_with_name(record)
        };
        // The first loop has no branch, so it is compiled to vector instructions.
        records.iter().fold(false, |any, record| any | has_length(record))
            && records.iter().any(passes)
    }

    #[cold]
    fn starts_with_name(&self, record: &[u8]) -> bool {
        let record = record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record);
        let first = record.split(|&byte| byte == self.delimiter).next().unwrap_or_default();
        let first = first
            .strip_prefix(b"\"")
            .map(|it| it.strip_suffix(b"\"").unwrap_or(it))
            .unwrap_or(first);
        let is_name = |column| self.header.cell(column).eq_ignore_ascii_case(first.trim_ascii());
        self.header.cell(0).contains(&self.delimiter)
            || (0..self.header.used().min(MOST_REORDERED)).any(is_name)
    }
}
