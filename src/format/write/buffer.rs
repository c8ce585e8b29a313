//! Output that is written in strides of a fixed width, which is faster than exact copies.

use std::io::{self, Write};

use crate::data::{Block, Span};

/// What a copy may write past its end. A block's padding allows for reading as much.
const STRIDE: usize = 32;
const _: () = assert!(STRIDE <= Block::PADDING);

/// Keeps its room initialised, so that it can be written in any order.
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
        self.fill(bytes.len(), |cursor| cursor.bytes(bytes));
    }

    /// Appends rows whose cells need no quotes. Each column is a padded block and its spans.
    ///
    /// A join spends more time in this loop than in any other, and checking bounds for each cell
    /// nearly doubles that time.
    #[inline(always)]
    pub fn plain_rows(&mut self, columns: &[(&[u8], &[Span])], rows: usize, delimiter: u8) {
        let mut most = 0;
        for &(padded, spans) in columns {
            let (mut bytes, mut end) = (rows, 0);
            for span in &spans[..rows] {
                bytes += span.len();
                end = end.max(span.start() + span.len());
            }
            assert!(end + STRIDE <= padded.len(), "a span lies outside its block");
            most += bytes;
        }
        let Some((last, others)) = columns.split_last() else { return };
        self.fill(
            most,
            #[inline(always)]
            |cursor| {
                let mut to = cursor.room[cursor.at..][..most + STRIDE].as_mut_ptr();
                let mut copy = |&(padded, spans): &(&[u8], &[Span]), row: usize, separator: u8| {
                    // SAFETY: each column has `rows` spans, with a stride of its block after the end of
                    // each. All cells and separators add up to `most`, and the room has a stride more.
                    // Neither a read nor a write goes over a stride past the end of its cell.
                    unsafe {
                        let span = *spans.get_unchecked(row);
                        let from = padded.as_ptr().add(span.start());
                        to.copy_from_nonoverlapping(from, STRIDE);
                        if span.len() > STRIDE {
                            to.copy_from_nonoverlapping(from, span.len());
                        }
                        to.add(span.len()).write(separator);
                        to = to.add(span.len() + 1);
                    }
                };
                for row in 0..rows {
                    for column in others {
                        copy(column, row, delimiter);
                    }
                    copy(last, row, b'\n');
                }
                cursor.at += most;
            },
        );
    }

    /// Appends what `write` writes, which is no more than `most` bytes.
    #[inline(always)]
    pub fn fill(&mut self, most: usize, write: impl FnOnce(&mut BufferCursor)) {
        let needed = self.len + most + STRIDE;
        if self.room.len() < needed {
            self.room.resize(needed, 0);
        }
        let mut cursor = BufferCursor { room: &mut self.room, at: self.len };
        write(&mut cursor);
        self.len = cursor.at;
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

pub(super) struct BufferCursor<'a> {
    room: &'a mut [u8],
    at: usize,
}

impl BufferCursor<'_> {
    #[inline(always)]
    pub fn byte(&mut self, byte: u8) {
        self.room[self.at] = byte;
        self.at += 1;
    }

    /// Takes no branch, for a condition that cannot be predicted.
    #[inline(always)]
    pub fn byte_if(&mut self, condition: bool, byte: u8) {
        self.room[self.at] = byte;
        self.at += usize::from(condition);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Text;

    #[test]
    fn plain_rows_hold_cells_of_every_length() {
        let cells: Vec<_> = (0..200).map(|length| "x".repeat(length)).collect();
        let text: Text = cells.iter().map(Some).collect();
        let mut buffer = Buffer::default();
        buffer.extend(b"#");
        buffer.plain_rows(&[(text.block().padded(), text.spans()); 2], 200, b',');
        let rows: String = cells.iter().map(|cell| format!("{cell},{cell}\n")).collect();
        assert_eq!(buffer.bytes(), format!("#{rows}").as_bytes());
    }

    #[test]
    #[should_panic(expected = "outside its block")]
    fn plain_rows_never_read_outside_a_block() {
        Buffer::default().plain_rows(&[(&[0; 64], &[Span::new(1, 40)])], 1, b',');
    }
}
