//! Values to compressed pages, by way of a dictionary for as long as they repeat.

use std::hash::BuildHasher;

use parquet::basic::{Compression as Codec, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use crate::data::{Text, Type};
use crate::format::write::buffer::Buffer;
use crate::format::write::text::compressed;
use crate::format::{Compression, WriteFault};

/// Small enough to be compressed while it is in a core's cache.
const PAGE_BYTES: usize = 96 << 10;
const PAGE_ROWS: usize = 20_000;
const DICTIONARY_ENTRIES: usize = 2048;
const SLOTS: usize = 8 * DICTIONARY_ENTRIES;

pub(super) fn codec(compression: Compression) -> Codec {
    match compression {
        Compression::None | Compression::Snappy => Codec::SNAPPY,
        Compression::Uncompressed => Codec::UNCOMPRESSED,
        Compression::Gzip => Codec::GZIP(Default::default()),
        Compression::Zstd => Codec::ZSTD(Default::default()),
    }
}

pub(super) struct Pages {
    ty: Type,
    pub compression: Compression,
    /// The page being filled: whether each row has a value, and the values in plain encoding.
    present: Vec<u8>,
    plain: Buffer,
    dictionary: Dictionary,
    done: Written,
    snappy: snap::raw::Encoder,
}

#[derive(Default)]
pub(super) struct Written {
    pub bytes: Vec<u8>,
    pub data_offset: usize,
    pub unpacked_bytes: usize,
    pub nulls: u64,
}

impl Pages {
    pub fn new(ty: Type, compression: Compression) -> Self {
        Self {
            ty,
            compression,
            present: Vec::new(),
            plain: Buffer::default(),
            dictionary: Dictionary::default(),
            done: Written::default(),
            snappy: snap::raw::Encoder::new(),
        }
    }

    pub fn weight(&self) -> usize {
        self.done.bytes.len() + self.plain.bytes().len() + self.dictionary.plain.len()
    }

    pub fn push<T: Copy, const N: usize>(
        &mut self,
        values: &[Option<T>],
        mut bytes: impl FnMut(T) -> [u8; N],
    ) {
        self.present.extend(values.iter().map(|value| u8::from(value.is_some())));
        self.plain.fill(values.len() * N, |pen| {
            values.iter().flatten().for_each(|&value| pen.bytes(&bytes(value)));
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

    pub fn flush_if_full(&mut self) -> Result<(), WriteFault> {
        let is_full = self.plain.bytes().len() >= PAGE_BYTES || self.present.len() >= PAGE_ROWS;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), WriteFault> {
        let (rows, plain) = (self.present.len(), self.plain.bytes());
        let count: usize = self.present.iter().map(|&present| usize::from(present)).sum();
        let mut body = Vec::with_capacity(plain.len() + rows / 8 + 32);
        body.extend([0; 4]);
        if count == rows {
            write_varint(rows << 1, &mut body);
            body.push(1);
        } else {
            write_packed_run(&self.present, 1, &mut body);
        }
        let levels_length = body.len() as u32 - 4;
        body[..4].copy_from_slice(&levels_length.to_le_bytes());

        let mut encoding = Encoding::PLAIN;
        if self.ty == Type::Boolean {
            write_bits(plain, 1, &mut body);
        } else if let Some(indexes) = self.dictionary.index(plain, count, self.ty == Type::Text) {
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
        self.write(&body, |buf| Page::DataPage {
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
        page: impl FnOnce(bytes::Bytes) -> Page,
    ) -> Result<(), WriteFault> {
        let packed = match codec(self.compression) {
            Codec::SNAPPY => self.snappy.compress_vec(body).map_err(std::io::Error::from)?,
            _ => compressed(self.compression, body),
        };
        let mut sink = TrackedWrite::new(&mut self.done.bytes);
        let page = CompressedPage::new(page(packed.into()), body.len());
        self.done.unpacked_bytes +=
            SerializedPageWriter::new(&mut sink).write_page(page)?.uncompressed_size;
        sink.into_inner()?;
        Ok(())
    }

    /// Ends the row group.
    pub fn take(&mut self) -> Result<Written, WriteFault> {
        if !self.present.is_empty() {
            self.flush()?;
        }
        let dictionary = std::mem::take(&mut self.dictionary);
        if !dictionary.entries.is_empty() {
            let data = std::mem::take(&mut self.done.bytes);
            let (num_values, encoding) = (dictionary.entries.len() as u32, Encoding::PLAIN);
            self.write(&dictionary.plain, |buf| Page::DictionaryPage {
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
    /// Where each value lies in `plain`.
    entries: Vec<std::ops::Range<usize>>,
    /// An open-addressed table of 1 plus the index of an entry.
    slots: Vec<u16>,
    hasher: foldhash::fast::RandomState,
    has_given_up: bool,
}

impl Dictionary {
    /// The index of each of `count` values in plain encoding, unless there are too many different ones.
    fn index(&mut self, mut plain: &[u8], count: usize, has_lengths: bool) -> Option<Vec<u16>> {
        if self.has_given_up || count == 0 {
            return None;
        }
        self.slots.resize(SLOTS, 0);
        let (before, width) = ((self.entries.len(), self.plain.len()), plain.len() / count);
        let most = DICTIONARY_ENTRIES.min(self.entries.len() + count / 2);
        let mut indexes = Vec::with_capacity(count);
        while !plain.is_empty() && self.entries.len() <= most {
            let value;
            (value, plain) = plain.split_at(match plain.first_chunk() {
                Some(&length) if has_lengths => 4 + u32::from_le_bytes(length) as usize,
                _ => width,
            });
            indexes.push(self.find_or_add(value));
        }
        if self.entries.len() > most {
            self.has_given_up = true;
            self.entries.truncate(before.0);
            self.plain.truncate(before.1);
            return None;
        }
        Some(indexes)
    }

    #[inline]
    fn find_or_add(&mut self, value: &[u8]) -> u16 {
        let mut at = self.hasher.hash_one(value) as usize;
        loop {
            let slot = &mut self.slots[at % SLOTS];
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

fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn write_packed_run<T: Copy + Into<u128>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    write_varint(values.len().div_ceil(8) << 1 | 1, out);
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
