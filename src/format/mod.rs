//! Bytes to batches and back. This module is handed readers, and touches no disk, clock or thread.
//!
//! Reading has three steps: [`survey`] proves a file, [`Survey::bind`] fits it to the columns that a
//! plan wants, and a [`Cursor`] for each piece yields its rows. Writing has two: an [`Encoder`] on
//! each worker makes chunks, and one [`Assembler`] strings them into a file.

mod ambiguity;
mod bad_row;
mod binary;
mod compression;
mod currencies;
mod delimited;
mod detect;
mod dialect;
mod extent;
mod fault;
mod framing;
mod header;
mod hive;
mod input;
mod json;
mod layout;
mod open;
mod options;
mod parquet;
mod picked_column;
mod proof;
mod reader;
mod styles;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod window;
mod write;
mod xlsx;
mod zip;

pub use ambiguity::Ambiguity;
pub use bad_row::BadRow;
pub use extent::{Extent, Relation, Resume, TextBoundaries};
pub use fault::{Fault, WriteFault};
pub use header::Header;
pub use hive::{NULL_PARTITION, Partition};
pub use input::{File, Input, Slice};
pub use open::{read_header, survey, survey_in_shards, text_lines};
pub use options::{
    Compression, DeclaredType, Format, Limits, ReadOptions, WriteOptions, without_packed_ending,
};
pub use parquet::WrittenRows;
pub use picked_column::WantedColumn;
pub use proof::Proof;
pub use reader::{Cursor, Parsed, Reader};
pub use survey::Survey;
pub use text::{Sharding, TextLines};
pub use write::{Assembler, Chunk, Encoder, preamble};
