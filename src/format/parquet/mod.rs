//! Parquet files. A row group is a piece, and a row's number stands in for its line.
//!
//! Cells come out as text, like those of any other source, so that a key matches across formats.

mod hybrid;
mod leaf;
mod nested;
mod spelling;
mod strings;

use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use jiff::tz::TimeZone;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use self::leaf::Leaf;
use self::nested::Node;
use self::spelling::Spelling;
use self::strings::Strings;
use super::binary::{Opened, Seekable, guarded};
use super::input::Slice;
use super::table::{RowStream, Rows, Table, most_rows};
use super::{Fault, File, Format, Header, Input, Limits};
use crate::data::{Column, Text};

pub(super) fn open(file: &File) -> Result<Opened, Fault> {
    let (source, limits) = (Seekable::new(file.input, file.size), file.options.limits);
    let metadata =
        guarded(Format::Parquet, || Ok(ParquetMetaDataReader::new().parse_and_finish(&source)?))?;
    let schema = metadata.file_metadata().schema_descr();
    if schema.columns().iter().any(|leaf| leaf.path().parts().len() > limits.nesting) {
        return Err(Fault::TooDeep { line: 1, limit: limits.nesting });
    }
    let fields = schema.root_schema().get_fields();
    let header =
        Header::new(&fields.iter().map(|field| field.name()).collect::<Vec<_>>(), &limits)?;
    let mut first_lines = vec![1u64];
    for group in metadata.row_groups() {
        let rows = u32::try_from(group.num_rows()).map_err(|_| damaged("a row count is wrong"))?;
        first_lines.push(first_lines[first_lines.len() - 1] + u64::from(rows));
    }
    let (lines, nodes) = (first_lines[first_lines.len() - 1] - 1, Node::of_fields(fields));
    let is_utc = file.options.zone == TimeZone::UTC;
    let table = Groups { metadata, nodes, first_lines, size: file.size, limits, is_utc };
    Ok(Opened { header, header_at: 1..1, lines, table: Box::new(table) })
}

fn damaged(reason: &str) -> Fault {
    Fault::damaged(Format::Parquet, reason)
}

impl From<ParquetError> for Fault {
    fn from(error: ParquetError) -> Self {
        damaged(error.to_string().trim_start_matches("Parquet error: "))
    }
}

impl Length for Seekable {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Seekable {
    type T = BufReader<Slice>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(512, Slice::new(&self.input, start..self.size)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if self.size.saturating_sub(start) < length as u64 {
            return Err(ParquetError::EOF("a part lies past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        Slice::new(&self.input, start..self.size).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

struct Groups {
    metadata: ParquetMetaData,
    /// One for each column of the header.
    nodes: Vec<Arc<Node>>,
    /// Of each row group, and of what would follow the last.
    first_lines: Vec<u64>,
    size: u64,
    limits: Limits,
    /// Whether the source reads a time with no offset as UTC.
    is_utc: bool,
}

impl Groups {
    fn decoder(
        &self,
        piece: usize,
        source: &Arc<Seekable>,
        node: &Arc<Node>,
    ) -> Result<Decoder, Fault> {
        let group = self.metadata.row_group(piece);
        let mut leaves = Vec::new();
        for chunk in &group.columns()[node.leaves.clone()] {
            let pages =
                SerializedPageReader::new(source.clone(), chunk, group.num_rows() as usize, None)?;
            let spelling = Spelling::of(chunk.column_descr(), self.is_utc);
            if node.is_flat() && Strings::can_read(chunk, spelling) {
                return Ok(Decoder::Strings(Strings::new(Box::new(pages), chunk)));
            }
            leaves.push(Leaf::new(Box::new(pages), chunk.column_descr_ptr(), spelling));
        }
        Ok(Decoder::General(Arc::clone(node), leaves))
    }
}

impl Table for Groups {
    fn pieces(&self) -> usize {
        self.metadata.num_row_groups()
    }

    fn piece_bytes(&self, piece: usize) -> u64 {
        let rows = u128::from(self.first_lines[self.pieces()] - 1).max(1);
        let share =
            |piece: usize| u128::from(self.first_lines[piece] - 1) * u128::from(self.size) / rows;
        (share(piece + 1) - share(piece)) as u64
    }

    fn open(
        &self,
        piece: usize,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
    ) -> Result<Box<dyn RowStream>, Fault> {
        let source = Arc::new(Seekable::new(input.ok_or(Fault::Changed)?, self.size));
        let decoders =
            columns.iter().map(|&column| self.decoder(piece, &source, &self.nodes[column]));
        let decoders = guarded(Format::Parquet, || decoders.collect())?;
        let lines = self.first_lines[piece]..self.first_lines[piece + 1];
        Ok(Box::new(GroupRows { decoders, lines, limit: self.limits.record_bytes }))
    }
}

enum Decoder {
    Strings(Strings),
    General(Arc<Node>, Vec<Leaf>),
}

impl Decoder {
    fn read(&mut self, rows: usize) -> Result<Text, Fault> {
        match self {
            Self::Strings(strings) => strings.read(rows),
            Self::General(node, leaves) if node.is_flat() => {
                leaves[0].read(rows).map(|it| it.cells)
            }
            Self::General(node, leaves) => {
                let entries = leaves.iter_mut().map(|leaf| leaf.read(rows));
                node.assemble(&entries.collect::<Result<Vec<_>, _>>()?, rows)
            }
        }
    }
}

struct GroupRows {
    decoders: Vec<Decoder>,
    lines: Range<u64>,
    limit: usize,
}

impl GroupRows {
    fn read(&mut self) -> Result<Rows, Fault> {
        let mut rows =
            most_rows(self.decoders.len()).min((self.lines.end - self.lines.start) as usize);
        for decoder in &mut self.decoders {
            if let Decoder::Strings(strings) = decoder {
                rows = rows.min(strings.rows_at_hand()?);
            }
        }
        let lines = self.lines.start..self.lines.start + rows as u64;
        self.lines.start = lines.end;
        let mut columns = Vec::with_capacity(self.decoders.len());
        for decoder in &mut self.decoders {
            let text = decoder.read(rows)?;
            if text.block().bytes().len() > self.limit
                && let Some(row) = text.spans().iter().position(|span| span.len() > self.limit)
            {
                let line = lines.start + row as u64;
                return Err(Fault::RecordTooLong { line, limit: self.limit, in_quotes: false });
            }
            columns.push(Column::Text(text));
        }
        Ok(Rows { columns, lines: lines.collect(), ..Rows::default() })
    }
}

impl RowStream for GroupRows {
    fn next_rows(&mut self) -> Result<Option<Rows>, Fault> {
        if self.lines.is_empty() {
            return Ok(None);
        }
        guarded(Format::Parquet, || self.read()).map(Some)
    }
}
