//! The type that a column has in a typed file.
//!
//! The engine has seven types. A file says more: an integer's width, a decimal's precision and scale,
//! a timestamp's unit. The plan carries that from source to sink, so that what is written depends on
//! the plan alone and never on the rows.

use std::fmt;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Cell, Column, Decimal, Failures, Timestamp, Type, Uniform};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    pub fn nanos(self) -> i64 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1000,
            Self::Nanos => 1,
        }
    }

    /// Counts the units since 1970. Gives `None` unless that is a whole number that fits 64 bits.
    #[inline]
    pub fn count(self, Timestamp(micros): Timestamp) -> Option<i64> {
        match self {
            Self::Millis => (micros % 1000 == 0).then_some(micros / 1000),
            Self::Micros => Some(micros),
            Self::Nanos => micros.checked_mul(1000),
        }
    }

    /// Counts the units since 1970 of a time in ISO notation, which may have nine digits after its
    /// point.
    pub fn count_text(self, text: &[u8]) -> Option<i64> {
        let Timestamp(micros) = Timestamp::parse(Cell::plain(text), &TimeZone::UTC)?;
        let fraction = text.rsplit(|&byte| byte == b'.').next().filter(|it| it.len() < text.len());
        let digits = fraction.unwrap_or_default().iter().take_while(|byte| byte.is_ascii_digit());
        let last = digits.skip(6).chain(b"000").take(3);
        let nanos = i128::from(micros) * 1000
            + last.fold(0, |nanos, digit| 10 * nanos + i128::from(digit - b'0'));
        let unit = i128::from(self.nanos());
        (nanos % unit == 0).then(|| (nanos / unit).try_into().ok())?
    }

    /// Counts the units since midnight of a time of day, such as `14:30:00.5`.
    pub fn count_since_midnight(self, text: &[u8]) -> Option<i64> {
        self.count_text(&[b"1970-01-01 ", text].concat())
    }
}

/// The manifest stores these, so a new variant goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StorageType {
    Text,
    Integer {
        bits: u8,
        is_signed: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float {
        bits: u8,
    },
    Boolean,
    Date,
    Timestamp {
        unit: TimeUnit,
        is_utc: bool,
    },
    /// The engine holds this type and all that follow as text.
    Time {
        unit: TimeUnit,
        is_utc: bool,
    },
    Uuid,
    Json,
    Binary,
    /// The file has only nulls in the column, and names no type for them.
    Null,
}

/// A sink's `types` accepts these names, besides those of [`Type::ALL`] and `decimal(p,s)`.
const NAMED: [(&str, StorageType); 9] = [
    ("tinyint", StorageType::Integer { bits: 8, is_signed: true }),
    ("smallint", StorageType::Integer { bits: 16, is_signed: true }),
    ("int32", StorageType::Integer { bits: 32, is_signed: true }),
    ("bigint", StorageType::of(Type::Integer)),
    ("real", StorageType::Float { bits: 32 }),
    ("double", StorageType::of(Type::Float)),
    ("varchar", StorageType::Text),
    ("string", StorageType::Text),
    ("uuid", StorageType::Uuid),
];

impl StorageType {
    /// Gives the type that is written when nothing more is known. The decimal holds any 64-bit
    /// integer.
    pub const fn of(ty: Type) -> Self {
        match ty {
            Type::Text => Self::Text,
            Type::Integer => Self::Integer { bits: 64, is_signed: true },
            Type::Decimal => Self::Decimal { precision: Decimal::MAX_DIGITS, scale: 18 },
            Type::Float => Self::Float { bits: 64 },
            Type::Boolean => Self::Boolean,
            Type::Date => Self::Date,
            Type::Timestamp => Self::Timestamp { unit: TimeUnit::Micros, is_utc: true },
        }
    }

    /// Makes a decimal with so many digits before and after its point, as far as 38 allow.
    pub fn decimal(whole: u8, scale: u8) -> Self {
        let precision = whole.saturating_add(scale).clamp(1, Decimal::MAX_DIGITS);
        Self::Decimal { precision, scale: scale.min(precision) }
    }

    pub fn names() -> Vec<&'static str> {
        Type::ALL.map(Type::name).into_iter().chain(NAMED.map(|(name, _)| name)).collect()
    }

    /// Reads one of [`StorageType::names`], or a decimal with its size, such as `decimal(12,2)`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace(' ', "");
        let Some(size) = text.strip_prefix("decimal(").or(text.strip_prefix("numeric(")) else {
            let plain = Type::ALL.into_iter().map(|ty| (ty.name(), Self::of(ty)));
            return plain.chain(NAMED).find(|(name, _)| *name == text).map(|(_, named)| named);
        };
        let size = size.strip_suffix(')')?;
        let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
        let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
        ((1..=Decimal::MAX_DIGITS).contains(&precision) && scale <= precision)
            .then_some(Self::Decimal { precision, scale })
    }

    /// Gives the engine's type for such values.
    pub fn ty(self) -> Type {
        match self {
            Self::Integer { bits: 64, is_signed: false } | Self::Decimal { .. } => Type::Decimal,
            Self::Integer { .. } => Type::Integer,
            Self::Float { .. } => Type::Float,
            Self::Boolean => Type::Boolean,
            Self::Date => Type::Date,
            Self::Timestamp { .. } => Type::Timestamp,
            _ => Type::Text,
        }
    }

    /// Gives the nearest type that a Delta table has. Its times have microseconds, so a time that the
    /// engine holds as text, to keep its nanoseconds, stays text.
    pub fn in_delta(self, held_as: Type) -> Self {
        match self {
            Self::Integer { bits: 64, is_signed: false } => Self::decimal(20, 0),
            Self::Integer { bits, is_signed: false } => {
                Self::Integer { bits: 2 * bits, is_signed: true }
            }
            Self::Timestamp { unit: TimeUnit::Nanos, .. } if held_as == Type::Text => Self::Text,
            Self::Timestamp { is_utc, .. } => Self::Timestamp { unit: TimeUnit::Micros, is_utc },
            Self::Time { .. } | Self::Uuid | Self::Json | Self::Null => Self::Text,
            other => other,
        }
    }

    /// Gives the most digits that an exact number has before and after its point.
    pub fn digits(self) -> Option<(u8, u8)> {
        match self {
            Self::Integer { .. } => Some((self.integers().end().ilog10() as u8 + 1, 0)),
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    fn integers(self) -> std::ops::RangeInclusive<i128> {
        match self {
            Self::Integer { bits, is_signed: true } => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
            Self::Integer { bits, .. } => 0..=(1 << bits) - 1,
            Self::Decimal { precision, .. } => {
                let limit = 10i128.pow(precision.into());
                1 - limit..=limit - 1
            }
            _ => 0..=0,
        }
    }

    /// Gives the type that holds the values of both, or `None` if only text does.
    pub fn widen(self, other: Self) -> Option<Self> {
        use StorageType::{Date, Float, Integer, Null, Time, Timestamp};
        Some(match (self, other) {
            _ if self == other => self,
            (Null, only) | (only, Null) => only,
            (Integer { bits: a, is_signed }, Integer { bits: b, is_signed: too })
                if is_signed == too =>
            {
                Integer { bits: a.max(b), is_signed }
            }
            (a, b) if [a.ty(), b.ty()] == [Type::Integer; 2] => Self::of(Type::Integer),
            (Float { .. }, it) | (it, Float { .. }) if it.ty().is_number() => Float { bits: 64 },
            (Timestamp { unit: a, is_utc }, Timestamp { unit: b, is_utc: too }) => {
                Timestamp { unit: a.max(b), is_utc: is_utc || too }
            }
            (Time { unit: a, is_utc }, Time { unit: b, is_utc: too }) => {
                Time { unit: a.max(b), is_utc: is_utc || too }
            }
            (Date, time @ Timestamp { .. }) | (time @ Timestamp { .. }, Date) => time,
            (a, b) => {
                let (a, b) = a.digits().zip(b.digits())?;
                Self::decimal(a.0.max(b.0), a.1.max(b.1))
            }
        })
    }

    /// Fails the rows whose values this type cannot hold exactly. `name` is the column's.
    pub fn check(self, name: &str, column: &Column, failures: &mut Failures) {
        fn misfits<T>(
            values: impl Iterator<Item = Option<T>>,
            fits: impl Fn(T) -> bool,
        ) -> Vec<usize> {
            let misfit = |(row, value): (usize, Option<T>)| (!fits(value?)).then_some(row);
            values.enumerate().filter_map(misfit).collect()
        }
        let (range, scale) = (self.integers(), self.digits().map_or(0, |(_, scale)| scale));
        let holds = |value: Decimal| value.mantissa_at(scale).is_some_and(|it| range.contains(&it));
        let rows = match (self, column) {
            (_, Column::Integer(values)) => {
                misfits(values.iter().copied(), |value| range.contains(&i128::from(value)))
            }
            (_, Column::Decimal(values)) => {
                let is_held = |all: &Uniform| {
                    let ends = [-all.bound(), all.bound()].map(i128::from);
                    all.scale() <= scale
                        && ends.iter().all(|&it| holds(Decimal::new(it, all.scale())))
                };
                match values.uniform() {
                    Some(all) if is_held(all) => return,
                    _ => misfits(values.iter().copied(), holds),
                }
            }
            (Self::Float { bits: 32 }, Column::Float(values)) => {
                misfits(values.iter().copied(), |value| {
                    let narrow = value as f32;
                    value.is_nan() || f64::from(narrow) == value || widen_float(narrow) == value
                })
            }
            (Self::Timestamp { unit, .. }, Column::Timestamp(values)) => {
                misfits(values.iter().copied(), |time| unit.count(time).is_some())
            }
            (Self::Timestamp { unit, .. }, Column::Text(text)) => {
                misfits(text.iter(), |cell| unit.count_text(cell).is_some())
            }
            (Self::Time { unit, .. }, Column::Text(text)) => {
                misfits(text.iter(), |cell| unit.count_since_midnight(cell).is_some())
            }
            (Self::Uuid, Column::Text(text)) => {
                misfits(text.iter(), |cell| parse_uuid(cell).is_some())
            }
            (Self::Json, Column::Text(text)) => misfits(text.iter(), |cell| {
                serde_json::from_slice::<serde::de::IgnoredAny>(cell).is_ok()
            }),
            _ => return,
        };
        for row in rows {
            let value = column.describe(row);
            let fix = "give it another type in the sink's `types`";
            failures.push(row, format!("column `{name}`: {value} does not fit {self}; {fix}"));
        }
    }
}

impl fmt::Display for StorageType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match *self {
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            _ if *self == Self::of(self.ty()) => self.ty().name().to_owned(),
            _ if let Some((name, _)) = NAMED.iter().find(|(_, it)| it == self) => {
                (*name).to_owned()
            }
            Self::Integer { bits, .. } => format!("uint{bits}"),
            Self::Timestamp { unit, .. } => format!("timestamp in {unit:?}"),
            Self::Time { unit, .. } => format!("time in {unit:?}"),
            other => format!("{other:?}"),
        };
        formatter.write_str(&name.to_lowercase())
    }
}

/// What a typed file says of one of its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileType {
    pub storage: StorageType,
    /// The engine holds the values as text, for example because they have nanoseconds.
    pub is_text: bool,
}

/// The keys are folded column names. A column of strings has no entry.
pub type FileTypes = std::collections::BTreeMap<String, FileType>;

impl FileType {
    pub fn ty(self) -> Type {
        if self.is_text { Type::Text } else { self.storage.ty() }
    }

    pub fn widen(self, other: Self) -> Option<Self> {
        let storage = self.storage.widen(other.storage)?;
        Some(Self { storage, is_text: self.is_text || other.is_text })
    }
}

/// Gives the 64-bit float with the same digits, so that 0.1 does not turn into 0.10000000149011612.
pub fn widen_float(value: f32) -> f64 {
    let alike = zmij::Buffer::new().format(value).parse::<f64>().ok();
    alike.filter(|&wide| wide as f32 == value).unwrap_or(value.into())
}

pub fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    let mut digits = text.iter().filter(|&&byte| byte != b'-');
    let add =
        |number: u128, _| Some(number << 4 | u128::from(char::from(*digits.next()?).to_digit(16)?));
    let number = (0..32).try_fold(0, add)?;
    digits.next().is_none().then(|| number.to_be_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> StorageType {
        StorageType::parse(name).unwrap()
    }

    #[test]
    fn the_wider_type_holds_both() {
        for (a, b, both) in [
            ("tinyint", "int32", Some("int32")),
            ("int32", "decimal(4,2)", Some("decimal(12,2)")),
            ("decimal(38,0)", "decimal(5,4)", Some("decimal(38,4)")),
            ("real", "bigint", Some("float")),
            ("date", "timestamp", Some("timestamp")),
            ("date", "integer", None),
            ("text", "uuid", None),
        ] {
            assert_eq!(named(a).widen(named(b)), both.map(named));
            assert_eq!(named(b).widen(named(a)).map(|it| it.to_string()).as_deref(), both);
        }
    }

    #[test]
    fn a_time_keeps_its_nanoseconds() {
        let count = |unit: TimeUnit, text: &str| unit.count_text(text.as_bytes());
        assert_eq!(count(TimeUnit::Nanos, "1969-12-31 23:59:59.00000012Z"), Some(-999_999_880));
        assert_eq!(count(TimeUnit::Micros, "1970-01-01 00:00:00.0000001"), None);
        assert_eq!(TimeUnit::Millis.count_since_midnight(b"00:00:01.5"), Some(1500));
    }
}
