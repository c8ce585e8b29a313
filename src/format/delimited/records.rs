//! Reads records one at a time, in any dialect.
//!
//! This reader defines the grammar. The vectorised scanner reads the usual dialect faster, and a
//! test holds it to the same results.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::format::ReadOptions;
use crate::format::dialect::{Dialect, Padding};
use crate::format::framing::line_ends;
use crate::format::layout::Row;
use crate::format::window::View;

/// The characters that separate, quote, escape and pad cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::format) struct Grammar {
    /// The delimiter is never empty.
    pub(super) delimiter: Vec<u8>,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    pub(super) padding: Padding,
}

impl Grammar {
    pub(super) fn new(delimiter: &[u8], padding: Padding, options: &ReadOptions) -> Self {
        let quote = options.quote.unwrap_or(Some(b'"'));
        let escape = options.escape.filter(|&escape| Some(escape) != quote);
        Self { delimiter: delimiter.to_vec(), quote, escape, padding }
    }

    /// Gives the part that a receipt keeps. The rest comes from the source's settings.
    pub(super) fn dialect(&self) -> Dialect {
        Dialect { delimiter: self.delimiter[0], padding: self.padding }
    }

    /// Whether the vectorised scanner can read text of this grammar.
    pub(super) fn is_usual(&self) -> bool {
        self.delimiter.len() == 1 && self.quote == Some(b'"') && self.escape.is_none()
    }
}

pub(in crate::format) struct Record {
    /// The span leaves out the line end.
    pub span: Range<usize>,
    /// The record has this many lines after its first.
    pub continued: u64,
    /// Whether the record holds nothing but delimiters and spaces.
    pub is_blank: bool,
    /// Whether a cell goes on after its closing quote. Such a cell is given as it was typed.
    pub has_text_after_quote: bool,
}

pub(in crate::format) struct Records<'a> {
    view: View<'a>,
    grammar: &'a Grammar,
    /// This table marks the escape, and each byte that may end a cell without quotes.
    stops: [bool; 256],
    /// The records so far take this many bytes.
    pub bytes: usize,
    /// The next record starts on this line.
    pub line: u64,
    pub after_blank: bool,
    /// Whether the text ends inside quotes, or on an escaped line end.
    pub in_quotes: bool,
    /// The cells of the last record start at these offsets, before any padding.
    pub(super) starts: Vec<u32>,
}

impl<'a> Records<'a> {
    pub fn new(view: View<'a>, grammar: &'a Grammar, line: u64) -> Self {
        let mut stops = [false; 256];
        for byte in [b'\n', b'\r', grammar.delimiter[0]].into_iter().chain(grammar.escape) {
            stops[usize::from(byte)] = true;
        }
        let starts = Vec::new();
        Self { view, grammar, stops, bytes: 0, line, after_blank: false, in_quotes: false, starts }
    }

    /// Fills `row` with the next record that is not blank.
    pub fn next_row(&mut self, row: &mut Row) -> Option<Record> {
        std::iter::from_fn(|| self.next(row)).find(|record| !record.is_blank)
    }

    /// Fills `row` with the next whole record.
    pub fn next(&mut self, row: &mut Row) -> Option<Record> {
        let (text, start) = (self.view.text, self.bytes);
        if start == text.len() {
            return None;
        }
        row.clear();
        self.starts.clear();
        let (mut at, mut is_plain, mut has_text_after_quote) = (start, true, false);
        loop {
            row.is_spaced |= row.width() == 1 && text.get(at) == Some(&b' ');
            self.starts.push(at as u32);
            let first = self.after_spaces(at, self.grammar.padding != Padding::None);
            if self.grammar.quote.is_some() && text.get(first).copied() == self.grammar.quote {
                is_plain = false;
                self.in_quotes = true;
                let closed = self.quoted(first + 1, row)?;
                self.in_quotes = false;
                at = self.after_spaces(closed, true);
                if !self.ends_cell(at) {
                    has_text_after_quote = true;
                    at = self.unquoted(at, row)?;
                    row.restart_cell();
                    row.extend(&text[first..at]);
                }
            } else {
                at = self.unquoted(first, row)?;
            }
            row.end_cell();
            if matches!(text.get(at), None | Some(b'\n' | b'\r')) {
                break;
            }
            at += self.grammar.delimiter.len();
        }
        self.bytes = match text[at..] {
            [] if !self.view.is_last => return None,
            [] => at,
            [b'\r', b'\n', ..] => at + 2,
            _ => at + 1,
        };
        let is_one_line = is_plain && self.grammar.escape.is_none();
        let continued = if is_one_line { 0 } else { line_ends(&text[start..at]) };
        let is_space = |column| row.value(column).iter().all(|byte| b" \t".contains(byte));
        let is_blank = is_plain && row.filled() == 0 && (0..row.width()).all(is_space);
        (row.line, row.after_blank) = (self.line, self.after_blank);
        (self.line, self.after_blank) = (self.line + 1 + continued, is_blank);
        Some(Record { span: start..at, continued, is_blank, has_text_after_quote })
    }

    #[inline]
    fn after_spaces(&self, mut at: usize, skips: bool) -> usize {
        while skips && self.view.text.get(at) == Some(&b' ') && !self.ends_cell(at) {
            at += 1;
        }
        at
    }

    #[inline]
    fn ends_cell(&self, at: usize) -> bool {
        match (&self.view.text[at..], &self.grammar.delimiter[..]) {
            ([] | [b'\n' | b'\r', ..], _) => true,
            ([byte, ..], [delimiter]) => byte == delimiter,
            (rest, delimiter) => rest.starts_with(delimiter),
        }
    }

    /// Gives the text that an escape at `at` stands for. Before an ordinary character, an escape is
    /// plain text.
    fn escaped(&self, at: usize) -> Option<&'a [u8]> {
        let (rest, grammar) = (&self.view.text[at + 1..], self.grammar);
        let &next = rest.first().filter(|_| Some(self.view.text[at]) == grammar.escape)?;
        let is_special = self.stops[usize::from(next)] || Some(next) == grammar.quote;
        is_special.then(|| &rest[..1 + usize::from(rest.starts_with(b"\r\n"))])
    }

    /// Reads up to the end of the cell, and returns where that is.
    #[inline]
    fn unquoted(&mut self, mut at: usize, row: &mut Row) -> Option<usize> {
        let (text, mut from) = (self.view.text, at);
        loop {
            let stop = text[at..].iter().position(|&byte| self.stops[usize::from(byte)]);
            at = stop.map_or(text.len(), |stop| at + stop);
            if self.ends_cell(at) {
                let spaces = text[from..at].iter().rev().take_while(|&&byte| byte == b' ');
                let padding =
                    if self.grammar.padding == Padding::Around { spaces.count() } else { 0 };
                row.extend(&text[from..at - padding]);
                return Some(at);
            }
            let Some(escaped) = self.escaped(at) else {
                at += 1;
                continue;
            };
            row.extend(&text[from..at]);
            (from, at) = (at + 1, at + 1 + escaped.len());
            if at == text.len() && matches!(escaped[0], b'\n' | b'\r') {
                self.in_quotes = true;
                return None;
            }
        }
    }

    /// Reads from after an opening quote, and returns the place after the closing one.
    fn quoted(&self, mut at: usize, row: &mut Row) -> Option<usize> {
        let (text, quote) = (self.view.text, self.grammar.quote?);
        loop {
            let stop =
                at + memchr::memchr2(quote, self.grammar.escape.unwrap_or(quote), &text[at..])?;
            row.extend(&text[at..stop]);
            let (literal, length) = match self.escaped(stop) {
                Some(escaped) => (escaped, 1 + escaped.len()),
                None if text[stop] != quote => (&text[stop..=stop], 1),
                None if text.get(stop + 1) == Some(&quote) => (&text[stop..=stop], 2),
                None => return Some(stop + 1),
            };
            row.extend(literal);
            at = stop + length;
        }
    }
}
