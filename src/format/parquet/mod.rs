//! Reads Parquet files. Each row group is a unit of parallel work, and a row's number stands in for
//! its line. Only the columns in use are decoded, a page at a time. A damaged file gives an error,
//! and never a panic.
//!
//! The header gives the type of each column that has one. A reader asks for a column either in that
//! type, or as text, which is how a source that also has files of other formats reads it.

mod annotation;
mod fault;
mod integers;
mod leaf;
mod nested;
mod pages;
mod rows;
mod statistics;
mod strings;
mod text;
mod types;
mod values;
mod written;

use std::sync::Arc;

use jiff::tz::TimeZone;
use parquet::basic::Type as Physical;
use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use self::annotation::Annotation;
use self::fault::damaged;
use self::nested::SchemaField;
use self::rows::{Decoder, GroupRows};
use self::strings::StringReader;
pub(super) use self::text::unescape_bytes;
pub use self::written::WrittenRows;
use super::binary::{OpenedTable, Seekable, guarded};
use super::table::{RowStream, Table};
use super::{Fault, File, Format, Header, Input, Limits};
use crate::data::{Bounds, FileType, StorageType, TimeUnit, Type, fold_name};

pub(super) fn open(file: &File) -> Result<OpenedTable, Fault> {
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
    let (lines, fields) = (first_lines[first_lines.len() - 1] - 1, SchemaField::of_fields(fields));
    let zone = file.options.zone.clone();
    let table = ParquetTable { metadata, fields, first_lines, size: file.size, limits, zone };
    for (name, field) in header.columns.iter().zip(&table.fields) {
        let found = guarded(Format::Parquet, || table.file_type(&source, field))?;
        header.types.extend(found.map(|found| (fold_name(name), found)));
    }
    Ok(OpenedTable { header, header_at: 1..1, lines, table: Box::new(table) })
}

struct ParquetTable {
    metadata: ParquetMetaData,
    /// There is a field for each column of the header.
    fields: Vec<Arc<SchemaField>>,
    /// Each row group's first line is listed, and then the line after the last group.
    first_lines: Vec<u64>,
    size: u64,
    limits: Limits,
    /// The source reads a time with no offset in this zone.
    zone: TimeZone,
}

impl ParquetTable {
    fn rows(&self, piece: usize) -> usize {
        (self.first_lines[piece + 1] - self.first_lines[piece]) as usize
    }

    fn chunks(&self, piece: usize, field: &SchemaField) -> &[ColumnChunkMetaData] {
        &self.metadata.row_group(piece).columns()[field.leaves.clone()]
    }

    fn pages(
        &self,
        piece: usize,
        source: &Seekable,
        chunk: &ColumnChunkMetaData,
    ) -> Result<Box<dyn PageReader>, Fault> {
        Ok(pages::reader(source, chunk, self.rows(piece), self.limits.page_bytes)?)
    }

    fn file_type(&self, source: &Seekable, field: &SchemaField) -> Result<Option<FileType>, Fault> {
        if !field.is_flat() {
            return Ok(None);
        }
        let column = self.metadata.file_metadata().schema_descr().column(field.leaves.start);
        let annotation = Annotation::of(&column, true);
        Ok(match types::storage_type(&column) {
            Some(StorageType::Timestamp { is_utc, .. })
                if matches!(annotation, Annotation::Timestamp { unit: TimeUnit::Nanos, .. })
                    && self.has_nanos(source, field, annotation)? =>
            {
                let storage = StorageType::Timestamp { unit: TimeUnit::Nanos, is_utc };
                Some(FileType { storage, is_text: true })
            }
            storage => storage.map(|storage| FileType { storage, is_text: false }),
        })
    }

    /// Most columns in nanoseconds, such as those of pandas and Spark, have only whole
    /// microseconds, which the engine's timestamps can hold. Only a scan of every value shows
    /// whether a column is one of them.
    fn has_nanos(
        &self,
        source: &Seekable,
        field: &SchemaField,
        annotation: Annotation,
    ) -> Result<bool, Fault> {
        const STEP: usize = 8192;
        for piece in 0..self.pieces() {
            let (chunk, rows) = (&self.chunks(piece, field)[0], self.rows(piece));
            let pages = self.pages(piece, source, chunk)?;
            let mut leaf = leaf::new(pages, chunk.column_descr_ptr(), annotation);
            for first in (0..rows).step_by(STEP) {
                leaf.decode(STEP.min(rows - first))?;
                if leaf.take_has_nanos() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Gives a column's decoder, and how many rows it can decode at once without a check of their
    /// size.
    fn decoder(
        &self,
        piece: usize,
        source: &Seekable,
        field: &Arc<SchemaField>,
        is_typed: bool,
    ) -> Result<(Decoder, usize), Fault> {
        let (mut leaves, mut step) = (Vec::new(), usize::MAX);
        for chunk in self.chunks(piece, field) {
            let (pages, column) = (self.pages(piece, source, chunk)?, chunk.column_descr_ptr());
            let storage = types::storage_type(&column).filter(|_| is_typed);
            let annotation = match storage {
                Some(StorageType::Binary) => Annotation::Binary,
                _ => Annotation::of(&column, self.zone == TimeZone::UTC),
            };
            if field.is_flat() && StringReader::can_read(chunk, annotation) {
                return Ok((
                    Decoder::Strings(Box::new(StringReader::new(pages, chunk, annotation))),
                    step,
                ));
            }
            if storage.is_some_and(|storage| storage.ty() != Type::Text) {
                return Ok((Decoder::Typed(leaf::new(pages, column, annotation)), step));
            }
            if column.max_rep_level() > 0 {
                step = 1;
            } else if column.physical_type() == Physical::BYTE_ARRAY || column.type_length() > 32 {
                step = step.min(16);
            }
            leaves.push(leaf::new(pages, column, annotation));
        }
        Ok((Decoder::AsText(Arc::clone(field), leaves), step))
    }

    /// Finds a page or a list that is past a limit, without decompressing anything.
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

impl Table for ParquetTable {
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
            self.decoder(piece, &source, &self.fields[column], is_typed)
        };
        let decoders = columns.iter().zip(are_typed).map(decoder);
        Ok(Box::new(GroupRows {
            decoders: guarded(Format::Parquet, || decoders.collect())?,
            lines: self.first_lines[piece]..self.first_lines[piece + 1],
            record_bytes: self.limits.record_bytes,
            zone: self.zone.clone(),
            pending: Default::default(),
        }))
    }

    fn check_limits(&self, input: &Arc<dyn Input>, columns: &[usize]) -> Result<(), Fault> {
        let source = Seekable::new(input, self.size);
        let check = |piece: usize| {
            let mut chunks = columns.iter().flat_map(|&it| self.chunks(piece, &self.fields[it]));
            chunks.try_for_each(|chunk| self.check_chunk(piece, &source, chunk))
        };
        guarded(Format::Parquet, || (0..self.pieces()).try_for_each(check))
    }

    fn piece_rows(&self, piece: usize) -> Option<u64> {
        Some(self.rows(piece) as u64)
    }

    fn bounds(&self, piece: usize, column: usize, is_typed: bool) -> Option<Bounds> {
        let field = Some(&self.fields[column]).filter(|field| field.is_flat())?;
        let bounds = || {
            let file = self.metadata.file_metadata();
            let (order, writer) =
                (file.column_order(field.leaves.start), file.created_by().unwrap_or(""));
            Ok(statistics::bounds(
                &self.chunks(piece, field)[0],
                order,
                writer,
                is_typed,
                &self.zone,
            ))
        };
        guarded(Format::Parquet, bounds).ok()?
    }
}
