//! Snappy for columns of short values that start alike, such as ids, codes and decimals.
//!
//! The library searches for repeats at every byte. This looks only at the start of each value, which
//! is several times as fast. A column uses it while its pages grow by no more than an eighth.

use std::hint::select_unpredictable;
use std::io;

use super::pages::write_varint;
use crate::format::write::buffer::Buffer;

/// The most of a value that is compared with an earlier one.
const HEAD: usize = 16;
/// The longest literal whose length fits its tag.
const SHORT_LITERAL: usize = 60;
/// A smaller page would not repay a trial.
const MIN_BYTES: usize = 32 << 10;
const SLOTS: usize = 4096;
/// How many pages are compressed in one way before the ways are compared again.
const PAGES_PER_TRIAL: usize = 256;

/// A page's body that ends with values in plain encoding.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub bytes: &'a [u8],
    pub values_start: usize,
    /// `None` if each value starts with its length.
    pub width: Option<usize>,
}

pub(super) struct Snappy {
    library: snap::raw::Encoder,
    /// A value is compared with the last one that began with the same bytes, this many of them.
    /// `None` leaves it to the library.
    anchor: Option<usize>,
    pages_to_trial: usize,
    /// The most that a page may take, in 256ths of its body. A larger one is unlike that of the trial.
    ratio: usize,
    scratch: Buffer,
}

impl Snappy {
    pub fn new() -> Self {
        let (library, scratch) = (snap::raw::Encoder::new(), Buffer::default());
        Self { library, anchor: None, pages_to_trial: 0, ratio: 0, scratch }
    }

    pub fn compress(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.library.compress_vec(bytes)?)
    }

    pub fn compress_values(&mut self, body: Body) -> io::Result<Vec<u8>> {
        if body.bytes.len() < MIN_BYTES {
            return self.compress(body.bytes);
        }
        let Some(left) = self.pages_to_trial.checked_sub(1) else { return self.trial(body) };
        self.pages_to_trial = left;
        match self.anchor.and_then(|anchor| by_heads(body, anchor, &mut self.scratch)) {
            Some(size) if size * 256 <= body.bytes.len() * self.ratio => {
                Ok(self.scratch.bytes().to_vec())
            }
            _ => self.compress(body.bytes),
        }
    }

    fn trial(&mut self, body: Body) -> io::Result<Vec<u8>> {
        let packed = self.compress(body.bytes)?;
        let size = |anchor| Some((by_heads(body, anchor, &mut self.scratch)?, anchor));
        let best = (4..=HEAD).map_while(size).min();
        let best = best.filter(|&(size, _)| size <= packed.len() + packed.len() / 8);
        self.anchor = best.map(|(_, anchor)| anchor);
        self.ratio = best.map_or(0, |(size, _)| size * (256 + 16) / body.bytes.len());
        self.pages_to_trial = PAGES_PER_TRIAL;
        Ok(packed)
    }
}

/// Writes each value as a copy of an earlier one's start, and a literal. Returns the size, unless a
/// value is too long for that.
fn by_heads(body: Body, anchor: usize, out: &mut Buffer) -> Option<usize> {
    let Body { bytes, values_start, width } = body;
    out.clear();
    let mut start = Vec::new();
    write_varint(bytes.len(), &mut start);
    write_literal(&bytes[..values_start], &mut start);
    out.extend(&start);
    let anchor_mask = u128::MAX >> (8 * (HEAD - anchor));
    let mut at = values_start;
    // No value is shorter than four bytes, and each gains one at most.
    out.fill(bytes.len() + bytes.len() / 4 + 2 * WINDOW, |pen| {
        let (mut slots, mut previous) = ([0u32; SLOTS], 0);
        while let Some(window) = bytes[at..].first_chunk::<WINDOW>() {
            let head = head_at(window, 0);
            let len = width.unwrap_or(4 + head as u32 as usize);
            if len > SHORT_LITERAL {
                return;
            }
            let slot = &mut slots[hash(head & anchor_mask)];
            let known = std::mem::replace(slot, at as u32) as usize;
            let is_near = (known > 0) & (at - known <= usize::from(u16::MAX));
            let earlier = select_unpredictable(is_near, known, previous);
            let same = (head ^ head_at(bytes, earlier)).trailing_zeros() as usize / 8;
            let (same, distance) = (same.min(len), at - earlier);
            let copied =
                select_unpredictable((same >= 4) & (distance <= usize::from(u16::MAX)), same, 0);
            let (copy, copy_len) = copy_tag(copied, distance);
            let tags =
                u64::from(copy) | ((len - copied).wrapping_sub(1) as u64) << (8 * copy_len + 2);
            pen.word(tags, copy_len + usize::from(copied < len));
            pen.cell(window, copied, len - copied);
            (previous, at) = (at, at + len);
        }
    });
    if bytes.len() - at >= WINDOW {
        return None;
    }
    start.clear();
    write_literal(&bytes[at..], &mut start);
    out.extend(&start);
    Some(out.bytes().len())
}

/// What is in view of a value: enough to copy the longest in strides.
const WINDOW: usize = 128;

#[inline(always)]
fn head_at(bytes: &[u8], at: usize) -> u128 {
    bytes[at..].first_chunk().map_or(0, |head| u128::from_le_bytes(*head))
}

#[inline(always)]
fn hash(bytes: u128) -> usize {
    let low = (bytes as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let both = (low.rotate_left(32) ^ (bytes >> 64) as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
    (both >> (64 - SLOTS.ilog2())) as usize
}

/// The bytes of a copy, and how many they are. None if `len` is 0.
#[inline(always)]
fn copy_tag(len: usize, distance: usize) -> (u32, usize) {
    let near = (distance & 0xff) << 8 | (distance >> 8) << 5 | len.wrapping_sub(4) << 2 | 1;
    let far = distance << 8 | len.wrapping_sub(1) << 2 | 2;
    let tag =
        select_unpredictable((len < 12) & (distance < 2048), (near as u32, 2), (far as u32, 3));
    select_unpredictable(len > 0, tag, (0, 0))
}

fn write_literal(bytes: &[u8], out: &mut Vec<u8>) {
    if let Some(last) = bytes.len().checked_sub(1) {
        out.push(63 << 2);
        out.extend_from_slice(&(last as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_reads_back_any_page() {
        let (mut rng, mut out, mut compared) = (fastrand::Rng::with_seed(1), Buffer::default(), 0);
        for round in 0..400 {
            let width = [None, None, Some(4), Some(8), Some(16)][rng.usize(..5)];
            let (values_start, longest) = (rng.usize(4..90), rng.usize(1..64));
            let mut bytes = vec![rng.u8(..2); values_start];
            for _ in 0..if round % 40 == 0 { 20_000 } else { rng.usize(..200) } {
                let len = width.unwrap_or_else(|| rng.usize(..longest));
                bytes.extend((len as u32).to_le_bytes().iter().filter(|_| width.is_none()));
                let shared = rng.usize(..20);
                bytes.extend((0..len).map(|at| if at < shared { 0 } else { rng.u8(..4) }));
            }
            let body = Body { bytes: &bytes, values_start, width };
            if by_heads(body, rng.usize(4..=HEAD), &mut out).is_some() {
                assert!(snap::raw::Decoder::new().decompress_vec(out.bytes()).unwrap() == bytes);
                compared += 1;
            }
        }
        assert!(compared > 300);
    }

    #[test]
    fn only_values_that_start_alike_are_compressed_by_their_starts() {
        let takes_it = |value: fn(usize) -> String| {
            let mut bytes = vec![0; 4];
            for value in (0..5000).map(value) {
                bytes.extend((value.len() as u32).to_le_bytes().iter().chain(value.as_bytes()));
            }
            let mut snappy = Snappy::new();
            snappy.compress_values(Body { bytes: &bytes, values_start: 4, width: None }).unwrap();
            snappy.anchor.is_some()
        };
        assert!(takes_it(|number| format!("id-{number:08}")));
        assert!(!takes_it(|number| format!("{number:08}@mail.example.com")));
    }
}
