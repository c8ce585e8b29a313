//! The names and types of columns.

use serde::{Deserialize, Serialize};

use super::StorageType;

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// UTF-8.
    Text,
    /// Of 64 bits, with a sign.
    Integer,
    /// Exact, with up to 38 digits.
    Decimal,
    /// Of 64 bits.
    Float,
    /// True or false.
    Boolean,
    /// A day of the calendar.
    Date,
    /// An instant, to the microsecond.
    Timestamp,
}

impl Type {
    /// Every type.
    pub const ALL: [Self; 7] = [
        Self::Text,
        Self::Integer,
        Self::Decimal,
        Self::Float,
        Self::Boolean,
        Self::Date,
        Self::Timestamp,
    ];

    /// As written in a topology's `types`.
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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// The type that a typed file gives it.
    pub storage: StorageType,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, storage: StorageType::of(ty) }
    }
}

/// Column names match when their folded forms are equal: letter case and outer spaces do not count.
pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase()
}
