//! A buffer that slides over a stream.

use std::io::Read;

use crate::format::{Fault, Limits};

pub(in crate::format) struct Window {
    /// `None` once it has ended.
    source: Option<Box<dyn Read + Send>>,
    /// Saves a small file a large buffer.
    expected: usize,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

/// The front of a stream.
#[derive(Clone, Copy)]
pub(in crate::format) struct View<'a> {
    pub text: &'a [u8],
    /// Whether the stream ends with `text`. If not, `text` never ends within a CRLF.
    pub is_last: bool,
}

impl<'a> View<'a> {
    /// The last line of a stream is whole without a line end.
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
        Self { source: Some(source), expected, buffer: Vec::new(), start: 0, end: 0 }
    }

    /// The next `length` bytes, or as many as there are.
    pub fn peek(&mut self, length: usize) -> Result<&[u8], Fault> {
        while self.end - self.start < length
            && let Some(source) = &mut self.source
        {
            if self.start > 0 {
                self.buffer.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            }
            if self.end == self.buffer.len() {
                let size = self.expected.saturating_add(1).max(self.end * 2);
                self.buffer.resize(size.min(length), 0);
            }
            let room = self.buffer.len().min(length);
            match source.read(&mut self.buffer[self.end..room])? {
                0 => self.source = None,
                count => self.end += count,
            }
        }
        Ok(&self.buffer[self.start..self.end.min(self.start + length)])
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

/// The lengths of view to try in turn until one holds a whole record. The last is the limit, so a
/// record that is too long is never seen whole.
pub(in crate::format) fn view_lengths(
    first: usize,
    limits: &Limits,
) -> impl Iterator<Item = usize> + use<> {
    let most = limits.record_bytes.min(crate::data::Span::MAX_LEN / 2) + "\r\n".len();
    let next = move |&length: &usize| (length < most).then(|| most.min(length * 2));
    std::iter::successors(Some(first.clamp(2, most)), next)
}
