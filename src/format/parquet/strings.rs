//! Decodes flat text columns, which the library's readers would copy one cell at a time.
//!
//! A batch takes its rows from one *run* of pages. A run is about a batch's worth of plain pages,
//! or of pages of dictionary indexes, whose cells stay spans into the one dictionary.

use std::collections::VecDeque;

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use super::annotation::Annotation;
use super::fault::{check_size, damaged};
use super::integers::{Runs, deltas};
use super::text::{find_escape, write_bytes};
use crate::data::{Block, Span, Specials, Text};
use crate::format::Fault;
use crate::format::table::{lacks_comma, most_rows};

/// A run ends with the page that takes it past this many bytes, and a batch has about as many.
const BATCH_BYTES: usize = 256 << 10;

pub(super) struct StringReader {
    pages: std::iter::Peekable<Box<dyn PageReader>>,
    is_optional: bool,
    annotation: Annotation,
    dictionary: Option<Text>,
    run: VecDeque<DataPage>,
    is_indexed: bool,
    /// The run has `left` rows to go, of which a batch takes at most `step`.
    left: usize,
    step: usize,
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
    ) -> Self {
        let (pages, is_optional) = (pages.peekable(), chunk.column_descr().max_def_level() > 0);
        let (dictionary, run, is_indexed, left, step) = Default::default();
        Self { pages, is_optional, annotation, dictionary, run, is_indexed, left, step }
    }

    /// Says how many rows [`StringReader::read`] may be asked for, which is at least one.
    pub fn available_rows(&mut self) -> Result<usize, Fault> {
        while self.left == 0 {
            self.run.clear();
            match self.pages.next().ok_or_else(|| damaged("a column ends early"))?? {
                Page::DictionaryPage { buf, num_values, .. } => {
                    let (mut page, mut spans) = (Vec::from(buf), Vec::new());
                    let end = locate_plain(&mut page, num_values as usize, 0, &mut spans);
                    page.truncate(end.ok_or_else(undecodable)?);
                    check_size(page.len())?;
                    self.dictionary = Some(to_text(page, spans, self.annotation));
                }
                page => self.start_run(page)?,
            }
        }
        Ok(self.left.min(self.step))
    }

    fn start_run(&mut self, first: Page) -> Result<(), Fault> {
        let (is_indexed, mut next, mut bytes) = (has_indexes(&first), Some(first), 0);
        let is_alike = |page: &Page| page.is_data_page() && has_indexes(page) == is_indexed;
        while let Some(page) = next {
            bytes += page.buffer().len();
            if page.encoding() == Encoding::DELTA_LENGTH_BYTE_ARRAY {
                // The lengths are decoded at once, and may take no room in the page.
                bytes += size_of::<u32>() * page.num_values() as usize;
            }
            self.left += page.num_values() as usize;
            self.run.push_back(DataPage::new(page, self.is_optional).ok_or_else(undecodable)?);
            let more = || self.pages.next_if(|page| page.as_ref().is_ok_and(is_alike));
            next = (bytes < BATCH_BYTES).then(more).flatten().transpose()?;
        }
        self.is_indexed = is_indexed;
        self.step = self.left.div_ceil(bytes / BATCH_BYTES + 1).clamp(1, most_rows(1));
        Ok(())
    }

    pub fn read(&mut self, rows: usize) -> Result<Text, Fault> {
        self.left -= rows;
        let (mut bytes, mut spans) = (Vec::new(), Vec::with_capacity(rows));
        let entries = self.dictionary.as_ref().map_or(&[][..], Text::spans);
        while spans.len() < rows {
            let page = self.run.front_mut().ok_or_else(undecodable)?;
            page.read(rows - spans.len(), entries, &mut bytes, &mut spans)
                .ok_or_else(undecodable)?;
            check_size(bytes.len())?;
            self.run.pop_front_if(|page| page.rows == 0);
        }
        Ok(match &self.dictionary {
            Some(dictionary) if self.is_indexed => dictionary.with_spans(spans),
            _ => to_text(bytes, spans, self.annotation),
        })
    }
}

/// Any other cell takes a byte of its page, so this bounds the memory that a page can ask for.
const MOST_EMPTY_CELLS: usize = 1 << 24;

fn undecodable() -> Fault {
    damaged("a page cannot be decoded")
}

fn has_indexes(page: &Page) -> bool {
    matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
}

/// What is left of a page. Its methods give `None` if it is damaged.
struct DataPage {
    rows: usize,
    /// A column that may be null has a level for each row, which is 0 for a null.
    levels: Option<Runs>,
    cells: Cells,
}

/// The cells that are not null.
enum Cells {
    Indexes(Runs),
    /// The next cell starts at `at`. Its length stands before it, unless `lengths` has them all.
    Text {
        page: Vec<u8>,
        at: usize,
        lengths: Option<std::vec::IntoIter<u32>>,
    },
}

impl DataPage {
    fn new(page: Page, is_optional: bool) -> Option<Self> {
        let (rows, encoding, is_indexed) =
            (page.num_values() as usize, page.encoding(), has_indexes(&page));
        let levels_at = |range: std::ops::Range<usize>| {
            Some((Runs::new(page.buffer().get(range.clone())?.to_vec(), 1), range.end))
        };
        let (levels, mut at) = match page {
            Page::DataPageV2 { rep_levels_byte_len: start, def_levels_byte_len: len, .. } => {
                levels_at(start as usize..start.checked_add(len)? as usize)?
            }
            _ if !is_optional => (None, 0),
            Page::DataPage { ref buf, def_level_encoding: Encoding::RLE, .. } => {
                levels_at(4..4 + u32::from_le_bytes(*buf.first_chunk()?) as usize)?
            }
            // Early writers packed the levels without runs.
            _ => (
                Some(Runs::of_bits(page.buffer().get(..rows.div_ceil(8))?.to_vec())),
                rows.div_ceil(8),
            ),
        };
        let (Page::DataPage { buf, .. } | Page::DataPageV2 { buf, .. }) = page else { return None };
        let cells = match encoding {
            // A page of nulls may have nothing after its levels.
            _ if at == buf.len() => Cells::Indexes(Runs::new(Vec::new(), 0)?),
            _ if is_indexed => Cells::Indexes(Runs::new(buf[at + 1..].to_vec(), buf[at])?),
            Encoding::PLAIN => Cells::Text { page: buf.into(), at, lengths: None },
            Encoding::DELTA_LENGTH_BYTE_ARRAY => {
                let most = rows.min(buf.len() + MOST_EMPTY_CELLS);
                let lengths = Some(deltas(&buf, &mut at, most)?.into_iter());
                Cells::Text { page: buf.into(), at, lengths }
            }
            _ => return None,
        };
        Some(Self { rows, levels: levels.filter(|_| is_optional), cells })
    }

    /// Appends the spans of up to `rows` rows, which lie in `bytes` or are those of `dictionary`.
    fn read(
        &mut self,
        rows: usize,
        dictionary: &[Span],
        bytes: &mut Vec<u8>,
        spans: &mut Vec<Span>,
    ) -> Option<()> {
        let (rows, first, mut levels) = (rows.min(self.rows), spans.len(), Vec::new());
        self.rows -= rows;
        self.levels.iter_mut().try_for_each(|runs| runs.read(rows, &mut levels))?;
        let nulls = levels.iter().filter(|&&level| level == 0).count();
        self.cells.read(rows - nulls, dictionary, bytes, spans)?;
        if nulls > 0 {
            let mut cells = spans.split_off(first).into_iter();
            let cell = |&level: &u32| (level > 0).then(|| cells.next()).flatten();
            spans.extend(levels.iter().map(cell).map(|cell| cell.unwrap_or(Span::NULL)));
        }
        Some(())
    }
}

impl Cells {
    fn read(
        &mut self,
        count: usize,
        dictionary: &[Span],
        bytes: &mut Vec<u8>,
        spans: &mut Vec<Span>,
    ) -> Option<()> {
        match self {
            Self::Indexes(runs) => {
                let mut indexes = Vec::with_capacity(count);
                runs.read(count, &mut indexes)?;
                if indexes.iter().copied().max().is_some_and(|it| it as usize >= dictionary.len()) {
                    return None;
                }
                spans.extend(indexes.iter().map(|&index| dictionary[index as usize]));
            }
            Self::Text { page, at, lengths } => {
                let rest = page.get_mut(*at..)?;
                let len = match lengths {
                    None => locate_plain(rest, count, bytes.len(), spans)?,
                    Some(lengths) => (0..count).try_fold(0, |start, _| {
                        let len =
                            lengths.next().filter(|&len| len as usize <= rest.len() - start)?
                                as usize;
                        spans.push(Span::new(bytes.len() + start, len));
                        Some(start + len)
                    })?,
                };
                bytes.reserve(len + Block::PADDING);
                bytes.extend_from_slice(&rest[..len]);
                *at += len;
            }
        }
        Some(())
    }
}

/// Finds the first `count` cells of a page, and gives their end. The spans are for a copy of the page
/// at `base`. Each length is overwritten with spaces, which no check takes for a special byte.
fn locate_plain(
    page: &mut [u8],
    count: usize,
    base: usize,
    spans: &mut Vec<Span>,
) -> Option<usize> {
    let (first, mut at) = (spans.len(), 0);
    spans.resize(first + Some(count).filter(|&count| count <= page.len() / 4)?, Span::NULL);
    for span in &mut spans[first..] {
        let length = page.get_mut(at..)?.first_chunk_mut()?;
        let len = u32::from_le_bytes(std::mem::replace(length, *b"    ")) as usize;
        // A cell that is too long for a span fails the check of the batch's size.
        *span = Span::new(base + at + 4, len.min(Span::MAX_LEN));
        at += 4 + len;
    }
    (at <= page.len()).then_some(at)
}

/// Only spaces lie between the cells in `bytes`, so all of them can be checked at once.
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
