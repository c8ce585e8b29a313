//! Reads back a Parquet file that a sink wrote, so that its rows can be written again unchanged. None of
//! a source's rules for names, nulls or limits apply.

use std::sync::Arc;

use parquet::file::metadata::ParquetMetaDataReader;

use crate::data::{Batch, Column, Field};
use crate::format::binary::Seekable;
use crate::format::table::{RowStream, Table};
use crate::format::{Fault, File, Input, Limits, ReadOptions};

pub struct WrittenRows {
    input: Arc<dyn Input>,
    table: Box<dyn Table>,
    /// Each field has the number of its column, unless the file is older than the field.
    columns: Vec<Option<usize>>,
    next_piece: usize,
    piece: Option<Box<dyn RowStream>>,
}

impl WrittenRows {
    /// The columns that the file has must have been written with the types of these fields.
    pub fn open(input: Arc<dyn Input>, size: u64, fields: &[Field]) -> Result<Self, Fault> {
        let limits = Limits {
            columns: usize::MAX,
            record_bytes: Limits::MOST_RECORD_BYTES,
            ..Limits::default()
        };
        let options = &ReadOptions { limits, ..ReadOptions::default() };
        let table = super::open(&File { input: &input, name: "", size, options })?.table;
        let footer = ParquetMetaDataReader::new().parse_and_finish(&Seekable::new(&input, size))?;
        let own = footer.file_metadata().schema().get_fields();
        let number = |field: &Field| own.iter().position(|column| column.name() == field.name);
        let columns = fields.iter().map(number).collect();
        Ok(Self { input, table, columns, next_piece: 0, piece: None })
    }

    /// Gives rows with a column for each field.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, Fault> {
        loop {
            if let Some(raw) = self.piece.as_mut().map_or(Ok(None), |piece| piece.next_rows())? {
                if let Some(bad) = raw.bad.first() {
                    return Err(super::damaged(&bad.reason));
                }
                let mut read = raw.columns.into_iter();
                let columns = self.columns.iter().map(|at| at.and_then(|_| read.next()));
                let columns = columns.map(|column| column.unwrap_or(Column::Null)).collect();
                return Ok(Some(Batch { rows: raw.lines.len(), columns, ..Batch::default() }));
            }
            if self.next_piece == self.table.pieces() {
                return Ok(None);
            }
            let present = Vec::from_iter(self.columns.iter().flatten().copied());
            let (input, are_typed) = (Some(&self.input), vec![true; present.len()]);
            self.piece =
                Some(self.table.open_typed(self.next_piece, input, &present, &are_typed)?);
            self.next_piece += 1;
        }
    }
}
