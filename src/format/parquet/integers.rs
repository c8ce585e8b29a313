//! Decodes the packed integers that a page of text holds: its definition levels, its indexes into a
//! dictionary, or the lengths of its cells. Each function gives `None` for bytes that are damaged.

/// Integers in the format's hybrid of repeated and bit-packed runs, which are decoded on demand.
pub(super) struct Runs {
    bytes: Vec<u8>,
    width: usize,
    /// The next run starts at this offset.
    next: usize,
    /// The present run has this many values to go.
    left: usize,
    run: Run,
}

enum Run {
    Repeated(u32),
    Packed { next_bit: usize },
}

impl Runs {
    /// Each value takes `width` bits.
    pub fn new(bytes: Vec<u8>, width: u8) -> Option<Self> {
        let (width, run) = (usize::from(width), Run::Repeated(0));
        (width <= 32).then_some(Self { bytes, width, next: 0, left: 0, run })
    }

    /// Takes bytes that are one run of single bits, without a header.
    pub fn of_bits(bytes: Vec<u8>) -> Self {
        let (next, run) = (bytes.len(), Run::Packed { next_bit: 0 });
        Self { bytes, width: 1, next, left: 8 * next, run }
    }

    /// Appends the next `count` values.
    pub fn read(&mut self, mut count: usize, out: &mut Vec<u32>) -> Option<()> {
        while count > 0 {
            if self.left == 0 {
                self.start_run()?;
            }
            let (taken, width) = (count.min(self.left), self.width);
            match &mut self.run {
                Run::Repeated(value) => out.resize(out.len() + taken, *value),
                Run::Packed { next_bit } => {
                    out.extend(unpack(&self.bytes, *next_bit, width, taken)?);
                    *next_bit += taken * width;
                }
            }
            (count, self.left) = (count - taken, self.left - taken);
        }
        Some(())
    }

    fn start_run(&mut self) -> Option<()> {
        let header = u32::try_from(varint(&self.bytes, &mut self.next)?).ok()? as usize;
        let (start, count) = (self.next, header >> 1);
        if header & 1 == 1 {
            (self.left, self.run) = (count.checked_mul(8)?, Run::Packed { next_bit: 8 * start });
            self.next = start.checked_add(count.checked_mul(self.width)?)?;
        } else {
            let bytes = self.width.div_ceil(8);
            let value = unpack(&self.bytes, 8 * start, 8 * bytes, 1)?.next()?;
            (self.left, self.run, self.next) = (count, Run::Repeated(value), start + bytes);
        }
        Some(())
    }
}

/// Gives `count` values of at most 32 bits each.
#[inline]
fn unpack(
    bytes: &[u8],
    first_bit: usize,
    width: usize,
    count: usize,
) -> Option<impl Iterator<Item = u32>> {
    let (end, mask) = (first_bit.checked_add(count.checked_mul(width)?)?, (1u64 << width) - 1);
    let value = move |index: usize| {
        let bit = first_bit + index * width;
        let word = match &bytes[bit / 8..] {
            rest if let Some(&word) = rest.first_chunk() => u64::from_le_bytes(word),
            rest => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        (word >> (bit % 8) & mask) as u32
    };
    (end.div_ceil(8) <= bytes.len()).then(|| (0..count).map(value))
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<u64> {
    let rest = bytes.get(*at..)?;
    let last = rest.iter().take(10).position(|&byte| byte < 0x80)?;
    *at += last + 1;
    Some(rest[..=last].iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
}

/// The result wraps around as the writer's sums did.
fn signed_varint(bytes: &[u8], at: &mut usize) -> Option<u32> {
    varint(bytes, at).map(|zigzag| (zigzag >> 1 ^ (zigzag & 1).wrapping_neg()) as u32)
}

/// Decodes at most `most` values of `DELTA_BINARY_PACKED`, and moves `at` past them.
pub(super) fn deltas(bytes: &[u8], at: &mut usize, most: usize) -> Option<Vec<u32>> {
    let mut size = || usize::try_from(varint(bytes, at)?).ok();
    let (per_block, miniblocks, count) = (size()?, size()?, size()?);
    let per_miniblock = per_block.checked_div(miniblocks).filter(|&it| it > 0 && count <= most)?;
    let mut last = signed_varint(bytes, at)?;
    let mut values = Vec::from_iter((count > 0).then_some(last));
    while values.len() < count {
        let least = signed_varint(bytes, at)?;
        let widths = bytes.get(*at..)?.get(..miniblocks)?;
        *at += miniblocks;
        for &width in widths.iter().take((count - values.len()).div_ceil(per_miniblock)) {
            let (width, taken) = (usize::from(width), per_miniblock.min(count - values.len()));
            let rest = bytes.get(*at..).filter(|_| width <= 32)?;
            values.extend(unpack(rest, 0, width, taken)?.map(|delta| {
                last = last.wrapping_add(least).wrapping_add(delta);
                last
            }));
            *at = at.checked_add(per_miniblock.checked_mul(width)? / 8)?;
        }
    }
    Some(values)
}
