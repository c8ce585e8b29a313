//! What the plan knows of the type that values are stored with, such as the scale of a decimal.

use crate::data::{Decimal, StorageType};

/// What the plan knows of an expression's values beyond their [`Type`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Unknown,
    /// This type holds every value exactly.
    Known(StorageType),
    /// The values are decimals that have been rounded already, as quotients are, so a sink may
    /// round them again.
    Inexact,
}

impl Storage {
    pub fn known(self) -> Option<StorageType> {
        if let Self::Known(storage) = self { Some(storage) } else { None }
    }

    /// Returns the storage of values that may come from either `self` or `other`.
    pub fn or(self, other: Self) -> Self {
        self.combine(other, StorageType::widen)
    }

    pub(super) fn combine(
        self,
        other: Self,
        both: impl Fn(StorageType, StorageType) -> Option<StorageType>,
    ) -> Self {
        match (self, other) {
            (Self::Inexact, _) | (_, Self::Inexact) => Self::Inexact,
            (Self::Known(own), Self::Known(other)) => {
                both(own, other).map_or(Self::Unknown, Self::Known)
            }
            _ => Self::Unknown,
        }
    }

    /// `resize` maps a decimal's digits before and after the point to those of the result.
    pub(super) fn resized(self, resize: impl Fn(u8, u8) -> (u8, u8)) -> Self {
        let Some((whole, scale)) = self.known().and_then(StorageType::digits) else { return self };
        let (whole, scale) = resize(whole, scale);
        Self::Known(StorageType::decimal(whole, scale))
    }

    /// The storage of a sum of any number of such decimals.
    pub fn summed(self) -> Self {
        self.resized(|_, scale| (Decimal::MAX_DIGITS, scale))
    }
}
