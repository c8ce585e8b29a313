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
    pending: Pending,
    rows: u64,
}

enum Pending {
    Text(text::Encoder),
    Parquet(parquet::Encoder),
    Batches(Vec<Batch>),
}

impl Encoder {
    pub fn new(options: &WriteOptions, fields: &[Field]) -> Self {
        let pending = match options.format {
            Format::Parquet => Pending::Parquet(parquet::Encoder::new(options.compression, fields)),
            Format::Xlsx => Pending::Batches(Vec::new()),
            _ => Pending::Text(text::Encoder::new(options, fields)),
        };
        Self { pending, rows: 0 }
    }

    /// `batch` has a column for each field.
    pub fn push(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        self.rows += batch.rows as u64;
        match &mut self.pending {
            Pending::Text(encoder) => encoder.push(batch),
            Pending::Parquet(encoder) => encoder.push(batch)?,
            Pending::Batches(batches) => batches.push(batch.clone()),
        }
        Ok(())
    }

    /// The bytes of a Parquet row group so far. Other formats are full long before that matters.
    pub fn weight(&self) -> usize {
        if let Pending::Parquet(encoder) = &self.pending { encoder.weight() } else { 0 }
    }

    pub fn is_full(&self) -> bool {
        match &self.pending {
            Pending::Text(encoder) => encoder.is_full(),
            Pending::Parquet(encoder) => encoder.is_full(),
            Pending::Batches(_) => self.rows > 0,
        }
    }

    pub fn take(&mut self) -> Result<Option<Chunk>, WriteFault> {
        let content = match &mut self.pending {
            _ if self.rows == 0 => return Ok(None),
            Pending::Text(encoder) => Content::Text(encoder.take()?),
            Pending::Parquet(encoder) => Content::Parquet(encoder.take()?),
            Pending::Batches(batches) => Content::Batches(std::mem::take(batches)),
        };
        let weight = match &content {
            Content::Text(bytes) => bytes.bytes().len(),
            Content::Parquet(group) => group.weight(),
            Content::Batches(batches) => batches.iter().map(Batch::weight).sum(),
        };
        self.rows = 0;
        Ok(Some(Chunk { content, weight }))
    }

    /// Hands back a chunk that has been written, so that its memory is used again.
    pub fn recycle(&mut self, chunk: Chunk) {
        if let (Pending::Text(encoder), Content::Text(bytes)) = (&mut self.pending, chunk.content) {
            encoder.recycle(bytes);
        }
    }
}

/// Some rows, ready to be written.
pub struct Chunk {
    content: Content,
    weight: usize,
}

enum Content {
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

    /// For bytes that will be appended to a file in a text format.
    pub fn continuing() -> Self {
        Self(Output::Text(text::Assembler::default()))
    }

    /// `chunk` is from an encoder with the same options and fields.
    pub fn add(&mut self, chunk: &mut Chunk, out: &mut dyn Write) -> Result<(), WriteFault> {
        match (&mut self.0, &mut chunk.content) {
            (Output::Text(file), Content::Text(bytes)) => Ok(file.add(bytes, out)?),
            (Output::Parquet(file), Content::Parquet(group)) => file.add(group, out),
            (Output::Xlsx(file), Content::Batches(batches)) => {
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
