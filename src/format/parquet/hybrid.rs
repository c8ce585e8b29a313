//! Parquet's mix of repeated and bit-packed runs, which holds levels and dictionary indexes.

use bytes::{Buf, Bytes};

#[derive(Default)]
pub(super) struct Hybrid {
    /// From the start of the current run if that is packed, or else of the next.
    bytes: Bytes,
    width: usize,
    /// The value of a repeated run.
    repeated: Option<u32>,
    length: usize,
    done: usize,
}

impl Hybrid {
    /// `None` if values cannot have so many bits.
    pub fn new(bytes: Bytes, width: u8) -> Option<Self> {
        (width <= 32).then(|| Self { bytes, width: width.into(), ..Self::default() })
    }

    /// Replaces `out` with the next `count` values. `None` if there are fewer.
    pub fn read(&mut self, count: usize, out: &mut Vec<u32>) -> Option<()> {
        out.clear();
        while out.len() < count {
            if self.done == self.length {
                self.next_run()?;
            }
            let taken = self.done..self.length.min(self.done + count - out.len());
            self.done = taken.end;
            let (bytes, width) = (&self.bytes[..], self.width);
            match self.repeated {
                Some(value) => out.resize(out.len() + taken.len(), value),
                None if taken.end * width > bytes.len() * 8 => return None,
                None => out.extend(taken.map(|index| bits_at(bytes, index * width, width))),
            }
        }
        Some(())
    }

    fn next_run(&mut self) -> Option<()> {
        if self.repeated.is_none() {
            self.bytes.advance(self.length * self.width / 8);
        }
        let mut header = 0;
        for shift in (0..35).step_by(7) {
            let byte = self.bytes.try_get_u8().ok()?;
            header |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        (self.repeated, self.length, self.done) = match header & 1 {
            0 => (
                Some(self.bytes.try_get_uint_le(self.width.div_ceil(8)).ok()? as u32),
                header >> 1,
                0,
            ),
            _ => (None, (header >> 1) * 8, 0),
        };
        Some(())
    }
}

#[inline]
fn bits_at(bytes: &[u8], bit: usize, width: usize) -> u32 {
    let rest = &bytes[bit / 8..];
    let word = match rest.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (word >> (bit % 8) & ((1 << width) - 1)) as u32
}
