//! Finds the footer of delimited text.
//!
//! The survey keeps the last few lines that it has seen. A file is read a second time only if those
//! lines could be totals, to add up the rows above them.

use std::ops::Range;

use super::content::TextStorage;
use crate::format::delimited::{Records, Rules};
use crate::format::framing::line_count;
use crate::format::layout::{CLOSING_ROWS, Footer, Row, TotalsCheck};
use crate::format::window::{View, view_lengths};
use crate::format::{Fault, File};

/// Beyond its last line, no more than this is kept of a file that states no footer.
const MOST_BYTES: usize = 256 << 10;

/// The start of a line, as an offset and as a line number.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LineStart {
    pub offset: u64,
    pub line: u64,
}

/// The last lines so far. Blank lines at the very end may be missing.
#[derive(Default)]
pub(super) struct LastLines {
    text: Vec<u8>,
    start: LineStart,
    /// The source's `footer` key states this many lines.
    stated: Option<usize>,
}

impl LastLines {
    pub fn new(stated: Option<usize>) -> Self {
        Self { stated, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn for_shard(&self) -> Self {
        Self::new(self.stated)
    }

    /// Appends the last lines of a shard, whose lines count from `line`.
    pub fn append(&mut self, shard: Self, line: u64, delimiter: u8) {
        let start = LineStart { line: shard.start.line + line, ..shard.start };
        self.add(&shard.text, start, line_count(&shard.text), delimiter);
    }

    /// `text` is the next `lines` whole lines, from `start` on.
    pub fn add(&mut self, text: &[u8], start: LineStart, lines: u64, delimiter: u8) {
        let Some(from) = self.suffix(text, delimiter) else {
            if self.text.len() + text.len() <= MOST_BYTES && self.ends_at(start) {
                self.text.extend_from_slice(text);
            }
            return;
        };
        if from > 0 || !self.ends_at(start) {
            let line = start.line + lines - line_count(&text[from..]);
            self.start = LineStart { offset: start.offset + from as u64, line };
            self.text.clear();
        }
        self.text.extend_from_slice(&text[from..]);
        let spare = self.suffix(&self.text, delimiter).unwrap_or(0);
        self.start.offset += spare as u64;
        self.start.line += line_count(self.text.drain(..spare).as_slice());
    }

    fn ends_at(&self, place: LineStart) -> bool {
        !self.text.is_empty() && self.start.offset + self.text.len() as u64 == place.offset
    }

    /// Finds where the lines worth keeping start, or gives `None` if all are blank.
    fn suffix(&self, text: &[u8], delimiter: u8) -> Option<usize> {
        let is_blank = |byte: &u8| *byte == delimiter || byte.is_ascii_whitespace();
        let mut from = None;
        for _ in 0..=self.stated.unwrap_or(CLOSING_ROWS) {
            let rest = &text[..from.unwrap_or(text.len())];
            let Some(last) = rest.iter().rposition(|byte| !is_blank(byte)) else {
                return from.map(|_| 0);
            };
            if self.stated.is_none() && from.is_some() && text.len() - rest.len() > MOST_BYTES {
                break;
            }
            from = Some(memchr::memrchr2(b'\n', b'\r', &rest[..last]).map_or(0, |end| end + 1));
        }
        from
    }

    /// Finds the footer, and where the rows above it end if it lasts to the end of the file. `body`
    /// is the text below the header, whose first rows are `first`.
    pub fn footer(
        &self,
        file: &File,
        storage: &TextStorage,
        rules: &Rules,
        first: &[Row],
        body: Range<LineStart>,
    ) -> Result<(Footer, Option<LineStart>), Fault> {
        let view = View { text: &self.text, is_last: true };
        let mut records = Records::new(view, &rules.grammar, self.start.line);
        let (mut rows, mut ends, mut row) = (Vec::new(), vec![self.start], Row::default());
        while records.next_row(&mut row).is_some() {
            rows.push(row.clone());
            ends.push(LineStart {
                offset: self.start.offset + records.bytes as u64,
                line: records.line,
            });
        }
        let footer = match self.stated {
            Some(count) => {
                let start = ends[rows.len()].line.saturating_sub(count as u64);
                Footer::stated(
                    rows.iter().map(|row| row.line).filter(|&line| line >= start).collect(),
                )
            }
            None => match TotalsCheck::new(rules.header(), rules.layout.width, first, &rows) {
                Some(check) => run(check, file, storage, rules, body)?,
                None => Footer::default(),
            },
        };
        let end = footer.start.map(|start| ends[rows.partition_point(|row| row.line < start)]);
        Ok((footer, end))
    }
}

/// Shows `check` the rows of `body`.
fn run(
    mut check: TotalsCheck,
    file: &File,
    storage: &TextStorage,
    rules: &Rules,
    body: Range<LineStart>,
) -> Result<Footer, Fault> {
    let mut window = storage.open(file.input, body.start.offset..body.end.offset)?;
    let (mut row, mut line, mut after_blank) = (Row::default(), body.start.line, false);
    'views: loop {
        for length in view_lengths(MOST_BYTES, &file.options.limits) {
            let view = window.view(length)?;
            let mut records = Records::new(view, &rules.grammar, line);
            records.after_blank = after_blank;
            while records.next_row(&mut row).is_some() {
                if !check.add(&row) {
                    return Ok(Footer::default());
                }
            }
            if view.is_last {
                return Ok(check.finish());
            }
            let bytes = records.bytes;
            (line, after_blank) = (records.line, records.after_blank);
            if bytes > 0 {
                window.consume(bytes);
                continue 'views;
            }
        }
        return Err(Fault::Changed);
    }
}
