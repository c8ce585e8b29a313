//! Finds the table on one sheet: its header, its rows and its footer.
//!
//! The layout module decides, so a sheet is read as the same cells in a CSV file would be.

use std::collections::HashSet;

use super::sheet::{CellOrigin, Entry, Sheet};
use crate::data::Cell;
use crate::format::layout::{
    CLOSING_ROWS, Footer, HeaderCheck, Heading, Row, SAMPLE_ROWS, TotalsCheck, find_header,
    is_labelled_total,
};
use crate::format::{Fault, File, Header, ReadOptions};

/// A sheet's first rows, below those that `skip` leaves out.
pub(super) struct SheetSample {
    /// The sample starts at this index among the sheet's rows.
    first: usize,
    pub rows: Vec<Row>,
    pub heading: Heading,
}

impl SheetSample {
    pub fn of(sheet: &Sheet, options: &ReadOptions) -> Self {
        let skip = options.skip.unwrap_or(0) as u64;
        let first = (0..sheet.rows()).take_while(|&row| sheet.line(row) <= skip).count();
        let end = sheet.last_line().saturating_sub(options.footer.unwrap_or(0) as u64);
        let columns = sheet.used_columns(first);
        let rows = (first..sheet.rows()).filter(|&row| row == first || sheet.line(row) <= end);
        let rows: Vec<_> = rows.take(SAMPLE_ROWS).map(|row| sheet.outline(row, &columns)).collect();
        Self { first, heading: find_header(&rows, options), rows }
    }
}

pub(super) struct SheetTable {
    pub sheet: Sheet,
    pub header: Header,
    /// Each of the header's columns is this column of the sheet.
    pub columns: Vec<u32>,
    /// The header is on this line, or the first row if there is no header.
    pub first_line: u64,
    /// The data starts at this index among the sheet's rows.
    pub first_row: usize,
    pub title: Option<Row>,
    pub footer: Footer,
    /// These lines repeat the header.
    pub repeats: Vec<u64>,
}

impl SheetTable {
    /// Gives `None` if the sheet is empty.
    pub fn new(sheet: Sheet, file: &File) -> Result<Option<Self>, Fault> {
        let options = file.options;
        let SheetSample { first, rows, heading } = SheetSample::of(&sheet, options);
        if let Some(ambiguity) = heading.ambiguity {
            return Err(ambiguity.into());
        }
        let Some(first_line) = rows.get(heading.at).map(|row| row.line) else { return Ok(None) };
        let at = first + heading.at;
        let mut columns = sheet.used_columns(at);
        let names = options.header.then(|| sheet.outline(at, &columns));
        let header = match &names {
            Some(names) => {
                let name = |column| String::from_utf8_lossy(names.cell(column));
                Header::new(&Vec::from_iter((0..columns.len()).map(name)), &options.limits)?
            }
            None => {
                let header =
                    Header::unnamed(columns.last().map_or(0, |&it| it as usize + 1), file)?;
                columns = (0..header.columns.len() as u32).collect();
                header
            }
        };
        let mut part = Self {
            header,
            columns,
            first_line,
            first_row: at + usize::from(options.header),
            title: rows.into_iter().take(heading.at).next(),
            footer: Footer::default(),
            repeats: Vec::new(),
            sheet,
        };
        let in_header = part.sheet.entries_from(at).iter();
        let mut in_header = in_header.take_while(|it| options.header && it.line() == first_line);
        if let Some(entry) = in_header.find(|entry| entry.origin == CellOrigin::NoResult) {
            return Err(part.no_result(entry));
        }
        part.footer = part.find_footer(names.as_ref(), options);
        if let Some(names) = names.filter(|names| names.filled() > 1) {
            part.repeats = part.find_repeats(&names, options)?;
        }
        Ok(Some(part))
    }

    fn first_rows(&self) -> Vec<Row> {
        let rows = (self.first_row..self.sheet.rows()).take(SAMPLE_ROWS);
        rows.map(|row| self.sheet.outline(row, &self.columns)).collect()
    }

    /// Gives the lines that repeat the header, and fails if a line is another header.
    fn find_repeats(&self, header: &Row, options: &ReadOptions) -> Result<Vec<u64>, Fault> {
        let check = HeaderCheck::new(header, &self.first_rows(), options);
        let names: HashSet<_> = header.cells().map(|(_, name)| name.to_ascii_lowercase()).collect();
        let is_name = |cell: Cell| names.contains(&cell.bytes.trim_ascii().to_ascii_lowercase());
        let mut repeats = Vec::new();
        for row in self.first_row..self.sheet.rows() {
            // Only a row that starts with a name is worth assembling.
            let first = self.sheet.cell(row, self.sheet.entries_from(row)[0].column);
            if first.is_some_and(is_name)
                && check.is_repeat(&self.sheet.outline(row, &self.columns))?
            {
                repeats.push(self.sheet.line(row));
            }
        }
        Ok(repeats)
    }

    fn find_footer(&self, header: Option<&Row>, options: &ReadOptions) -> Footer {
        let (sheet, body) = (&self.sheet, self.first_row..self.sheet.rows());
        if let Some(count) = options.footer {
            let end = sheet.last_line().saturating_sub(count as u64);
            return Footer::stated(
                body.map(|row| sheet.line(row)).filter(|&it| it > end).collect(),
            );
        }
        let outline = |row| sheet.outline(row, &self.columns);
        let first = self.first_rows();
        let last: Vec<_> =
            body.clone().skip(body.len().saturating_sub(CLOSING_ROWS)).map(outline).collect();
        // A total whose formula was never computed has no figure to check, and none that is lost.
        if let Some(row) = last.last().filter(|row| is_labelled_total(row))
            && sheet.entries_from(body.end - 1).iter().any(|it| it.origin == CellOrigin::NoResult)
        {
            return Footer::stated(vec![row.line]);
        }
        let Some(mut check) = TotalsCheck::new(header, self.columns.len(), &first, &last) else {
            return Footer::default();
        };
        if body.map(outline).all(|row| check.add(&row)) {
            check.finish()
        } else {
            Footer::default()
        }
    }

    /// Makes sure that each cell in some of the sheet's `columns` has a value. Each comes with whether
    /// it is used as a number, for which a merged cell could count once or for every row.
    pub fn check(&self, columns: &[(u32, bool)]) -> Result<(), Fault> {
        let entries = self.sheet.entries_from(self.first_row).iter();
        let odd = entries.filter(|entry| entry.origin != CellOrigin::Own);
        for entry in odd.filter(|entry| self.footer.skipped.binary_search(&entry.line()).is_err()) {
            match columns.iter().find(|(column, _)| *column == entry.column) {
                Some(_) if entry.origin == CellOrigin::NoResult => {
                    return Err(self.no_result(entry));
                }
                Some((_, true)) if self.sheet.is_number(entry) => {
                    let (sheet, cell) = (self.sheet.name.clone(), entry.name());
                    return Err(Fault::MergedNumber { sheet, cell });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn no_result(&self, entry: &Entry) -> Fault {
        Fault::NoResult { sheet: self.sheet.name.clone(), cell: entry.name() }
    }
}
