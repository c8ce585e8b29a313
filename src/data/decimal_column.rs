//! A column of decimals. In most columns all values have one scale and fit a word. Such a column is
//! [`Uniform`], and arithmetic works on it as on plain integers. Either form gives the same
//! results.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::Decimal;

/// Decimals of one scale, none of them null.
#[derive(Clone, Debug)]
pub struct Uniform {
    mantissas: Vec<i64>,
    scale: u8,
    /// No mantissa is further from zero, so one check for overflow serves all.
    bound: i64,
}

impl Uniform {
    /// Gives `None` if a mantissa is at the very end of its range.
    pub fn new(mantissas: Vec<i64>, scale: u8) -> Option<Self> {
        let bound = mantissas.iter().fold(0, |all, it| all | (it ^ it >> 63)).checked_add(1)?;
        Some(Self { mantissas, scale, bound })
    }

    /// No mantissa may be negative or above `most`.
    pub fn of_unsigned(mantissas: Vec<i64>, scale: u8, most: u32) -> Self {
        Self { mantissas, scale, bound: i64::from(most) + 1 }
    }

    fn of(values: &[Option<Decimal>]) -> Option<Self> {
        let scale = (*values.first()?)?.scale();
        let mut mantissas = vec![0; values.len()];
        for (mantissa, value) in mantissas.iter_mut().zip(values) {
            *mantissa = value.as_ref()?.small_mantissa_at(scale)?;
        }
        Self::new(mantissas, scale)
    }

    #[inline]
    pub fn mantissas(&self) -> &[i64] {
        &self.mantissas
    }

    #[inline]
    pub fn scale(&self) -> u8 {
        self.scale
    }

    #[inline]
    pub fn bound(&self) -> i64 {
        self.bound
    }

    /// Says whether every sum of some of these mantissas fits a word.
    pub fn has_small_sums(&self) -> bool {
        self.bound.checked_mul(self.mantissas.len() as i64).is_some()
    }

    /// Adds each pair as [`Decimal::checked_add`] does. Gives `None` if a result might not fit a
    /// word.
    pub fn add(&self, other: &Self) -> Option<Self> {
        self.add_multiple(other, 1)
    }

    pub fn subtract(&self, other: &Self) -> Option<Self> {
        self.add_multiple(other, -1)
    }

    fn add_multiple(&self, other: &Self, sign: i64) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let factor = |side: &Self| Decimal::SMALL_POWERS.get(usize::from(scale - side.scale));
        let (own, theirs) = (*factor(self)?, *factor(other)?);
        let bound = self.bound.checked_mul(own)?.checked_add(other.bound.checked_mul(theirs)?)?;
        let theirs = sign * theirs;
        Some(Self { mantissas: self.pair(other, |a, b| a * own + b * theirs), scale, bound })
    }

    pub fn multiply(&self, other: &Self) -> Option<Self> {
        let scale = self.scale.checked_add(other.scale).filter(|&it| it <= Decimal::MAX_DIGITS)?;
        let bound = self.bound.checked_mul(other.bound)?;
        Some(Self { mantissas: self.pair(other, |a, b| a * b), scale, bound })
    }

    /// A side with a single value is paired with each value of the other side.
    #[inline]
    fn pair(&self, other: &Self, combine: impl Fn(i64, i64) -> i64) -> Vec<i64> {
        match (self.mantissas(), other.mantissas()) {
            (&[left], right) => right.iter().map(|&right| combine(left, right)).collect(),
            (left, &[right]) => left.iter().map(|&left| combine(left, right)).collect(),
            (left, right) => left.iter().zip(right).map(|(&a, &b)| combine(a, b)).collect(),
        }
    }
}

/// The column derefs to a slice of values. A [`Uniform`] column builds that slice on first use.
#[derive(Clone, Debug)]
pub struct Decimals(Arc<Representations>);

/// At least one of the two forms is always present.
#[derive(Debug)]
struct Representations {
    uniform: Option<Uniform>,
    values: OnceLock<Vec<Option<Decimal>>>,
}

impl Decimals {
    #[inline]
    pub fn uniform(&self) -> Option<&Uniform> {
        self.0.uniform.as_ref()
    }

    /// Gives one row's value without building the slice.
    #[inline(always)]
    pub fn value(&self, row: usize) -> Option<Decimal> {
        match self.uniform() {
            Some(uniform) => Some(Decimal::new(uniform.mantissas[row].into(), uniform.scale)),
            None => self[row],
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match self.uniform() {
            Some(uniform @ Uniform { mantissas, .. }) => {
                let mantissas = rows.iter().map(|&row| mantissas[row as usize]).collect();
                Uniform { mantissas, ..*uniform }.into()
            }
            None => Vec::from_iter(rows.iter().map(|&row| self[row as usize])).into(),
        }
    }

    pub fn weight(&self) -> usize {
        self.uniform().map_or(0, |uniform| size_of_val(uniform.mantissas()))
            + self.0.values.get().map_or(0, |values| size_of_val(&values[..]))
    }
}

impl From<Uniform> for Decimals {
    fn from(uniform: Uniform) -> Self {
        Self(Arc::new(Representations { uniform: Some(uniform), values: OnceLock::new() }))
    }
}

impl From<Vec<Option<Decimal>>> for Decimals {
    fn from(values: Vec<Option<Decimal>>) -> Self {
        Self(Arc::new(Representations { uniform: Uniform::of(&values), values: values.into() }))
    }
}

impl Deref for Decimals {
    type Target = [Option<Decimal>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.0.values.get_or_init(|| {
            let each = |&Uniform { ref mantissas, scale, .. }| {
                mantissas.iter().map(|&it| Some(Decimal::new(it.into(), scale))).collect()
            };
            self.uniform().map(each).unwrap_or_default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_columns_give_what_single_values_do() {
        type Whole = fn(&Uniform, &Uniform) -> Option<Uniform>;
        type Single = fn(Decimal, Decimal) -> Option<Decimal>;
        let operations: [(Whole, Single); 3] = [
            (Uniform::add, Decimal::checked_add),
            (Uniform::subtract, Decimal::checked_sub),
            (Uniform::multiply, Decimal::checked_mul),
        ];
        let (mut rng, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let mut column = || {
                let (shift, scale) = (rng.u32(..64), rng.u8(..=38) >> rng.u8(..5));
                let mantissas = (0..if rng.bool() { 1 } else { 4 })
                    .map(|_| [i64::MIN, i64::MAX, rng.i64(..)][rng.usize(..3)] >> shift)
                    .map(|mantissa| Some(Decimal::new(mantissa.into(), scale)));
                Decimals::from(Vec::from_iter(mantissas))
            };
            let (mut left, others) = (column(), [column(), column(), column()]);
            // Each result goes on, so that its bound is tried too.
            for right in others {
                let (whole, single) = operations[rng.usize(..3)];
                let pair = left.uniform().zip(right.uniform());
                let Some(result) = pair.and_then(|(a, b)| whole(a, b)) else { break };
                let result = Decimals::from(result);
                assert_eq!(result.len(), left.len().max(right.len()));
                for (row, found) in result.iter().enumerate() {
                    let [a, b] = [&left, &right].map(|side| side.value(row % side.len()).unwrap());
                    assert_eq!(format!("{found:?}"), format!("{:?}", single(a, b)));
                }
                (left, compared) = (result, compared + 1);
            }
        }
        assert!(compared > 2000);
    }
}
