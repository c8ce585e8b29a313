//! Decodes flat text columns with the library's Arrow reader, which is four times as fast on them
//! as its reader of single values.
//!
//! The Arrow reader takes a fixed number of rows at a time, however large they are. To bound
//! memory, it is given one *run* of pages at a time. A run is about a batch's worth of plain pages,
//! or of pages of dictionary indexes, whose cells stay spans into the one dictionary.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_schema::{DataType, Field};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Encoding, Repetition, Type as Physical};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::annotation::Annotation;
use super::fault::{check_size, damaged};
use super::text::{find_escape, write_bytes};
use crate::data::{Block, Span, Specials, Text};
use crate::format::Fault;
use crate::format::table::{lacks_comma, most_rows};

/// A run ends with the page that takes it past this many bytes, and a batch has about as many.
const BATCH_BYTES: usize = 256 << 10;

pub(super) struct StringReader {
    pages: std::iter::Peekable<Box<dyn PageReader>>,
    /// Describes a file with only this column, as bytes, so that the library checks no UTF-8.
    file: ParquetMetaData,
    annotation: Annotation,
    dictionary_page: Option<Page>,
    dictionary: Option<Text>,
    reader: Option<ParquetRecordBatchReader>,
    /// The run has `left` rows to go, of which a batch takes at most `step`.
    left: usize,
    step: usize,
    /// These rows have been decoded, and not yet taken.
    rest: Option<ArrayRef>,
}

impl StringReader {
    /// In `DELTA_BYTE_ARRAY`, cells share their prefixes, so a page's size would not bound that of
    /// its cells.
    pub fn can_read(chunk: &ColumnChunkMetaData, annotation: Annotation) -> bool {
        chunk.column_type() == Physical::BYTE_ARRAY
            && matches!(annotation, Annotation::Plain | Annotation::Binary)
            && chunk.encodings().all(|encoding| encoding != Encoding::DELTA_BYTE_ARRAY)
    }

    pub fn new(
        pages: Box<dyn PageReader>,
        chunk: &ColumnChunkMetaData,
        annotation: Annotation,
    ) -> ParquetResult<Self> {
        let is_optional = chunk.column_descr().max_def_level() > 0;
        let repetition = if is_optional { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let column = Type::primitive_type_builder("", Physical::BYTE_ARRAY);
        let column = Arc::new(column.with_repetition(repetition).build()?);
        let root = Type::group_type_builder("").with_fields(vec![column]).build()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let file = ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), vec![]);
        let (dictionary_page, dictionary, reader, rest) = Default::default();
        let (pages, left, step) = (pages.peekable(), 0, 0);
        Ok(Self { pages, file, annotation, dictionary_page, dictionary, reader, left, step, rest })
    }

    /// Says how many rows [`StringReader::read`] may be asked for, which is at least one.
    pub fn available_rows(&mut self) -> Result<usize, Fault> {
        while self.left == 0 {
            self.reader = None;
            match self.pages.next().ok_or_else(|| damaged("a column ends early"))?? {
                page if page.is_dictionary_page() => self.dictionary_page = Some(page),
                page => self.start_run(page)?,
            }
        }
        Ok(self.left.min(self.step))
    }

    fn start_run(&mut self, first: Page) -> Result<(), Fault> {
        let has_indexes = |page: &Page| {
            matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
        };
        let (is_indexed, mut bytes, mut pages) =
            (has_indexes(&first), first.buffer().len(), vec![first]);
        let is_alike = |page: &Page| page.is_data_page() && has_indexes(page) == is_indexed;
        while bytes < BATCH_BYTES
            && let Some(page) = self.pages.next_if(|page| page.as_ref().is_ok_and(is_alike))
        {
            bytes += page.as_ref().map_or(0, |page| page.buffer().len());
            pages.push(page?);
        }
        self.left = pages.iter().map(|page| page.num_values() as usize).sum();
        self.step = self.left.div_ceil(bytes / BATCH_BYTES + 1).clamp(1, most_rows(1));
        let mut ty = DataType::Binary;
        if is_indexed {
            pages.splice(..0, self.dictionary_page.clone());
            ty = DataType::Dictionary(Box::new(DataType::Int32), Box::new(ty));
        }
        let schema = self.file.file_metadata().schema_descr();
        let hint = vec![Field::new("", ty, schema.column(0).max_def_level() > 0)].into();
        let levels = parquet_to_arrow_field_levels(schema, ProjectionMask::all(), Some(&hint))?;
        let run = PageRun { pages, rows: self.left, file: &self.file };
        let reader =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &run, self.step, None)?;
        self.reader = Some(reader);
        Ok(())
    }

    /// Takes up to `rows` further rows of the run.
    fn next_array(&mut self, rows: usize) -> Result<ArrayRef, Fault> {
        let array = match self.rest.take() {
            Some(rest) => rest,
            None => {
                let batch = self.reader.as_mut().and_then(Iterator::next).and_then(Result::ok);
                batch.ok_or_else(|| damaged("a page cannot be decoded"))?.column(0).clone()
            }
        };
        self.rest = (rows < array.len()).then(|| array.slice(rows, array.len() - rows));
        Ok(array.slice(0, rows.min(array.len())))
    }

    pub fn read(&mut self, rows: usize) -> Result<Text, Fault> {
        self.left -= rows;
        let (mut bytes, mut spans, mut is_indexed) = (Vec::new(), Vec::with_capacity(rows), false);
        while spans.len() < rows {
            let (array, start) = (self.next_array(rows - spans.len())?, spans.len());
            if let Some(indexed) = array.as_dictionary_opt::<Int32Type>() {
                if self.dictionary.is_none() && !indexed.values().is_empty() {
                    let (mut bytes, mut spans) = Default::default();
                    append(indexed.values().as_binary(), &mut bytes, &mut spans)?;
                    self.dictionary = Some(to_text(bytes, spans, self.annotation));
                }
                let entries = self.dictionary.as_ref().map_or(&[][..], Text::spans);
                let span = |&key: &i32| entries.get(key as usize).copied().unwrap_or(Span::NULL);
                spans.extend(indexed.keys().values().iter().map(span));
                is_indexed = true;
            } else {
                append(array.as_binary(), &mut bytes, &mut spans)?;
            }
            for (span, is_valid) in
                spans[start..].iter_mut().zip(array.nulls().into_iter().flatten())
            {
                *span = if is_valid { *span } else { Span::NULL };
            }
        }
        Ok(match &self.dictionary {
            Some(dictionary) if is_indexed => dictionary.with_spans(spans),
            _ => to_text(bytes, spans, self.annotation),
        })
    }
}

fn append(cells: &BinaryArray, bytes: &mut Vec<u8>, spans: &mut Vec<Span>) -> Result<(), Fault> {
    let offsets = cells.value_offsets();
    let Range { start, end } = offsets[0] as usize..offsets[cells.len()] as usize;
    check_size(end - start)?;
    let shift = bytes.len().wrapping_sub(start);
    let span = |ends: &[i32]| {
        Span::new(shift.wrapping_add(ends[0] as usize), (ends[1] - ends[0]) as usize)
    };
    spans.extend(offsets.windows(2).map(span));
    bytes.reserve_exact(end - start + Block::PADDING);
    bytes.extend_from_slice(&cells.value_data()[start..end]);
    Ok(())
}

/// The cells follow one another in `bytes`, so all of them can be checked at once.
fn to_text(bytes: Vec<u8>, spans: Vec<Span>, annotation: Annotation) -> Text {
    let mut lacks = lacks_comma(&bytes);
    if memchr::memchr3(b'"', b'\n', b'\r', &bytes).is_none() {
        lacks = lacks | Specials::QUOTE_AND_LINE_ENDS;
    }
    let is_text = bytes.is_ascii()
        || simdutf8::basic::from_utf8(&bytes).is_ok_and(|all| {
            spans.iter().all(|span| span.is_empty() || all.is_char_boundary(span.start()))
        });
    let is_ambiguous = annotation == Annotation::Binary && find_escape(&bytes).is_some();
    let text = Text::new(Block::new(bytes), spans, lacks);
    if is_text && !is_ambiguous {
        return text;
    }
    text.rewrite(lacks, |cell, out| write_bytes(cell, annotation, out))
}

/// The library takes these pages for a file's only column chunk.
struct PageRun<'a> {
    pages: Vec<Page>,
    rows: usize,
    file: &'a ParquetMetaData,
}

impl RowGroups for PageRun<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, _: usize) -> ParquetResult<Box<dyn PageIterator>> {
        Ok(Box::new(OnlyChunk(Some(Box::new(Pages(self.pages.clone().into_iter()))))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file
    }
}

struct OnlyChunk(Option<Box<dyn PageReader>>);

impl Iterator for OnlyChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OnlyChunk {}

struct Pages(std::vec::IntoIter<Page>);

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.next())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Ok(self.0.as_slice().first().map(|page| {
            let rows = page.is_data_page().then_some(page.num_values() as usize);
            PageMetadata { num_rows: rows, num_levels: rows, is_dict: rows.is_none() }
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}
