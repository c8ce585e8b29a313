//! The files that readers are handed.
//!
//! A reader sees a file only through positioned reads up to a fixed size, so it touches no disk
//! itself, and ignores what is appended meanwhile.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{Fault, Format, Partition, ReadOptions};

/// Positioned reads, so that all pieces of a file share one descriptor.
pub trait Input: Send + Sync {
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize>;
}

impl Input for Vec<u8> {
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        self.get(offset as usize..).unwrap_or_default().read(buf)
    }
}

#[derive(Clone, Copy)]
pub struct File<'a> {
    pub input: &'a Arc<dyn Input>,
    /// The name's extension gives the format, unless the options do.
    pub name: &'a str,
    /// Nothing past this is read, even if the file has grown since.
    pub size: u64,
    pub options: &'a ReadOptions,
}

impl File<'_> {
    pub fn format(&self) -> Format {
        self.options.format.or_else(|| Format::from_packed_path(self.name)).unwrap_or_default()
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.options.partitions(Path::new(self.name))
    }
}

/// Reads the first `count` bytes of a stream, or as many as it has.
pub(super) fn first_bytes(stream: impl Read, count: usize) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::with_capacity(count);
    stream.take(count as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A range of an input, read in order. Its errors wrap a [`Fault`].
pub struct Slice {
    input: Arc<dyn Input>,
    range: Range<u64>,
}

impl Slice {
    pub fn new(input: &Arc<dyn Input>, range: Range<u64>) -> Self {
        Self { input: Arc::clone(input), range }
    }
}

impl Read for Slice {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let wanted = self.range.end.saturating_sub(self.range.start).min(buf.len() as u64);
        if wanted == 0 {
            return Ok(0);
        }
        loop {
            match self.input.read_at(&mut buf[..wanted as usize], self.range.start) {
                Ok(0) => return Err(io::Error::other(Fault::Changed)),
                Ok(count) => {
                    self.range.start += count as u64;
                    return Ok(count);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(io::Error::other(Fault::Io(error))),
            }
        }
    }
}
