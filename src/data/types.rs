//! The seven types that the engine computes with. A file may say more about a column, such as an
//! integer's width, and `storage` describes that. The state stores these types, so their order is fixed.

use serde::{Deserialize, Serialize};

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// The value is UTF-8 text.
    Text,
    /// The value is a signed integer of 64 bits.
    Integer,
    /// The value is an exact number of up to 38 digits.
    Decimal,
    /// The value is a floating-point number of 64 bits.
    Float,
    /// The value is true or false.
    Boolean,
    /// The value is a day of the calendar.
    Date,
    /// The value is an instant, to the microsecond.
    Timestamp,
}

impl Type {
    /// A new type must be added here too, or no topology can name it.
    pub const ALL: [Self; 7] = [
        Self::Text,
        Self::Integer,
        Self::Decimal,
        Self::Float,
        Self::Boolean,
        Self::Date,
        Self::Timestamp,
    ];

    /// Gives the name that a topology's `types` uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "integer",
            Self::Decimal => "decimal",
            Self::Float => "float",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
        }
    }

    /// Says whether a cast can succeed for any value.
    pub(crate) fn casts_to(self, to: Self) -> bool {
        self == Self::Text || to == Self::Text || self.is_time() == to.is_time()
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }
}
