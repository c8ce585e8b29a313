//! The usual text columns, straight from their pages. The library's reader counts a reference for
//! each cell, which takes longer than all the rest of reading it.

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use super::damaged;
use super::hybrid::Hybrid;
use super::leaf::spread;
use super::spelling::{Spelling, find_escape, write_bytes};
use crate::data::{Block, Span, Specials, Style, Text, TextBuilder};
use crate::format::Fault;
use crate::format::table::lacks_comma;

/// A batch of plain cells takes no more rows than make about so many bytes.
const BATCH_BYTES: usize = 256 << 10;

pub(super) struct Strings {
    pages: Box<dyn PageReader>,
    is_optional: bool,
    spelling: Spelling,
    dictionary: Option<Text>,
    /// The rows left in the current page.
    left: usize,
    levels: Hybrid,
    values: Values,
    scratch: [Vec<u32>; 2],
}

enum Values {
    Plain(Bytes),
    Indexes(Hybrid),
}

impl Strings {
    pub fn can_read(chunk: &ColumnChunkMetaData, spelling: Spelling) -> bool {
        use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        let is_optional = chunk.column_descr().max_def_level() > 0;
        // Old writers list an encoding for levels that the column does not have.
        let is_known = |encoding: Encoding| {
            matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE | RLE_DICTIONARY)
                || encoding.to_string() == "BIT_PACKED"
                    && (!is_optional || chunk.encodings().any(|it| it == RLE))
        };
        chunk.column_type() == Type::BYTE_ARRAY
            && matches!(spelling, Spelling::Natural | Spelling::Binary)
            && chunk.encodings().all(is_known)
    }

    pub fn new(
        pages: Box<dyn PageReader>,
        chunk: &ColumnChunkMetaData,
        spelling: Spelling,
    ) -> Self {
        Self {
            pages,
            spelling,
            is_optional: chunk.column_descr().max_def_level() > 0,
            dictionary: None,
            left: 0,
            levels: Hybrid::default(),
            values: Values::Plain(Bytes::new()),
            scratch: Default::default(),
        }
    }

    /// How many rows [`Strings::read`] may be asked for; at least one.
    pub fn rows_at_hand(&mut self) -> Result<usize, Fault> {
        while self.left == 0 {
            let page = self.pages.get_next_page()?.ok_or_else(|| damaged("a column ends early"))?;
            self.start(page).ok_or_else(bad_page)?;
        }
        Ok(match &self.values {
            Values::Plain(bytes) => self.left.div_ceil(bytes.len() / BATCH_BYTES + 1),
            Values::Indexes(_) => self.left,
        })
    }

    fn start(&mut self, page: Page) -> Option<()> {
        let (mut bytes, count) = (page.buffer().clone(), page.num_values() as usize);
        let levels = match page {
            Page::DictionaryPage { .. } => {
                self.dictionary = Some(read_plain(&mut bytes, count, self.spelling)?);
                return Some(());
            }
            Page::DataPage { .. } if !self.is_optional => 0,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                bytes.try_get_u32_le().ok()?
            }
            Page::DataPage { .. } => return None,
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                split(&mut bytes, rep_levels_byte_len)?;
                def_levels_byte_len
            }
        };
        self.levels = Hybrid::new(split(&mut bytes, levels)?, 1)?;
        self.values = match page.encoding() {
            Encoding::PLAIN => Values::Plain(bytes),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = bytes.try_get_u8().unwrap_or(0);
                Values::Indexes(Hybrid::new(bytes, width)?)
            }
            _ => return None,
        };
        self.left = count;
        Some(())
    }

    pub fn read(&mut self, rows: usize) -> Result<Text, Fault> {
        self.left -= rows;
        let [levels, indexes] = &mut self.scratch;
        let mut count = rows;
        if self.is_optional {
            self.levels.read(rows, levels).ok_or_else(bad_page)?;
            count = levels.iter().filter(|&&level| level == 1).count();
        }
        let values = match &mut self.values {
            Values::Plain(bytes) => read_plain(bytes, count, self.spelling),
            Values::Indexes(hybrid) => {
                hybrid.read(count, indexes).and(self.dictionary.as_ref()).and_then(|dictionary| {
                    let is_sound =
                        indexes.iter().max().is_none_or(|&most| (most as usize) < dictionary.len());
                    is_sound.then(|| dictionary.take(indexes))
                })
            }
        };
        let values = values.ok_or_else(bad_page)?;
        Ok(if count == rows {
            values
        } else {
            spread(&values, levels.iter().map(|&level| level == 1))
        })
    }
}

fn bad_page() -> Fault {
    damaged("a page cannot be decoded")
}

fn split(bytes: &mut Bytes, length: u32) -> Option<Bytes> {
    (length as usize <= bytes.len()).then(|| bytes.split_to(length as usize))
}

/// Takes `count` cells, each after its length, from the front of `bytes`.
fn read_plain(bytes: &mut Bytes, count: usize, spelling: Spelling) -> Option<Text> {
    let (page, mut end) = (&bytes[..], 0);
    let mut spans = Vec::with_capacity(count.min(page.len() / 4));
    for _ in 0..count {
        let length = u32::from_le_bytes(*page.get(end..)?.first_chunk()?) as usize;
        if length > Span::MAX_LEN {
            return None;
        }
        spans.push(Span::new(end + 4, length));
        end += 4 + length;
    }
    let mut block = Vec::with_capacity(end.min(page.len()) + Block::PADDING);
    block.extend_from_slice(page.get(..end)?);
    bytes.advance(end);
    // With the lengths blanked, all the cells can be checked at once.
    for span in spans.iter().filter(|span| !span.is_empty()) {
        block[span.start() - 4..span.start()].fill(0);
    }
    let mut lacks = Specials::NONE;
    if memchr::memchr3(b'"', b'\n', b'\r', &block).is_none() {
        lacks = Specials::QUOTE_AND_LINE_ENDS;
    }
    let (lacks, is_text) =
        (lacks | lacks_comma(&block), simdutf8::basic::from_utf8(&block).is_ok());
    let is_ambiguous = spelling == Spelling::Binary && find_escape(&block).is_some();
    let text = Text::new(Block::new(block), spans, lacks);
    if is_text && !is_ambiguous {
        return Some(text);
    }
    let mut builder = TextBuilder::default();
    for cell in text.iter().flatten() {
        builder.push_with(Style::Plain, |out| write_bytes(cell, spelling, out));
    }
    Some(builder.finish(lacks))
}
