//! Maps the physical type and the annotation of a flat column to a [`StorageType`], which the plan
//! carries to the sinks. Files with only the older converted types give the same results as files
//! with logical types.

use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use super::annotation::Annotation;
use crate::data::{Decimal, StorageType, TimeUnit};

/// Gives `None` for a string, and for a decimal of more than 38 digits, which is read as one.
pub(super) fn storage_type(column: &ColumnDescriptor) -> Option<StorageType> {
    use ConvertedType as Old;
    let (physical, logical) = (column.physical_type(), column.logical_type_ref());
    let is_utc = match logical {
        Some(LogicalType::Timestamp(it)) => it.is_adjusted_to_u_t_c,
        Some(LogicalType::Time(it)) => it.is_adjusted_to_u_t_c,
        // Other readers show INT96 as a local time.
        _ => physical != Physical::INT96,
    };
    let bits = match column.converted_type() {
        Old::INT_8 | Old::UINT_8 => 8,
        Old::INT_16 | Old::UINT_16 => 16,
        _ if matches!(physical, Physical::INT32 | Physical::FLOAT) => 32,
        _ => 64,
    };
    Some(match (Annotation::of(column, true), physical) {
        _ if logical == Some(&LogicalType::Unknown) => StorageType::Null,
        (Annotation::Unsigned, _) => StorageType::Integer { bits, is_signed: false },
        (Annotation::Decimal { scale }, _) => {
            let precision = u8::try_from(column.type_precision()).ok()?;
            let is_held = (scale.max(1)..=Decimal::MAX_DIGITS).contains(&precision);
            is_held.then_some(StorageType::Decimal { precision, scale })?
        }
        (Annotation::Date, _) => StorageType::Date,
        (Annotation::Time { unit }, _) => StorageType::Time { unit, is_utc },
        // INT96 reaches years that 64 bits of nanoseconds do not.
        (_, Physical::INT96) => StorageType::Timestamp { unit: TimeUnit::Micros, is_utc },
        (Annotation::Timestamp { unit, .. }, _) => StorageType::Timestamp { unit, is_utc },
        (Annotation::Json, _) => StorageType::Json,
        (Annotation::Uuid, _) => StorageType::Uuid,
        (Annotation::HalfFloat, _) => StorageType::Float { bits: 32 },
        (_, Physical::BOOLEAN) => StorageType::Boolean,
        (_, Physical::INT32 | Physical::INT64) => StorageType::Integer { bits, is_signed: true },
        (_, Physical::FLOAT | Physical::DOUBLE) => StorageType::Float { bits },
        _ if matches!(column.converted_type(), Old::UTF8 | Old::ENUM) => return None,
        _ => StorageType::Binary,
    })
}
