//! Compares bytes 64 at a time, with the best instructions that this processor has. A [`Kernel`] is
//! compiled once for each instruction set, and [`run`] picks one at run time. Every instruction set
//! gives the same results as the portable code.

/// A loop to be compiled once for each instruction set. Mark `run` `#[inline(always)]`.
pub trait Kernel {
    type Output;
    fn run<L: Lanes>(self, lanes: L) -> Self::Output;
}

/// A value of such a type proves that the processor has its instructions.
pub trait Lanes: Copy {
    /// Bit `i` says whether `block[i] == byte`.
    fn equal(self, block: &[u8; 64], byte: u8) -> u64;

    /// Bit `i` says whether an odd number of the bits up to `i` are set.
    #[inline(always)]
    fn prefix_parity(self, bits: u64) -> u64 {
        parity_by_shifts(bits)
    }

    /// Bit `i` says whether `block[i]` is below the space.
    fn controls(self, block: &[u8; 64]) -> u64;

    /// Writes `base` plus the index of each set bit to the front of `out`, and may spoil the rest.
    #[inline(always)]
    fn positions(self, mut bits: u64, base: u32, out: &mut [u32; 64]) {
        // Whole groups make the loop's exit predictable.
        for group in out.as_chunks_mut::<4>().0 {
            for position in group {
                *position = base + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }
}

/// Computes [`Lanes::prefix_parity`] in a form that a loop can apply to several words at once.
#[inline(always)]
pub fn parity_by_shifts(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

pub fn run<K: Kernel>(kernel: K) -> K::Output {
    #[cfg(target_arch = "x86_64")]
    if let Some(lanes) = x86::Avx512::detect() {
        return lanes.run(kernel);
    } else if let Some(lanes) = x86::Avx2::detect() {
        return lanes.run(kernel);
    }
    kernel.run(Portable)
}

/// Gives the block of `text` that starts at `base`. A short block is padded with zeros in `spare`.
#[inline(always)]
pub fn block_at<'a>(text: &'a [u8], base: usize, spare: &'a mut Option<[u8; 64]>) -> &'a [u8; 64] {
    let rest = &text[base..];
    match rest.first_chunk() {
        Some(block) => block,
        None => {
            let spare = spare.insert([0; 64]);
            spare[..rest.len()].copy_from_slice(rest);
            spare
        }
    }
}

/// Gives the blocks that cover `len` bytes at `start`, each with a mask of the bytes in that range.
/// The text must end with a block's worth of padding.
#[inline(always)]
pub fn blocks(padded: &[u8], start: usize, len: usize) -> impl Iterator<Item = (&[u8; 64], u64)> {
    (0..len.div_ceil(64)).map(move |index| {
        let block = padded[start + index * 64..].first_chunk().expect("the text is padded");
        (block, u64::MAX >> (index * 64 + 64).saturating_sub(len))
    })
}

#[derive(Clone, Copy)]
struct Portable;

impl Lanes for Portable {
    #[inline(always)]
    fn controls(self, block: &[u8; 64]) -> u64 {
        self.equal(&block.map(|byte| byte & 0xe0), 0)
    }

    #[inline(always)]
    fn equal(self, block: &[u8; 64], byte: u8) -> u64 {
        /// Multiplying by this gathers the low bits of eight bytes in the top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let matches = block.map(|candidate| u8::from(candidate == byte));
        let words = matches.as_chunks::<8>().0.iter().rev();
        words.fold(0, |bits, &word| bits << 8 | u64::from_le_bytes(word).wrapping_mul(GATHER) >> 56)
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Kernel, Lanes};

    macro_rules! instruction_set {
        ($name:ident: $($feature:tt),+) => {
            #[derive(Clone, Copy)]
            pub struct $name(());

            impl $name {
                pub fn detect() -> Option<Self> {
                    ($(is_x86_feature_detected!($feature))&&+).then_some(Self(()))
                }

                pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
                    $(#[target_feature(enable = $feature)])+
                    fn with_features<K: Kernel>(lanes: $name, kernel: K) -> K::Output {
                        kernel.run(lanes)
                    }
                    // SAFETY: only `detect` makes a `self`, and it found these features.
                    unsafe { with_features(self, kernel) }
                }
            }
        };
    }

    instruction_set!(Avx2: "avx2", "fma", "bmi1", "bmi2", "lzcnt", "popcnt", "pclmulqdq");
    instruction_set!(Avx512: "avx512f", "avx512bw", "avx512dq", "avx512vbmi2", "bmi1", "bmi2", "lzcnt", "popcnt", "pclmulqdq");

    /// A carry-less multiplication by all ones gives the prefix parity.
    #[inline]
    #[target_feature(enable = "pclmulqdq")]
    fn carryless_parity(bits: u64) -> u64 {
        let product = _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1));
        _mm_cvtsi128_si64(product) as u64
    }

    impl Avx2 {
        /// Bit `i` says whether `block[i] & mask == byte`.
        #[inline(always)]
        fn masked_equal(self, block: &[u8; 64], mask: u8, byte: u8) -> u64 {
            let mut bits = 0;
            for half in block.as_chunks::<32>().0.iter().rev() {
                // SAFETY: `self` proves AVX2, and the load covers exactly `half`.
                let found = unsafe {
                    let half = _mm256_loadu_si256(half.as_ptr().cast());
                    let half = _mm256_and_si256(half, _mm256_set1_epi8(mask as i8));
                    _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8)))
                };
                bits = bits << 32 | u64::from(found as u32);
            }
            bits
        }
    }

    impl Lanes for Avx2 {
        #[inline(always)]
        fn prefix_parity(self, bits: u64) -> u64 {
            // SAFETY: `self` proves that the processor has the instruction.
            unsafe { carryless_parity(bits) }
        }

        #[inline(always)]
        fn controls(self, block: &[u8; 64]) -> u64 {
            self.masked_equal(block, 0xe0, 0)
        }

        #[inline(always)]
        fn equal(self, block: &[u8; 64], byte: u8) -> u64 {
            self.masked_equal(block, 0xff, byte)
        }
    }

    impl Lanes for Avx512 {
        #[inline(always)]
        fn prefix_parity(self, bits: u64) -> u64 {
            // SAFETY: `self` proves that the processor has the instruction.
            unsafe { carryless_parity(bits) }
        }

        #[inline(always)]
        fn controls(self, block: &[u8; 64]) -> u64 {
            // SAFETY: `self` proves AVX-512, and the load covers exactly `block`.
            unsafe {
                let block = _mm512_loadu_si512(block.as_ptr().cast());
                _mm512_cmplt_epu8_mask(block, _mm512_set1_epi8(b' ' as i8))
            }
        }

        #[inline(always)]
        fn equal(self, block: &[u8; 64], byte: u8) -> u64 {
            // SAFETY: `self` proves AVX-512, and the load covers exactly `block`.
            unsafe {
                let block = _mm512_loadu_si512(block.as_ptr().cast());
                _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(byte as i8))
            }
        }

        #[inline(always)]
        fn positions(self, bits: u64, base: u32, out: &mut [u32; 64]) {
            let indexes: [u8; 64] = std::array::from_fn(|index| index as u8);
            // SAFETY: `self` proves AVX-512; the load covers `indexes`, and each store one `group`.
            unsafe {
                let indexes = _mm512_loadu_si512(indexes.as_ptr().cast());
                let mut packed = _mm512_maskz_compress_epi8(bits, indexes);
                for (done, group) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                    let widened = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(packed));
                    let positions = _mm512_add_epi32(widened, _mm512_set1_epi32(base as i32));
                    _mm512_storeu_si512(group.as_mut_ptr().cast(), positions);
                    if bits.count_ones() as usize <= (done + 1) * 16 {
                        break;
                    }
                    packed = _mm512_alignr_epi32::<4>(packed, packed);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Find<'a>(&'a [u8; 64], u8);

    impl Kernel for Find<'_> {
        type Output = Vec<u32>;

        fn run<L: Lanes>(self, lanes: L) -> Vec<u32> {
            let controls = (0..64).filter(|&at| self.0[at] < b' ').map(|at| 1 << at);
            assert_eq!(lanes.controls(self.0), controls.sum::<u64>());
            let bits = lanes.equal(self.0, self.1);
            assert_eq!(lanes.prefix_parity(bits), Portable.prefix_parity(bits));
            let mut positions = [0; 64];
            lanes.positions(bits, 100, &mut positions);
            positions[..bits.count_ones() as usize].to_vec()
        }
    }

    #[test]
    fn every_instruction_set_finds_the_same_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (byte, density) = (rng.u8(..), rng.u8(..=64));
            let block =
                std::array::from_fn(|_| if rng.u8(..64) < density { byte } else { rng.u8(..) });
            let expected: Vec<u32> =
                (100..164).filter(|&at| block[at as usize - 100] == byte).collect();
            assert_eq!(Find(&block, byte).run(Portable), expected);
            assert_eq!(run(Find(&block, byte)), expected);
            #[cfg(target_arch = "x86_64")]
            if let Some(lanes) = x86::Avx2::detect() {
                assert_eq!(lanes.run(Find(&block, byte)), expected);
            }
        }
    }
}
