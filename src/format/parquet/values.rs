//! Stored values as a column of the engine's type.

use jiff::tz::TimeZone;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};

use super::spelling::{Spelling, int96_nanos, wide_mantissa};
use crate::data::{Column, Date, Decimal, Scalar, Timestamp, Uniform, widen_float};

/// How to make a column of some values.
pub(super) struct Layout<'a> {
    pub spelling: Spelling,
    /// The zone of the source, which applies to a timestamp that is not marked as UTC.
    pub zone: &'a TimeZone,
    /// Each row's definition level, or nothing if no row is null.
    pub levels: &'a [i16],
}

impl Layout<'_> {
    #[inline]
    fn column<T: Scalar>(&self, mut values: impl Iterator<Item = T>) -> Column {
        match self.levels {
            [] => values.map(Some).collect(),
            levels => levels.iter().map(|&level| (level > 0).then(|| values.next())?).collect(),
        }
    }

    fn timestamps(&self, nanos: impl Iterator<Item = i128>) -> Column {
        let micros = |nanos: i128| nanos.div_euclid(1000).clamp(i64::MIN.into(), i64::MAX.into());
        self.instants(nanos.map(|nanos| micros(nanos) as i64))
    }

    fn instants(&self, micros: impl Iterator<Item = i64>) -> Column {
        let times = micros.map(Timestamp);
        match self.spelling {
            Spelling::Timestamp { marked: false, .. } if *self.zone != TimeZone::UTC => {
                self.column(times.map(|it| Timestamp::from_wall_clock(it, self.zone).unwrap_or(it)))
            }
            _ => self.column(times),
        }
    }

    #[inline]
    fn integers(&self, values: impl Iterator<Item = i64> + Clone) -> Column {
        let Spelling::Decimal { scale } = self.spelling else { return self.column(values) };
        match self.levels.is_empty().then(|| Uniform::new(values.clone().collect(), scale)) {
            Some(Some(uniform)) => Column::Decimal(uniform.into()),
            _ => self.column(values.map(|it| Decimal::new(it.into(), scale))),
        }
    }
}

pub(super) trait Value: Sized {
    /// `values` are those of the rows that are not null. `None` if one is not of the column's type.
    fn column(values: &[Self], layout: &Layout) -> Option<Column>;

    /// The bytes that it takes, besides a few of its own.
    fn extra_bytes(&self) -> usize {
        0
    }

    /// Whether this timestamp in nanoseconds lies between two microseconds.
    fn has_nanos(&self) -> bool {
        false
    }
}

impl Value for bool {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        Some(layout.column(values.iter().copied()))
    }
}

impl Value for i32 {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        let values = values.iter().copied();
        Some(match layout.spelling {
            Spelling::Date => layout.column(values.map(Date)),
            Spelling::Unsigned => layout.column(values.map(|it| i64::from(it.cast_unsigned()))),
            _ => layout.integers(values.map(i64::from)),
        })
    }
}

impl Value for i64 {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        let values = values.iter().copied();
        Some(match layout.spelling {
            Spelling::Unsigned => {
                layout.column(values.map(|it| Decimal::new(it.cast_unsigned().into(), 0)))
            }
            Spelling::Timestamp { unit, .. } => match unit.nanos() / 1000 {
                0 => layout.instants(values.map(|nanos| nanos.div_euclid(1000))),
                micros => layout.instants(values.map(|count| count.saturating_mul(micros))),
            },
            _ => layout.integers(values),
        })
    }

    fn has_nanos(&self) -> bool {
        self % 1000 != 0
    }
}

impl Value for Int96 {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        Some(layout.timestamps(values.iter().map(int96_nanos)))
    }

    fn has_nanos(&self) -> bool {
        int96_nanos(self) % 1000 != 0
    }
}

impl Value for f32 {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        Some(layout.column(values.iter().copied().map(widen_float)))
    }
}

impl Value for f64 {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        Some(layout.column(values.iter().copied()))
    }
}

impl Value for ByteArray {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        of_bytes(values.iter().map(Self::data), layout)
    }

    fn extra_bytes(&self) -> usize {
        self.len()
    }
}

impl Value for FixedLenByteArray {
    fn column(values: &[Self], layout: &Layout) -> Option<Column> {
        of_bytes(values.iter().map(|value| value.data()), layout)
    }

    fn extra_bytes(&self) -> usize {
        self.len()
    }
}

fn of_bytes<'a>(values: impl Iterator<Item = &'a [u8]>, layout: &Layout) -> Option<Column> {
    Some(match layout.spelling {
        Spelling::Decimal { scale } => {
            let read = |bytes| Some(Decimal::new(wide_mantissa(bytes)?.try_into().ok()?, scale));
            layout.column(values.map(read).collect::<Option<Vec<_>>>()?.into_iter())
        }
        Spelling::HalfFloat => {
            let read = |bytes: &[u8]| Some(half::f16::from_le_bytes(bytes.try_into().ok()?));
            let halves = values.map(read).collect::<Option<Vec<_>>>()?;
            layout.column(halves.into_iter().map(|half| widen_float(half.to_f32())))
        }
        _ => return None,
    })
}
