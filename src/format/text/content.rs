//! Presents a stored file as a stream of UTF-8, by unpacking and then decoding it.
//!
//! No encoding is guessed, and no byte is replaced: text that cannot be decoded is a fault that
//! names its line.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use crate::data::simd::{self, Kernel, Lanes};
use crate::format::compression::{FileCompression, Stream};
use crate::format::framing::line_ends;
use crate::format::input::{Slice, first_bytes};
use crate::format::window::Window;
use crate::format::{Fault, File, Input};

const BUFFER: usize = 64 << 10;

/// How a file's text is stored.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct TextStorage {
    size: u64,
    compression: Option<FileCompression>,
    /// The decompressor may keep this much earlier text.
    window: usize,
    encoding: &'static Encoding,
}

impl TextStorage {
    /// A byte-order mark overrules the options.
    pub fn of(file: &File) -> Result<Self, Fault> {
        let mut head = first_bytes(Slice::new(file.input, 0..file.size), FileCompression::HEAD)?;
        let (compression, window) = (FileCompression::of(&head), file.options.limits.window_bytes);
        let mut storage = Self { size: file.size, compression, window, encoding: UTF_8 };
        if compression.is_some() {
            head = first_bytes(storage.stream(file.input)?, 4)?;
        }
        let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
        storage.encoding = marked.or(file.options.encoding).unwrap_or(UTF_8);
        Ok(storage)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the text lies in an archive, which would show if it were cut short.
    pub fn is_packed(&self) -> bool {
        self.compression.is_some()
    }

    /// Whether the text is the file's own bytes, so that it can be read from any offset.
    pub fn is_plain(&self) -> bool {
        self.compression.is_none() && self.encoding == UTF_8
    }

    /// `range` is of the text, and may reach past its end.
    pub fn open(&self, input: &Arc<dyn Input>, range: Range<u64>) -> Result<Window, Fault> {
        if self.is_plain() {
            let end = range.end.min(self.size);
            let length = end.saturating_sub(range.start);
            return Ok(Window::new(Box::new(Slice::new(input, range.start..end)), length));
        }
        let mut stream = self.stream(input)?.take(range.end);
        io::copy(&mut stream.by_ref().take(range.start), &mut io::sink())?;
        Ok(Window::new(Box::new(stream), self.size))
    }

    fn stream(&self, input: &Arc<dyn Input>) -> Result<Stream, Fault> {
        let stored = BufReader::with_capacity(BUFFER, Slice::new(input, 0..self.size));
        let unpacked: Stream = match self.compression {
            Some(compression) => compression.unpack(stored, self.window)?,
            None => Box::new(stored),
        };
        if self.encoding == UTF_8 {
            return Ok(unpacked);
        }
        Ok(Box::new(Decoded {
            source: BufReader::with_capacity(BUFFER, unpacked),
            decoder: Some(self.encoding.new_decoder_without_bom_handling()),
            text: io::Cursor::default(),
        }))
    }

    /// Checks whole lines of the text, the first of which is `line`, and says whether they hold a
    /// backslash. Only then need their cells be searched for `\N`.
    pub fn check(&self, text: &[u8], line: u64) -> Result<bool, Fault> {
        let (plain, has_backslash) = simd::run(PlainStart(text));
        let (plain, rest) = text.split_at(plain);
        let line_at = |offset| line + line_ends(&text[..plain.len() + offset]);
        if let Some(offset) = memchr::memchr(0, rest) {
            return Err(Fault::Nul { line: line_at(offset) });
        }
        simdutf8::compat::from_utf8(rest).map_err(|error| Fault::Encoding {
            line: line_at(error.valid_up_to()),
            encoding: self.encoding.name(),
        })?;
        Ok(has_backslash || memchr::memchr(b'\\', rest).is_some())
    }
}

/// Measures how much of a text, in whole strides, is ASCII without a NUL, and whether that part has
/// a backslash. That part is spared three other passes.
struct PlainStart<'a>(&'a [u8]);

impl Kernel for PlainStart<'_> {
    type Output = (usize, bool);

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> (usize, bool) {
        let (mut plain, mut backslashes) = (0, 0u8);
        for stride in self.0.as_chunks::<4096>().0 {
            let mut least = i8::MAX;
            for &byte in stride {
                least = least.min(byte as i8);
                backslashes |= u8::from(byte == b'\\').wrapping_neg();
            }
            if least <= 0 {
                break;
            }
            plain += stride.len();
        }
        (plain, backslashes != 0)
    }
}

/// Reads the first `count` bytes of a file's text, without checking them.
pub fn top(file: &File, count: usize) -> Result<Vec<u8>, Fault> {
    Ok(TextStorage::of(file)?.open(file.input, 0..u64::MAX)?.peek(count)?.to_vec())
}

/// Turns what it cannot decode into a byte that is not UTF-8, so that [`TextStorage::check`] can name
/// its line, and so that a character split by the end of a growing file is left for later.
struct Decoded {
    source: BufReader<Stream>,
    /// The decoder is `None` once the source has ended.
    decoder: Option<Decoder>,
    text: io::Cursor<Vec<u8>>,
}

impl Decoded {
    fn decode_more(&mut self, mut decoder: Decoder) -> io::Result<()> {
        let source = self.source.fill_buf()?;
        let last = source.is_empty();
        self.text.set_position(0);
        let text = self.text.get_mut();
        text.resize(BUFFER, 0);
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(source, text, last);
        text.truncate(written);
        if matches!(result, DecoderResult::Malformed(..)) {
            text.push(0xff);
        }
        self.source.consume(read);
        self.decoder = (!last).then_some(decoder);
        Ok(())
    }
}

impl Read for Decoded {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty()
            && let Some(decoder) = self.decoder.take()
        {
            self.decode_more(decoder)?;
        }
        self.text.read(buf)
    }
}
