//! Exact quantiles and the median. A group keeps all of its values, and selects among them when it
//! is finished.

use std::cmp::Ordering;
use std::marker::PhantomData;

use super::states::{Aggregate, Overflow, each_value, results};
use crate::data::{Column, Date, Decimal, Failures, Positions, Rounding, Timestamp};
use crate::ops::expr::Ranked;

/// Says which value of a sorted list is wanted.
#[derive(Clone, Copy, Debug)]
pub struct Quantile {
    /// The fraction is from 0 to 1.
    pub fraction: Decimal,
    /// A place between two values gives a value between them, and not the later one.
    pub is_continuous: bool,
    pub is_descending: bool,
}

impl Quantile {
    /// `nth` gives the value with some index among `count` values in ascending order.
    pub fn of<T: Interpolated>(
        self,
        count: usize,
        mut nth: impl FnMut(usize) -> T,
    ) -> Result<Option<T>, Overflow> {
        let Some(last) = count.checked_sub(1) else { return Ok(None) };
        let mut nth = |index: usize| nth(if self.is_descending { last - index } else { index });
        let scaled = |length: usize| self.fraction.checked_mul((length as i64).into());
        let whole =
            |place: Decimal, rounding| Some(place.round(0, rounding)?.to_integer()? as usize);
        let mut result = || {
            if !self.is_continuous {
                return Some(nth(whole(scaled(count)?, Rounding::Ceiling)?.saturating_sub(1)));
            }
            let place = scaled(last)?;
            match (whole(place, Rounding::Floor)?, place.checked_rem(1.into())?) {
                (index, rest) if rest.mantissa() == 0 => Some(nth(index)),
                (index, rest) => nth(index).toward(nth(index + 1), rest),
            }
        };
        result().map(Some).ok_or(Overflow)
    }
}

pub trait Interpolated: Ranked {
    /// Goes the `share` of the way to `other`. Returns `None` if that is out of range.
    fn toward(self, _other: Self, _share: Decimal) -> Option<Self> {
        None
    }

    /// Orders equal values such as `1.5` and `1.50` too, so that the order of rows never matters.
    fn total_order(&self, other: &Self) -> Ordering {
        let outranks = |own: &Self, other: &Self| own.outranks_equal(*other);
        self.rank(*other).then_with(|| outranks(self, other).cmp(&outranks(other, self)))
    }
}

impl Interpolated for i64 {}
impl Interpolated for bool {}
impl Interpolated for Date {}

impl Interpolated for Decimal {
    fn toward(self, other: Self, share: Decimal) -> Option<Self> {
        let step = other.checked_sub(self)?.checked_mul(share)?;
        self.checked_add(step.normalized())
    }
}

impl Interpolated for f64 {
    fn toward(self, other: Self, share: Decimal) -> Option<Self> {
        let share = share.to_float();
        Some(if self == other { self } else { self * (1.0 - share) + other * share })
    }
}

impl Interpolated for Timestamp {
    fn toward(self, other: Self, share: Decimal) -> Option<Self> {
        let step = Decimal::ZERO.toward((other.0 - self.0).into(), share)?;
        Some(Self(self.0 + step.round(0, Rounding::HalfAwayFromZero)?.to_integer()?))
    }
}

#[derive(Clone)]
pub struct ExactQuantile<T>(Quantile, PhantomData<T>);

impl<T> ExactQuantile<T> {
    pub fn new(quantile: Quantile) -> Self {
        Self(quantile, PhantomData)
    }
}

impl<T: Interpolated> Aggregate for ExactQuantile<T> {
    type State = Vec<T>;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Vec<T>, usize) {
        each_value(&args[0], Vec::push)
    }

    fn merge(&self, values: &mut Vec<T>, other: &Vec<T>) {
        values.extend_from_slice(other);
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Vec<T>>,
        failures: &mut Failures,
    ) -> Column {
        let mut scratch = Vec::new();
        let result = |values: &Vec<T>| {
            scratch.clone_from(values);
            self.0
                .of(values.len(), |index| *scratch.select_nth_unstable_by(index, T::total_order).1)
        };
        results(states.map(result), failures)
    }

    fn heap_bytes(values: &Vec<T>) -> usize {
        values.capacity() * size_of::<T>()
    }
}
