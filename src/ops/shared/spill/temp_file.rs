//! The interface to temporary files. Operators spill through it, and so never touch a disk
//! themselves.

use std::io;
use std::ops::Range;

pub trait Disk: Send + Sync {
    /// Creates an empty file, which is deleted when it is dropped or the process ends.
    fn create(&self) -> io::Result<Box<dyn TempFile>>;
}

pub trait TempFile: Send + Sync {
    /// Returns where the bytes went.
    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>>;

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    fn read_range(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(&mut bytes, range.start).map(|()| bytes)
    }
}

/// Turns small reads that move forward through a part of a file into fewer, larger ones.
#[derive(Default)]
pub struct ReadAhead {
    bytes: Vec<u8>,
    start: u64,
}

impl ReadAhead {
    /// Returns the bytes at `wanted`. If they are not buffered, the read goes on to `until`.
    #[inline]
    pub fn read(
        &mut self,
        file: &dyn TempFile,
        wanted: Range<u64>,
        until: u64,
    ) -> io::Result<&[u8]> {
        if wanted.start < self.start || wanted.end > self.start + self.bytes.len() as u64 {
            self.bytes.resize((until.max(wanted.end) - wanted.start) as usize, 0);
            self.start = wanted.start;
            file.read_at(&mut self.bytes, self.start)?;
        }
        Ok(self.last_read(wanted))
    }

    /// `range` must lie within the last read.
    #[inline]
    pub fn last_read(&self, range: Range<u64>) -> &[u8] {
        &self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize]
    }
}

/// Tests spill to memory.
#[cfg(test)]
impl Disk for () {
    fn create(&self) -> io::Result<Box<dyn TempFile>> {
        Ok(Box::new(Vec::new()))
    }
}

#[cfg(test)]
impl TempFile for Vec<u8> {
    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        self.extend_from_slice(bytes);
        Ok((self.len() - bytes.len()) as u64..self.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }
}
