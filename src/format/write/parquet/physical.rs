//! Chooses the physical type that holds a storage type. A decimal takes the narrowest of 4, 8 and 16
//! bytes that its precision allows.

use crate::data::{StorageType, TimeUnit};

/// Each value is the type's code in `parquet.thrift`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Physical {
    Boolean = 0,
    Int32 = 1,
    Int64 = 2,
    Float = 4,
    Double = 5,
    Bytes = 6,
    SixteenBytes = 7,
}

impl Physical {
    pub fn of(storage: StorageType) -> Self {
        use StorageType as S;
        match storage {
            S::Boolean => Self::Boolean,
            S::Integer { bits: ..=32, .. }
            | S::Decimal { precision: ..=9, .. }
            | S::Time { unit: TimeUnit::Millis, .. }
            | S::Date => Self::Int32,
            S::Integer { .. }
            | S::Decimal { precision: ..=18, .. }
            | S::Time { .. }
            | S::Timestamp { .. } => Self::Int64,
            S::Decimal { .. } | S::Uuid => Self::SixteenBytes,
            S::Float { bits: 32 } => Self::Float,
            S::Float { .. } => Self::Double,
            S::Text | S::Json | S::Binary | S::Null => Self::Bytes,
        }
    }
}
