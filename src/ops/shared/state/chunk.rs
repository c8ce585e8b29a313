//! A chunk is a series of items, each after four bytes of length. Rows have this form in a
//! checkpoint, in a replica's update and in a temporary file.

use std::ops::Range;

use crate::data::Specials;

/// A chunk has whole items of one bucket, and at most a batch of them.
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// For rows, this gives the special bytes that no cell of each stored column has.
    pub lacks: Vec<Specials>,
}

impl Chunk {
    #[inline(always)]
    pub fn write_item(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        write(out);
        let len = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&len.to_le_bytes());
    }

    /// Returns the range of each whole item, without its length prefix.
    pub fn places(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let at = |start: usize| {
            let len = u32::from_le_bytes(*bytes[start..].first_chunk()?) as usize;
            (start + 4 + len <= bytes.len()).then_some(start + 4..start + 4 + len)
        };
        std::iter::successors(at(0), move |last| at(last.end))
    }

    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        Self::places(&self.bytes).map(|place| &self.bytes[place])
    }
}
