//! A buffer that slides over a stream, and lends its bytes to batches without a copy.
//!
//! Bytes that a batch shares are never overwritten, and the buffer grows only as far as the longest
//! view.

use std::io::Read;

use super::{Fault, Limits};
use crate::data::Block;

pub(super) struct Window {
    /// The source is `None` once it has ended.
    source: Option<Box<dyn Read + Send>>,
    /// The stream's expected length keeps a small file from getting a large buffer.
    expected: usize,
    /// Batches may share the buffer, which is written again only once they have all been dropped.
    buffer: Block,
    start: usize,
    end: usize,
}

/// The front of a stream.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub text: &'a [u8],
    /// Whether the stream ends with `text`. If not, `text` never ends within a CRLF.
    pub is_last: bool,
}

impl<'a> View<'a> {
    /// Gives the whole lines. The last line of a stream is whole without a line end.
    pub fn whole_lines(self) -> &'a [u8] {
        if self.is_last {
            return self.text;
        }
        &self.text[..memchr::memrchr2(b'\n', b'\r', self.text).map_or(0, |at| at + 1)]
    }
}

impl Window {
    pub fn new(source: Box<dyn Read + Send>, expected: u64) -> Self {
        let expected = usize::try_from(expected).unwrap_or(usize::MAX);
        Self { source: Some(source), expected, buffer: Block::zeroed(0), start: 0, end: 0 }
    }

    /// Gives the next `length` bytes, or as many as there are.
    pub fn peek(&mut self, length: usize) -> Result<&[u8], Fault> {
        while self.end - self.start < length && self.source.is_some() {
            self.read_more(length)?;
        }
        Ok(&self.buffer.bytes()[self.start..self.end.min(self.start + length)])
    }

    /// Moves the unconsumed bytes to the front, and reads on towards `length` bytes.
    fn read_more(&mut self, length: usize) -> Result<(), Fault> {
        let (kept, mut size) = (self.start..self.end, self.buffer.bytes().len());
        if kept.len() == size {
            size = self.expected.saturating_add(1).max(size * 2).min(length);
        }
        match self.buffer.bytes_mut() {
            Some(bytes) if bytes.len() == size && kept.start == 0 => {}
            Some(bytes) if bytes.len() == size => bytes.copy_within(kept.clone(), 0),
            _ => {
                size = size.min(length);
                let old = std::mem::replace(&mut self.buffer, Block::zeroed(size));
                let bytes = self.buffer.bytes_mut().expect("it has just been made");
                bytes[..kept.len()].copy_from_slice(&old.bytes()[kept.clone()]);
            }
        }
        (self.start, self.end) = (0, kept.len());
        let bytes = self.buffer.bytes_mut().expect("nothing shares it by now");
        if let Some(source) = &mut self.source {
            match source.read(&mut bytes[self.end..size.min(length)])? {
                0 => self.source = None,
                count => self.end += count,
            }
        }
        Ok(())
    }

    /// Gives a view, and a block that starts with its text if that takes no copy.
    pub fn view_in_block(&mut self, length: usize) -> Result<(View<'_>, Option<&Block>), Fault> {
        let View { text, is_last } = self.view(length)?;
        let len = text.len();
        let text = &self.buffer.bytes()[self.start..][..len];
        // A batch keeps all of its block alive.
        let fits = self.start == 0 && self.buffer.bytes().len() <= 2 * len;
        Ok((View { text, is_last }, fits.then_some(&self.buffer)))
    }

    pub fn view(&mut self, length: usize) -> Result<View<'_>, Fault> {
        let text = self.peek(length + 1)?;
        if text.len() <= length {
            return Ok(View { text, is_last: true });
        }
        let splits_line_end = text.ends_with(b"\r\n");
        Ok(View { text: &text[..length - usize::from(splits_line_end)], is_last: false })
    }

    /// Moves past bytes that have been peeked at.
    pub fn consume(&mut self, length: usize) {
        self.start = self.end.min(self.start + length);
    }
}

/// Makes the block of a batch, which has `text` and then the cells that had to be rewritten.
pub(super) fn batch_block(text: &[u8], rewritten: &[u8], shared: Option<&Block>) -> Block {
    shared.filter(|_| rewritten.is_empty()).cloned().unwrap_or_else(|| {
        let mut bytes = Vec::with_capacity(text.len() + rewritten.len() + Block::PADDING);
        bytes.extend_from_slice(text);
        bytes.extend_from_slice(rewritten);
        Block::new(bytes)
    })
}

/// Gives the lengths of view to try in turn until one holds a whole record. The last is the limit,
/// so a record that is too long is never seen whole.
pub(super) fn view_lengths(first: usize, limits: &Limits) -> impl Iterator<Item = usize> + use<> {
    let most = limits.record_bytes.min(crate::data::Span::MAX_LEN / 2) + "\r\n".len();
    let next = move |&length: &usize| (length < most).then(|| most.min(length * 2));
    std::iter::successors(Some(first.clamp(2, most)), next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_block_keeps_its_text_while_the_window_moves_on() {
        let mut rng = fastrand::Rng::with_seed(1);
        let text: Vec<u8> = (0..200_000).map(|_| rng.alphabetic() as u8).collect();
        let mut window = Window::new(Box::new(std::io::Cursor::new(text.clone())), 500);
        let (mut at, mut held) = (0, Vec::new());
        while at < text.len() {
            let length = if rng.u8(..20) == 0 { rng.usize(2..5000) } else { 300 };
            let (view, block) = window.view_in_block(length).unwrap();
            assert!(view.text == &text[at..text.len().min(at + length)]);
            let used = rng.usize(..=view.text.len());
            held.extend(block.filter(|_| rng.bool()).map(|block| (at..at + used, block.clone())));
            window.consume(used);
            at += used;
        }
        assert!(held.len() > 50);
        assert!(held.into_iter().all(|(place, block)| block.bytes().starts_with(&text[place])));
    }
}
