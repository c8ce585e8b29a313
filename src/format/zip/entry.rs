//! One member of a zip archive, as a file that the other readers can take.
//!
//! A packed member is presented as the gzip, bzip2, zstd or xz file that holds the same stream. Text
//! is thus streamed and checked by the code that reads any packed file, in bounded memory.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use zip::{CompressionMethod, ZipArchive};

use crate::format::binary::Seekable;
use crate::format::compression::FileCompression;
use crate::format::input::{Slice, first_bytes};
use crate::format::{Fault, File, Input};

/// A member that must be read by offset, as Parquet is, may unpack to this size at most.
const MOST_UNPACKED_BYTES: u64 = 64 << 20;
/// A gzip header without a name or a time (RFC 1952, 2.3).
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

pub(super) type Directory = ZipArchive<BufReader<Seekable>>;

pub(super) fn directory(file: &File) -> Result<Directory, Fault> {
    ZipArchive::new(BufReader::new(Seekable::new(file.input, file.size))).map_err(fault)
}

pub(super) fn fault(error: zip::result::ZipError) -> Fault {
    match error {
        zip::result::ZipError::Io(error) => error.into(),
        other => Fault::Archive(other.to_string()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Stored,
    Deflate,
    /// The member's bytes are a file of a format that [`FileCompression`] knows.
    Framed,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub name: String,
    /// The member has these bytes of the archive.
    pub stored: Range<u64>,
    size: u64,
    crc: u32,
    method: Method,
    /// Whether the member is packed and cannot be streamed, so that it is unpacked into memory to
    /// be read.
    pub is_unpacked_whole: bool,
}

impl Entry {
    pub fn new(file: &File, directory: &mut Directory, index: usize) -> Result<Self, Fault> {
        let raw = directory.by_index_raw(index).map_err(fault)?;
        if raw.encrypted() {
            return Err(Fault::Foreign { what: "encrypted", fix: "unpack it with its password" });
        }
        let method = match raw.compression() {
            CompressionMethod::STORE => Method::Stored,
            CompressionMethod::DEFLATE => Method::Deflate,
            CompressionMethod::BZIP2 | CompressionMethod::ZSTD | CompressionMethod::XZ => {
                Method::Framed
            }
            _ => {
                let (what, fix) = ("packed by a rare method", "pack it with Deflate");
                return Err(Fault::Foreign { what, fix });
            }
        };
        let stored = raw.data_start().and_then(|start| {
            Some(start..start.checked_add(raw.compressed_size()).filter(|&end| end <= file.size)?)
        });
        let mut entry = Self {
            name: raw.name().map_err(fault)?.into_owned(),
            stored: stored.ok_or_else(|| Fault::Archive("a member lies past its end".into()))?,
            size: raw.size(),
            crc: raw.crc32(),
            method,
            is_unpacked_whole: false,
        };
        if method != Method::Stored {
            let head = first_bytes(entry.unpack(file.input)?, FileCompression::HEAD)?;
            entry.is_unpacked_whole = head.starts_with(b"PAR1\x15")
                || head.starts_with(b"PK\x03\x04")
                || FileCompression::of(&head).is_some();
        }
        Ok(entry)
    }

    /// A member that is stored as it is has no decoder to check its sum.
    pub fn verify(&self, archive: &Arc<dyn Input>) -> Result<(), Fault> {
        if self.method == Method::Stored {
            let mut reader = flate2::CrcReader::new(Slice::new(archive, self.stored.clone()));
            io::copy(&mut reader, &mut io::sink())?;
            if reader.crc().sum() != self.crc {
                return Err(Fault::Archive("its checksum does not match".into()));
            }
        }
        Ok(())
    }

    /// Calls `read` with the member as a file of its own.
    pub fn with_file<T>(
        &self,
        archive: &File,
        read: impl FnOnce(&File) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (input, size) = self.open(archive.input)?;
        read(&File { input: &input, name: &self.name, size, ..*archive })
    }

    /// Gives the member as a file of its own, and that file's size.
    pub fn open(&self, archive: &Arc<dyn Input>) -> Result<(Arc<dyn Input>, u64), Fault> {
        if !self.is_unpacked_whole {
            return Ok(self.as_stored(archive));
        }
        let mut bytes = Vec::with_capacity(self.size.min(MOST_UNPACKED_BYTES) as usize);
        let size = self.unpack(archive)?.take(MOST_UNPACKED_BYTES + 1).read_to_end(&mut bytes)?;
        if size as u64 > MOST_UNPACKED_BYTES {
            return Err(Fault::Packed { format: "a binary file of over 64 MiB" });
        }
        Ok((Arc::new(bytes), size as u64))
    }

    fn as_stored(&self, archive: &Arc<dyn Input>) -> (Arc<dyn Input>, u64) {
        let (mut head, mut tail) = (Vec::new(), Vec::new());
        if self.method == Method::Deflate {
            head.extend(GZIP_HEADER);
            // Gzip keeps only the low 32 bits of the size.
            tail = [self.crc.to_le_bytes(), (self.size as u32).to_le_bytes()].concat();
        }
        let size = (head.len() + tail.len()) as u64 + self.stored.end - self.stored.start;
        let (archive, stored) = (archive.clone(), self.stored.clone());
        (Arc::new(Section { head, archive, stored, tail }), size)
    }

    fn unpack(&self, archive: &Arc<dyn Input>) -> Result<impl Read + use<>, Fault> {
        let (input, size) = self.as_stored(archive);
        let compression =
            FileCompression::of(&first_bytes(Slice::new(&input, 0..size), FileCompression::HEAD)?)
                .ok_or_else(|| Fault::Archive("a member is not packed as it says".into()))?;
        let packed = BufReader::new(Slice::new(&input, 0..size));
        Ok(compression.unpack(packed, crate::format::Limits::LEAST_WINDOW_BYTES)?)
    }
}

/// A range of the archive, between a head and a tail.
struct Section {
    head: Vec<u8>,
    archive: Arc<dyn Input>,
    stored: Range<u64>,
    tail: Vec<u8>,
}

impl Input for Section {
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        let Some(within) = offset.checked_sub(self.head.len() as u64) else {
            return self.head.read_at(buf, offset);
        };
        let length = self.stored.end - self.stored.start;
        if within >= length {
            return self.tail.read_at(buf, within - length);
        }
        let wanted = (length - within).min(buf.len() as u64) as usize;
        self.archive.read_at(&mut buf[..wanted], self.stored.start + within)
    }
}
