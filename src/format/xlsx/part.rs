//! The table on one sheet: its header, its rows and its footer.

use super::sheet::{Entry, Origin, Sheet};
use crate::format::layout::{
    Audit, CLOSING_ROWS, Footer, Heading, Row, SAMPLE_ROWS, find_header, is_labelled_total,
};
use crate::format::{Fault, File, Header, ReadOptions};

/// A sheet's first rows, below those that `skip` leaves out.
pub(super) struct Top {
    /// The place of the first among the sheet's rows.
    first: usize,
    pub rows: Vec<Row>,
    pub heading: Heading,
}

impl Top {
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

pub(super) struct Part {
    pub sheet: Sheet,
    pub header: Header,
    /// The sheet's column for each of the header's.
    pub columns: Vec<u32>,
    /// The line of the header, or of the first row if there is none.
    pub first_line: u64,
    /// The place of the first row of data.
    pub first_row: usize,
    pub title: Option<Row>,
    pub footer: Footer,
    /// The lines that repeat the header.
    pub repeats: Vec<u64>,
}

impl Part {
    /// `None` if the sheet is empty.
    pub fn new(sheet: Sheet, file: &File) -> Result<Option<Self>, Fault> {
        let options = file.options;
        let Top { first, rows, heading } = Top::of(&sheet, options);
        if let Some(doubt) = heading.doubt {
            return Err(doubt.into());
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
        if let Some(entry) = in_header.find(|entry| entry.origin == Origin::NoResult) {
            return Err(part.no_result(entry));
        }
        part.footer = part.find_footer(names.as_ref(), options);
        if let Some(names) = names.filter(|names| names.filled() > 1) {
            let first = part.sheet.cell(at, part.columns[0]).map(|cell| cell.bytes);
            let is_repeat = |&row: &usize| {
                part.sheet.cell(row, part.columns[0]).map(|cell| cell.bytes) == first
                    && part.sheet.outline(row, &part.columns).repeats(&names)
            };
            let repeats = (part.first_row..part.sheet.rows()).filter(is_repeat);
            part.repeats = repeats.map(|row| part.sheet.line(row)).collect();
        }
        Ok(Some(part))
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
        let first: Vec<_> = body.clone().take(SAMPLE_ROWS).map(outline).collect();
        let last: Vec<_> =
            body.clone().skip(body.len().saturating_sub(CLOSING_ROWS)).map(outline).collect();
        // A total whose formula was never computed has no figure to check, and none that is lost.
        if let Some(row) = last.last().filter(|row| is_labelled_total(row))
            && sheet.entries_from(body.end - 1).iter().any(|it| it.origin == Origin::NoResult)
        {
            return Footer::stated(vec![row.line]);
        }
        let Some(mut audit) = Audit::new(header, self.columns.len(), &first, &last) else {
            return Footer::default();
        };
        if body.map(outline).all(|row| audit.add(&row)) {
            audit.finish()
        } else {
            Footer::default()
        }
    }

    /// Makes sure that each cell in some of the sheet's `columns` has a value. Each comes with whether
    /// it is used as a number, for which a merged cell could count once or for every row.
    pub fn check(&self, columns: &[(u32, bool)]) -> Result<(), Fault> {
        let entries = self.sheet.entries_from(self.first_row).iter();
        let odd = entries.filter(|entry| entry.origin != Origin::Own);
        for entry in odd.filter(|entry| self.footer.skipped.binary_search(&entry.line()).is_err()) {
            match columns.iter().find(|(column, _)| *column == entry.column) {
                Some(_) if entry.origin == Origin::NoResult => return Err(self.no_result(entry)),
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
