//! Any column of stored values, through the library's decoders.

use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescPtr;

use super::damaged;
use super::spelling::{Spell, Spelling};
use super::strings::spread;
use crate::data::{Block, Span, Specials, Text};
use crate::format::Fault;

pub(super) struct Leaf {
    reader: ColumnReader,
    spelling: Spelling,
    /// The definition level of a value that is not null.
    defined: i16,
}

/// Some rows of a leaf. A row has one entry, unless the leaf is within a list.
pub(super) struct Entries {
    pub cells: Text,
    /// Each is empty if it would hold only zeros.
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
}

impl Leaf {
    pub fn new(pages: Box<dyn PageReader>, column: ColumnDescPtr, spelling: Spelling) -> Self {
        Self { defined: column.max_def_level(), reader: get_column_reader(column, pages), spelling }
    }

    pub fn read(&mut self, rows: usize) -> Result<Entries, Fault> {
        let spelling = self.spelling;
        let mut entries = match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => read(reader, rows, spelling),
            ColumnReader::Int32ColumnReader(reader) => read(reader, rows, spelling),
            ColumnReader::Int64ColumnReader(reader) => read(reader, rows, spelling),
            ColumnReader::Int96ColumnReader(reader) => read(reader, rows, spelling),
            ColumnReader::FloatColumnReader(reader) => read(reader, rows, spelling),
            ColumnReader::DoubleColumnReader(reader) => read(reader, rows, spelling),
            ColumnReader::ByteArrayColumnReader(reader) => read(reader, rows, spelling),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => read(reader, rows, spelling),
        }?;
        if entries.cells.len() < entries.definitions.len() {
            let present = entries.definitions.iter().map(|&level| level == self.defined);
            entries.cells = spread(&entries.cells, present);
        }
        Ok(entries)
    }
}

/// Leaves out the nulls.
fn read<T: DataType<T: Spell>>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    spelling: Spelling,
) -> Result<Entries, Fault> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let (found, ..) =
        reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
    if found < rows {
        return Err(damaged("a column ends early"));
    }
    let (mut bytes, mut spans) =
        (Vec::with_capacity(16 * rows + Block::PADDING), Vec::with_capacity(rows));
    for value in &values {
        let start = bytes.len();
        let style = value.spell(spelling, &mut bytes);
        check_size(bytes.len())?;
        spans.push(Span::new(start, bytes.len() - start).styled(style));
    }
    let lacks = if T::T::IS_SIMPLE { Specials::ALL } else { Specials::NONE };
    Ok(Entries { cells: Text::new(Block::new(bytes), spans, lacks), definitions, repetitions })
}

/// A small file can repeat one large value in every row of a batch.
pub(super) fn check_size(bytes: usize) -> Result<(), Fault> {
    if bytes > Span::MAX_LEN {
        Err(Fault::TooLarge { what: "one column of a batch of rows", limit: Span::MAX_LEN + 1 })
    } else {
        Ok(())
    }
}
