//! A parsed row, and the kind of value in each of its cells.
//!
//! A kind is only a guess from one cell's text. It is evidence about a table's layout, and never
//! decides how a value is read.

use serde::{Deserialize, Serialize};

use crate::data::{Cell, Date, Style, fold_name};
use crate::format::ambiguity::Line;
use crate::format::framing::BYTE_ORDER_MARK;

/// A row that is not blank. One value can be filled again and again without allocating.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::format) struct Row {
    pub line: u64,
    pub after_blank: bool,
    /// Whether a space follows the row's first delimiter, as one does in prose.
    pub is_spaced: bool,
    text: Vec<u8>,
    ends: Vec<u32>,
    used: usize,
    filled: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellKind {
    /// The cell has no text, or a usual spelling of null.
    Empty,
    Word,
    /// The cell has letters with digits, such as `INV-7`, or a mail address.
    Code,
    Number,
    /// The cell has a date, a time, or other digits in groups.
    Date,
}

impl CellKind {
    pub fn of(cell: &[u8]) -> Self {
        const NULLS: [&[u8]; 7] = [b"", b"-", b"na", b"n/a", b"nan", b"null", b"\\n"];
        let Some(first) = cell.iter().position(u8::is_ascii_digit) else {
            return match cell {
                _ if NULLS.iter().any(|null| cell.eq_ignore_ascii_case(null)) => Self::Empty,
                [_, inner @ .., _] if inner.contains(&b'@') && !inner.contains(&b' ') => Self::Code,
                _ => Self::Word,
            };
        };
        let text = str::from_utf8(cell).unwrap_or_default();
        if !text.contains(char::is_alphabetic) {
            let last = cell.iter().rposition(u8::is_ascii_digit).unwrap_or(first);
            let count = |mark| cell[first..last].iter().filter(|&&byte| byte == mark).count();
            let is_dotted = count(b'.') == 2 && Date::parse(Cell::plain(cell)).is_some();
            let is_date = is_dotted || count(b'-') + count(b'/') + count(b':') > 0;
            return if is_date { Self::Date } else { Self::Number };
        }
        let is_date = |style| Date::parse(Cell { bytes: cell, style }).is_some();
        let is_amount = || cell.contains(&b' ') && Cell::plain(cell).currency().is_some();
        if first <= 1 && text.parse::<f64>().is_ok() || is_amount() {
            Self::Number
        } else if cell.len() >= 8 && (is_date(Style::DayFirst) || is_date(Style::MonthFirst)) {
            Self::Date
        } else {
            Self::Code
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Number | Self::Date)
    }
}

impl Row {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        (self.used, self.filled, self.is_spaced) = (0, 0, false);
    }

    /// Adds to the cell that [`Row::end_cell`] will end.
    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        self.text.extend_from_slice(bytes);
    }

    /// Forgets what was added since the last cell ended.
    pub fn restart_cell(&mut self) {
        self.text.truncate(self.ends.last().map_or(0, |&end| end as usize));
    }

    #[inline]
    pub fn end_cell(&mut self) {
        self.ends.push(self.text.len() as u32);
        if !self.cell(self.ends.len() - 1).is_empty() {
            (self.used, self.filled) = (self.ends.len(), self.filled + 1);
        }
    }

    /// Gives the text of all cells, with nothing between them.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Counts the cells up to and including the last one that is not empty.
    pub fn used(&self) -> usize {
        self.used
    }

    /// Counts the cells that are not empty.
    pub fn filled(&self) -> usize {
        self.filled
    }

    /// Whether the row has `width` cells, apart from empty ones at its end.
    pub fn fits(&self, width: usize) -> bool {
        (self.used..=self.width()).contains(&width)
    }

    /// Gives a cell with its outer spaces. A cell past the row's end is empty.
    #[inline]
    pub fn value(&self, column: usize) -> &[u8] {
        let Some(&end) = self.ends.get(column) else { return &[] };
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..end as usize]
    }

    /// Gives a cell without its outer spaces.
    #[inline]
    pub fn cell(&self, column: usize) -> &[u8] {
        self.value(column).trim_ascii()
    }

    /// Gives the cells that are not empty, each with its column.
    pub fn cells(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let all = (0..self.used).map(|column| (column, self.cell(column)));
        all.filter(|(_, cell)| !cell.is_empty())
    }

    pub(super) fn first(&self) -> &[u8] {
        self.cells().next().map_or(&[], |(_, cell)| cell)
    }

    pub(super) fn kind(&self, column: usize) -> CellKind {
        CellKind::of(self.cell(column))
    }

    pub(super) fn has_values(&self) -> bool {
        self.cells().any(|(_, cell)| CellKind::of(cell).is_value())
    }

    /// Gives the cells that are not empty, folded as the names of columns are.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.cells().map(|(_, cell)| fold_name(&String::from_utf8_lossy(without_mark(cell))))
    }

    /// Whether the row is `header` again, as where files were joined end to end.
    pub fn repeats(&self, header: &Self) -> bool {
        let is_same = |at| without_mark(self.cell(at)).eq_ignore_ascii_case(header.cell(at));
        self.used == header.used && (0..self.used).all(is_same)
    }

    /// Quotes the start of the row for a message.
    pub fn show(&self) -> String {
        let cells: Vec<_> = (0..self.used.min(30)).map(|column| self.cell(column)).collect();
        Cell::plain(&cells.join(&b", "[..])).quoted()
    }
}

/// Removes the byte-order mark that starts a second export, and the quotes that it kept from being
/// seen at the start of their cell.
fn without_mark(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(BYTE_ORDER_MARK).map_or(cell, |rest| {
        rest.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(rest)
    })
}

impl From<&Row> for Line {
    fn from(row: &Row) -> Self {
        Self { number: row.line, text: row.show() }
    }
}

/// Gives the most frequent of some widths, and the greatest if several are equally frequent.
pub(in crate::format) fn usual_width(widths: impl Iterator<Item = usize>) -> Option<usize> {
    let mut widths: Vec<_> = widths.collect();
    widths.sort_unstable();
    widths.chunk_by(usize::eq).max_by_key(|run| run.len()).map(|run| run[0])
}

/// Lists line numbers for the log, as in `lines 4, 9`.
pub(in crate::format) fn list_lines(lines: &[u64]) -> String {
    const SHOWN: usize = 8;
    let shown = Vec::from_iter(lines.iter().take(SHOWN).map(u64::to_string)).join(", ");
    match lines.len() {
        1 => format!("line {shown}"),
        ..=SHOWN => format!("lines {shown}"),
        count => format!("lines {shown} and {} more", count - SHOWN),
    }
}
