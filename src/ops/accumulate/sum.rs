//! Counts, and sums and averages of integers and decimals. A sum is exact: it widens as needed, and
//! only a final result can overflow.

use std::hint::select_unpredictable;
use std::marker::PhantomData;

use ethnum::I256;
use serde::{Deserialize, Serialize};

use super::states::{Aggregate, Overflow, each_value, results, update};
use crate::data::{Column, Decimal, Failures, Positions, Scalar, Type};

/// Counts the rows or, given an argument, the values that are not null.
#[derive(Clone)]
pub struct Count;

impl Aggregate for Count {
    type State = i64;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut i64, usize) {
        let counted = args.first();
        move |count, row| *count += i64::from(counted.is_none_or(|column| !column.is_null(row)))
    }

    fn merge(&self, count: &mut i64, other: &i64) {
        *count += other;
    }

    fn finish<'a>(&self, counts: impl Iterator<Item = &'a i64>, _: &mut Failures) -> Column {
        counts.map(|&count| Some(count)).collect()
    }
}

/// A sum and its count take 16 bytes, until either outgrows its word.
#[derive(Serialize, Deserialize)]
pub enum Total {
    Small { mantissa: i64, count: u32, scale: u8 },
    Wide(Box<WideSum>),
}

/// The mantissa wraps, so a sum that fits in the end is right whatever it passed through.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct WideSum {
    words: (i128, i128),
    count: u64,
    scale: u8,
}

impl WideSum {
    fn of(value: Decimal, count: u64) -> Self {
        Self { words: I256::new(value.mantissa()).into_words(), count, scale: value.scale() }
    }

    fn mantissa_at(self, scale: u8) -> I256 {
        let mantissa = I256::from_words(self.words.0, self.words.1);
        if scale == self.scale {
            return mantissa;
        }
        mantissa.wrapping_mul(Decimal::new(1, self.scale).wide_mantissa(scale))
    }
}

impl Default for Total {
    fn default() -> Self {
        Self::Small { mantissa: 0, count: 0, scale: 0 }
    }
}

impl Total {
    /// Adds up sums of different scales. Each has its scale, its count and its mantissa's words.
    pub(super) fn of_parts(parts: impl Iterator<Item = (u8, u64, (i128, i128))>) -> Self {
        let mut total = Self::default();
        parts.for_each(|(scale, count, words)| total.add_wide(WideSum { words, count, scale }));
        total
    }

    /// Adds the sum of `more` values.
    #[inline(always)]
    fn add(&mut self, value: Decimal, more: u32) {
        if let Self::Small { mantissa, count, scale } = self
            && select_unpredictable(*count == 0, value.scale(), *scale) == value.scale()
            && let Some(sum) = value.small_mantissa().and_then(|value| mantissa.checked_add(value))
            && let Some(all) = count.checked_add(more)
        {
            (*mantissa, *count, *scale) = (sum, all, value.scale());
        } else {
            self.add_rescaled(value.mantissa(), value.scale(), more);
        }
    }

    /// The value is passed as mantissa and scale, so that the usual path keeps it in registers.
    #[cold]
    fn add_rescaled(&mut self, mantissa: i128, scale: u8, more: u32) {
        let value = Decimal::new(mantissa, scale);
        if let Self::Small { mantissa, count, scale } = self
            && let Some(sum) = Decimal::new((*mantissa).into(), *scale).checked_add(value)
            && let (Some(small), Some(all)) = (sum.small_mantissa(), count.checked_add(more))
        {
            (*mantissa, *count, *scale) = (small, all, sum.scale());
        } else {
            self.add_wide(WideSum::of(value, more.into()));
        }
    }

    fn add_wide(&mut self, other: WideSum) {
        let own = self.widened();
        let scale = own.scale.max(other.scale);
        let words = own.mantissa_at(scale).wrapping_add(other.mantissa_at(scale)).into_words();
        let sum = WideSum { words, count: own.count + other.count, scale };
        match self {
            Self::Wide(wide) => **wide = sum,
            Self::Small { .. } => *self = Self::Wide(Box::new(sum)),
        }
    }

    fn widened(&self) -> WideSum {
        match *self {
            Self::Small { mantissa, count, scale } => {
                WideSum::of(Decimal::new(mantissa.into(), scale), count.into())
            }
            Self::Wide(ref wide) => **wide,
        }
    }

    /// Returns `None` if nothing was added.
    #[inline]
    fn read<T>(&self, result: impl Fn(I256, u8, u64) -> Option<T>) -> Result<Option<T>, Overflow> {
        let wide = self.widened();
        let result =
            || result(wide.mantissa_at(wide.scale), wide.scale, wide.count).ok_or(Overflow);
        (wide.count > 0).then(result).transpose()
    }
}

/// Sums or averages integers or decimals.
#[derive(Clone)]
pub struct ExactSum<T> {
    averages: bool,
    input: PhantomData<T>,
}

impl<T> ExactSum<T> {
    pub fn new(averages: bool) -> Self {
        Self { averages, input: PhantomData }
    }
}

impl<T: Scalar + Into<Decimal>> Aggregate for ExactSum<T> {
    type State = Total;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Total, usize) {
        each_value(&args[0], |total: &mut Total, value: T| total.add(value.into(), 1))
    }

    fn add_at_once(&self, totals: &mut [Total], groups: &[u32], args: &[Column]) -> bool {
        let Some(values) = args[0].uniform() else { return false };
        let mantissas = &values.mantissas()[..groups.len()];
        let value = |mantissa: i64| Decimal::new(mantissa.into(), values.scale());
        if totals.len() * 4 > groups.len() || !values.has_small_sums() {
            update::<Self>(totals, groups, |total, row| total.add(value(mantissas[row]), 1));
            return true;
        }
        // Groups have several rows each, so scale and overflow are checked once for each group.
        let mut sums = vec![(0, 0); totals.len()];
        for (&group, mantissa) in groups.iter().zip(mantissas) {
            let (sum, count) = &mut sums[group as usize];
            (*sum, *count) = (*sum + mantissa, *count + 1);
        }
        for (total, (sum, count)) in totals.iter_mut().zip(sums).filter(|(_, sum)| sum.1 > 0) {
            total.add(value(sum), count);
        }
        true
    }

    #[inline]
    fn merge(&self, total: &mut Total, other: &Total) {
        match *other {
            Total::Small { mantissa, count, scale } => {
                total.add(Decimal::new(mantissa.into(), scale), count)
            }
            Total::Wide(ref wide) => total.add_wide(**wide),
        }
    }

    fn finish<'a>(
        &self,
        totals: impl Iterator<Item = &'a Total>,
        failures: &mut Failures,
    ) -> Column {
        if self.averages {
            let mean = |sum, scale, count: u64| {
                Decimal::quotient(sum, scale, Decimal::new(count.into(), 0))
            };
            results(totals.map(|total| total.read(mean)), failures)
        } else if T::TYPE == Type::Integer {
            results(totals.map(|total| total.read(|sum, _, _| i64::try_from(sum).ok())), failures)
        } else {
            let sum = |sum: I256, scale, _| Some(Decimal::new(sum.try_into().ok()?, scale));
            let read = |total: &Total| match *total {
                Total::Small { mantissa, count: 1.., scale } => {
                    Ok(Some(Decimal::new(mantissa.into(), scale)))
                }
                _ => total.read(sum),
            };
            results(totals.map(read), failures)
        }
    }
}
