//! Loads the cells of one worksheet into memory, with merged cells filled in.
//!
//! Only cells that are not empty are stored, so memory follows the content and not the sheet's
//! declared size.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::ops::Range;

use calamine::{DataRef, Dimensions, Xlsx};

use super::package::{Features, MOST_BYTES};
use super::spelling::spell;
use crate::data::{Cell, Specials, Style, Text, TextBuilder};
use crate::format::binary::Seekable;
use crate::format::layout::Row;
use crate::format::{Fault, Format, Limits};

/// Each cell costs an entry, and the span of its value.
const ENTRY_BYTES: usize = size_of::<Entry>() + 8;

pub(super) struct Workbook {
    pub xlsx: Xlsx<BufReader<Seekable>>,
    pub features: Features,
    pub limits: Limits,
}

/// Why a cell has its value. Where a cell has several reasons, the first of them counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CellOrigin {
    /// The cell holds a formula that was never computed, so it has no value.
    NoResult,
    Own,
    /// The cell is merged with a cell above.
    Above,
    /// The cell is merged with a cell to its left.
    Left,
}

/// A cell that is not empty. Rows and columns count from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    row: u32,
    pub column: u32,
    pub origin: CellOrigin,
    /// The cell's value has this index among the sheet's values.
    value: u32,
}

impl Entry {
    pub fn line(&self) -> u64 {
        u64::from(self.row) + 1
    }

    /// Names the cell as a spreadsheet does, such as `C2`.
    pub fn name(&self) -> String {
        let columns =
            std::iter::successors(Some(self.column), |column| (column / 26).checked_sub(1));
        let letters: Vec<_> =
            columns.map(|column| char::from(b'A' + (column % 26) as u8)).collect();
        format!("{}{}", String::from_iter(letters.iter().rev()), self.line())
    }
}

pub(super) struct Sheet {
    pub name: String,
    values: Text,
    entries: Vec<Entry>,
    /// Each row that is not blank has a range of the entries.
    rows: Vec<Range<usize>>,
}

impl Sheet {
    /// Reads up to `most_rows` rows that are not blank, into at most `room` bytes.
    pub fn load(
        book: &mut Workbook,
        name: &str,
        most_rows: usize,
        room: usize,
    ) -> Result<Self, Fault> {
        let mut reader = book.xlsx.worksheet_cells_reader(name)?;
        let (mut values, mut entries) = (TextBuilder::default(), Vec::<Entry>::new());
        let (mut rows, mut has_empty_cell, mut end) = (0, false, u32::MAX);
        while let Some((cell, style)) = reader.next_cell_with_style_id()? {
            let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
            let (text, style) = spell(cell.get_value(), format.map_or("", |it| &it.format_code));
            let (row, column) = cell.get_position();
            if text.is_empty() {
                has_empty_cell = true;
                continue;
            }
            match entries.last() {
                Some(last) if last.row == row => {}
                Some(last) if last.row > row => {
                    return Err(Fault::damaged(Format::Xlsx, "its rows are out of order"));
                }
                _ if rows == most_rows => {
                    end = row;
                    break;
                }
                _ => rows += 1,
            }
            let entry = Entry { row, column, origin: CellOrigin::Own, value: entries.len() as u32 };
            let limit = book.limits.record_bytes;
            if text.len() > limit {
                return Err(Fault::RecordTooLong { line: entry.line(), limit, in_quotes: false });
            }
            check_size(values.byte_len() + text.len(), entries.len(), room)?;
            values.push_cell(Some(Cell { bytes: text.as_bytes(), style }));
            entries.push(entry);
        }
        drop(reader);
        let placeholder = entries.len() as u32;
        values.push(Some(b"="));
        let Features { formulas, merged_cells, awaits_results } = book.features;
        let values = values.finish(Specials::NONE);
        let mut sheet = Self { name: name.to_owned(), values, entries, rows: Vec::new() };
        if formulas && (has_empty_cell || awaits_results) {
            let entry = |(row, column)| Entry {
                row,
                column,
                origin: CellOrigin::NoResult,
                value: placeholder,
            };
            sheet
                .entries
                .extend(formulas_without_result(book, name, end, room)?.into_iter().map(entry));
        }
        sheet.sort();
        if merged_cells {
            sheet.fill(&book.xlsx.merge_cells_by_sheet_name(name)?, room)?;
        }
        Ok(sheet)
    }

    fn sort(&mut self) {
        self.entries.sort_unstable();
        self.entries.dedup_by_key(|entry| (entry.row, entry.column));
        let mut end = 0;
        let range = |row: &[Entry]| {
            end += row.len();
            end - row.len()..end
        };
        self.rows = self.entries.chunk_by(|a, b| a.row == b.row).map(range).collect();
    }

    /// Gives each cell of a merged area the value of its first. Rows and columns that hold nothing
    /// else stay empty, since they only make that cell taller or wider.
    fn fill(&mut self, areas: &[Dimensions], room: usize) -> Result<(), Fault> {
        let (columns, mut filled) = (self.used_columns(0), Vec::new());
        for Dimensions { start, end } in areas {
            let first = self.rows.partition_point(|row| self.entries[row.start].row < start.0);
            let found = (first < self.rows.len()).then(|| self.entry(first, start.1)).flatten();
            let Some(&source) = found.filter(|entry| entry.row == start.0) else { continue };
            let rows = self.rows[first..].iter().map(|row| self.entries[row.start].row);
            let columns = &columns[columns.partition_point(|&column| column < start.1)..];
            for row in rows.take_while(|&row| row <= end.0) {
                for &column in columns.iter().take_while(|&&column| column <= end.1) {
                    let origin = match source.origin {
                        CellOrigin::NoResult => CellOrigin::NoResult,
                        _ if column > start.1 => CellOrigin::Left,
                        _ => CellOrigin::Above,
                    };
                    filled.push(Entry { row, column, origin, ..source });
                }
                check_size(self.bytes(), filled.len(), room)?;
            }
        }
        self.entries.extend(filled);
        self.sort();
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.values.block().bytes().len() + ENTRY_BYTES * self.entries.len()
    }

    /// Counts the rows that are not blank. The `row` of other methods is an index among those.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn line(&self, row: usize) -> u64 {
        self.entries[self.rows[row].start].line()
    }

    pub fn last_line(&self) -> u64 {
        self.entries.last().map_or(0, Entry::line)
    }

    /// Gives the cells from `row` on.
    pub fn entries_from(&self, row: usize) -> &[Entry] {
        &self.entries[self.rows.get(row).map_or(self.entries.len(), |row| row.start)..]
    }

    /// Gives, in order, the columns that hold anything of their own from `row` on.
    pub fn used_columns(&self, row: usize) -> Vec<u32> {
        let own = self.entries_from(row).iter().filter(|entry| entry.origin != CellOrigin::Left);
        // Collecting would first copy every cell's column.
        let mut used = BTreeSet::new();
        used.extend(own.map(|entry| entry.column));
        used.into_iter().collect()
    }

    fn entry(&self, row: usize, column: u32) -> Option<&Entry> {
        let entries = &self.entries[self.rows[row].clone()];
        entries.binary_search_by_key(&column, |entry| entry.column).ok().map(|at| &entries[at])
    }

    pub fn cell(&self, row: usize, column: u32) -> Option<Cell<'_>> {
        self.values.cell(self.entry(row, column)?.value as usize)
    }

    pub fn is_number(&self, entry: &Entry) -> bool {
        self.values.cell(entry.value as usize).is_some_and(|cell| cell.style == Style::Json)
    }

    /// Gives a row to the layout module. A title that is merged across columns counts as one cell.
    pub fn outline(&self, row: usize, columns: &[u32]) -> Row {
        let mut outline = Row::default();
        outline.line = self.line(row);
        outline.after_blank = row > 0 && self.line(row - 1) + 1 < outline.line;
        for &column in columns {
            let entry = self.entry(row, column).filter(|entry| entry.origin != CellOrigin::Left);
            outline.extend(
                entry.and_then(|it| self.values.get(it.value as usize)).unwrap_or_default(),
            );
            outline.end_cell();
        }
        outline
    }
}

fn check_size(text: usize, entries: usize, room: usize) -> Result<(), Fault> {
    match text + ENTRY_BYTES * entries > room {
        true => Err(Fault::TooLarge { what: "its sheet", limit: MOST_BYTES }),
        false => Ok(()),
    }
}

/// Finds the formulas above the row `end` that have no result. Some programs save no result, and
/// others save 0 for every formula and ask for all to be computed.
fn formulas_without_result(
    book: &mut Workbook,
    name: &str,
    end: u32,
    room: usize,
) -> Result<Vec<(u32, u32)>, Fault> {
    let mut reader = book.xlsx.worksheet_cells_reader(name)?;
    let (mut empty, mut zeros) = (Vec::new(), book.features.awaits_results.then(Vec::new));
    while let Some(cell) = reader.next_cell_with_formula_metadata()?.filter(|it| it.pos.0 < end) {
        match (&cell.formula, &cell.value) {
            (None, _) => {}
            (_, DataRef::Empty) => empty.push(cell.pos),
            (_, DataRef::Float(0.0)) => zeros.iter_mut().for_each(|zeros| zeros.push(cell.pos)),
            _ => zeros = None,
        }
        check_size(0, empty.len(), room)?;
    }
    Ok([empty, zeros.unwrap_or_default()].concat())
}
