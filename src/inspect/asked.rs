//! Matches a key that a person typed against the stored keys of one node. The text is encoded as a
//! stored key is, so it finds exact matches, and also keys that differ only in spelling.

use jiff::tz::TimeZone;

use crate::data::{Column, Failures, Type};
use crate::ops::shared::keys::{Keys, Nulls};
use crate::ops::shared::near_miss::{self, Likeness};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    None,
    Near,
    Exact,
}

/// A value as it would stand in one column of a key.
struct Part {
    bytes: Vec<u8>,
    /// Only text can match in another spelling.
    likeness: Option<Likeness>,
}

impl Part {
    /// Gives `None` if the value is not of this type.
    fn new(value: &str, ty: Type) -> Option<Self> {
        let mut failures = Failures::default();
        let text = Column::Text([Some(value)].into_iter().collect());
        let column = text.cast(ty, &TimeZone::UTC, &mut failures);
        let keys = Keys::new(&[column], &[ty], 1, Nulls::FormAGroup);
        let bytes = near_miss::parts(keys.text.get(0).unwrap_or_default(), &[ty]).next()?.to_vec();
        let likeness = (ty == Type::Text).then(|| Likeness::new(&bytes));
        failures.is_empty().then_some(Self { bytes, likeness })
    }

    #[inline]
    fn fit(&self, part: &[u8]) -> Fit {
        match &self.likeness {
            Some(likeness) if !likeness.fits(part) => Fit::None,
            _ if part == self.bytes => Fit::Exact,
            Some(_) => Fit::Near,
            None => Fit::None,
        }
    }
}

pub struct Asked<'a> {
    types: &'a [Type],
    /// This has a value for each column, if that many were given.
    whole: Option<Vec<Part>>,
    /// A single value may be in any column, so it is encoded for each.
    anywhere: Vec<Option<Part>>,
}

impl<'a> Asked<'a> {
    /// `values` are a key's parts. A single one may also be all of them, with commas between them,
    /// or any one of them.
    pub fn new(values: &[&str], types: &'a [Type]) -> Self {
        let (split, anywhere) = match values {
            [only] if types.len() > 1 => {
                (only.split(',').collect(), types.iter().map(|&ty| Part::new(only, ty)).collect())
            }
            _ => (values.to_vec(), Vec::new()),
        };
        let parts = split.iter().zip(types).map(|(value, &ty)| Part::new(value, ty));
        let whole = parts.collect::<Option<_>>().filter(|_| split.len() == types.len());
        Self { types, whole, anywhere }
    }

    #[inline]
    pub fn fit(&self, key: &[u8]) -> Fit {
        match (self.types, self.whole.as_deref()) {
            ([Type::Text], Some([only])) => only.fit(key),
            _ => self.fit_parts(key),
        }
    }

    fn fit_parts(&self, key: &[u8]) -> Fit {
        let parts = || near_miss::parts(key, self.types);
        let fit_all = |whole: &Vec<Part>| whole.iter().zip(parts()).map(|(a, b)| a.fit(b)).min();
        let anywhere = self.anywhere.iter().zip(parts());
        let anywhere = anywhere.filter_map(|(asked, part)| Some(asked.as_ref()?.fit(part)));
        anywhere.chain(self.whole.as_ref().and_then(fit_all)).max().unwrap_or(Fit::None)
    }

    /// Gives false only if no key within these bytes can match exactly.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        let is_in = |part: &Part| memchr::memmem::find(bytes, &part.bytes).is_some();
        self.whole.as_ref().is_some_and(|whole| whole.iter().all(is_in))
            || self.anywhere.iter().flatten().any(is_in)
    }
}
