//! Reads a file's lines from its end, so that the latest rows of a long file cost no more than its first.

use std::io;
use std::sync::Arc;

use crate::format::Input;
use crate::storage::disk;

const BLOCK_BYTES: usize = if cfg!(test) { 3 } else { 64 << 10 };

/// Yields each line with its line end, the last line first. A last line without a line end is still being
/// written, and is left out.
pub struct LinesBackwards {
    input: Arc<dyn Input>,
    /// The bytes from this offset on have been read.
    start: u64,
    /// These bytes have been read and not yet given out.
    buffer: Vec<u8>,
}

impl LinesBackwards {
    pub fn new(input: Arc<dyn Input>, size: u64) -> Self {
        Self { input, start: size, buffer: Vec::new() }
    }

    fn last_line(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let body = &self.buffer[..self.buffer.len().saturating_sub(1)];
            match memchr::memrchr(b'\n', body) {
                Some(end) => return Ok(self.buffer.split_off(end + 1)),
                None if self.start == 0 => return Ok(std::mem::take(&mut self.buffer)),
                None => self.read_earlier()?,
            }
        }
    }

    /// The buffer at least doubles, so a long line takes time in proportion to its length.
    fn read_earlier(&mut self) -> io::Result<()> {
        let count = self.start.min(BLOCK_BYTES.max(self.buffer.len()) as u64);
        let mut earlier = vec![0; count as usize];
        disk::read_at(&*self.input, &mut earlier, self.start - count)?;
        earlier.append(&mut self.buffer);
        (self.start, self.buffer) = (self.start - count, earlier);
        Ok(())
    }
}

impl Iterator for LinesBackwards {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.last_line() {
            Ok(line) if line.is_empty() => None,
            Ok(line) if !line.ends_with(b"\n") => self.next(),
            line => Some(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_lines_come_in_reverse() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            let text = Vec::from_iter((0..length).map(|_| b"abcd\n"[random.usize(..5)]));
            let lines = text.split_inclusive(|&byte| byte == b'\n').rev();
            let whole = Vec::from_iter(lines.filter(|line| line.ends_with(b"\n")));
            let found = LinesBackwards::new(Arc::new(text.clone()), length);
            assert_eq!(found.collect::<io::Result<Vec<_>>>().unwrap(), whole);
        }
    }
}
