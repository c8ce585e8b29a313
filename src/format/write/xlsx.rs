//! An Excel workbook of one sheet, which is built in memory. Text stays text.

use std::io::Write;

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use crate::data::{Batch, Cell, Column, Field, Style, Timestamp};
use crate::format::{WriteFault, WriteOptions};

const MOST_ROWS: u32 = 1 << 20;
/// Excel's number for 1970-01-01. Its days are right from 61, which is 1900-03-01.
const UNIX_EPOCH: f64 = 25_569.0;
/// Excel would round a number with more digits.
const MOST_DIGITS: usize = 15;

impl From<XlsxError> for WriteFault {
    fn from(error: XlsxError) -> Self {
        Self::Library(error.to_string())
    }
}

pub(super) struct Assembler {
    sheet: Worksheet,
    names: Vec<String>,
    has_header: bool,
    next_row: u32,
    date: Format,
    timestamp: Format,
}

impl Assembler {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        Self {
            sheet: Worksheet::new(),
            names: fields.iter().map(|field| field.name.clone()).collect(),
            has_header: options.header,
            next_row: options.header.into(),
            date: Format::new().set_num_format("yyyy-mm-dd"),
            timestamp: Format::new().set_num_format("yyyy-mm-dd hh:mm:ss"),
        }
    }

    pub fn add(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        if self.next_row as usize + batch.rows > MOST_ROWS as usize {
            return Err(WriteFault::TooManyRows);
        }
        for (index, column) in batch.columns.iter().enumerate() {
            let text = column.to_text(batch.rows);
            for row in 0..batch.rows {
                if let Some(cell) = text.cell(row) {
                    self.write(index, column, row, cell).map_err(|error| {
                        WriteFault::Library(format!("column `{}`: {error}", self.names[index]))
                    })?;
                }
            }
        }
        self.next_row += batch.rows as u32;
        Ok(())
    }

    fn write(
        &mut self,
        index: usize,
        column: &Column,
        row: usize,
        cell: Cell,
    ) -> Result<(), XlsxError> {
        let time = match column {
            Column::Date(dates) => dates[row].map(|date| (date.midnight(), &self.date)),
            Column::Timestamp(times) => times[row].map(|time| (time, &self.timestamp)),
            _ => None,
        };
        let time =
            time.map(|(time, format)| (time.0 as f64 / Timestamp::DAY as f64 + UNIX_EPOCH, format));
        let is_float = matches!(column, Column::Float(_));
        let (row, column) = (self.next_row + row as u32, index.try_into().unwrap_or(u16::MAX));
        let text = String::from_utf8_lossy(cell.bytes);
        let digits =
            text.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
        let is_value = cell.style == Style::Json;
        if let Some((days, format)) = time.filter(|(days, _)| *days >= 61.0) {
            self.sheet.write_number_with_format(row, column, days, format)?;
        } else if let (true, Ok(value)) = (is_value, text.parse()) {
            self.sheet.write_boolean(row, column, value)?;
        } else if let (true, Ok(number)) = (is_value, text.parse::<f64>())
            && number.is_finite()
            // A long id must keep its digits, but a quotient is of no use as text.
            && (is_float || digits <= MOST_DIGITS || number.fract() != 0.0)
        {
            self.sheet.write_number(row, column, number)?;
        } else {
            self.sheet.write_string(row, column, text)?;
        }
        Ok(())
    }

    pub fn finish(mut self, out: &mut dyn Write) -> Result<(), WriteFault> {
        if self.has_header {
            self.sheet.write_row_with_format(0, 0, &self.names, &Format::new().set_bold())?;
            self.sheet.set_freeze_panes(1, 0)?;
        }
        self.sheet.set_autofit_max_row(200).set_autofit_max_width(400).autofit();
        let mut workbook = Workbook::new();
        workbook.push_worksheet(self.sheet);
        Ok(out.write_all(&workbook.save_to_buffer()?)?)
    }
}
