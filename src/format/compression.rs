//! Compression that wraps a whole file: gzip, zstd, bzip2 and xz.
//!
//! A file's first bytes say how it is packed, whatever its name. Every decoder reads a series of
//! streams as one, checks their sums, and keeps within the memory that it is given.

use std::io::{self, BufRead, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use serde::{Deserialize, Serialize};

use super::Fault;

pub(super) type Stream = Box<dyn Read + Send>;

/// The largest window of the zstd format that the library supports.
const ZSTD_WINDOW_LOG: u32 = if usize::BITS == 64 { 31 } else { 30 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum FileCompression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl FileCompression {
    /// [`FileCompression::of`] needs this many of a file's first bytes.
    pub const HEAD: usize = 10;

    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            // Text may start with `BZh1` too, so the mark of a block or of the end must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', mark @ ..]
                if mark.starts_with(b"1AY&SY") || mark.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// `window` is the most earlier text that the decoder may keep.
    pub fn unpack(
        self,
        mut packed: impl BufRead + Send + 'static,
        window: usize,
    ) -> io::Result<Stream> {
        Ok(match self {
            Self::Gzip => {
                Box::new(ConcatenatedStreams::new(packed, GzDecoder::new, GzDecoder::into_inner))
            }
            Self::Bzip2 => {
                Box::new(ConcatenatedStreams::new(packed, BzDecoder::new, BzDecoder::into_inner))
            }
            Self::Xz => {
                let kibibytes = u32::try_from(window >> 10).unwrap_or(u32::MAX);
                let text = lzma_rust2::XzReader::new_mem_limit(packed, true, kibibytes);
                Box::new(WindowLimit { text, room: u64::MAX, limit: window })
            }
            Self::Zstd => {
                // A packer that reads a pipe declares its whole window, however little text follows.
                // The window takes memory only as text fills it, so a short text is still read.
                let is_wide = zstd_window(packed.fill_buf()?) > window as u64;
                let mut text = zstd::Decoder::with_buffer(packed)?;
                let log = if is_wide { ZSTD_WINDOW_LOG } else { window.ilog2() };
                text.window_log_max(log.min(ZSTD_WINDOW_LOG))?;
                let room = if is_wide { window as u64 } else { u64::MAX };
                Box::new(WindowLimit { text, room, limit: window })
            }
        })
    }
}

/// Gives the window that a frame declares, rounded up to a power of two, or 0 (RFC 8878, 3.1.1.1).
fn zstd_window(frame: &[u8]) -> u64 {
    const SINGLE_SEGMENT: u8 = 0x20;
    match *frame {
        [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => {
            1 << (10 + (window >> 3) + u8::from(window & 7 != 0))
        }
        _ => 0,
    }
}

/// Names the limit where a decoder needs too much memory, since the file is not damaged.
struct WindowLimit<R> {
    text: R,
    /// This much more text may be read.
    room: u64,
    limit: usize,
}

impl<R: Read> Read for WindowLimit<R> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let too_wide = || io::Error::other(Fault::Window { limit: self.limit });
        let count = self.text.read(buf).map_err(|error| {
            // The zstd crate passes on only the text of its library's errors.
            let is_too_wide = error.kind() == io::ErrorKind::OutOfMemory
                || error.to_string().contains("requires too much memory");
            if is_too_wide { too_wide() } else { error }
        })?;
        self.room = self.room.checked_sub(count as u64).ok_or_else(too_wide)?;
        Ok(count)
    }
}

/// Reads streams one after another. Tapes and block devices pad them with zeros, which are passed
/// over.
struct ConcatenatedStreams<R, D> {
    /// The decoder is `None` after the last stream.
    decoder: Option<D>,
    start: fn(R) -> D,
    finish: fn(D) -> R,
}

impl<R, D> ConcatenatedStreams<R, D> {
    fn new(packed: R, start: fn(R) -> D, finish: fn(D) -> R) -> Self {
        Self { decoder: Some(start(packed)), start, finish }
    }
}

impl<R: BufRead, D: Read> Read for ConcatenatedStreams<R, D> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let count = decoder.read(buf)?;
            if count > 0 || buf.is_empty() {
                return Ok(count);
            }
            if let Some(mut rest) = self.decoder.take().map(self.finish)
                && skip_zeros(&mut rest)?
            {
                self.decoder = Some((self.start)(rest));
            }
        }
        Ok(0)
    }
}

/// Skips zeros, and says whether anything follows them.
fn skip_zeros(packed: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = packed.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => packed.consume(zeros),
        }
    }
}
