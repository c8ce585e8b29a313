//! An exact sum of floats, which is the same in whatever order they are added.

use ethnum::I256;
use serde::{Deserialize, Serialize};

use crate::data::simd::{self, Kernel, Lanes};

/// Adds floats as integers. Their bits fall into fixed bins of 64 bits, and the three highest bins
/// in use are kept, without carries between them. The bits that are dropped, at least 128 below the
/// largest value, therefore do not depend on the order.
#[derive(Default, Serialize, Deserialize)]
pub struct BinnedSum {
    /// The highest bin comes first.
    bins: [i128; 3],
    top: u8,
    /// Infinities and NaNs are summed here, since they fit no bin.
    special: f64,
}

impl BinnedSum {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            return self.special += value;
        }
        let (top, bins) = Self::split(value);
        self.add_bins(top, &bins);
    }

    /// Gives a finite value's highest bin, and its bits in that bin and in the one below.
    #[inline]
    pub(super) fn split(value: f64) -> (u8, [i128; 2]) {
        let (lowest_bit, bits) = unpack(value);
        let bits = i128::from(bits) << (lowest_bit % 64);
        let sign = if value < 0.0 { -1 } else { 1 };
        let (bin, high, low) =
            ((lowest_bit / 64) as u8, sign * (bits >> 64), sign * i128::from(bits as u64));
        if high == 0 { (bin, [low, 0]) } else { (bin + 1, [high, low]) }
    }

    #[inline]
    pub(super) fn add_bins(&mut self, top: u8, bins: &[i128]) {
        while self.top < top {
            (self.bins, self.top) = ([0, self.bins[0], self.bins[1]], self.top + 1);
        }
        for (own, bin) in self.bins.iter_mut().skip(usize::from(self.top - top)).zip(bins) {
            *own += bin;
        }
    }

    /// Adds the rounded product, and then what the rounding lost.
    #[inline]
    pub fn add_product(&mut self, first: f64, second: f64) {
        exact_product(first, second).into_iter().for_each(|part| self.add(part));
    }

    /// Gives the sum of the infinities and NaNs.
    pub fn special(&self) -> f64 {
        self.special
    }

    pub fn total(&self) -> f64 {
        to_float(self.exact()) + self.special
    }

    pub fn merge(&mut self, other: &Self) {
        self.special += other.special;
        self.add_bins(other.top, &other.bins);
    }

    /// Returns `(n, p)` such that the sum is `n · 2^p`.
    pub fn exact(&self) -> (I256, i32) {
        let sum = self.bins.iter().fold(I256::ZERO, |sum, &bin| (sum << 64u32) + bin);
        (sum, 64 * (i32::from(self.top) - 2) - 1074)
    }

    /// Returns [`Self::exact`] with only the highest `bits` bits of the integer.
    pub fn cut_to(&self, bits: u32) -> (I256, i32) {
        let (sum, power) = self.exact();
        let dropped = (256 - sum.abs().leading_zeros()).saturating_sub(bits);
        ((sum.abs() >> dropped) * sum.signum(), power + dropped as i32)
    }
}

/// Gives two floats whose sum is exactly the product.
#[inline(always)]
pub(super) fn exact_product(x: f64, y: f64) -> [f64; 2] {
    let product = x * y;
    [product, x.mul_add(y, -product)]
}

pub fn to_float((whole, power): (I256, i32)) -> f64 {
    // The power is applied in two steps, since the whole of it may be out of a float's range.
    whole.as_f64() * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
}

/// A group's state that is `N` sums over a column of floats, and a count.
pub trait Sums<const N: usize> {
    /// Gives what a value adds to each sum. Of each pair, the second is no larger than the first.
    fn terms(value: f64) -> [[f64; 2]; N];

    fn parts(&mut self) -> (&mut u64, [&mut BinnedSum; N]);

    #[inline]
    fn add(&mut self, value: f64) {
        let (count, sums) = self.parts();
        *count += 1;
        for (sum, terms) in sums.into_iter().zip(Self::terms(value)) {
            terms.into_iter().filter(|&term| term != 0.0).for_each(|term| sum.add(term));
        }
    }
}

/// Adds each value to the state of its group, as [`Sums::add`] would.
pub fn add_all<const N: usize>(
    states: &mut [impl Sums<N>],
    groups: &[u32],
    values: &[Option<f64>],
) {
    simd::run(AddAll::<_, N>(states, groups, values));
}

/// Which bins a value falls in is hard to predict. So the values are first cut into the three bins
/// that their sums have, in a loop without branches that is compiled to vector instructions.
struct AddAll<'a, S, const N: usize>(&'a mut [S], &'a [u32], &'a [Option<f64>]);

impl<S: Sums<N>, const N: usize> Kernel for AddAll<'_, S, N> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) {
        const ROWS: usize = 64;
        let Self(states, groups, values) = self;
        let (mut floats, mut tops, mut fit) = ([0.0; ROWS], [[0; ROWS]; N], [0_u64; ROWS]);
        let (mut lows, mut highs) = ([[[0_u64; ROWS]; 3]; N], [[[0_u64; ROWS]; 3]; N]);
        let mut others = Vec::new();
        for (groups, values) in groups.chunks(ROWS).zip(values.chunks(ROWS)) {
            for (row, (&group, value)) in (0..ROWS).zip(groups.iter().zip(values)) {
                floats[row] = value.unwrap_or(f64::NAN);
                for (tops, sum) in tops.iter_mut().zip(states[group as usize].parts().1) {
                    tops[row] = u64::from(sum.top);
                }
            }
            for row in 0..ROWS {
                let (terms, mut fits) = (S::terms(floats[row]), true);
                for sum in 0..N {
                    let ([large, small], top) = (terms[sum], tops[sum][row]);
                    fits &= lies_within(large, top);
                    for bin in 0..3 {
                        let number = top.wrapping_sub(bin as u64);
                        let (large, small) = (in_bin(large, number), in_bin(small, number));
                        let (low, carry) = large.0.overflowing_add(small.0);
                        lows[sum][bin][row] = low;
                        highs[sum][bin][row] =
                            large.1.wrapping_add(small.1).wrapping_add(carry.into());
                    }
                }
                fit[row] = fits.into();
            }
            for (row, &group) in (0..ROWS).zip(groups) {
                if fit[row] == 0 {
                    others.extend(values[row].map(|value| (group, value)));
                    continue;
                }
                let (count, sums) = states[group as usize].parts();
                *count += 1;
                for sum in 0..N {
                    for bin in 0..3 {
                        let (high, low) = (highs[sum][bin][row], lows[sum][bin][row]);
                        sums[sum].bins[bin] += i128::from(high as i64) << 64 | i128::from(low);
                    }
                }
            }
            // These come last, since they may move a sum's bins.
            others.drain(..).for_each(|(group, value)| states[group as usize].add(value));
        }
    }
}

/// Gives the place of a value's lowest bit, and its 53 bits.
#[inline(always)]
fn unpack(value: f64) -> (u64, u64) {
    let (exponent, fraction) = (value.to_bits() >> 52 & 0x7ff, value.to_bits() & ((1 << 52) - 1));
    (exponent.saturating_sub(1), fraction | u64::from(exponent > 0) << 52)
}

/// Says whether a value is finite, and has no bit above the bin `top`.
#[inline(always)]
fn lies_within(value: f64, top: u64) -> bool {
    value.is_finite() & (unpack(value).0 + 52 < 64 * (top + 1))
}

/// Gives a value's bits in one bin with its sign, as the low and the high word of an `i128`.
#[inline(always)]
fn in_bin(value: f64, bin: u64) -> (u64, u64) {
    let ((lowest_bit, bits), sign) = (unpack(value), (value.to_bits() as i64 >> 63) as u64);
    let up = lowest_bit.wrapping_sub(bin.wrapping_mul(64));
    let down = up.wrapping_neg();
    let part = if up < 64 { bits << up } else { 0 } | if down < 64 { bits >> down } else { 0 };
    ((part ^ sign).wrapping_sub(sign), if part == 0 { 0 } else { sign })
}
