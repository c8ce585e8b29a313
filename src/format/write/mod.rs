//! Batches to bytes. Each worker encodes chunks, and one assembler strings them into a file.

mod buffer;
mod delimited;
mod json;
mod parquet;
mod text;
mod xlsx;

use std::io::Write;

pub use self::text::preamble;
use super::{Format, WriteFault, WriteOptions};
use crate::data::{Batch, Field};

/// Does the heavy work, compression included.
pub struct Encoder {
    pending: FormatEncoder,
    rows: u64,
}

enum FormatEncoder {
    Text(text::Encoder),
    Parquet(parquet::Encoder),
    Batches(Vec<Batch>),
}

impl Encoder {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        let pending = match options.format {
            Format::Parquet => {
                FormatEncoder::Parquet(parquet::Encoder::new(options.compression, fields))
            }
            Format::Xlsx => FormatEncoder::Batches(Vec::new()),
            _ => FormatEncoder::Text(text::Encoder::new(options, fields)),
        };
        Self { pending, rows: 0 }
    }

    /// `batch` has a column for each field.
    pub fn push(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        self.rows += batch.rows as u64;
        match &mut self.pending {
            FormatEncoder::Text(encoder) => encoder.push(batch),
            FormatEncoder::Parquet(encoder) => encoder.push(batch)?,
            FormatEncoder::Batches(batches) => batches.push(batch.clone()),
        }
        Ok(())
    }

    /// The bytes of a Parquet row group so far. Other formats are full long before that matters.
    pub fn weight(&self) -> usize {
        if let FormatEncoder::Parquet(encoder) = &self.pending { encoder.weight() } else { 0 }
    }

    pub fn is_full(&self) -> bool {
        match &self.pending {
            FormatEncoder::Text(encoder) => encoder.is_full(),
            FormatEncoder::Parquet(encoder) => encoder.is_full(),
            FormatEncoder::Batches(_) => self.rows > 0,
        }
    }

    pub fn take(&mut self) -> Result<Option<Chunk>, WriteFault> {
        let content = match &mut self.pending {
            _ if self.rows == 0 => return Ok(None),
            FormatEncoder::Text(encoder) => ChunkContent::Text(encoder.take()?),
            FormatEncoder::Parquet(encoder) => ChunkContent::Parquet(encoder.take()?),
            FormatEncoder::Batches(batches) => ChunkContent::Batches(std::mem::take(batches)),
        };
        let weight = match &content {
            ChunkContent::Text(bytes) => bytes.bytes().len(),
            ChunkContent::Parquet(group) => group.weight(),
            ChunkContent::Batches(batches) => batches.iter().map(Batch::weight).sum(),
        };
        self.rows = 0;
        Ok(Some(Chunk { content, weight }))
    }

    /// Hands back a chunk that has been written, so that its memory is used again.
    pub fn recycle(&mut self, chunk: Chunk) {
        if let (FormatEncoder::Text(encoder), ChunkContent::Text(bytes)) =
            (&mut self.pending, chunk.content)
        {
            encoder.recycle(bytes);
        }
    }
}

/// Some rows, ready to be written.
pub struct Chunk {
    content: ChunkContent,
    weight: usize,
}

enum ChunkContent {
    Text(buffer::Buffer),
    Parquet(parquet::RowGroup),
    Batches(Vec<Batch>),
}

impl Chunk {
    /// About the bytes that it adds to a file.
    pub fn weight(&self) -> usize {
        self.weight
    }
}

/// Writes one file, and does as little as it can because workers take turns at it.
pub struct Assembler(Output);

enum Output {
    Text(text::Assembler),
    Parquet(Box<parquet::Assembler>),
    Xlsx(Box<xlsx::Assembler>),
}

impl Assembler {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        Self(match options.format {
            Format::Parquet => Output::Parquet(Box::new(parquet::Assembler::new(fields))),
            Format::Xlsx => Output::Xlsx(Box::new(xlsx::Assembler::new(options, fields))),
            _ => Output::Text(text::Assembler::new(options, fields)),
        })
    }

    /// Makes an assembler for bytes that will be appended to a file in a text format.
    pub fn continuing() -> Self {
        Self(Output::Text(text::Assembler::default()))
    }

    /// `chunk` is from an encoder with the same options and fields.
    pub fn add(&mut self, chunk: &mut Chunk, out: &mut dyn Write) -> Result<(), WriteFault> {
        match (&mut self.0, &mut chunk.content) {
            (Output::Text(file), ChunkContent::Text(bytes)) => Ok(file.add(bytes, out)?),
            (Output::Parquet(file), ChunkContent::Parquet(group)) => file.add(group, out),
            (Output::Xlsx(file), ChunkContent::Batches(batches)) => {
                batches.iter().try_for_each(|batch| file.add(batch))
            }
            _ => Err(WriteFault::Options(
                "these rows cannot be added to a file in that format".into(),
            )),
        }
    }

    pub fn finish(self, out: &mut dyn Write) -> Result<(), WriteFault> {
        match self.0 {
            Output::Text(file) => Ok(file.finish(out)?),
            Output::Parquet(file) => file.finish(out),
            Output::Xlsx(file) => file.finish(out),
        }
    }
}
