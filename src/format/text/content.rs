//! A stored file as a stream of UTF-8: decompressed, then decoded.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::window::Window;
use crate::data::simd::{self, Kernel, Lanes};
use crate::format::input::Slice;
use crate::format::{Compression, Fault, File, Input};

type Stream = Box<dyn Read + Send>;

const BUFFER: usize = 64 << 10;

/// How a file's text is stored.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Storage {
    size: u64,
    compression: Compression,
    encoding: &'static Encoding,
}

impl Storage {
    /// A byte-order mark overrules the options.
    pub fn of(file: &File) -> Result<Self, Fault> {
        let mut head = first_bytes(Slice::new(file.input, 0..file.size))?;
        let compression = match head[..] {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Compression::Zstd,
            _ => Compression::None,
        };
        let mut storage = Self { size: file.size, compression, encoding: UTF_8 };
        if compression != Compression::None {
            head = first_bytes(storage.stream(file.input)?)?;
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
        self.compression != Compression::None
    }

    /// Whether the text is the file's own bytes, so that it can be read from any offset.
    pub fn is_plain(&self) -> bool {
        self.compression == Compression::None && self.encoding == UTF_8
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
            Compression::Gzip => Box::new(MultiGzDecoder::new(stored)),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(stored)?),
            _ => Box::new(stored),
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

    /// Checks whole lines of the text, the first of which is `line`.
    pub fn check(&self, text: &[u8], line: u64) -> Result<(), Fault> {
        let (plain, rest) = text.split_at(simd::run(PlainStart(text)));
        let line_at = |offset| line + super::line_ends(&text[..plain.len() + offset]);
        if let Some(offset) = memchr::memchr(0, rest) {
            return Err(Fault::Nul { line: line_at(offset) });
        }
        simdutf8::compat::from_utf8(rest).map(drop).map_err(|error| Fault::Encoding {
            line: line_at(error.valid_up_to()),
            encoding: self.encoding.name(),
        })
    }
}

/// How much of a text, in whole strides, is ASCII without a NUL. That spares it two other passes.
struct PlainStart<'a>(&'a [u8]);

impl Kernel for PlainStart<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> usize {
        let mut plain = 0;
        for stride in self.0.as_chunks::<4096>().0 {
            let mut least = i8::MAX;
            for &byte in stride {
                least = least.min(byte as i8);
            }
            if least <= 0 {
                break;
            }
            plain += stride.len();
        }
        plain
    }
}

fn first_bytes(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4);
    stream.take(4).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Turns what it cannot decode into a byte that is not UTF-8, so that [`Storage::check`] can name
/// its line, and so that a character split by the end of a growing file is left for later.
struct Decoded {
    source: BufReader<Stream>,
    /// `None` once the source has ended.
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
