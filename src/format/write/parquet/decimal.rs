//! One scale for a column of decimals that each have their own.

use crate::data::Decimal;

/// The most that some values need on each side of the point.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Digits {
    whole: u8,
    fraction: u8,
}

impl Digits {
    pub fn of(values: &[Option<Decimal>]) -> Self {
        // Dividing each value would be slow, so first find the largest of each scale.
        let mut largest = [None; 256];
        for value in values.iter().flatten() {
            let slot = &mut largest[usize::from(value.scale())];
            *slot = Some(slot.unwrap_or(0).max(value.mantissa().unsigned_abs()));
        }
        let digits = |(fraction, mantissa): (u8, Option<u128>)| {
            let length = mantissa?.checked_ilog10().map_or(0, |log| log as u8 + 1);
            Some(Self { whole: length.saturating_sub(fraction), fraction })
        };
        (0..=u8::MAX).zip(largest).filter_map(digits).fold(Self::default(), Self::max)
    }

    pub fn max(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), fraction: self.fraction.max(other.fraction) }
    }

    /// One of few and roomy scales, so that the row groups of a file and the parts of a folder agree.
    pub fn scale(self) -> u8 {
        let roomy = if self.fraction <= 9 { 9 } else { self.fraction.max(24) };
        roomy.min(Decimal::MAX_DIGITS.saturating_sub(self.whole))
    }
}

/// The mantissa of `value` at `scale`, if that is exact and has no more than 38 digits.
#[inline]
pub(super) fn mantissa_at(value: Decimal, scale: u8) -> Option<i128> {
    let power = Decimal::SMALL_POWERS.get(usize::from(scale).wrapping_sub(value.scale().into()));
    if let (Some(mantissa), Some(&power)) = (value.small_mantissa(), power) {
        return Some(i128::from(mantissa) * i128::from(power));
    }
    let value = value.normalized();
    let power = 10i128.checked_pow(scale.checked_sub(value.scale())?.into())?;
    value.mantissa().checked_mul(power).filter(|it| it.unsigned_abs() < 10u128.pow(38))
}
