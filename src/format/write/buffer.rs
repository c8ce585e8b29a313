//! Output that is written in strides of a fixed width, which is faster than exact copies.

use std::io::{self, Write};

use crate::data::Block;

/// What a copy may write past its end. A block's padding allows for reading as much.
const STRIDE: usize = 32;
const _: () = assert!(STRIDE <= Block::PADDING);

/// Keeps its room initialised, so that it can be written in any order without `unsafe`.
#[derive(Default)]
pub(super) struct Buffer {
    room: Vec<u8>,
    len: usize,
}

impl Buffer {
    pub fn bytes(&self) -> &[u8] {
        &self.room[..self.len]
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.fill(bytes.len(), |pen| pen.bytes(bytes));
    }

    /// Appends what `write` writes, which is no more than `most` bytes.
    #[inline(always)]
    pub fn fill(&mut self, most: usize, write: impl FnOnce(&mut Pen)) {
        let needed = self.len + most + STRIDE;
        if self.room.len() < needed {
            self.room.resize(needed, 0);
        }
        let mut pen = Pen { room: &mut self.room, at: self.len };
        write(&mut pen);
        self.len = pen.at;
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Pen<'a> {
    room: &'a mut [u8],
    at: usize,
}

impl Pen<'_> {
    #[inline(always)]
    pub fn byte(&mut self, byte: u8) {
        self.room[self.at] = byte;
        self.at += 1;
    }

    #[inline(always)]
    pub fn replace_last(&mut self, byte: u8) {
        self.room[self.at - 1] = byte;
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.room[self.at..self.at + bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }

    /// Copies `len` bytes at `start` of `padded`, which has a block's padding after them.
    #[inline(always)]
    pub fn cell(&mut self, padded: &[u8], start: usize, len: usize) {
        self.room[self.at..self.at + STRIDE].copy_from_slice(&padded[start..start + STRIDE]);
        let mut done = STRIDE;
        while done < len {
            let (from, to) = (start + done, self.at + done);
            self.room[to..to + STRIDE].copy_from_slice(&padded[from..from + STRIDE]);
            done += STRIDE;
        }
        self.at += len;
    }
}
