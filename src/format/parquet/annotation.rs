//! Says what a column's stored values mean. Parquet has two kinds of annotation, the logical type and
//! the older converted type, and this module reduces both to one. It also decodes the two physical
//! forms that are no plain numbers: INT96 timestamps, and decimals that are stored as bytes.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit as Unit};
use parquet::data_type::Int96;
use parquet::schema::types::ColumnDescriptor;

use crate::data::{TimeUnit, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Annotation {
    /// The values are just what their physical type says.
    Plain,
    /// The values are bytes, which are escaped as text in a way that can be undone.
    Binary,
    Unsigned,
    Decimal {
        scale: u8,
    },
    Date,
    Time {
        unit: TimeUnit,
    },
    /// `needs_suffix` says that the values are in UTC while the source has another zone, so their
    /// text needs a `Z`.
    Timestamp {
        unit: TimeUnit,
        needs_suffix: bool,
    },
    Json,
    Uuid,
    HalfFloat,
}

impl Annotation {
    pub fn of(column: &ColumnDescriptor, is_utc: bool) -> Self {
        use ConvertedType as Old;
        let own = |unit: &Unit| match unit {
            Unit::MILLIS => TimeUnit::Millis,
            Unit::MICROS => TimeUnit::Micros,
            Unit::NANOS => TimeUnit::Nanos,
        };
        let instant =
            |unit, adjusted: bool| Self::Timestamp { unit, needs_suffix: adjusted && !is_utc };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => {
                instant(own(&it.unit), it.is_adjusted_to_u_t_c)
            }
            (Some(LogicalType::Time(it)), _) => Self::Time { unit: own(&it.unit) },
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::HalfFloat,
            (_, Old::TIMESTAMP_MILLIS) => instant(TimeUnit::Millis, true),
            (_, Old::TIMESTAMP_MICROS) => instant(TimeUnit::Micros, true),
            (_, Old::TIME_MILLIS) => Self::Time { unit: TimeUnit::Millis },
            (_, Old::TIME_MICROS) => Self::Time { unit: TimeUnit::Micros },
            (_, Old::DECIMAL) => Self::Decimal { scale: column.type_scale().clamp(0, 255) as u8 },
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            (_, Old::DATE) => Self::Date,
            (_, Old::JSON) => Self::Json,
            _ if column.physical_type() == parquet::basic::Type::INT96 => {
                instant(TimeUnit::Nanos, true)
            }
            _ => Self::Plain,
        }
    }
}

pub(super) fn int96_nanos(time: &Int96) -> i128 {
    const JULIAN_DAY_OF_1970: i128 = 2_440_588;
    let [low, high, day] = [0, 1, 2].map(|word| i128::from(time.data()[word]));
    (day - JULIAN_DAY_OF_1970) * i128::from(Timestamp::DAY) * 1000 + (high << 32 | low)
}

/// Reads a big-endian two's complement of 1 to 32 bytes.
#[inline]
pub(super) fn wide_mantissa(bytes: &[u8]) -> Option<ethnum::I256> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 32];
    wide[32usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(ethnum::I256::from_be_bytes(wide))
}

/// Rounds down to microseconds, and saturates.
pub(super) fn to_micros(nanos: i128) -> i64 {
    nanos.div_euclid(1000).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
