//! Classifies each record of a file as a row, a line to skip, or a bad row.
//!
//! A record that breaks the file's dialect is never repaired. The reason of its bad row names the
//! setting that would read it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::later_header::HeaderFinder;
use super::records::{Grammar, Record, Records};
use crate::format::Ambiguity;
use crate::format::dialect::{Padding, TableLayout};
use crate::format::layout::Row;
use crate::format::window::View;

const NO_QUOTES: &str = "if quotes are ordinary text in this file, set `quote = \"none\"`";
const ESCAPES: &str = "if \\\" stands for a quote in this file, set `escape = \"\\\\\"`";

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::format) struct Rules {
    pub grammar: Grammar,
    pub layout: TableLayout,
    /// Whether the source says which quote its files have.
    pub(super) quote_is_stated: bool,
    /// No header is searched for if a line like the header could be a row, as in a list of words.
    pub(super) finder: Option<Arc<HeaderFinder>>,
}

pub(super) enum RecordClass {
    Row,
    Blank,
    Header,
    Bad(String),
}

impl Rules {
    /// Gives the header, if a line like it cannot be a row.
    pub fn header(&self) -> Option<&Row> {
        self.finder.as_deref().map(HeaderFinder::header)
    }

    /// Says whether any of the whole records in `text` repeats the header, and fails if one is
    /// another header. The first record is on `line`.
    pub fn check_headers(&self, text: &[u8], line: u64) -> Result<bool, Ambiguity> {
        self.finder.as_ref().map_or(Ok(false), |finder| finder.check(text, line, &self.grammar))
    }

    /// `raw` is the text of `record`, and `row` has its cells.
    pub(super) fn classify(&self, record: &Record, raw: &[u8], row: &Row) -> RecordClass {
        let TableLayout { width, trailing, .. } = self.layout;
        let last_line = row.line + record.continued;
        let hint = || match self.grammar.escape {
            None if raw.windows(2).any(|pair| pair == b"\\\"") => ESCAPES,
            _ => NO_QUOTES,
        };
        if record.is_blank {
            RecordClass::Blank
        } else if self.header().is_some_and(|header| row.repeats(header)) {
            RecordClass::Header
        } else if record.has_text_after_quote && record.continued > 0 {
            RecordClass::Bad(format!(
                "text follows a closing quote, lines after it opened; {}; a stray quote has \
                 swallowed the lines up to {last_line}",
                hint()
            ))
        } else if record.has_text_after_quote {
            RecordClass::Bad(format!(
                "text follows a closing quote; write a quote inside a quoted cell twice, or, {}",
                hint()
            ))
        } else if record.continued > 0 && self.may_be_several_rows(raw) {
            RecordClass::Bad(format!(
                "the lines up to {last_line} are either one row with line ends in quotes, or a row \
                 each; for the first, set `quote = '\"'`, and {NO_QUOTES}"
            ))
        } else if !row.fits(width) || row.width() > width + trailing {
            let plural = if width == 1 { "" } else { "s" };
            let problem = format!("expected {width} field{plural}, found {}", row.width());
            let has_lone_quote = || self.lines(raw).iter().any(has_lone_quote);
            let is_about_quotes = hint() == ESCAPES || !self.quote_is_stated && has_lone_quote();
            RecordClass::Bad(if is_about_quotes {
                format!("{problem}; {}", hint())
            } else {
                problem
            })
        } else {
            RecordClass::Row
        }
    }

    /// Parses a record's lines as if nothing were quoted.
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
        let TableLayout { width, dialect, .. } = self.layout;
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
