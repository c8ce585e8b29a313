//! Gives the library access to a file, and enforces the limit on the size of a page.
//!
//! A page is decompressed whole, and some writers put hundreds of megabytes into one. The library
//! does not tell a page's size beforehand, so this module reads that from the start of the page's
//! header.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::format::Fault;
use crate::format::binary::Seekable;
use crate::format::input::Slice;

impl Length for Seekable {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Seekable {
    type T = BufReader<Slice>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(512, Slice::new(&self.input, start..self.size)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if self.size.saturating_sub(start) < length as u64 {
            return Err(ParquetError::EOF("a part lies past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        Slice::new(&self.input, start..self.size).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// A page reader asks for a stream only at the header of a page, so that is where the size is
/// checked.
struct PageLimiter {
    file: Seekable,
    chunk: parquet::schema::types::ColumnDescPtr,
    limit: usize,
}

impl Length for PageLimiter {
    fn len(&self) -> u64 {
        self.file.size
    }
}

impl ChunkReader for PageLimiter {
    type T = BufReader<Slice>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut header = self.file.get_read(start)?;
        match uncompressed_size(header.fill_buf()?) {
            Some(bytes) if bytes > self.limit as u64 => {
                let (column, limit) = (self.chunk.path().parts()[0].clone(), self.limit);
                Err(ParquetError::External(Box::new(Fault::PageTooLarge { column, bytes, limit })))
            }
            _ => Ok(header),
        }
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.file.get_bytes(start, length)
    }
}

/// A header starts with the page's type and its uncompressed size, as two 32-bit fields of Thrift.
fn uncompressed_size(header: &[u8]) -> Option<u64> {
    const NEXT_I32: u8 = 0x15;
    let [NEXT_I32, _, NEXT_I32, rest @ ..] = header else { return None };
    let last = rest.iter().take(5).position(|&byte| byte < 0x80)?;
    Some(rest[..=last].iter().rev().fold(0, |size, &byte| size << 7 | u64::from(byte & 0x7f)) >> 1)
}

pub(super) fn reader(
    file: &Seekable,
    chunk: &ColumnChunkMetaData,
    rows: usize,
    limit: usize,
) -> Result<Box<dyn PageReader>> {
    let limiter = PageLimiter { file: file.clone(), chunk: chunk.column_descr_ptr(), limit };
    Ok(Box::new(SerializedPageReader::new(Arc::new(limiter), chunk, rows, None)?))
}
