//! Turns cells into the text that an answer shows.

use super::report::Cells;
use crate::data::Column;

/// A cell that is shown is cut after this many characters.
const LONGEST_CELL: usize = 1000;

/// Shows one row of some columns.
pub fn shown<'a>(columns: impl Iterator<Item = (&'a str, &'a Column)>) -> Cells {
    let cell = |column: &Column| column.to_text(1).get(0).map(shortened);
    columns.map(|(name, column)| (name.to_owned(), cell(column))).collect()
}

pub fn shortened(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(&cell[..cell.len().min(4 * LONGEST_CELL + 4)]);
    match text.char_indices().nth(LONGEST_CELL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    }
}
