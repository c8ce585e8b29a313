//! Exact decimal numbers of up to 38 digits. Addition, subtraction and multiplication are exact or
//! fail, and division rounds to at least 16 significant digits. Numbers compare by value, whatever
//! their scales.

use std::cmp::Ordering;
use std::fmt;
use std::num::NonZeroU64;

use ethnum::I256;
use serde::{Deserialize, Serialize};

/// A quotient has at least this many significant digits, unless it is exact with fewer.
const QUOTIENT_DIGITS: i32 = 16;
/// A large quotient has this many places more than its dividend, where they fit.
const QUOTIENT_PLACES: i32 = 6;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// `mantissa / 10^scale`. Each value has its own scale, so `1.50` stays `1.50`, and equals `1.5`.
///
/// Arithmetic returns `None` rather than lose a digit.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "(i128, u8)", into = "(i128, u8)")]
pub struct Decimal {
    // Whole words and a niche make an `Option<Decimal>` 24 bytes; with an `i128` it is 48.
    low: u64,
    high: i64,
    scale_plus_one: NonZeroU64,
}

/// Where a number goes when digits are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfAwayFromZero,
    Floor,
    Ceiling,
    TowardZero,
}

impl Decimal {
    /// A number can always have this many digits, and never has more after its point.
    pub const MAX_DIGITS: u8 = 38;
    pub const ZERO: Self = Self::new(0, 0);
    /// These powers of ten fit one word.
    pub(crate) const SMALL_POWERS: [i64; 19] = {
        let (mut powers, mut exponent) = ([1; 19], 0);
        while exponent < powers.len() {
            powers[exponent] = POWERS_OF_TEN[exponent] as i64;
            exponent += 1;
        }
        powers
    };

    /// `scale` is at most [`Decimal::MAX_DIGITS`]; see [`Decimal::scaled`] for any other.
    #[inline]
    pub const fn new(mantissa: i128, scale: u8) -> Self {
        let scale_plus_one = NonZeroU64::MIN.saturating_add(scale as u64);
        Self { low: mantissa as u64, high: (mantissa >> 64) as i64, scale_plus_one }
    }

    /// Makes `mantissa / 10^scale` for any scale, if the result fits.
    pub fn scaled(mantissa: i128, scale: i32) -> Option<Self> {
        let max = i32::from(Self::MAX_DIGITS);
        if mantissa == 0 {
            Some(Self::new(0, scale.clamp(0, max) as u8))
        } else if scale < 0 {
            Some(Self::new(mantissa.checked_mul(power_of_ten(scale.unsigned_abs())?)?, 0))
        } else if scale > max {
            let excess = power_of_ten((scale - max) as u32)?;
            (mantissa % excess == 0).then(|| Self::new(mantissa / excess, Self::MAX_DIGITS))
        } else {
            Some(Self::new(mantissa, scale as u8))
        }
    }

    #[inline]
    pub const fn mantissa(self) -> i128 {
        (self.high as i128) << 64 | self.low as i128
    }

    #[inline]
    pub const fn scale(self) -> u8 {
        (self.scale_plus_one.get() - 1) as u8
    }

    /// Gives the mantissa if it fits one word, as nearly all do.
    #[inline]
    pub fn small_mantissa(self) -> Option<i64> {
        (self.high == self.low as i64 >> 63).then_some(self.low as i64)
    }

    /// Gives the mantissa if it fits one word and the number has this scale.
    #[inline]
    pub(crate) fn small_mantissa_at(self, scale: u8) -> Option<i64> {
        self.small_mantissa().filter(|_| self.scale() == scale)
    }

    /// Gives the mantissa at `scale`, unless that loses a digit or overflows.
    #[inline]
    pub fn mantissa_at(self, scale: u8) -> Option<i128> {
        let power = Self::SMALL_POWERS.get(usize::from(scale).wrapping_sub(self.scale().into()));
        if let (Some(mantissa), Some(&power)) = (self.small_mantissa(), power) {
            return Some(i128::from(mantissa) * i128::from(power));
        }
        let value = if self.scale() > scale { self.normalized() } else { self };
        let power = 10i128.checked_pow(scale.checked_sub(value.scale())?.into())?;
        value.mantissa().checked_mul(power)
    }

    /// Gives the mantissa at a scale that is no smaller than this number's.
    pub fn wide_mantissa(self, scale: u8) -> I256 {
        I256::new(self.mantissa()) * wide_power_of_ten(u32::from(scale - self.scale()))
    }

    /// Gives both mantissas at the larger scale, if that needs no check for overflow.
    #[inline]
    fn align_small(self, other: Self) -> Option<(i128, i128, u8)> {
        let scale = self.scale().max(other.scale());
        let raise = |value: Self| {
            let factor = *Self::SMALL_POWERS.get(usize::from(scale - value.scale()))?;
            Some(i128::from(value.small_mantissa()?) * i128::from(factor))
        };
        Some((raise(self)?, raise(other)?, scale))
    }

    #[cold]
    fn combine_wide(self, other: Self, combine: fn(I256, I256) -> I256) -> Option<Self> {
        let scale = self.scale().max(other.scale());
        let mantissa = combine(self.wide_mantissa(scale), other.wide_mantissa(scale));
        Some(Self::new(mantissa.try_into().ok()?, scale))
    }

    /// The result has the larger of the two scales.
    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        match self.align_small(other) {
            Some((left, right, scale)) => Some(Self::new(left + right, scale)),
            None => self.combine_wide(other, |left, right| left + right),
        }
    }

    /// The result has the larger of the two scales.
    #[inline]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        match self.align_small(other) {
            Some((left, right, scale)) => Some(Self::new(left - right, scale)),
            None => self.combine_wide(other, |left, right| left - right),
        }
    }

    /// The product's scale is the sum of the two scales.
    #[inline]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let scale = i32::from(self.scale()) + i32::from(other.scale());
        match (self.small_mantissa(), other.small_mantissa()) {
            (Some(left), Some(right)) if scale <= i32::from(Self::MAX_DIGITS) => {
                Some(Self::new(i128::from(left) * i128::from(right), scale as u8))
            }
            _ => Self::scaled(self.mantissa().checked_mul(other.mantissa())?, scale),
        }
    }

    /// The remainder has the sign of `self`.
    pub fn checked_rem(self, other: Self) -> Option<Self> {
        if other.mantissa() == 0 {
            return None;
        }
        match self.align_small(other) {
            Some((left, right, scale)) => Some(Self::new(left % right, scale)),
            None => self.combine_wide(other, |left, right| left % right),
        }
    }

    /// The quotient is exact if that takes few digits (`10.00 / 4` is `2.50`), and is otherwise
    /// rounded to 16 or more.
    pub fn checked_div(self, other: Self) -> Option<Self> {
        Self::quotient(I256::new(self.mantissa()), self.scale(), other)
    }

    /// Divides as [`Decimal::checked_div`] does, but the dividend may be too long to be a
    /// `Decimal`.
    pub fn quotient(mantissa: I256, scale: u8, divisor: Self) -> Option<Self> {
        let bottom = I256::new(divisor.mantissa());
        if bottom == 0 {
            return None;
        }
        let max = i32::from(Self::MAX_DIGITS);
        let natural = i32::from(scale) - i32::from(divisor.scale());
        let least = natural.max(0);
        // The quotient has this many digits before its point, or one more.
        let whole = digit_count(mantissa) - digit_count(bottom) - natural;
        let roomy = (least + QUOTIENT_PLACES).min(max - 1 - whole);
        let wanted = (QUOTIENT_DIGITS - whole).max(roomy).max(least);
        let scale = wanted.min(max);
        let (quotient, remainder) = divide(mantissa, (scale - natural) as u32, divisor.mantissa())?;
        if remainder == 0 {
            return Some(Self::new(quotient, scale as u8).trimmed(least as u8));
        }
        if whole + scale < QUOTIENT_DIGITS - 1 {
            return None;
        }
        let away = remainder.unsigned_abs() * 2 >= divisor.mantissa().unsigned_abs();
        let step = if away { remainder.signum() * divisor.mantissa().signum() } else { 0 };
        Some(Self::new(quotient.checked_add(step)?, scale as u8))
    }

    pub fn checked_neg(self) -> Option<Self> {
        Some(Self::new(self.mantissa().checked_neg()?, self.scale()))
    }

    /// Keeps at most `places` digits after the point; -2 rounds to hundreds.
    pub fn round(self, places: i32, rounding: Rounding) -> Option<Self> {
        let dropped = i32::from(self.scale()).saturating_sub(places);
        if dropped <= 0 {
            return Some(self);
        }
        let mantissa = self.mantissa();
        let unit = power_of_ten(dropped as u32);
        let (kept, rest) = match (unit, self.small_mantissa()) {
            (Some(unit), Some(small)) if dropped <= 18 => {
                ((small / unit as i64).into(), (small % unit as i64).into())
            }
            (Some(unit), _) => (mantissa / unit, mantissa % unit),
            (None, _) => (0, mantissa),
        };
        let away = match rounding {
            Rounding::HalfAwayFromZero => unit.is_some_and(|unit| rest.abs() >= unit / 2),
            Rounding::Floor => rest < 0,
            Rounding::Ceiling => rest > 0,
            Rounding::TowardZero => false,
        };
        Self::scaled(kept + if away { rest.signum() } else { 0 }, places)
    }

    /// Gives the value with exactly `scale` digits after the point, rounded if it had more.
    pub fn with_scale(self, scale: u8) -> Option<Self> {
        self.round(i32::from(scale), Rounding::HalfAwayFromZero)?.checked_add(Self::new(0, scale))
    }

    /// Drops the zeros at the end of the fraction, so that equal numbers get equal mantissas and
    /// scales.
    #[inline]
    pub fn normalized(self) -> Self {
        self.trimmed(0)
    }

    fn trimmed(self, least_scale: u8) -> Self {
        let mut scale = self.scale();
        if let Some(mut mantissa) = self.small_mantissa() {
            while scale > least_scale && mantissa % 10 == 0 {
                (mantissa, scale) = (mantissa / 10, scale - 1);
            }
            Self::new(mantissa.into(), scale)
        } else if scale > least_scale && self.mantissa() % 10 == 0 {
            Self::new(self.mantissa() / 10, scale - 1).trimmed(least_scale)
        } else {
            self
        }
    }

    /// Gives `None` if the number has a fraction or is too large.
    #[inline]
    pub fn to_integer(self) -> Option<i64> {
        Some(self.normalized()).filter(|whole| whole.scale() == 0)?.small_mantissa()
    }

    /// Gives the nearest float.
    #[inline(always)]
    pub fn to_float(self) -> f64 {
        match self.small_mantissa() {
            // Both operands are exact as floats, so the quotient is rounded once.
            Some(mantissa) if mantissa.unsigned_abs() < 1 << 53 && self.scale() <= 18 => {
                mantissa as f64 / Self::SMALL_POWERS[usize::from(self.scale())] as f64
            }
            _ => float_by_digits(self.mantissa(), self.scale()),
        }
    }

    #[cold]
    fn cmp_wide(self, other: Self) -> Ordering {
        let scale = self.scale().max(other.scale());
        self.wide_mantissa(scale).cmp(&other.wide_mantissa(scale))
    }
}

#[cold]
fn float_by_digits(mantissa: i128, scale: u8) -> f64 {
    Decimal::new(mantissa, scale).to_string().parse().unwrap_or(f64::NAN)
}

fn power_of_ten(exponent: u32) -> Option<i128> {
    POWERS_OF_TEN.get(exponent as usize).copied()
}

fn wide_power_of_ten(exponent: u32) -> I256 {
    power_of_ten(exponent).map_or_else(|| I256::new(10).saturating_pow(exponent), I256::new)
}

/// Gives the quotient and remainder of `top * 10^raise / bottom`, computed in the narrowest type
/// that holds them.
fn divide(top: I256, raise: u32, bottom: i128) -> Option<(i128, i128)> {
    if let (Ok(top), Some(factor)) = (i128::try_from(top), power_of_ten(raise))
        && let Some(top) = top.checked_mul(factor)
    {
        let quotient = top.checked_div(bottom)?;
        return Some((quotient, top - quotient * bottom));
    }
    let top = top.checked_mul(I256::new(10).checked_pow(raise)?)?;
    let (quotient, remainder) = top.checked_div_rem(bottom.into())?;
    Some((quotient.try_into().ok()?, remainder.as_i128()))
}

fn digit_count(value: I256) -> i32 {
    match i128::try_from(value).map(i128::unsigned_abs) {
        Ok(0) => 0,
        Ok(value) => u64::try_from(value).map_or_else(|_| value.ilog10(), u64::ilog10) as i32 + 1,
        Err(_) => 38 + digit_count(value / POWERS_OF_TEN[38]),
    }
}

impl PartialEq for Decimal {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.align_small(*other) {
            Some((left, right, _)) => left.cmp(&right),
            None => self.cmp_wide(*other),
        }
    }
}

impl From<i64> for Decimal {
    #[inline]
    fn from(value: i64) -> Self {
        Self::new(value.into(), 0)
    }
}

impl From<(i128, u8)> for Decimal {
    fn from((mantissa, scale): (i128, u8)) -> Self {
        Self::new(mantissa, scale.min(Self::MAX_DIGITS))
    }
}

impl From<Decimal> for (i128, u8) {
    fn from(value: Decimal) -> Self {
        (value.mantissa(), value.scale())
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Cell;

    fn number(text: &str) -> Decimal {
        Decimal::parse(Cell::plain(text.as_bytes())).unwrap()
    }

    fn apply(
        operation: fn(Decimal, Decimal) -> Option<Decimal>,
        left: &str,
        right: &str,
    ) -> String {
        operation(number(left), number(right)).map_or("none".into(), |value| value.to_string())
    }

    #[test]
    fn sums_keep_the_larger_scale_and_products_add_scales() {
        assert_eq!(apply(Decimal::checked_add, "0.1", "0.20"), "0.30");
        assert_eq!(apply(Decimal::checked_sub, "1", "1e-30"), format!("0.{}", "9".repeat(30)));
        assert_eq!(apply(Decimal::checked_mul, "-1.50", "1.2"), "-1.800");
        assert_eq!(apply(Decimal::checked_rem, "-7.5", "2"), "-1.5");
    }

    #[test]
    fn overflow_is_refused() {
        assert_eq!(apply(Decimal::checked_add, "1e38", "1e38"), "none");
        assert_eq!(apply(Decimal::checked_add, "1e37", "0.01"), "none");
        assert_eq!(apply(Decimal::checked_mul, "1e-20", "1e-20"), "none");
        assert_eq!(apply(Decimal::checked_div, "1e38", "1e-38"), "none");
        assert_eq!(apply(Decimal::checked_div, "1e-30", "3"), "none");
    }

    #[test]
    fn quotients_are_exact_or_have_sixteen_digits() {
        assert_eq!(apply(Decimal::checked_div, "10.00", "4"), "2.50");
        assert_eq!(apply(Decimal::checked_div, "100", "0.5"), "200");
        assert_eq!(apply(Decimal::checked_div, "0", "7"), "0");
        assert_eq!(apply(Decimal::checked_div, "2", "-3"), "-0.6666666666666667");
        assert_eq!(apply(Decimal::checked_div, "1e20", "3"), "33333333333333333333.333333");
        assert_eq!(apply(Decimal::checked_div, "1", "0"), "none");
    }

    #[test]
    fn rounding_goes_each_way() {
        let round = |text, places, way| number(text).round(places, way).unwrap().to_string();
        assert_eq!(round("-2.345", 2, Rounding::HalfAwayFromZero), "-2.35");
        assert_eq!(round("1250", -2, Rounding::HalfAwayFromZero), "1300");
        assert_eq!(round("5", i32::MIN, Rounding::HalfAwayFromZero), "0");
        assert_eq!(round("-0.1", 0, Rounding::Floor), "-1");
        assert_eq!(round("-0.1", 0, Rounding::Ceiling), "0");
    }

    #[test]
    fn comparison_is_by_value() {
        assert_eq!(number("1.50"), number("1.5"));
        assert!(number("1e38") > number("1e-38") && number("-1e38") < number("-0.5"));
        assert_eq!(number("1.500000000000000000000000").normalized().to_string(), "1.5");
        assert_eq!(size_of::<Option<Decimal>>(), 24);
    }
}
