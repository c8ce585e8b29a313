//! Sums and variances of floats. The result is the same in whatever order the rows arrive.

use serde::{Deserialize, Serialize};

use super::binned::{BinnedSum, Sums, add_all, exact_product, to_float};
use super::states::{Aggregate, Overflow, each_value, results};
use crate::data::{Column, Failures, Positions, Scalar};

pub fn finite(value: f64) -> Result<Option<f64>, Overflow> {
    if value.is_finite() { Ok(Some(value)) } else { Err(Overflow) }
}

#[derive(Clone)]
pub struct FloatSum {
    pub averages: bool,
}

impl Sums<1> for (BinnedSum, u64) {
    #[inline(always)]
    fn terms(value: f64) -> [[f64; 2]; 1] {
        [[value, 0.0]]
    }

    #[inline(always)]
    fn parts(&mut self) -> (&mut u64, [&mut BinnedSum; 1]) {
        (&mut self.1, [&mut self.0])
    }
}

impl Aggregate for FloatSum {
    type State = (BinnedSum, u64);

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Self::State, usize) {
        each_value(&args[0], Sums::add)
    }

    fn add_at_once(&self, states: &mut [Self::State], groups: &[u32], args: &[Column]) -> bool {
        f64::values(&args[0]).map(|values| add_all(states, groups, values)).is_some()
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
            _ if sum.special() != 0.0 => Ok(Some(sum.special())),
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

impl Sums<2> for Moments {
    #[inline(always)]
    fn terms(value: f64) -> [[f64; 2]; 2] {
        [[value, 0.0], exact_product(value, value)]
    }

    #[inline(always)]
    fn parts(&mut self) -> (&mut u64, [&mut BinnedSum; 2]) {
        (&mut self.count, [&mut self.sum, &mut self.squares])
    }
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
        each_value(&args[0], Sums::add)
    }

    fn add_at_once(&self, states: &mut [Moments], groups: &[u32], args: &[Column]) -> bool {
        f64::values(&args[0]).map(|values| add_all(states, groups, values)).is_some()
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
                + moments.squares.special();
            finite(if self.is_root { variance.sqrt() } else { variance })
        };
        results(states.map(result), failures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::codec;

    #[test]
    fn adding_a_column_fills_the_same_bins_as_adding_each_value() {
        for seed in 0..400 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (least, spread, rows) = (rng.u64(..2048), 1 << rng.u8(..11), rng.usize(..300));
            let value = |_| {
                let exponent = (least + rng.u64(..spread)) % 2048;
                let bits = u64::from(rng.bool()) << 63 | exponent << 52 | rng.u64(..1 << 52);
                (rng.u8(..20) > 0).then(|| f64::from_bits(bits & u64::MAX << rng.u8(..64)))
            };
            let values: Vec<_> = (0..rows).map(value).collect();
            let groups: Vec<_> = (0..rows).map(|_| rng.u32(..3)).collect();
            let [mut found, mut expected] = <[[Moments; 3]; 2]>::default();
            add_all(&mut found, &groups, &values);
            for (&group, value) in groups.iter().zip(values) {
                value.into_iter().for_each(|value| expected[group as usize].add(value));
            }
            // A sum's last word has its infinities and NaNs, and NaNs differ in their bits.
            let bins = |sum: &BinnedSum| {
                let bytes = codec::encode(sum);
                (bytes[..bytes.len() - 8].to_vec(), sum.special().to_string())
            };
            let all = |it: &Moments| (it.count, bins(&it.sum), bins(&it.squares));
            assert_eq!(found.each_ref().map(all), expected.each_ref().map(all), "seed {seed}");
        }
    }
}
