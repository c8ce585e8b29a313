//! Decodes one leaf column of any physical type, with the library's column reader. A leaf is a flat
//! column, or one primitive field within a nested one. Decoding goes in steps and reports its size,
//! so that the caller can bound a batch by bytes.

use jiff::tz::TimeZone;
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescPtr;

use super::annotation::Annotation;
use super::fault::{check_size, damaged};
use super::text::WriteText;
use super::values::{Conversion, Value};
use crate::data::{Block, Column, Span, Specials, Text};
use crate::format::Fault;

/// An entry takes about this many bytes for its levels, its value, and its cell of text.
const ENTRY_BYTES: usize = 32;

/// Some rows of a leaf. A row has one entry, unless the leaf is within a list.
pub(super) struct Entries {
    pub cells: Text,
    /// A list of levels is empty if the column has no such levels.
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
}

/// Decodes rows in steps, so that the caller can stop when they grow large, and then hands them over.
pub(super) trait Leaf: Send {
    /// Returns about the bytes that these further rows take.
    fn decode(&mut self, rows: usize) -> Result<usize, Fault>;

    fn take_text(&mut self) -> Result<Entries, Fault>;

    /// The leaf must be a flat column whose type is not text.
    fn take_typed(&mut self, zone: &TimeZone) -> Result<Column, Fault>;

    /// Drops the decoded timestamps, and says whether any lay between two microseconds.
    fn take_has_nanos(&mut self) -> bool;
}

pub(super) fn new(
    pages: Box<dyn PageReader>,
    column: ColumnDescPtr,
    annotation: Annotation,
) -> Box<dyn Leaf> {
    fn boxed<T: DataType<T: WriteText + Value>>(
        reader: ColumnReaderImpl<T>,
        (annotation, max_definition): (Annotation, i16),
    ) -> Box<dyn Leaf> {
        let (definitions, repetitions, values) = Default::default();
        Box::new(LeafReader {
            reader,
            annotation,
            max_definition,
            definitions,
            repetitions,
            values,
        })
    }
    let form = (annotation, column.max_def_level());
    match get_column_reader(column, pages) {
        ColumnReader::BoolColumnReader(reader) => boxed(reader, form),
        ColumnReader::Int32ColumnReader(reader) => boxed(reader, form),
        ColumnReader::Int64ColumnReader(reader) => boxed(reader, form),
        ColumnReader::Int96ColumnReader(reader) => boxed(reader, form),
        ColumnReader::FloatColumnReader(reader) => boxed(reader, form),
        ColumnReader::DoubleColumnReader(reader) => boxed(reader, form),
        ColumnReader::ByteArrayColumnReader(reader) => boxed(reader, form),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => boxed(reader, form),
    }
}

struct LeafReader<T: DataType> {
    reader: ColumnReaderImpl<T>,
    annotation: Annotation,
    /// A value that is not null has this definition level.
    max_definition: i16,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The nulls are left out.
    values: Vec<T::T>,
}

impl<T: DataType<T: WriteText + Value>> Leaf for LeafReader<T> {
    fn decode(&mut self, rows: usize) -> Result<usize, Fault> {
        let Self { reader, definitions, repetitions, values, .. } = self;
        let before = values.len();
        let (found, _, entries) =
            reader.read_records(rows, Some(definitions), Some(repetitions), values)?;
        if found < rows {
            return Err(damaged("a column ends early"));
        }
        Ok(entries * ENTRY_BYTES + values[before..].iter().map(Value::extra_bytes).sum::<usize>())
    }

    fn take_text(&mut self) -> Result<Entries, Fault> {
        let count = self.values.len();
        let (mut bytes, mut spans) =
            (Vec::with_capacity(16 * count + Block::PADDING), Vec::with_capacity(count));
        for value in self.values.drain(..) {
            let start = bytes.len();
            let style = value.write_text(self.annotation, &mut bytes);
            check_size(bytes.len())?;
            spans.push(Span::new(start, bytes.len() - start).styled(style));
        }
        let lacks = if T::T::IS_SIMPLE { Specials::ALL } else { Specials::NONE };
        let mut cells = Text::new(Block::new(bytes), spans, lacks);
        let [definitions, repetitions] =
            [&mut self.definitions, &mut self.repetitions].map(std::mem::take);
        if count < definitions.len() {
            cells =
                with_nulls(&cells, definitions.iter().map(|&level| level == self.max_definition));
        }
        Ok(Entries { cells, definitions, repetitions })
    }

    fn take_typed(&mut self, zone: &TimeZone) -> Result<Column, Fault> {
        let has_nulls = self.values.len() < self.definitions.len();
        let levels = if has_nulls { &self.definitions[..] } else { &[] };
        let column =
            Value::column(&self.values, &Conversion { annotation: self.annotation, zone, levels });
        self.values.clear();
        self.definitions.clear();
        column.ok_or_else(|| damaged("a value is not of its column's type"))
    }

    fn take_has_nanos(&mut self) -> bool {
        self.definitions.clear();
        self.values.drain(..).any(|value| value.has_nanos())
    }
}

/// Puts nulls between `values` where `present` says so.
fn with_nulls(values: &Text, present: impl Iterator<Item = bool>) -> Text {
    let mut spans = values.spans().iter();
    let next =
        |is_present| if is_present { spans.next().copied() } else { None }.unwrap_or(Span::NULL);
    values.with_spans(present.map(next).collect())
}
