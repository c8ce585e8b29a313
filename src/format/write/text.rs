//! Output in the text formats, where a chunk is some lines, compressed on their own.

use std::io::{self, Write};

use super::buffer::Buffer;
use super::{delimited, json};
use crate::data::{Batch, Field, Text};
use crate::format::framing::BYTE_ORDER_MARK;
use crate::format::{Compression, Format, WriteOptions};

/// Small enough to be still in a core's cache when it is written.
const CHUNK_BYTES: usize = 256 << 10;
/// Both levels are near the fastest that still compress well.
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;

enum TextFormat {
    Delimited(delimited::DelimitedStyle),
    Json(json::Objects),
}

pub(super) struct Encoder {
    style: TextFormat,
    compression: Compression,
    text: Buffer,
    spare: Buffer,
}

impl Encoder {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        let style = match options.format {
            Format::Jsonl => TextFormat::Json(json::Objects::new(fields, false)),
            Format::Json => TextFormat::Json(json::Objects::new(fields, true)),
            _ => TextFormat::Delimited(delimited::DelimitedStyle::new(options)),
        };
        let compression = options.compression;
        Self { style, compression, text: Buffer::default(), spare: Buffer::default() }
    }

    pub fn push(&mut self, batch: &Batch) {
        let columns: Vec<_> =
            batch.columns.iter().map(|column| column.to_text(batch.rows)).collect();
        match &self.style {
            TextFormat::Delimited(style) => style.write(columns, batch.rows, &mut self.text),
            TextFormat::Json(objects) => objects.write(&columns, batch.rows, &mut self.text),
        }
    }

    pub fn is_full(&self) -> bool {
        self.text.bytes().len() >= CHUNK_BYTES
    }

    pub fn take(&mut self) -> io::Result<Buffer> {
        let mut bytes = std::mem::take(&mut self.spare);
        if self.compression.is_archive() {
            compress(self.compression, self.text.bytes(), &mut bytes)?;
            self.text.clear();
        } else {
            std::mem::swap(&mut bytes, &mut self.text);
        }
        Ok(bytes)
    }

    pub fn recycle(&mut self, mut written: Buffer) {
        written.clear();
        self.spare = written;
        if self.text.bytes().is_empty() && !self.compression.is_archive() {
            // The buffer that was just written is the one in the cache.
            std::mem::swap(&mut self.spare, &mut self.text);
        }
    }
}

/// What stands around and between the chunks.
#[derive(Default)]
pub(super) struct Assembler {
    preamble: Vec<u8>,
    between: Vec<u8>,
    end: Vec<u8>,
    has_started: bool,
}

impl Assembler {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        let mut assembler = Self { preamble: preamble(options, fields), ..Self::default() };
        if options.format == Format::Json {
            assembler.between = compressed(options.compression, b",\n");
            assembler.end = compressed(options.compression, b"\n]\n");
        }
        assembler
    }

    pub fn add(&mut self, chunk: &Buffer, out: &mut dyn Write) -> io::Result<()> {
        let has_started = std::mem::replace(&mut self.has_started, true);
        out.write_all(if has_started { &self.between } else { &self.preamble })?;
        out.write_all(chunk.bytes())
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        if !self.has_started {
            out.write_all(&self.preamble)?;
        }
        out.write_all(&self.end)
    }
}

/// How a file in a text format starts: its byte-order mark and header, compressed if need be.
pub fn preamble(options: &WriteOptions, fields: &[Field]) -> Vec<u8> {
    let mut text = Buffer::default();
    if options.format == Format::Json {
        text.extend(b"[\n");
    } else if options.format.is_delimited() {
        if options.excel {
            text.extend(BYTE_ORDER_MARK);
        }
        if options.header {
            let name = |field: &Field| Text::from_iter([Some(&field.name)]);
            delimited::DelimitedStyle::new(options).write(
                fields.iter().map(name).collect(),
                1,
                &mut text,
            );
        }
    }
    compressed(options.compression, text.bytes())
}

pub(super) fn compressed(compression: Compression, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    compress(compression, bytes, &mut out).expect("memory can be written to");
    out
}

/// Writes a whole gzip member or zstd frame; a file may have any number of them.
fn compress(compression: Compression, text: &[u8], out: &mut impl Write) -> io::Result<()> {
    match compression {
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
        _ => out.write_all(text),
    }
}
