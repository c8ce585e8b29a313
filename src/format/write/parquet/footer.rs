//! A file's footer, with the field ids and codes of `parquet.thrift`.
//!
//! The library's writer does not serve here. It gives float columns an order that Polars 1 and
//! DataFusion 48 refuse, and it keeps several hundred bytes for each column of each row group until
//! the file ends. This footer encodes a row group's entry at once, and keeps it compressed.

use std::io::{self, Write};

use super::column::ColumnChunk;
use super::physical::Physical;
use super::thrift::{BINARY, Fields, I32, STRUCT, write_binary, write_integer, write_struct};
use crate::data::{Field, StorageType, TimeUnit};
use crate::format::Compression;

const PLAIN: u64 = 0;
const RLE: u64 = 3;
const RLE_DICTIONARY: u64 = 8;
const OPTIONAL: u8 = 1;

#[derive(Default)]
pub(super) struct Footer {
    /// Each row group's entry is a zstd frame, since the entries of a wide file would take much
    /// memory.
    entries: Vec<Box<[u8]>>,
    rows: u64,
}

impl Footer {
    /// The columns follow one another in the file, from `start` on.
    pub fn add(
        &mut self,
        fields: &[Field],
        columns: &[ColumnChunk],
        rows: u64,
        start: u64,
    ) -> io::Result<()> {
        let mut entry = Vec::new();
        write_struct(&mut entry, |group| {
            let (out, mut end) = (group.list(1, STRUCT, columns.len()), start);
            for (field, column) in fields.iter().zip(columns) {
                write_struct(out, |chunk| {
                    chunk.int64(2, 0);
                    chunk.nested(3, |metadata| describe_chunk(metadata, field, column, rows, end));
                });
                end += column.pages.bytes.len() as u64;
            }
            group.int64(2, columns.iter().map(|it| it.pages.uncompressed_bytes as u64).sum());
            group.int64(3, rows);
            group.int64(5, start);
            group.int64(6, end - start);
        });
        self.entries.push(zstd::bulk::compress(&entry, 1)?.into());
        self.rows += rows;
        Ok(())
    }

    /// Writes the footer, and returns its length.
    pub fn finish(self, fields: &[Field], out: &mut dyn Write) -> io::Result<usize> {
        let (mut head, mut tail) = (Vec::new(), Vec::new());
        write_struct(&mut tail, |file| {
            file.int32(1, 1);
            let out = file.list(2, STRUCT, 1 + fields.len());
            write_struct(out, |root| {
                root.binary(4, b"schema");
                root.count(5, fields.len());
            });
            fields.iter().for_each(|field| write_struct(out, |it| describe_column(it, field)));
            file.int64(3, self.rows);
            head = std::mem::take(file.list(4, STRUCT, self.entries.len()));
            file.binary(6, concat!("joinflow version ", env!("CARGO_PKG_VERSION")).as_bytes());
            // Each column's statistics are in the order of its type.
            let out = file.list(7, STRUCT, fields.len());
            fields.iter().for_each(|_| write_struct(out, |order| order.nested(1, |_| {})));
        });
        let entries = self.entries.iter().map(|entry| zstd::decode_all(&**entry));
        [Ok(head)].into_iter().chain(entries).chain([Ok(tail)]).try_fold(0, |len, piece| {
            piece.and_then(|piece| out.write_all(&piece).map(|()| len + piece.len()))
        })
    }
}

fn describe_chunk(
    metadata: &mut Fields,
    field: &Field,
    column: &ColumnChunk,
    rows: u64,
    start: u64,
) {
    let pages = &column.pages;
    metadata.int32(1, Physical::of(field.storage) as u8);
    let encodings = &[PLAIN, RLE, RLE_DICTIONARY][..2 + usize::from(pages.data_offset > 0)];
    let out = metadata.list(2, I32, encodings.len());
    encodings.iter().for_each(|&encoding| write_integer(encoding, out));
    write_binary(field.name.as_bytes(), metadata.list(3, BINARY, 1));
    let codec = match column.compression {
        Compression::Uncompressed => 0,
        Compression::None | Compression::Snappy => 1,
        Compression::Gzip => 2,
        Compression::Zstd => 6,
    };
    metadata.int32(4, codec);
    metadata.int64(5, rows);
    metadata.int64(6, pages.uncompressed_bytes as u64);
    metadata.int64(7, pages.bytes.len() as u64);
    metadata.int64(9, start + pages.data_offset as u64);
    if pages.data_offset > 0 {
        metadata.int64(11, start);
    }
    metadata.nested(12, |statistics| {
        statistics.int64(3, pages.nulls);
        if let Some([min, max]) = &column.bounds {
            statistics.binary(5, &max.bytes);
            statistics.binary(6, &min.bytes);
            statistics.flag(7, max.is_exact);
            statistics.flag(8, min.is_exact);
        }
        if let Some(nans) = column.nans {
            statistics.int64(9, nans);
        }
    });
}

fn describe_column(element: &mut Fields, field: &Field) {
    let physical = Physical::of(field.storage);
    element.int32(1, physical as u8);
    if physical == Physical::SixteenBytes {
        element.int32(2, 16);
    }
    element.int32(3, OPTIONAL);
    element.binary(4, field.name.as_bytes());
    if let Some(code) = converted_type(field.storage) {
        element.int32(6, code);
    }
    let time = |unit: TimeUnit, is_utc| {
        move |time: &mut Fields| {
            time.flag(1, is_utc);
            time.nested(2, |units| units.nested(1 + unit as u8, |_| {}));
        }
    };
    let mut logical = |id, fill: &dyn Fn(&mut Fields)| element.nested(10, |it| it.nested(id, fill));
    match field.storage {
        StorageType::Text | StorageType::Null => logical(1, &|_| {}),
        StorageType::Date => logical(6, &|_| {}),
        StorageType::Time { unit, is_utc } => logical(7, &time(unit, is_utc)),
        StorageType::Timestamp { unit, is_utc } => logical(8, &time(unit, is_utc)),
        StorageType::Integer { bits: 32 | 64, is_signed: true } => {}
        StorageType::Integer { bits, is_signed } => logical(10, &|integer| {
            integer.byte(1, bits);
            integer.flag(2, is_signed);
        }),
        StorageType::Json => logical(12, &|_| {}),
        StorageType::Uuid => logical(14, &|_| {}),
        StorageType::Decimal { precision, scale } => {
            element.int32(7, scale);
            element.int32(8, precision);
            element.nested(10, |logical| {
                logical.nested(5, |decimal| {
                    decimal.int32(1, scale);
                    decimal.int32(2, precision);
                });
            });
        }
        StorageType::Float { .. } | StorageType::Boolean | StorageType::Binary => {}
    }
}

/// Gives the older form of a logical type, which some readers still go by.
fn converted_type(storage: StorageType) -> Option<u8> {
    Some(match storage {
        StorageType::Text | StorageType::Null => 0,
        StorageType::Decimal { .. } => 5,
        StorageType::Date => 6,
        StorageType::Time { unit, .. } if unit != TimeUnit::Nanos => 7 + unit as u8,
        StorageType::Timestamp { unit, .. } if unit != TimeUnit::Nanos => 9 + unit as u8,
        StorageType::Integer { bits, is_signed: false } => 11 + (bits / 8).ilog2() as u8,
        StorageType::Integer { bits: bits @ (8 | 16), .. } => 15 + (bits / 8).ilog2() as u8,
        StorageType::Json => 19,
        _ => return None,
    })
}
