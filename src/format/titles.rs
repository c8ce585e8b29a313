//! Tells a header from the title lines above it, in delimited text and in worksheets.

use crate::data::{Cell, Date, Style, parse_float};

/// How many rows that are not blank are looked at.
pub(super) const SAMPLE_ROWS: usize = 64;

/// Whether a row's first cell with anything in it says that the row sums up the others.
pub(super) fn labels_totals(cell: &[u8]) -> bool {
    let label = cell.strip_suffix(b":").unwrap_or(cell).trim_ascii();
    ["total", "totals", "grand total", "sum"]
        .iter()
        .any(|word| label.eq_ignore_ascii_case(word.as_bytes()))
}

/// The outline of a row that is not blank.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub cells: usize,
    /// Up to and including the last cell that is not empty.
    pub used: usize,
    filled: usize,
    starts_with_word: bool,
    /// Whether it holds a number or a date.
    has_value: bool,
    after_blank: bool,
}

impl Shape {
    pub fn new(cells: impl Iterator<Item = impl AsRef<[u8]>>, after_blank: bool) -> Self {
        let mut shape = Self { after_blank, ..Self::default() };
        for cell in cells {
            let bytes = cell.as_ref().trim_ascii();
            shape.cells += 1;
            if !bytes.is_empty() {
                shape.used = shape.cells;
                shape.filled += 1;
                shape.has_value = shape.has_value || is_value(bytes);
                shape.starts_with_word |= shape.cells == 1 && !shape.has_value;
            }
        }
        shape
    }

    /// Whether it has `width` cells, apart from empty ones at its end.
    pub fn fits(&self, width: usize) -> bool {
        (self.used..=self.cells).contains(&width)
    }
}

fn is_value(bytes: &[u8]) -> bool {
    let styled = |style| Cell { bytes, style };
    bytes.iter().take(2).any(u8::is_ascii_digit)
        && (parse_float(styled(Style::Plain)).is_some()
            || parse_float(styled(Style::DecimalComma)).is_some()
            || Date::parse(styled(Style::DayFirst)).is_some()
            || Date::parse(styled(Style::MonthFirst)).is_some())
}

/// The most usual of some widths, and the greatest of equally usual ones.
pub(super) fn usual_width(widths: impl Iterator<Item = usize>) -> Option<usize> {
    let mut widths: Vec<_> = widths.collect();
    widths.sort_unstable();
    widths.chunk_by(usize::eq).max_by_key(|run| run.len()).map(|run| run[0])
}

/// The first row, unless it cannot head the rows below and a later one plainly does.
pub(super) fn find_header(rows: &[Shape]) -> usize {
    let Some(width) = usual_width(rows.iter().map(|row| row.cells).filter(|&cells| cells > 1))
    else {
        return 0;
    };
    let widest = rows.iter().filter(|row| row.cells == width).map(|row| row.used).max();
    let widest = widest.unwrap_or(width);
    let could_head = |at: usize| {
        let row = &rows[at];
        let before_blank = rows[at + 1..].iter().take(8).any(|below| below.after_blank);
        let is_caption = row.used < widest && (row.used == 1 || before_blank && row.has_value);
        // Such as a row that names groups of columns.
        let is_above_names = matches!(&rows[at + 1..], [names, first, ..]
            if 3 * row.filled <= 2 * names.filled && !names.has_value && first.has_value);
        (row.cells == width || row.used == widest) && !is_caption && !is_above_names
    };
    let Some(at) = (0..rows.len()).find(|&at| could_head(at)).filter(|&at| at > 0) else {
        return 0;
    };
    let (titles, header, body) = (&rows[..at], &rows[at], &rows[at + 1..]);
    let is_set_off = header.after_blank || titles.iter().all(|title| title.cells == 1);
    let reads_as_names = !header.has_value || header.starts_with_word && is_set_off;
    let titles_are_plain = header.after_blank
        || titles.iter().all(|title| title.filled == 1)
        || body.first().is_some_and(|row| row.has_value);
    let fitting = body.iter().filter(|row| row.fits(header.cells)).count();
    let heads_body = 2 * fitting > body.len() || body.is_empty() && header.after_blank;
    if reads_as_names && titles_are_plain && heads_body { at } else { 0 }
}
