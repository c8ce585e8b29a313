//! One column of a row group.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::decimal::{Digits, mantissa_at};
use super::pages::{Pages, codec};
use crate::data::{self, Column, Date, Decimal, Scalar, Timestamp, Type};
use crate::format::{Compression, WriteFault};

pub(super) struct ColumnEncoder {
    ty: Type,
    pages: Pages,
    /// The least and the greatest, of a type that is stored as an integer.
    bounds: Option<(i64, i64)>,
    decimals: Decimals,
}

/// Kept beside their pages, in case the file settles on another scale.
#[derive(Default)]
struct Decimals {
    batches: Vec<data::Decimals>,
    digits: Digits,
    /// That of the pages, if they hold every value.
    scale: Option<u8>,
}

pub(super) struct Encoded {
    pub pages: Bytes,
    /// Not 0 if a dictionary comes first.
    data_offset: usize,
    unpacked_bytes: usize,
    nulls: u64,
    ty: Type,
    compression: Compression,
    bounds: Option<(i64, i64)>,
    decimals: Decimals,
}

impl ColumnEncoder {
    pub fn new(ty: Type, compression: Compression) -> Self {
        Self { ty, pages: Pages::new(ty, compression), bounds: None, decimals: Decimals::default() }
    }

    pub fn weight(&self) -> usize {
        self.pages.weight()
    }

    pub fn push(&mut self, column: &Column, rows: usize) -> Result<(), WriteFault> {
        match (self.ty, column) {
            (Type::Text, _) => self.pages.push_text(&column.to_text(rows)),
            (Type::Decimal, Column::Null) => self.push_decimals(vec![None; rows].into()),
            (Type::Decimal, Column::Decimal(values)) => self.push_decimals(values.clone()),
            (_, Column::Null) => self.pages.push(&vec![None; rows], |(): ()| []),
            (Type::Integer, Column::Integer(values)) => {
                self.push_bounded(values, |it| it, i64::to_le_bytes)
            }
            (Type::Date, Column::Date(values)) => {
                self.push_bounded(
                    values,
                    |Date(days)| days.into(),
                    |Date(days)| days.to_le_bytes(),
                );
            }
            (Type::Timestamp, Column::Timestamp(values)) => {
                self.push_bounded(values, |Timestamp(micros)| micros, |time| time.0.to_le_bytes());
            }
            (Type::Float, Column::Float(values)) => self.pages.push(values, f64::to_le_bytes),
            (Type::Boolean, Column::Boolean(values)) => {
                self.pages.push(values, |it| [u8::from(it)])
            }
            (ty, _) => return Err(WriteFault::Library(format!("a column is not {}", ty.name()))),
        }
        self.pages.flush_if_full()
    }

    fn push_bounded<T: Scalar, const N: usize>(
        &mut self,
        values: &[Option<T>],
        rank: impl Fn(T) -> i64,
        bytes: impl Fn(T) -> [u8; N],
    ) {
        let widen = |(least, most): (i64, i64), value| (least.min(value), most.max(value));
        let ranks = values.iter().flatten().map(|&value| rank(value));
        let bounds = ranks.fold(self.bounds.unwrap_or((i64::MAX, i64::MIN)), widen);
        self.bounds = (bounds.0 <= bounds.1).then_some(bounds);
        self.pages.push(values, bytes);
    }

    fn push_decimals(&mut self, values: data::Decimals) {
        let decimals = &mut self.decimals;
        decimals.digits = decimals.digits.max(Digits::of(&values));
        if decimals.batches.is_empty() {
            decimals.scale = Some(decimals.digits.scale());
        }
        decimals.scale =
            decimals.scale.filter(|&scale| push_at(&mut self.pages, &values, scale).is_ok());
        decimals.batches.push(values);
    }

    pub fn take(&mut self) -> Result<Encoded, WriteFault> {
        let (ty, compression) = (self.ty, self.pages.compression);
        let taken = self.pages.take()?;
        Ok(Encoded {
            pages: taken.bytes.into(),
            data_offset: taken.data_offset,
            unpacked_bytes: taken.unpacked_bytes,
            nulls: taken.nulls,
            ty,
            compression,
            bounds: self.bounds.take(),
            decimals: std::mem::take(&mut self.decimals),
        })
    }
}

/// Fails with a value that does not fit `scale`, and then leaves `pages` wrong.
fn push_at(pages: &mut Pages, values: &[Option<Decimal>], scale: u8) -> Result<(), Decimal> {
    let mut misfit = None;
    pages.push(values, |value| {
        let mantissa = mantissa_at(value, scale).or_else(|| misfit.replace(value).and(None));
        mantissa.unwrap_or(0).to_be_bytes()
    });
    misfit.map_or(Ok(()), Err)
}

impl Encoded {
    pub fn digits(&self) -> Digits {
        self.decimals.digits
    }

    /// Encodes decimals again if the file's scale is not the one that was expected.
    pub fn fitted_to(self, column: &ColumnDescPtr) -> Result<Self, WriteFault> {
        let scale = column.type_scale() as u8;
        if self.ty != Type::Decimal || self.decimals.scale == Some(scale) {
            return Ok(self);
        }
        let mut encoder = ColumnEncoder::new(self.ty, self.compression);
        for values in &self.decimals.batches {
            push_at(&mut encoder.pages, values, scale).map_err(|value| WriteFault::Scale {
                column: column.name().to_owned(),
                value: value.to_string(),
                scale,
            })?;
            encoder.pages.flush_if_full()?;
        }
        encoder.take()
    }

    pub fn summary(
        &self,
        column: &ColumnDescPtr,
        rows: usize,
    ) -> Result<ColumnCloseResult, WriteFault> {
        let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
        encodings.extend((self.data_offset > 0).then_some(Encoding::RLE_DICTIONARY));
        let metadata = ColumnChunkMetaData::builder(column.clone())
            .set_encodings(encodings)
            .set_compression(codec(self.compression))
            .set_num_values(rows as i64)
            .set_total_compressed_size(self.pages.len() as i64)
            .set_total_uncompressed_size(self.unpacked_bytes as i64)
            .set_dictionary_page_offset((self.data_offset > 0).then_some(0))
            .set_data_page_offset(self.data_offset as i64)
            .set_statistics(self.statistics())
            .build()?;
        Ok(ColumnCloseResult {
            bytes_written: self.pages.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        })
    }

    fn statistics(&self) -> Statistics {
        let ((least, most), nulls) = (self.bounds.unzip(), Some(self.nulls));
        let days = |days: Option<i64>| days.map(|days| days as i32);
        match self.ty {
            Type::Integer | Type::Timestamp => Statistics::int64(least, most, None, nulls, false),
            Type::Date => Statistics::int32(days(least), days(most), None, nulls, false),
            Type::Text => Statistics::byte_array(None, None, None, nulls, false),
            Type::Decimal => Statistics::fixed_len_byte_array(None, None, None, nulls, false),
            Type::Float => Statistics::double(None, None, None, nulls, false),
            Type::Boolean => Statistics::boolean(None, None, None, nulls, false),
        }
    }
}
