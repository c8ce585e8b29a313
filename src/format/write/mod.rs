//! Batches to bytes. Each worker encodes chunks, and one assembler strings them into a file.

mod buffer;
mod delimited;
mod json;
mod text;

use std::io::Write;

pub use self::text::preamble;
use super::{WriteFault, WriteOptions};
use crate::data::{Batch, Field};

/// Does the heavy work, compression included.
pub struct Encoder {
    encoder: text::Encoder,
    rows: u64,
}

impl Encoder {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        Self { encoder: text::Encoder::new(options, fields), rows: 0 }
    }

    /// `batch` has a column for each field.
    pub fn push(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        self.rows += batch.rows as u64;
        self.encoder.push(batch);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.encoder.is_full()
    }

    pub fn take(&mut self) -> Result<Option<Chunk>, WriteFault> {
        if self.rows == 0 {
            return Ok(None);
        }
        Ok(Some(Chunk { bytes: self.encoder.take()?, rows: std::mem::take(&mut self.rows) }))
    }

    /// Hands back a chunk that has been written, so that its memory is used again.
    pub fn recycle(&mut self, chunk: Chunk) {
        self.encoder.recycle(chunk.bytes);
    }
}

/// Some rows, ready to be written.
pub struct Chunk {
    bytes: buffer::Buffer,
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
pub struct Assembler(text::Assembler);

impl Assembler {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        Self(text::Assembler::new(options, fields))
    }

    /// For bytes that will be appended to a file in a text format.
    pub fn continuing(_options: &WriteOptions, _fields: &[Field]) -> Self {
        Self(text::Assembler::default())
    }

    pub fn add(&mut self, chunk: &mut Chunk, out: &mut dyn Write) -> Result<(), WriteFault> {
        Ok(self.0.add(&chunk.bytes, out)?)
    }

    pub fn finish(self, out: &mut dyn Write) -> Result<(), WriteFault> {
        Ok(self.0.finish(out)?)
    }
}
