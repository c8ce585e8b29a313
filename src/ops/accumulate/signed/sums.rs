//! Counts and sums that subtract.
//!
//! An ordinary sum remembers the largest scale, or the highest bits, of any value that it has seen.
//! Here the values are summed apart by that class, so a class leaves with its last value.

use ethnum::I256;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::data::{Column, Decimal, Failures, Positions, Scalar};
use crate::ops::accumulate::binned::{BinnedSum, exact_product};
use crate::ops::accumulate::float::{FloatSum, Moments, Variance};
use crate::ops::accumulate::states::{Aggregate, each_value};
use crate::ops::accumulate::sum::{Count, ExactSum, Total};

/// Each class that has values is listed with their number and their sum.
#[derive(Default, Serialize, Deserialize)]
pub struct ByClass<S>(SmallVec<[(u8, i64, S); 1]>);

impl<S: Default + PartialEq> ByClass<S> {
    #[inline]
    fn change(&mut self, class: u8, count: i64, add: impl FnOnce(&mut S)) {
        let place = self.0.iter().position(|own| own.0 == class).unwrap_or_else(|| {
            self.0.push((class, 0, S::default()));
            self.0.len() - 1
        });
        let (_, own, sum) = &mut self.0[place];
        *own += count;
        add(sum);
        if *own == 0 && *sum == S::default() {
            self.0.swap_remove(place);
        }
    }

    fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() * size_of::<(u8, i64, S)>() } else { 0 }
    }
}

/// Here and in the other signed aggregates, the number is what a row counts as: 1, or -1 for a retraction.
#[derive(Clone)]
pub struct SignedCount(pub i64);

impl Aggregate for SignedCount {
    type State = i64;

    fn adder(&self, args: &[Column], positions: &[Positions]) -> impl FnMut(&mut i64, usize) {
        let mut add = Count.adder(args, positions);
        move |count, row| {
            let mut own = 0;
            add(&mut own, row);
            *count += self.0 * own;
        }
    }

    fn merge(&self, count: &mut i64, other: &i64) {
        Count.merge(count, other);
    }

    fn finish<'a>(&self, counts: impl Iterator<Item = &'a i64>, failures: &mut Failures) -> Column {
        Count.finish(counts, failures)
    }

    fn negated(&self) -> Self {
        Self(-self.0)
    }
}

/// Gives the greatest of a group's small positive numbers, or 0. Zeros are not counted.
#[derive(Clone)]
pub struct SignedGreatest(pub i64);

impl Aggregate for SignedGreatest {
    type State = ByClass<()>;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Self::State, usize) {
        each_value(&args[0], |state: &mut Self::State, value: i64| {
            if value > 0 {
                state.change(value as u8, self.0, |()| ());
            }
        })
    }

    fn merge(&self, state: &mut Self::State, other: &Self::State) {
        other.0.iter().for_each(|&(class, count, ())| state.change(class, count, |()| ()));
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Self::State>,
        _: &mut Failures,
    ) -> Column {
        states
            .map(|state| Some(state.0.iter().map(|own| i64::from(own.0)).max().unwrap_or(0)))
            .collect()
    }

    fn heap_bytes(state: &Self::State) -> usize {
        state.heap_bytes()
    }

    fn negated(&self) -> Self {
        Self(-self.0)
    }
}

#[derive(Clone)]
pub struct SignedSum<T>(pub ExactSum<T>, pub i64);

/// The class is the scale, and the sum is the two words of a 256-bit mantissa.
type ByScale = ByClass<(i128, i128)>;

#[inline]
fn add_mantissa(state: &mut ByScale, scale: u8, count: i64, mantissa: I256) {
    state.change(scale, count, |sum| {
        *sum = I256::from_words(sum.0, sum.1).wrapping_add(mantissa).into_words()
    });
}

impl<T: Scalar + Into<Decimal>> Aggregate for SignedSum<T> {
    type State = ByScale;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut ByScale, usize) {
        each_value(&args[0], |state, value: T| {
            let value: Decimal = value.into();
            add_mantissa(
                state,
                value.scale(),
                self.1,
                I256::new(value.mantissa() * i128::from(self.1)),
            );
        })
    }

    fn add_at_once(&self, states: &mut [ByScale], groups: &[u32], args: &[Column]) -> bool {
        let Some(values) = args[0].uniform() else { return false };
        let is_dense = states.len() * 4 <= groups.len() && values.has_small_sums();
        // A second class would change a state's heap bytes.
        if !is_dense || states.iter().flat_map(|state| &state.0).any(|own| own.0 != values.scale())
        {
            return false;
        }
        let mut sums = vec![(0, 0); states.len()];
        for (&group, mantissa) in groups.iter().zip(values.mantissas()) {
            let (sum, count) = &mut sums[group as usize];
            (*sum, *count) = (*sum + mantissa, *count + 1);
        }
        for (state, (sum, count)) in states.iter_mut().zip(sums).filter(|(_, sum)| sum.1 > 0) {
            add_mantissa(state, values.scale(), self.1 * count, I256::from(self.1 * sum));
        }
        true
    }

    fn merge(&self, state: &mut ByScale, other: &ByScale) {
        for &(scale, count, (high, low)) in &other.0 {
            add_mantissa(state, scale, count, I256::from_words(high, low));
        }
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a ByScale>,
        failures: &mut Failures,
    ) -> Column {
        let total = |state: &ByScale| {
            Total::of_parts(
                state.0.iter().map(|&(scale, count, words)| (scale, count as u64, words)),
            )
        };
        self.0.finish(Vec::from_iter(states.map(total)).iter(), failures)
    }

    fn heap_bytes(state: &ByScale) -> usize {
        state.heap_bytes()
    }

    fn negated(&self) -> Self {
        Self(self.0.clone(), -self.1)
    }
}

/// The class is a value's highest bin, and the sum has the two bins that such a value touches.
type ByBin = ByClass<[i128; 2]>;

/// These values fit no bin, so each is a class of its own, counted down from the last.
const SPECIALS: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

impl ByBin {
    #[inline]
    fn add(&mut self, value: f64, sign: i64) {
        let (class, bins) = match value.is_finite() {
            true => BinnedSum::split(value),
            false => {
                (u8::MAX - SPECIALS.iter().position(|it| *it == value).unwrap_or(0) as u8, [0; 2])
            }
        };
        self.add_bins(class, sign, bins.map(|bin| bin * i128::from(sign)));
    }

    fn add_bins(&mut self, class: u8, count: i64, bins: [i128; 2]) {
        self.change(class, count, |sum| *sum = [sum[0] + bins[0], sum[1] + bins[1]]);
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&(class, count, bins)| self.add_bins(class, count, bins));
    }

    fn total(&self) -> (BinnedSum, u64) {
        let mut sum = BinnedSum::default();
        for (class, _, bins) in &self.0 {
            match SPECIALS.get(usize::from(u8::MAX - class)) {
                Some(&special) => sum.add(special),
                None => sum.add_bins(*class, bins),
            }
        }
        (sum, self.0.iter().map(|own| own.1 as u64).sum())
    }
}

#[derive(Clone)]
pub struct SignedFloatSum(pub FloatSum, pub i64);

impl Aggregate for SignedFloatSum {
    type State = ByBin;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut ByBin, usize) {
        each_value(&args[0], |sum: &mut ByBin, value| sum.add(value, self.1))
    }

    fn merge(&self, sum: &mut ByBin, other: &ByBin) {
        sum.merge(other);
    }

    fn finish<'a>(&self, sums: impl Iterator<Item = &'a ByBin>, failures: &mut Failures) -> Column {
        self.0.finish(Vec::from_iter(sums.map(ByBin::total)).iter(), failures)
    }

    fn heap_bytes(sum: &ByBin) -> usize {
        sum.heap_bytes()
    }

    fn negated(&self) -> Self {
        Self(self.0.clone(), -self.1)
    }
}

#[derive(Clone)]
pub struct SignedVariance(pub Variance, pub i64);

impl Aggregate for SignedVariance {
    /// The state has the sum of the values, and that of their squares.
    type State = [ByBin; 2];

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Self::State, usize) {
        each_value(&args[0], |[sum, squares]: &mut Self::State, value| {
            sum.add(value, self.1);
            exact_product(value, value).into_iter().for_each(|part| squares.add(part, self.1));
        })
    }

    fn merge(&self, state: &mut Self::State, other: &Self::State) {
        state.iter_mut().zip(other).for_each(|(own, other)| own.merge(other));
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Self::State>,
        failures: &mut Failures,
    ) -> Column {
        let moments = |[values, squares]: &Self::State| {
            let (sum, count) = values.total();
            Moments { count, sum, squares: squares.total().0 }
        };
        self.0.finish(Vec::from_iter(states.map(moments)).iter(), failures)
    }

    fn heap_bytes(state: &Self::State) -> usize {
        state.iter().map(ByBin::heap_bytes).sum()
    }

    fn negated(&self) -> Self {
        Self(self.0.clone(), -self.1)
    }
}
