//! Encodes a column's values as compressed data pages. A chunk uses a dictionary for as long as its
//! values repeat, and plain encoding from then on. Only the page that is being filled is
//! uncompressed, which bounds the memory of a row group.

use std::hash::BuildHasher;

use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::physical::Physical;
use super::thrift::write_varint;
use crate::data::Text;
use crate::format::write::buffer::Buffer;
use crate::format::write::text::compressed;
use crate::format::{Compression, WriteFault};

/// A page of this size is compressed while it is still in a core's cache.
const PAGE_BYTES: usize = 96 << 10;
const PAGE_ROWS: usize = 20_000;
const DICTIONARY_ENTRIES: usize = 2048;
/// Longer values hardly repeat, and readers hold a dictionary whole.
const DICTIONARY_BYTES: usize = 1 << 20;

/// The columns of a row group share one compressor, since Snappy's tables take 34 KiB.
pub(super) struct Compressor {
    pub compression: Compression,
    snappy: snap::raw::Encoder,
}

impl Compressor {
    pub fn new(compression: Compression) -> Self {
        Self { compression, snappy: snap::raw::Encoder::new() }
    }

    fn compress(&mut self, body: &[u8]) -> std::io::Result<Vec<u8>> {
        Ok(match self.compression {
            Compression::None | Compression::Snappy => self.snappy.compress_vec(body)?,
            other => compressed(other, body),
        })
    }
}

pub(super) struct PageEncoder {
    physical: Physical,
    /// For the page that is being filled, `present` says which rows have a value, and `plain` has
    /// those values.
    present: Vec<u8>,
    plain: Buffer,
    dictionary: Dictionary,
    done: EncodedPages,
}

#[derive(Default)]
pub(super) struct EncodedPages {
    pub bytes: Vec<u8>,
    /// The offset is not 0 if a dictionary comes first.
    pub data_offset: usize,
    pub uncompressed_bytes: usize,
    pub nulls: u64,
}

impl PageEncoder {
    pub fn new(physical: Physical) -> Self {
        let (present, plain, dictionary, done) = Default::default();
        Self { physical, present, plain, dictionary, done }
    }

    pub fn weight(&self) -> usize {
        let Dictionary { plain, entries, slots, .. } = &self.dictionary;
        let dictionary = plain.len() + size_of_val(&entries[..]) + size_of_val(&slots[..]);
        self.done.bytes.len() + self.present.len() + self.plain.bytes().len() + dictionary
    }

    #[inline]
    pub fn push<T, const N: usize>(
        &mut self,
        values: impl ExactSizeIterator<Item = Option<T>> + Clone,
        mut bytes: impl FnMut(T) -> [u8; N],
    ) {
        self.present.extend(values.clone().map(|value| u8::from(value.is_some())));
        self.plain.fill(values.len() * N, |pen| {
            values.flatten().for_each(|value| pen.bytes(&bytes(value)));
        });
    }

    pub fn push_text(&mut self, text: &Text) {
        let (spans, padded) = (text.spans(), text.block().padded());
        self.present.extend(spans.iter().map(|span| u8::from(!span.is_null())));
        self.plain.fill(spans.iter().map(|span| 4 + span.len()).sum(), |pen| {
            for span in spans.iter().filter(|span| !span.is_null()) {
                pen.bytes(&(span.len() as u32).to_le_bytes());
                pen.cell(padded, span.start(), span.len());
            }
        });
    }

    pub fn flush_if_full(&mut self, compressor: &mut Compressor) -> Result<(), WriteFault> {
        let is_full = self.plain.bytes().len() >= PAGE_BYTES || self.present.len() >= PAGE_ROWS;
        if is_full { self.flush(compressor) } else { Ok(()) }
    }

    fn flush(&mut self, compressor: &mut Compressor) -> Result<(), WriteFault> {
        let (rows, plain) = (self.present.len(), self.plain.bytes());
        let count: usize = self.present.iter().map(|&present| usize::from(present)).sum();
        let mut body = Vec::with_capacity(plain.len() + rows / 8 + 32);
        body.extend([0; 4]);
        if count == rows {
            write_varint((rows as u64) << 1, &mut body);
            body.push(1);
        } else {
            write_packed_run(&self.present, 1, &mut body);
        }
        let levels_length = body.len() as u32 - 4;
        body[..4].copy_from_slice(&levels_length.to_le_bytes());

        let mut encoding = Encoding::PLAIN;
        if self.physical == Physical::Boolean {
            write_bits(plain, 1, &mut body);
        } else if let Some(indexes) =
            self.dictionary.index(plain, count, self.physical == Physical::Bytes)
        {
            let width = self.dictionary.entries.len().next_power_of_two().ilog2().max(1);
            body.push(width as u8);
            write_packed_run(&indexes, width, &mut body);
            encoding = Encoding::RLE_DICTIONARY;
        } else {
            body.extend_from_slice(plain);
        }
        self.done.nulls += (rows - count) as u64;
        self.present.clear();
        self.plain.clear();
        self.write(&body, compressor, |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    fn write(
        &mut self,
        body: &[u8],
        compressor: &mut Compressor,
        page: impl FnOnce(bytes::Bytes) -> Page,
    ) -> Result<(), WriteFault> {
        let packed = compressor.compress(body)?;
        let mut sink = TrackedWrite::new(&mut self.done.bytes);
        let page = CompressedPage::new(page(packed.into()), body.len());
        self.done.uncompressed_bytes +=
            SerializedPageWriter::new(&mut sink).write_page(page)?.uncompressed_size;
        sink.into_inner()?;
        Ok(())
    }

    /// Ends the row group.
    pub fn take(&mut self, compressor: &mut Compressor) -> Result<EncodedPages, WriteFault> {
        if !self.present.is_empty() {
            self.flush(compressor)?;
        }
        let dictionary = std::mem::take(&mut self.dictionary);
        if !dictionary.entries.is_empty() {
            let data = std::mem::take(&mut self.done.bytes);
            let (num_values, encoding) = (dictionary.entries.len() as u32, Encoding::PLAIN);
            self.write(&dictionary.plain, compressor, |buf| Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                is_sorted: false,
            })?;
            self.done.data_offset = self.done.bytes.len();
            self.done.bytes.extend_from_slice(&data);
        }
        Ok(std::mem::take(&mut self.done))
    }
}

#[derive(Default)]
struct Dictionary {
    plain: Vec<u8>,
    /// Each entry is the range of a value in `plain`.
    entries: Vec<std::ops::Range<usize>>,
    /// The slots form an open-addressed hash table. A slot holds 0, or 1 plus the index of an
    /// entry.
    slots: Vec<u16>,
    hasher: foldhash::fast::RandomState,
    is_abandoned: bool,
}

impl Dictionary {
    /// Gives the index of each of `count` values in plain encoding, unless too many of them differ.
    fn index(&mut self, mut plain: &[u8], count: usize, has_lengths: bool) -> Option<Vec<u16>> {
        if self.is_abandoned || count == 0 {
            return None;
        }
        let (before, width) = ((self.entries.len(), self.plain.len()), plain.len() / count);
        let most = DICTIONARY_ENTRIES.min(self.entries.len() + count / 2);
        self.reserve(most);
        let mut indexes = Vec::with_capacity(count);
        let is_full = |own: &Self| own.entries.len() > most || own.plain.len() > DICTIONARY_BYTES;
        while !plain.is_empty() && !is_full(self) {
            let value;
            (value, plain) = plain.split_at(match plain.first_chunk() {
                Some(&length) if has_lengths => 4 + u32::from_le_bytes(length) as usize,
                _ => width,
            });
            indexes.push(self.find_or_add(value));
        }
        if is_full(self) {
            (self.is_abandoned, self.slots) = (true, Vec::new());
            self.entries.truncate(before.0);
            self.plain.truncate(before.1);
            return None;
        }
        Some(indexes)
    }

    /// The table grows with the entries, since a wide file has thousands of small dictionaries.
    fn reserve(&mut self, entries: usize) {
        let slots = 8 * entries.next_power_of_two();
        if self.slots.len() < slots {
            self.slots = vec![0; slots];
            let plain = std::mem::take(&mut self.plain);
            for entry in std::mem::take(&mut self.entries) {
                self.find_or_add(&plain[entry]);
            }
        }
    }

    #[inline]
    fn find_or_add(&mut self, value: &[u8]) -> u16 {
        let (mut at, mask) = (self.hasher.hash_one(value) as usize, self.slots.len() - 1);
        loop {
            let slot = &mut self.slots[at & mask];
            match slot.checked_sub(1) {
                Some(index) if self.plain[self.entries[usize::from(index)].clone()] == *value => {
                    return index;
                }
                Some(_) => at = at.wrapping_add(1),
                None => {
                    self.entries.push(self.plain.len()..self.plain.len() + value.len());
                    self.plain.extend_from_slice(value);
                    *slot = self.entries.len() as u16;
                    return *slot - 1;
                }
            }
        }
    }
}

fn write_packed_run<T: Copy + Into<u128>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    write_varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
    write_bits(values, width, out);
}

/// Each group of eight values of up to 16 bits takes `width` bytes.
fn write_bits<T: Copy + Into<u128>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    for group in values.chunks(8) {
        let bits = group.iter().rev().fold(0, |bits, &value| bits << width | value.into());
        out.extend_from_slice(&bits.to_le_bytes());
        out.truncate(out.len() - 16 + width as usize);
    }
}
