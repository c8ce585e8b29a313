//! Batches to bytes. Each worker encodes chunks, and one assembler strings them into a file.

mod buffer;
mod delimited;

use std::io::{self, Write};

use self::buffer::Buffer;
use super::{Compression, WriteFault, WriteOptions};
use crate::data::{Batch, Field, Text};

/// Small enough to be still in a core's cache when it is written.
const CHUNK_BYTES: usize = 256 << 10;
/// Both are near the fastest that still compress well.
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;

/// Does the heavy work, compression included.
pub struct Encoder {
    style: delimited::Style,
    compression: Compression,
    text: Buffer,
    spare: Buffer,
    rows: u64,
}

impl Encoder {
    pub fn new(options: &WriteOptions, _fields: &[Field]) -> Self {
        Self {
            style: delimited::Style::new(options),
            compression: options.compression,
            text: Buffer::default(),
            spare: Buffer::default(),
            rows: 0,
        }
    }

    /// `batch` has a column for each field.
    pub fn push(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        let columns: Vec<_> =
            batch.columns.iter().map(|column| column.to_text(batch.rows)).collect();
        self.style.write(columns, batch.rows, &mut self.text);
        self.rows += batch.rows as u64;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.text.bytes().len() >= CHUNK_BYTES
    }

    pub fn take(&mut self) -> Result<Option<Chunk>, WriteFault> {
        if self.rows == 0 {
            return Ok(None);
        }
        let mut bytes = std::mem::take(&mut self.spare);
        if self.compression == Compression::None {
            std::mem::swap(&mut bytes, &mut self.text);
        } else {
            compress(self.compression, self.text.bytes(), &mut bytes)?;
            self.text.clear();
        }
        Ok(Some(Chunk { bytes, rows: std::mem::take(&mut self.rows) }))
    }

    /// Hands back a chunk that has been written, so that its memory is used again.
    pub fn recycle(&mut self, mut chunk: Chunk) {
        chunk.bytes.clear();
        self.spare = chunk.bytes;
        if self.rows == 0 && self.compression == Compression::None {
            // The buffer that was just written is the one in the cache.
            std::mem::swap(&mut self.spare, &mut self.text);
        }
    }
}

/// Some rows, ready to be written.
pub struct Chunk {
    bytes: Buffer,
    rows: u64,
}

impl Chunk {
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// About the bytes that it adds to a file.
    pub fn weight(&self) -> usize {
        self.bytes.bytes().len()
    }
}

/// Writes one file, and does as little as it can because workers take turns at it.
pub struct Assembler {
    /// Empty once it is written.
    preamble: Vec<u8>,
}

impl Assembler {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        Self { preamble: preamble(options, fields) }
    }

    /// For bytes that will be appended to a file in a text format.
    pub fn continuing(_options: &WriteOptions, _fields: &[Field]) -> Self {
        Self { preamble: Vec::new() }
    }

    pub fn add(&mut self, chunk: &mut Chunk, out: &mut dyn Write) -> Result<(), WriteFault> {
        out.write_all(&std::mem::take(&mut self.preamble))?;
        Ok(out.write_all(chunk.bytes.bytes())?)
    }

    pub fn finish(self, out: &mut dyn Write) -> Result<(), WriteFault> {
        Ok(out.write_all(&self.preamble)?)
    }
}

/// How a file in a text format starts: its byte-order mark and header, compressed if need be.
pub fn preamble(options: &WriteOptions, fields: &[Field]) -> Vec<u8> {
    let mut text = Buffer::default();
    if options.excel {
        text.extend(super::text::BYTE_ORDER_MARK);
    }
    if options.header && !fields.is_empty() {
        let name = |field: &Field| Text::from_iter([Some(&field.name)]);
        delimited::Style::new(options).write(fields.iter().map(name).collect(), 1, &mut text);
    }
    let mut bytes = Vec::new();
    compress(options.compression, text.bytes(), &mut bytes).expect("memory can be written to");
    bytes
}

/// Writes a whole gzip member or zstd frame; a file may have any number of them.
fn compress(compression: Compression, text: &[u8], out: &mut impl Write) -> io::Result<()> {
    match compression {
        Compression::None => out.write_all(text),
        Compression::Gzip => {
            let mut member =
                flate2::write::GzEncoder::new(out, flate2::Compression::new(GZIP_LEVEL));
            member.write_all(text)?;
            member.try_finish()
        }
        Compression::Zstd => {
            let mut frame = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
            frame.include_checksum(true)?;
            out.write_all(&frame.compress(text)?)
        }
    }
}
