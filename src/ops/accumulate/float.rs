//! Sums and variances of floats. The result is the same in whatever order the rows arrive.

use ethnum::I256;
use serde::{Deserialize, Serialize};

use super::states::{Aggregate, Overflow, each_value, results};
use crate::data::{Column, Failures, Positions};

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
        let (exponent, fraction) =
            (value.to_bits() >> 52 & 0x7ff, value.to_bits() & ((1 << 52) - 1));
        let lowest_bit = exponent.saturating_sub(1);
        let bits = i128::from(fraction | u64::from(exponent > 0) << 52) << (lowest_bit % 64);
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
    fn exact(&self) -> (I256, i32) {
        let sum = self.bins.iter().fold(I256::ZERO, |sum, &bin| (sum << 64u32) + bin);
        (sum, 64 * (i32::from(self.top) - 2) - 1074)
    }

    /// Returns [`Self::exact`] with only the highest `bits` bits of the integer.
    fn cut_to(&self, bits: u32) -> (I256, i32) {
        let (sum, power) = self.exact();
        let dropped = (256 - sum.abs().leading_zeros()).saturating_sub(bits);
        ((sum.abs() >> dropped) * sum.signum(), power + dropped as i32)
    }
}

/// Gives two floats whose sum is exactly the product.
#[inline]
pub(super) fn exact_product(x: f64, y: f64) -> [f64; 2] {
    let product = x * y;
    [product, x.mul_add(y, -product)]
}

fn to_float((whole, power): (I256, i32)) -> f64 {
    // The power is applied in two steps, since the whole of it may be out of a float's range.
    whole.as_f64() * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
}

pub fn finite(value: f64) -> Result<Option<f64>, Overflow> {
    if value.is_finite() { Ok(Some(value)) } else { Err(Overflow) }
}

#[derive(Clone)]
pub struct FloatSum {
    pub averages: bool,
}

impl Aggregate for FloatSum {
    type State = (BinnedSum, u64);

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Self::State, usize) {
        each_value(&args[0], |(sum, count): &mut Self::State, value| {
            sum.add(value);
            *count += 1;
        })
    }

    fn merge(&self, (sum, count): &mut Self::State, other: &Self::State) {
        sum.merge(&other.0);
        *count += other.1;
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Self::State>,
        failures: &mut Failures,
    ) -> Column {
        let result = |(sum, count): &Self::State| match count {
            0 => Ok(None),
            _ if sum.special != 0.0 => Ok(Some(sum.special)),
            _ => finite(to_float(sum.exact()) / if self.averages { *count as f64 } else { 1.0 }),
        };
        results(states.map(result), failures)
    }
}

/// Computes the variance or, with `is_root`, the standard deviation.
#[derive(Clone)]
pub struct Variance {
    pub of_sample: bool,
    pub is_root: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Moments {
    pub(super) count: u64,
    pub(super) sum: BinnedSum,
    pub(super) squares: BinnedSum,
}

/// Returns `n·Σxy − Σx·Σy`. Nearly all of it may cancel, so it is worked out in whole numbers.
pub fn scaled_comoment(count: u64, sums: [&BinnedSum; 2], products: &BinnedSum) -> f64 {
    let ([(x, x_power), (y, y_power)], (products, products_power)) =
        (sums.map(|sum| sum.cut_to(126)), products.cut_to(188));
    let terms = [(products * i128::from(count), products_power), (x * y, x_power + y_power)];
    let power = products_power.max(x_power + y_power);
    let [plus, minus] = terms.map(|(term, own)| term >> (power - own).min(255) as u32);
    to_float((plus - minus, power))
}

impl Aggregate for Variance {
    type State = Moments;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Moments, usize) {
        each_value(&args[0], |moments: &mut Moments, value: f64| {
            moments.count += 1;
            moments.sum.add(value);
            moments.squares.add_product(value, value);
        })
    }

    fn merge(&self, moments: &mut Moments, other: &Moments) {
        moments.count += other.count;
        moments.sum.merge(&other.sum);
        moments.squares.merge(&other.squares);
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Moments>,
        failures: &mut Failures,
    ) -> Column {
        let result = |moments: &Moments| {
            let freedom = moments.count.saturating_sub(self.of_sample.into());
            if freedom == 0 {
                return Ok(None);
            }
            let deviations = scaled_comoment(moments.count, [&moments.sum; 2], &moments.squares);
            let variance = deviations.max(0.0) / (moments.count as f64 * freedom as f64)
                + moments.squares.special;
            finite(if self.is_root { variance.sqrt() } else { variance })
        };
        results(states.map(result), failures)
    }
}
