//! Converts stored values to a column of the engine's type, with no trip through text. The bounds
//! of a row group pass through the same conversion, so they compare as its values do.

use jiff::tz::TimeZone;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};

use super::annotation::{Annotation, int96_nanos, to_micros, wide_mantissa};
use crate::data::{Column, Date, Decimal, Scalar, Timestamp, Uniform, widen_float};

/// These settings say how to make a column of some stored values.
pub(super) struct Conversion<'a> {
    pub annotation: Annotation,
    /// The source's zone applies to a timestamp that is not marked as UTC.
    pub zone: &'a TimeZone,
    /// Each row has a definition level here, unless no row is null.
    pub levels: &'a [i16],
}

impl Conversion<'_> {
    #[inline]
    fn column<T: Scalar>(&self, mut values: impl Iterator<Item = T>) -> Column {
        match self.levels {
            [] => values.map(Some).collect(),
            levels => levels.iter().map(|&level| (level > 0).then(|| values.next())?).collect(),
        }
    }

    fn instants(&self, micros: impl Iterator<Item = i64>) -> Column {
        let times = micros.map(Timestamp);
        match self.annotation {
            Annotation::Timestamp { needs_suffix: false, .. } if *self.zone != TimeZone::UTC => {
                self.column(times.map(|it| Timestamp::from_wall_clock(it, self.zone).unwrap_or(it)))
            }
            _ => self.column(times),
        }
    }

    #[inline]
    fn integers(&self, values: impl Iterator<Item = i64> + Clone) -> Column {
        let Annotation::Decimal { scale } = self.annotation else { return self.column(values) };
        match self.levels.is_empty().then(|| Uniform::new(values.clone().collect(), scale)) {
            Some(Some(uniform)) => Column::Decimal(uniform.into()),
            _ => self.column(values.map(|it| Decimal::new(it.into(), scale))),
        }
    }
}

pub(super) trait Value: Sized {
    /// `values` leaves out the nulls. The result is `None` if a value is not of the column's type.
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column>;

    /// Counts the bytes that the value keeps on the heap.
    fn extra_bytes(&self) -> usize {
        0
    }

    /// Says whether this timestamp in nanoseconds lies between two microseconds.
    fn has_nanos(&self) -> bool {
        false
    }
}

impl Value for bool {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        Some(conversion.column(values.iter().copied()))
    }
}

impl Value for i32 {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        let values = values.iter().copied();
        Some(match conversion.annotation {
            Annotation::Date => conversion.column(values.map(Date)),
            Annotation::Unsigned => {
                conversion.column(values.map(|it| i64::from(it.cast_unsigned())))
            }
            _ => conversion.integers(values.map(i64::from)),
        })
    }
}

impl Value for i64 {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        let values = values.iter().copied();
        Some(match conversion.annotation {
            Annotation::Unsigned => {
                conversion.column(values.map(|it| Decimal::new(it.cast_unsigned().into(), 0)))
            }
            Annotation::Timestamp { unit, .. } => match unit.nanos() / 1000 {
                0 => conversion.instants(values.map(|nanos| nanos.div_euclid(1000))),
                micros => conversion.instants(values.map(|count| count.saturating_mul(micros))),
            },
            _ => conversion.integers(values),
        })
    }

    fn has_nanos(&self) -> bool {
        self % 1000 != 0
    }
}

impl Value for Int96 {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        Some(conversion.instants(values.iter().map(int96_nanos).map(to_micros)))
    }

    fn has_nanos(&self) -> bool {
        int96_nanos(self) % 1000 != 0
    }
}

impl Value for f32 {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        Some(conversion.column(values.iter().copied().map(widen_float)))
    }
}

impl Value for f64 {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        Some(conversion.column(values.iter().copied()))
    }
}

impl Value for ByteArray {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        of_bytes(values.iter().map(Self::data), conversion)
    }

    fn extra_bytes(&self) -> usize {
        self.len()
    }
}

impl Value for FixedLenByteArray {
    fn column(values: &[Self], conversion: &Conversion) -> Option<Column> {
        of_bytes(values.iter().map(|value| value.data()), conversion)
    }

    fn extra_bytes(&self) -> usize {
        self.len()
    }
}

fn of_bytes<'a>(values: impl Iterator<Item = &'a [u8]>, conversion: &Conversion) -> Option<Column> {
    Some(match conversion.annotation {
        Annotation::Decimal { scale } => {
            let read = |bytes| Some(Decimal::new(wide_mantissa(bytes)?.try_into().ok()?, scale));
            conversion.column(values.map(read).collect::<Option<Vec<_>>>()?.into_iter())
        }
        Annotation::HalfFloat => {
            let read = |bytes: &[u8]| Some(half::f16::from_le_bytes(bytes.try_into().ok()?));
            let halves = values.map(read).collect::<Option<Vec<_>>>()?;
            conversion.column(halves.into_iter().map(|half| widen_float(half.to_f32())))
        }
        _ => return None,
    })
}
