//! Matches a key that a person typed against the stored keys of one node. The text is encoded as a
//! stored key is, so it finds exact matches, and also keys that differ only in spelling.

use jiff::tz::TimeZone;

use crate::data::{Column, Failures, Type};
use crate::ops::shared::keys::{Keys, Nulls};
use crate::ops::shared::near_miss::{self, LooseKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyMatch {
    None,
    Near,
    Exact,
}

/// A value as it would stand in one column of a key.
struct KeyCell {
    bytes: Vec<u8>,
    /// Only text can match in another spelling.
    loose: Option<LooseKey>,
}

impl KeyCell {
    /// Gives `None` if the value is not of this type.
    fn new(value: &str, ty: Type) -> Option<Self> {
        let mut failures = Failures::default();
        let text = Column::Text([Some(value)].into_iter().collect());
        let column = text.cast(ty, &TimeZone::UTC, &mut failures);
        let keys = Keys::new(&[column], &[ty], 1, Nulls::FormAGroup);
        let bytes = near_miss::parts(keys.text.get(0).unwrap_or_default(), &[ty]).next()?.to_vec();
        let loose = (ty == Type::Text).then(|| LooseKey::new(&bytes));
        failures.is_empty().then_some(Self { bytes, loose })
    }

    /// Gives bytes that each spelling of the value has. Letters and the zeros around a number may differ.
    fn in_every_spelling(&self) -> &[u8] {
        if self.loose.is_none() {
            return &self.bytes;
        }
        let digits = self.bytes.split(|byte| !byte.is_ascii_digit()).filter_map(|run| {
            let is_significant = |digit: &u8| *digit != b'0';
            Some(
                &run[run.iter().position(is_significant)?
                    ..=run.iter().rposition(is_significant)?],
            )
        });
        digits.max_by_key(|run| run.len()).unwrap_or_default()
    }

    #[inline]
    fn compare(&self, part: &[u8]) -> KeyMatch {
        match &self.loose {
            Some(loose) if !loose.fits(part) => KeyMatch::None,
            _ if part == self.bytes => KeyMatch::Exact,
            Some(_) => KeyMatch::Near,
            None => KeyMatch::None,
        }
    }
}

pub struct KeyQuery<'a> {
    types: &'a [Type],
    /// Each column has a value here, if that many were given.
    by_column: Option<Vec<KeyCell>>,
    /// A single value may be in any column, so it is encoded for each.
    anywhere: Vec<Option<KeyCell>>,
}

impl<'a> KeyQuery<'a> {
    /// `values` are a key's parts. A single one may also be all of them, with commas between them,
    /// or any one of them.
    pub fn new(values: &[&str], types: &'a [Type]) -> Self {
        let (split, anywhere) = match values {
            [only] if types.len() > 1 => (
                only.split(',').collect(),
                types.iter().map(|&ty| KeyCell::new(only, ty)).collect(),
            ),
            _ => (values.to_vec(), Vec::new()),
        };
        let parts = split.iter().zip(types).map(|(value, &ty)| KeyCell::new(value, ty));
        let by_column = parts.collect::<Option<_>>().filter(|_| split.len() == types.len());
        Self { types, by_column, anywhere }
    }

    #[inline]
    pub fn compare(&self, key: &[u8]) -> KeyMatch {
        match (self.types, self.by_column.as_deref()) {
            ([Type::Text], Some([only])) => only.compare(key),
            _ => self.compare_parts(key),
        }
    }

    fn compare_parts(&self, key: &[u8]) -> KeyMatch {
        let parts = || near_miss::parts(key, self.types);
        let compare_all = |by_column: &Vec<KeyCell>| {
            by_column.iter().zip(parts()).map(|(a, b)| a.compare(b)).min()
        };
        let anywhere = self.anywhere.iter().zip(parts());
        let anywhere = anywhere.filter_map(|(query, part)| Some(query.as_ref()?.compare(part)));
        anywhere
            .chain(self.by_column.as_ref().and_then(compare_all))
            .max()
            .unwrap_or(KeyMatch::None)
    }

    /// Gives false only if no key within these bytes can match exactly.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.has_needles(bytes, |part| &part.bytes)
    }

    /// Gives false only if no key within these bytes can match in any spelling.
    pub fn may_be_near_in(&self, bytes: &[u8]) -> bool {
        self.has_needles(bytes, KeyCell::in_every_spelling)
    }

    fn has_needles(&self, bytes: &[u8], needle: fn(&KeyCell) -> &[u8]) -> bool {
        let is_in = |part: &KeyCell| memchr::memmem::find(bytes, needle(part)).is_some();
        self.by_column.as_ref().is_some_and(|by_column| by_column.iter().all(is_in))
            || self.anywhere.iter().flatten().any(is_in)
    }
}
