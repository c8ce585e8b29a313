//! Parquet output, where a chunk is a row group.

mod column;
mod decimal;
mod pages;

use std::io::Write;
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type as Schema;

use self::column::{ColumnEncoder, Encoded};
use self::decimal::Digits;
use crate::data::{Batch, Decimal, Field, Type};
use crate::format::{Compression, WriteFault};

const GROUP_ROWS: usize = 120 << 10;
const GROUP_BYTES: usize = 32 << 20;
/// A file's decimal columns get their scales from this many rows, which wait for that in memory.
const SCALE_ROWS: usize = 500_000;

impl From<ParquetError> for WriteFault {
    fn from(error: ParquetError) -> Self {
        Self::Library(error.to_string())
    }
}

pub(super) struct Encoder {
    columns: Vec<ColumnEncoder>,
    rows: usize,
}

pub(super) struct RowGroup {
    columns: Vec<Encoded>,
    rows: usize,
}

impl Encoder {
    pub fn new(compression: Compression, fields: &[Field]) -> Self {
        let column = |field: &Field| ColumnEncoder::new(field.ty, compression);
        Self { columns: fields.iter().map(column).collect(), rows: 0 }
    }

    pub fn push(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        self.rows += batch.rows;
        let mut columns = self.columns.iter_mut().zip(&batch.columns);
        columns.try_for_each(|(encoder, column)| encoder.push(column, batch.rows))
    }

    pub fn is_full(&self) -> bool {
        self.rows >= GROUP_ROWS
            || self.columns.iter().map(ColumnEncoder::weight).sum::<usize>() >= GROUP_BYTES
    }

    pub fn take(&mut self) -> Result<RowGroup, WriteFault> {
        let columns = self.columns.iter_mut().map(ColumnEncoder::take).collect::<Result<_, _>>()?;
        Ok(RowGroup { columns, rows: std::mem::take(&mut self.rows) })
    }
}

impl RowGroup {
    pub fn weight(&self) -> usize {
        self.columns.iter().map(|column| column.pages.len()).sum()
    }
}

pub(super) struct Assembler {
    fields: Vec<Field>,
    /// Row groups that wait until the scales are settled.
    waiting: Vec<RowGroup>,
    writer: Option<SerializedFileWriter<Vec<u8>>>,
}

impl Assembler {
    pub fn new(fields: &[Field]) -> Self {
        Self { fields: fields.to_vec(), waiting: Vec::new(), writer: None }
    }

    pub fn add(&mut self, group: &mut RowGroup, out: &mut dyn Write) -> Result<(), WriteFault> {
        self.waiting.push(RowGroup { columns: std::mem::take(&mut group.columns), ..*group });
        let can_wait = self.waiting.iter().map(|group| group.rows).sum::<usize>() < SCALE_ROWS
            && self.waiting.iter().map(RowGroup::weight).sum::<usize>() < 2 * GROUP_BYTES;
        if self.writer.is_none()
            && can_wait
            && self.fields.iter().any(|field| field.ty == Type::Decimal)
        {
            return Ok(());
        }
        self.write_waiting(out).map(drop)
    }

    pub fn finish(mut self, out: &mut dyn Write) -> Result<(), WriteFault> {
        let writer = self.write_waiting(out)?;
        writer.finish()?;
        drain(writer, out)
    }

    fn write_waiting(
        &mut self,
        out: &mut dyn Write,
    ) -> Result<&mut SerializedFileWriter<Vec<u8>>, WriteFault> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.start()?,
        };
        let writer = self.writer.insert(writer);
        let descriptors = writer.schema_descr().columns().to_vec();
        for group in self.waiting.drain(..) {
            let mut sink = writer.next_row_group()?;
            for (column, descriptor) in group.columns.into_iter().zip(&descriptors) {
                let column = column.fitted_to(descriptor)?;
                sink.append_column(&column.pages, column.summary(descriptor, group.rows)?)?;
            }
            sink.close()?;
            drain(writer, out)?;
        }
        Ok(writer)
    }

    fn start(&self) -> Result<SerializedFileWriter<Vec<u8>>, WriteFault> {
        let field = |(index, field): (usize, _)| {
            let digits = self.waiting.iter().map(|group| group.columns[index].digits());
            schema_of(field, digits.fold(Digits::default(), Digits::max)).map(Arc::new)
        };
        let fields = self.fields.iter().enumerate().map(field).collect::<Result<_, _>>()?;
        let schema = Schema::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_offset_index_disabled(true).build();
        Ok(SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?)
    }
}

fn drain(
    writer: &mut SerializedFileWriter<Vec<u8>>,
    out: &mut dyn Write,
) -> Result<(), WriteFault> {
    writer.flush()?;
    out.write_all(writer.inner())?;
    writer.inner_mut().clear();
    Ok(())
}

fn schema_of(field: &Field, digits: Digits) -> Result<Schema, ParquetError> {
    let (scale, precision) = (digits.scale().into(), Decimal::MAX_DIGITS.into());
    let (physical, logical) = match field.ty {
        Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Integer => (Physical::INT64, None),
        Type::Decimal => {
            (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, precision)))
        }
        Type::Float => (Physical::DOUBLE, None),
        Type::Boolean => (Physical::BOOLEAN, None),
        Type::Date => (Physical::INT32, Some(LogicalType::Date)),
        Type::Timestamp => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
    };
    let mut builder =
        Schema::primitive_type_builder(&field.name, physical).with_logical_type(logical);
    if field.ty == Type::Decimal {
        builder = builder.with_length(16).with_precision(precision).with_scale(scale);
    }
    builder.with_repetition(Repetition::OPTIONAL).build()
}
