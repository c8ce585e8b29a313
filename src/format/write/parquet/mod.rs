//! Writes Parquet. Each worker's [`Encoder`] makes row groups, and one [`Assembler`] joins them
//! into a file.
//!
//! Each column is written as its field's storage type, so every file of a sink has the same schema,
//! whatever its rows. The values must have passed [`StorageType::check`](crate::data::StorageType).

mod column;
mod footer;
mod pages;
mod physical;
mod statistics;
mod thrift;

use std::io::{BufWriter, IntoInnerError, Write};

use parquet::errors::ParquetError;

use self::column::{ColumnChunk, ColumnEncoder};
use self::footer::Footer;
use self::pages::Compressor;
use crate::data::{Batch, Field};
use crate::format::{Compression, WriteFault};

const MAGIC: &[u8] = b"PAR1";
const GROUP_ROWS: usize = 120 << 10;
const GROUP_BYTES: usize = 32 << 20;

impl From<ParquetError> for WriteFault {
    fn from(error: ParquetError) -> Self {
        Self::Library(error.to_string())
    }
}

pub(super) struct Encoder {
    columns: Vec<ColumnEncoder>,
    compressor: Box<Compressor>,
    rows: usize,
    weight: usize,
}

pub(super) struct RowGroup {
    columns: Vec<ColumnChunk>,
    rows: usize,
}

impl Encoder {
    pub fn new(compression: Compression, fields: &[Field]) -> Self {
        let columns = fields.iter().map(|field| ColumnEncoder::new(field.storage)).collect();
        Self { columns, compressor: Box::new(Compressor::new(compression)), rows: 0, weight: 0 }
    }

    pub fn push(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        (self.rows, self.weight) = (self.rows + batch.rows, 0);
        for (encoder, column) in self.columns.iter_mut().zip(&batch.columns) {
            encoder.push(column, batch.rows, &mut self.compressor)?;
            self.weight += encoder.weight();
        }
        Ok(())
    }

    /// Counts the bytes of the row group so far.
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn is_full(&self) -> bool {
        self.rows >= GROUP_ROWS || self.weight >= GROUP_BYTES
    }

    pub fn take(&mut self) -> Result<RowGroup, WriteFault> {
        let columns = self.columns.iter_mut().map(|column| column.take(&mut self.compressor));
        let columns = columns.collect::<Result<_, _>>()?;
        self.weight = 0;
        Ok(RowGroup { columns, rows: std::mem::take(&mut self.rows) })
    }
}

impl RowGroup {
    pub fn weight(&self) -> usize {
        self.columns.iter().map(|column| column.pages.bytes.len()).sum()
    }
}

pub(super) struct Assembler {
    fields: Vec<Field>,
    footer: Footer,
    /// This many bytes have been written.
    len: u64,
}

impl Assembler {
    pub fn new(fields: &[Field]) -> Self {
        Self { fields: fields.into(), footer: Footer::default(), len: 0 }
    }

    fn start(&mut self, out: &mut dyn Write) -> Result<(), WriteFault> {
        if self.len == 0 {
            out.write_all(MAGIC)?;
            self.len = MAGIC.len() as u64;
        }
        Ok(())
    }

    pub fn add(&mut self, group: &RowGroup, out: &mut dyn Write) -> Result<(), WriteFault> {
        self.start(out)?;
        self.footer.add(&self.fields, &group.columns, group.rows as u64, self.len)?;
        self.len += group.weight() as u64;
        // The columns of a wide or short row group are too small to be written one by one.
        let mut out = BufWriter::with_capacity(64 << 10, out);
        group.columns.iter().try_for_each(|column| out.write_all(&column.pages.bytes))?;
        Ok(out.into_inner().map(drop).map_err(IntoInnerError::into_error)?)
    }

    pub fn finish(mut self, out: &mut dyn Write) -> Result<(), WriteFault> {
        self.start(out)?;
        let len = i32::try_from(self.footer.finish(&self.fields, out)?).map_err(|_| {
            WriteFault::Library("the file has too many row groups; write to a folder".into())
        })?;
        Ok(out.write_all(&[&len.to_le_bytes(), MAGIC].concat())?)
    }
}
