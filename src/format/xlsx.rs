//! One sheet of an Excel workbook, with dates and whole numbers as its user sees them.

use std::fmt::Display;
use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::binary::{Opened, Seekable, guarded};
use super::table::{Commas, RowStream, Rows, Table, most_rows};
use super::titles::{SAMPLE_ROWS, Shape, find_header};
use super::{Fault, File, Format, Header, Input, ReadOptions};
use crate::data::{Cell, Column, Specials, Style, Text, TextBuilder};

/// A sheet is held in memory, and a small workbook can unpack to far more than this.
const MOST_BYTES: usize = 512 << 20;

impl From<XlsxError> for Fault {
    fn from(error: XlsxError) -> Self {
        Self::damaged(Format::Xlsx, &error.to_string())
    }
}

/// The cells that are not empty, row by row.
struct Sheet {
    cells: Text,
    columns: Vec<u32>,
    /// The line of each row that has any, and which cells those are.
    rows: Vec<(u64, Range<usize>)>,
}

impl Sheet {
    fn load(source: Seekable, options: &ReadOptions) -> Result<Self, Fault> {
        let mut workbook = Xlsx::new(BufReader::new(source))?;
        let name = choose_sheet(workbook.sheets_metadata(), options.sheet.as_deref())?;
        let mut reader = workbook.worksheet_cells_reader(&name)?;
        let (mut cells, mut columns) = (TextBuilder::default(), Vec::new());
        let mut rows: Vec<(u64, Range<usize>)> = Vec::new();
        while let Some((cell, style)) = reader.next_cell_with_style_id()? {
            let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
            let (text, style) = spell(cell.get_value(), format.map_or("", |it| &it.format_code));
            if text.is_empty() {
                continue;
            }
            let (line, count) = (u64::from(cell.get_position().0) + 1, columns.len());
            match rows.last_mut() {
                Some((last, cells)) if *last == line => cells.end += 1,
                Some((last, _)) if *last > line => {
                    return Err(Fault::damaged(Format::Xlsx, "its rows are out of order"));
                }
                _ => rows.push((line, count..count + 1)),
            }
            if text.len() > options.limits.record_bytes {
                return Err(Fault::RecordTooLong {
                    line,
                    limit: options.limits.record_bytes,
                    in_quotes: false,
                });
            } else if cells.byte_len() + text.len() + 12 * count > MOST_BYTES {
                return Err(Fault::TooLarge { what: "its sheet", limit: MOST_BYTES });
            }
            cells.push_cell(Some(Cell { bytes: text.as_bytes(), style }));
            columns.push(cell.get_position().1);
        }
        Ok(Self { cells: cells.finish(Specials::NONE), columns, rows })
    }

    /// The columns that hold anything from `row` on, in order.
    fn used_columns(&self, row: usize) -> Vec<u32> {
        let first = self.rows.get(row).map_or(self.columns.len(), |(_, cells)| cells.start);
        let used: std::collections::BTreeSet<_> = self.columns[first..].iter().copied().collect();
        used.into_iter().collect()
    }

    fn cell(&self, row: usize, column: u32) -> Option<Cell<'_>> {
        let cells = self.rows[row].1.clone();
        let at = self.columns[cells.clone()].binary_search(&column).ok()?;
        self.cells.cell(cells.start + at)
    }

    fn texts<'a>(&'a self, row: usize, columns: &'a [u32]) -> impl Iterator<Item = &'a [u8]> {
        columns.iter().map(move |&column| self.cell(row, column).map_or(&[][..], |cell| cell.bytes))
    }

    /// The first row that is not a title.
    fn first_row(&self, options: &ReadOptions) -> usize {
        if let Some(skip) = options.skip.or((!options.header).then_some(0)) {
            return self.rows.partition_point(|(line, _)| *line <= skip as u64);
        }
        let columns = self.used_columns(0);
        let shape = |row: usize| {
            let after_blank = row > 0 && self.rows[row - 1].0 + 1 < self.rows[row].0;
            Shape::new(self.texts(row, &columns), after_blank)
        };
        find_header(&(0..self.rows.len().min(SAMPLE_ROWS)).map(shape).collect::<Vec<_>>())
    }
}

fn choose_sheet(sheets: &[calamine::Sheet], wanted: Option<&str>) -> Result<String, Fault> {
    let sheets = || sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let found = sheets().find(|sheet| match wanted {
        Some(wanted) => crate::data::fold_name(wanted) == crate::data::fold_name(&sheet.name),
        None => sheet.visible == SheetVisible::Visible,
    });
    found.map(|sheet| sheet.name.clone()).ok_or_else(|| Fault::NoSheet {
        wanted: wanted.unwrap_or_default().to_owned(),
        found: sheets().map(|sheet| sheet.name.clone()).collect(),
    })
}

/// `format` is the cell's number format.
fn spell(value: &DataRef, format: &str) -> (String, Style) {
    let plain = |value: &dyn Display| (value.to_string(), Style::Plain);
    match value {
        DataRef::Empty => plain(&""),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            plain(text)
        }
        DataRef::SharedString(text) => plain(text),
        DataRef::Error(error) => plain(error),
        DataRef::DateTime(time) => plain(&spell_time(time, format)),
        DataRef::Bool(value) => (value.to_string(), Style::Json),
        DataRef::Int(number) => spell(&DataRef::Float(*number as f64), format),
        DataRef::Float(number) if !number.is_finite() => plain(number),
        // Such as a postal code.
        DataRef::Float(number)
            if number.fract() == 0.0
                && format.len() > 1
                && format.bytes().all(|byte| byte == b'0') =>
        {
            plain(&format_args!("{number:0width$}", width = format.len().min(255)))
        }
        DataRef::Float(number) if number.fract() == 0.0 => (number.to_string(), Style::Json),
        // Excel shows 15 digits, which hides the errors of binary fractions.
        DataRef::Float(number) => {
            (format!("{number:.14e}").parse().unwrap_or(*number).to_string(), Style::Json)
        }
    }
}

fn spell_time(time: &ExcelDateTime, format: &str) -> String {
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let clock = |hour: u64| {
        let fraction = format!(".{milli:03}");
        format!("{hour:02}:{minute:02}:{second:02}{}", fraction.trim_end_matches(['0', '.']))
    };
    let date = format!("{year:04}-{month:02}-{day:02}");
    if time.is_duration() && time.as_f64() >= 0.0 || (0.0..1.0).contains(&time.as_f64()) {
        clock((time.as_f64() * 24.0 + 1e-7) as u64)
    } else if time.as_f64() < 0.0 {
        time.as_f64().to_string()
    } else if time.as_f64().fract() == 0.0 && !format.contains(':') {
        date
    } else {
        format!("{date} {}", clock(hour.into()))
    }
}

pub(super) fn open(file: &File) -> Result<Opened, Fault> {
    let options = file.options;
    let sheet =
        guarded(Format::Xlsx, || Sheet::load(Seekable::new(file.input, file.size), options))?;
    let (mut first_row, lines) =
        (sheet.first_row(options), sheet.rows.last().map_or(0, |row| row.0));
    let Some(&(line, _)) = sheet.rows.get(first_row) else {
        return Ok(Opened { header_at: lines + 1..lines + 1, lines, ..Opened::empty() });
    };
    let mut columns = sheet.used_columns(first_row);
    let header = if options.header {
        let names: Vec<_> = sheet.texts(first_row, &columns).map(String::from_utf8_lossy).collect();
        first_row += 1;
        Header::new(&names, &options.limits)?
    } else {
        let header = Header::unnamed(columns.last().map_or(0, |&last| last as usize + 1), file)?;
        columns = (0..header.columns.len() as u32).collect();
        header
    };
    let header_at = line..line + u64::from(options.header);
    let label = sheet
        .rows
        .iter()
        .skip(first_row)
        .last()
        .and_then(|(_, cells)| sheet.cells.get(cells.start));
    let ends_with_totals = label.is_some_and(super::titles::labels_totals);
    let (kept, options) = (Some(Arc::new(sheet)), options.clone());
    let table = SheetTable {
        kept,
        options,
        size: file.size,
        columns,
        first_row,
        ends_with_totals,
        lines: header_at.end..lines + 1,
    };
    Ok(Opened { header, header_at, lines, table: Box::new(table) })
}

struct SheetTable {
    kept: Option<Arc<Sheet>>,
    options: ReadOptions,
    size: u64,
    /// The sheet's column for each of the header's.
    columns: Vec<u32>,
    first_row: usize,
    ends_with_totals: bool,
    lines: Range<u64>,
}

impl Table for SheetTable {
    fn pieces(&self) -> usize {
        1
    }

    fn piece_bytes(&self, _: usize) -> u64 {
        self.size
    }

    fn kept_bytes(&self) -> usize {
        self.kept
            .as_ref()
            .map_or(0, |sheet| sheet.cells.block().bytes().len() + 12 * sheet.columns.len())
    }

    fn release(&mut self) {
        self.kept = None;
    }

    fn open(
        &self,
        _: usize,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
    ) -> Result<Box<dyn RowStream>, Fault> {
        let sheet = match &self.kept {
            Some(sheet) => Arc::clone(sheet),
            None => {
                let source = Seekable::new(input.ok_or(Fault::Changed)?, self.size);
                Arc::new(guarded(Format::Xlsx, || Sheet::load(source, &self.options))?)
            }
        };
        let columns = columns.iter().map(|&column| self.columns[column]).collect();
        Ok(Box::new(SheetRows { sheet, columns, row: self.first_row, lines: self.lines.clone() }))
    }

    fn ends_with_totals(&self) -> bool {
        self.ends_with_totals
    }

    fn commas(&self) -> Commas {
        Commas::Usual
    }

    fn empty_is_null(&self) -> bool {
        true
    }
}

struct SheetRows {
    sheet: Arc<Sheet>,
    columns: Vec<u32>,
    row: usize,
    /// Those still to come.
    lines: Range<u64>,
}

impl RowStream for SheetRows {
    fn next_rows(&mut self) -> Result<Option<Rows>, Fault> {
        if self.lines.is_empty() {
            return Ok(None);
        }
        let rows = self.row..self.sheet.rows.len().min(self.row + most_rows(self.columns.len()));
        let lines: Vec<_> = rows.clone().map(|row| self.sheet.rows[row].0).collect();
        let is_expected = |line: &&u64| self.lines.contains(line) && self.lines.contains(&lines[0]);
        let end = lines.last().filter(is_expected).ok_or(Fault::Changed)? + 1;
        let column = |&column: &u32| {
            let mut builder = TextBuilder::default();
            rows.clone().for_each(|row| builder.push_cell(self.sheet.cell(row, column)));
            Column::Text(builder.finish(Specials::NONE))
        };
        let columns = self.columns.iter().map(column).collect();
        let skipped_lines = end - self.lines.start - lines.len() as u64;
        (self.row, self.lines.start) = (rows.end, end);
        Ok(Some(Rows { columns, lines, skipped_lines, ..Rows::default() }))
    }
}
