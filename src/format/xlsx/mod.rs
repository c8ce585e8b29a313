//! The table in an Excel workbook, which may run over several sheets.
//!
//! A null comes only from a cell that is empty: a merged cell has the value that its user sees, and
//! a formula without a result holds the file. Lines are a sheet's row numbers, and those of a later
//! sheet count on from the last of the one before.

mod choice;
mod package;
mod part;
mod sheet;
mod spelling;

use std::collections::HashMap;
use std::io::BufReader;
use std::sync::Arc;

use calamine::{Reader, Xlsx, XlsxError};

use super::binary::{OpenedTable, Seekable, guarded};
use super::layout::describe_titles;
use super::table::{DecimalCommas, RawRows, RowStream, Table, most_rows};
use super::{Fault, File, Format, Header, Input, ReadOptions};
use crate::data::{Column, Specials, TextBuilder, fold_name};
use package::MOST_BYTES;
use part::SheetTable;
use sheet::{CellOrigin, Sheet, Workbook};

impl From<XlsxError> for Fault {
    fn from(error: XlsxError) -> Self {
        Self::damaged(Format::Xlsx, &error.to_string())
    }
}

/// The sheets that are read, each with its columns in the order of the first sheet's.
struct Book {
    parts: Vec<SheetTable>,
    header: Header,
    /// Whether the sheet was chosen over an earlier one.
    is_later_sheet: bool,
}

impl Book {
    fn load(file: &File) -> Result<Self, Fault> {
        guarded(Format::Xlsx, || {
            let (source, limits) = (Seekable::new(file.input, file.size), file.options.limits);
            let features = package::inspect(source.clone())?;
            let mut book = Workbook { xlsx: Xlsx::new(BufReader::new(source))?, features, limits };
            let (names, is_later_sheet) = choice::choose(&mut book, file.options)?;
            let (mut parts, mut room) = (Vec::new(), MOST_BYTES);
            for name in names {
                let sheet = Sheet::load(&mut book, &name, usize::MAX, room)?;
                room = room.saturating_sub(sheet.bytes());
                parts.extend(SheetTable::new(sheet, file)?);
            }
            Ok(Self { header: line_up(&mut parts, file.options)?, parts, is_later_sheet })
        })
    }

    fn lines(&self) -> u64 {
        self.parts.iter().map(|part| part.sheet.last_line()).sum()
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for SheetTable { sheet, title, first_line, footer, .. } in &self.parts {
            let name = &sheet.name;
            notes
                .extend(self.is_later_sheet.then(|| format!("its table is on the sheet {name:?}")));
            let titles = title.as_ref().map(|title| describe_titles(title, *first_line));
            let skipped = titles.into_iter().chain(footer.describe());
            notes.extend(skipped.map(|note| format!("on the sheet {name:?}, {note}")));
        }
        notes
    }
}

/// Matches the sheets' columns by name. They may differ only in those that the source does not read.
fn line_up(parts: &mut [SheetTable], options: &ReadOptions) -> Result<Header, Fault> {
    let places = |part: &SheetTable| -> HashMap<_, _> {
        part.header.columns.iter().map(|name| fold_name(name)).zip(part.columns.clone()).collect()
    };
    let places: Vec<_> = parts.iter().map(places).collect();
    let lacking = |name: &String| places.iter().position(|it| !it.contains_key(&fold_name(name)));
    let is_read = |name: &&String| {
        let listed = options.columns.as_ref();
        listed.is_none_or(|listed| listed.iter().any(|it| fold_name(it) == fold_name(name)))
    };
    for name in parts.iter().flat_map(|part| &part.header.columns).filter(is_read) {
        if let Some(part) = lacking(name) {
            return Err(Fault::SheetsDiffer {
                sheet: parts[part].sheet.name.clone(),
                column: name.clone(),
            });
        }
    }
    let mut header = parts.first().map(|part| part.header.clone()).unwrap_or_default();
    header.columns.retain(|name| lacking(name).is_none());
    for (part, places) in parts.iter_mut().zip(&places) {
        part.columns = header.columns.iter().map(|name| places[&fold_name(name)]).collect();
    }
    Ok(header)
}

pub(super) fn open(file: &File) -> Result<OpenedTable, Fault> {
    let book = Book::load(file)?;
    let Some(line) = book.parts.first().map(|part| part.first_line) else {
        return Ok(OpenedTable::empty());
    };
    let header_at = line..line + u64::from(file.options.header);
    let (header, lines) = (book.header.clone(), book.lines());
    let mut entries = book.parts.iter().flat_map(|part| part.sheet.entries_from(part.first_row));
    let table = BookTable {
        options: file.options.clone(),
        size: file.size,
        shape: (header.columns.len(), lines),
        first_line: header_at.end,
        notes: book.notes(),
        needs_check: entries.any(|entry| entry.origin != CellOrigin::Own),
        kept: Some(Arc::new(book)),
    };
    Ok(OpenedTable { header, header_at, lines, table: Box::new(table) })
}

struct BookTable {
    kept: Option<Arc<Book>>,
    options: ReadOptions,
    size: u64,
    /// The book has these numbers of columns and lines. Any others mean that the file is not the
    /// one that was proven.
    shape: (usize, u64),
    first_line: u64,
    notes: Vec<String>,
    /// Whether any cell is merged, or lacks its formula's result.
    needs_check: bool,
}

impl BookTable {
    fn book(&self, input: Option<&Arc<dyn Input>>) -> Result<Arc<Book>, Fault> {
        if let Some(book) = &self.kept {
            return Ok(Arc::clone(book));
        }
        let input = input.ok_or(Fault::Changed)?;
        let book = Book::load(&File { input, name: "", size: self.size, options: &self.options })?;
        let is_same = (book.header.columns.len(), book.lines()) == self.shape;
        is_same.then(|| Arc::new(book)).ok_or(Fault::Changed)
    }
}

impl Table for BookTable {
    fn pieces(&self) -> usize {
        1
    }

    fn piece_bytes(&self, _: usize) -> u64 {
        self.size
    }

    fn kept_bytes(&self) -> usize {
        self.kept.iter().flat_map(|book| &book.parts).map(|part| part.sheet.bytes()).sum()
    }

    fn release(&mut self) {
        self.kept = None;
    }

    fn check(&self, input: &Arc<dyn Input>, columns: &[(usize, bool)]) -> Result<(), Fault> {
        if !self.needs_check {
            return Ok(());
        }
        self.book(Some(input))?.parts.iter().try_for_each(|part| {
            let own = columns.iter().map(|&(column, is_number)| (part.columns[column], is_number));
            part.check(&own.collect::<Vec<_>>())
        })
    }

    fn open(
        &self,
        _: usize,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
    ) -> Result<Box<dyn RowStream>, Fault> {
        let (book, columns) = (self.book(input)?, columns.to_vec());
        Ok(Box::new(BookRows { book, columns, part: 0, row: 0, above: 0, line: self.first_line }))
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn commas(&self) -> DecimalCommas {
        DecimalCommas::Usual
    }

    fn empty_is_null(&self) -> bool {
        true
    }
}

struct BookRows {
    book: Arc<Book>,
    columns: Vec<usize>,
    part: usize,
    /// The next batch starts with this row of the current part.
    row: usize,
    /// The parts before the current one have this many lines.
    above: u64,
    /// No batch has accounted for this line yet.
    line: u64,
}

impl RowStream for BookRows {
    fn next_rows(&mut self) -> Result<Option<RawRows>, Fault> {
        let Some(part) = self.book.parts.get(self.part) else { return Ok(None) };
        let (sheet, first) = (&part.sheet, self.row.max(part.first_row));
        let end = sheet.rows().min(first + most_rows(self.columns.len()));
        let (repeats, data): (Vec<_>, Vec<_>) =
            (first..end).partition(|&row| part.repeats.binary_search(&sheet.line(row)).is_ok());
        let column = |&column: &usize| {
            let mut builder = TextBuilder::default();
            data.iter().for_each(|&row| builder.push_cell(sheet.cell(row, part.columns[column])));
            Column::Text(builder.finish(Specials::NONE))
        };
        let lines = |rows: &[usize]| rows.iter().map(|&row| sheet.line(row)).collect();
        let columns = self.columns.iter().map(column).collect();
        let mut rows = RawRows {
            columns,
            lines: lines(&data),
            headers: lines(&repeats),
            ..RawRows::default()
        };
        let next_line = self.above + sheet.line(end - 1) + 1;
        rows.skipped_lines =
            next_line.checked_sub(self.line + data.len() as u64).ok_or(Fault::Changed)?;
        part.footer.apply(&mut rows);
        rows.shift_lines(self.above);
        (self.row, self.line) = (end, next_line);
        if end == sheet.rows() {
            (self.part, self.row, self.above) = (self.part + 1, 0, next_line - 1);
        }
        Ok(Some(rows))
    }
}
