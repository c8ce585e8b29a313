//! Parquet files. A row group is a piece, and a row's number stands in for its line.
//!
//! The header gives the type of each column that has one. A reader asks for a column either in that
//! type, or as text, which is how a source that also has files of other formats reads it.

mod leaf;
mod nested;
mod pages;
mod rows;
mod spelling;
mod statistics;
mod strings;
mod types;
mod values;

use std::sync::Arc;

use jiff::tz::TimeZone;
use parquet::basic::Type as Physical;
use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use self::nested::Node;
use self::rows::{Decoder, GroupRows};
use self::spelling::Spelling;
pub(super) use self::spelling::unescape_bytes;
use self::strings::Strings;
use super::binary::{Opened, Seekable, guarded};
use super::table::{RowStream, Table};
use super::{Fault, File, Format, Header, Input, Limits};
use crate::data::{Bounds, FileType, StorageType, TimeUnit, Type, fold_name};

pub(super) fn open(file: &File) -> Result<Opened, Fault> {
    let (source, limits) = (Seekable::new(file.input, file.size), file.options.limits);
    let metadata =
        guarded(Format::Parquet, || Ok(ParquetMetaDataReader::new().parse_and_finish(&source)?))?;
    let schema = metadata.file_metadata().schema_descr();
    if schema.columns().iter().any(|leaf| leaf.path().parts().len() > limits.nesting) {
        return Err(Fault::TooDeep { line: 1, limit: limits.nesting });
    }
    let fields = schema.root_schema().get_fields();
    let mut header =
        Header::new(&fields.iter().map(|field| field.name()).collect::<Vec<_>>(), &limits)?;
    let mut first_lines = vec![1u64];
    for group in metadata.row_groups() {
        let rows = u32::try_from(group.num_rows()).map_err(|_| damaged("a row count is wrong"))?;
        first_lines.push(first_lines[first_lines.len() - 1] + u64::from(rows));
    }
    let (lines, nodes) = (first_lines[first_lines.len() - 1] - 1, Node::of_fields(fields));
    let zone = file.options.zone.clone();
    let table = Groups { metadata, nodes, first_lines, size: file.size, limits, zone };
    for (name, node) in header.columns.iter().zip(&table.nodes) {
        let found = guarded(Format::Parquet, || table.file_type(&source, node))?;
        header.types.extend(found.map(|found| (fold_name(name), found)));
    }
    Ok(Opened { header, header_at: 1..1, lines, table: Box::new(table) })
}

fn damaged(reason: &str) -> Fault {
    Fault::damaged(Format::Parquet, reason)
}

struct Groups {
    metadata: ParquetMetaData,
    /// One for each column of the header.
    nodes: Vec<Arc<Node>>,
    /// Of each row group, and of what would follow the last.
    first_lines: Vec<u64>,
    size: u64,
    limits: Limits,
    /// The zone in which the source reads a time with no offset.
    zone: TimeZone,
}

impl Groups {
    fn rows(&self, piece: usize) -> usize {
        (self.first_lines[piece + 1] - self.first_lines[piece]) as usize
    }

    fn chunks(&self, piece: usize, node: &Node) -> &[ColumnChunkMetaData] {
        &self.metadata.row_group(piece).columns()[node.leaves.clone()]
    }

    fn pages(
        &self,
        piece: usize,
        source: &Seekable,
        chunk: &ColumnChunkMetaData,
    ) -> Result<Box<dyn PageReader>, Fault> {
        Ok(pages::reader(source, chunk, self.rows(piece), self.limits.page_bytes)?)
    }

    fn file_type(&self, source: &Seekable, node: &Node) -> Result<Option<FileType>, Fault> {
        if !node.is_flat() {
            return Ok(None);
        }
        let column = self.metadata.file_metadata().schema_descr().column(node.leaves.start);
        let spelling = Spelling::of(&column, true);
        Ok(match types::storage_type(&column) {
            Some(StorageType::Timestamp { is_utc, .. })
                if matches!(spelling, Spelling::Timestamp { unit: TimeUnit::Nanos, .. })
                    && self.has_nanos(source, node, spelling)? =>
            {
                let storage = StorageType::Timestamp { unit: TimeUnit::Nanos, is_utc };
                Some(FileType { storage, is_text: true })
            }
            storage => storage.map(|storage| FileType { storage, is_text: false }),
        })
    }

    /// Most columns in nanoseconds, such as those of pandas and Spark, have only whole microseconds.
    /// The engine's timestamps hold those, and only a look at every value tells them from the others.
    fn has_nanos(&self, source: &Seekable, node: &Node, spelling: Spelling) -> Result<bool, Fault> {
        const STEP: usize = 8192;
        for piece in 0..self.pieces() {
            let (chunk, rows) = (&self.chunks(piece, node)[0], self.rows(piece));
            let pages = self.pages(piece, source, chunk)?;
            let mut leaf = leaf::new(pages, chunk.column_descr_ptr(), spelling);
            for first in (0..rows).step_by(STEP) {
                leaf.decode(STEP.min(rows - first))?;
                if leaf.take_has_nanos() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Also returns how many rows it can decode at once without a check of their size.
    fn decoder(
        &self,
        piece: usize,
        source: &Seekable,
        node: &Arc<Node>,
        is_typed: bool,
    ) -> Result<(Decoder, usize), Fault> {
        let (mut leaves, mut step) = (Vec::new(), usize::MAX);
        for chunk in self.chunks(piece, node) {
            let (pages, column) = (self.pages(piece, source, chunk)?, chunk.column_descr_ptr());
            let storage = types::storage_type(&column).filter(|_| is_typed);
            let spelling = match storage {
                Some(StorageType::Binary) => Spelling::Binary,
                _ => Spelling::of(&column, self.zone == TimeZone::UTC),
            };
            if node.is_flat() && Strings::can_read(chunk, spelling) {
                return Ok((
                    Decoder::Strings(Box::new(Strings::new(pages, chunk, spelling)?)),
                    step,
                ));
            }
            if storage.is_some_and(|storage| storage.ty() != Type::Text) {
                return Ok((Decoder::Typed(leaf::new(pages, column, spelling)), step));
            }
            if column.max_rep_level() > 0 {
                step = 1;
            } else if column.physical_type() == Physical::BYTE_ARRAY || column.type_length() > 32 {
                step = step.min(16);
            }
            leaves.push(leaf::new(pages, column, spelling));
        }
        Ok((Decoder::Spelled(Arc::clone(node), leaves), step))
    }

    /// Finds a page or a list that is past a limit, without unpacking anything.
    fn check_chunk(
        &self,
        piece: usize,
        source: &Seekable,
        chunk: &ColumnChunkMetaData,
    ) -> Result<(), Fault> {
        let limit = self.limits.record_bytes;
        // As JSON, each entry of a list takes at least a digit and a comma.
        if chunk.num_values() as usize / self.rows(piece).max(1) > limit / 2 {
            let line = self.first_lines[piece];
            return Err(Fault::RecordTooLong { line, limit, in_quotes: false });
        }
        if chunk.uncompressed_size() as usize > self.limits.page_bytes {
            let mut pages = self.pages(piece, source, chunk)?;
            while pages.peek_next_page()?.is_some() {
                pages.skip_next_page()?;
            }
        }
        Ok(())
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
        self.open_typed(piece, input, columns, &vec![false; columns.len()])
    }

    fn open_typed(
        &self,
        piece: usize,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
        are_typed: &[bool],
    ) -> Result<Box<dyn RowStream>, Fault> {
        let source = Seekable::new(input.ok_or(Fault::Changed)?, self.size);
        let decoder = |(&column, &is_typed): (&usize, &bool)| {
            self.decoder(piece, &source, &self.nodes[column], is_typed)
        };
        let decoders = columns.iter().zip(are_typed).map(decoder);
        Ok(Box::new(GroupRows {
            decoders: guarded(Format::Parquet, || decoders.collect())?,
            lines: self.first_lines[piece]..self.first_lines[piece + 1],
            record_bytes: self.limits.record_bytes,
            zone: self.zone.clone(),
            waiting: Default::default(),
        }))
    }

    fn check_limits(&self, input: &Arc<dyn Input>, columns: &[usize]) -> Result<(), Fault> {
        let source = Seekable::new(input, self.size);
        let check = |piece: usize| {
            let mut chunks = columns.iter().flat_map(|&it| self.chunks(piece, &self.nodes[it]));
            chunks.try_for_each(|chunk| self.check_chunk(piece, &source, chunk))
        };
        guarded(Format::Parquet, || (0..self.pieces()).try_for_each(check))
    }

    fn piece_rows(&self, piece: usize) -> Option<u64> {
        Some(self.rows(piece) as u64)
    }

    fn bounds(&self, piece: usize, column: usize, is_typed: bool) -> Option<Bounds> {
        let node = Some(&self.nodes[column]).filter(|node| node.is_flat())?;
        let bounds = || {
            let file = self.metadata.file_metadata();
            let order = (file.column_order(node.leaves.start), file.created_by().unwrap_or(""));
            Ok(statistics::bounds(&self.chunks(piece, node)[0], order, is_typed, &self.zone))
        };
        guarded(Format::Parquet, bounds).ok()?
    }
}
