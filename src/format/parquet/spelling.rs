//! A Parquet value as text.

use std::io::Write;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit as Unit};
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::schema::types::ColumnDescriptor;

use crate::data::{Date, Decimal, Print, Style, TimeUnit, Timestamp};

/// What a column's annotation makes of its stored values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    Natural,
    /// Bytes, spelled so that [`unescape_bytes`] gives them back.
    Binary,
    Unsigned,
    Decimal {
        scale: u8,
    },
    Date,
    Time {
        unit: TimeUnit,
    },
    /// `marked`: it is UTC, which the source would not assume.
    Timestamp {
        unit: TimeUnit,
        marked: bool,
    },
    Json,
    Uuid,
    HalfFloat,
}

impl Spelling {
    pub fn of(column: &ColumnDescriptor, is_utc: bool) -> Self {
        use ConvertedType as Old;
        let own = |unit: &Unit| match unit {
            Unit::MILLIS => TimeUnit::Millis,
            Unit::MICROS => TimeUnit::Micros,
            Unit::NANOS => TimeUnit::Nanos,
        };
        let instant = |unit, adjusted: bool| Self::Timestamp { unit, marked: adjusted && !is_utc };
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
            _ => Self::Natural,
        }
    }
}

pub(super) trait Spell {
    /// Whether the text is never more than digits, letters and signs.
    const IS_SIMPLE: bool = true;

    fn spell(&self, spelling: Spelling, out: &mut Vec<u8>) -> Style;
}

#[inline]
fn print(value: impl Print, out: &mut Vec<u8>) -> Style {
    value.print(out);
    value.style()
}

impl Spell for bool {
    fn spell(&self, _: Spelling, out: &mut Vec<u8>) -> Style {
        print(*self, out)
    }
}

impl Spell for i32 {
    #[inline]
    fn spell(&self, spelling: Spelling, out: &mut Vec<u8>) -> Style {
        match spelling {
            Spelling::Unsigned => print(i64::from(self.cast_unsigned()), out),
            Spelling::Date => print(Date(*self), out),
            _ => i64::from(*self).spell(spelling, out),
        }
    }
}

impl Spell for i64 {
    #[inline]
    fn spell(&self, spelling: Spelling, out: &mut Vec<u8>) -> Style {
        match spelling {
            Spelling::Unsigned => print(Decimal::new(self.cast_unsigned().into(), 0), out),
            Spelling::Decimal { scale } => print(Decimal::new((*self).into(), scale), out),
            Spelling::Time { unit } | Spelling::Timestamp { unit, .. } => {
                write_time(i128::from(*self) * i128::from(unit.nanos()), spelling, out)
            }
            _ => print(*self, out),
        }
    }
}

impl Spell for Int96 {
    fn spell(&self, spelling: Spelling, out: &mut Vec<u8>) -> Style {
        write_time(int96_nanos(self), spelling, out)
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

fn write_time(nanos: i128, spelling: Spelling, out: &mut Vec<u8>) -> Style {
    let start = out.len();
    let micros = nanos.div_euclid(1000).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    if nanos % 1000 == 0 {
        Timestamp(micros).print(out);
    } else {
        Timestamp(micros.saturating_sub(micros.rem_euclid(Timestamp::SECOND))).print(out);
        let fraction = format!(".{:09}", nanos.rem_euclid(1_000_000_000));
        out.extend_from_slice(fraction.trim_end_matches('0').as_bytes());
    }
    match spelling {
        // PostgreSQL and DuckDB have a time for the end of the day.
        Spelling::Time { .. } if micros == Timestamp::DAY => {
            out.splice(start.., *b"24:00:00");
        }
        Spelling::Time { .. } => drop(out.drain(start..start + "1970-01-01 ".len())),
        Spelling::Timestamp { marked: true, .. } => out.push(b'Z'),
        _ => {}
    }
    Style::Plain
}

/// Without `.0`, as a whole number must match the same key from any other file.
fn write_float(digits: &str, is_finite: bool, out: &mut Vec<u8>) -> Style {
    out.extend_from_slice(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
    if is_finite { Style::Json } else { Style::Plain }
}

impl Spell for f32 {
    fn spell(&self, _: Spelling, out: &mut Vec<u8>) -> Style {
        write_float(zmij::Buffer::new().format(*self), self.is_finite(), out)
    }
}

impl Spell for f64 {
    fn spell(&self, _: Spelling, out: &mut Vec<u8>) -> Style {
        write_float(zmij::Buffer::new().format(*self), self.is_finite(), out)
    }
}

impl Spell for FixedLenByteArray {
    const IS_SIMPLE: bool = false;

    fn spell(&self, spelling: Spelling, out: &mut Vec<u8>) -> Style {
        ByteArray::spell(self, spelling, out)
    }
}

impl Spell for ByteArray {
    const IS_SIMPLE: bool = false;

    fn spell(&self, spelling: Spelling, out: &mut Vec<u8>) -> Style {
        match (spelling, self.data()) {
            (Spelling::Decimal { scale }, bytes) if let Some(mantissa) = wide_mantissa(bytes) => {
                if let Ok(mantissa) = i128::try_from(mantissa) {
                    return print(Decimal::new(mantissa, scale), out);
                }
                out.extend_from_slice(format!("{mantissa}e-{scale}").as_bytes());
                return Style::Json;
            }
            (Spelling::HalfFloat, &[low, high]) => {
                return half::f16::from_le_bytes([low, high]).to_f32().spell(spelling, out);
            }
            (Spelling::Json, bytes) if is_json_structure(bytes) => {
                crate::format::json::compact(bytes, out);
                return Style::Json;
            }
            (Spelling::Uuid, bytes) => {
                for (index, byte) in bytes.iter().enumerate() {
                    let dash = if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
                    let _ = write!(out, "{dash}{byte:02x}");
                }
            }
            (_, bytes) => write_bytes(bytes, spelling, out),
        }
        Style::Plain
    }
}

fn is_json_structure(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(b'[' | b'{'))
        && str::from_utf8(bytes)
            .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// Old writers do not mark text as text, so any bytes that are UTF-8 count. Others become `\xFF`.
pub(super) fn write_bytes(bytes: &[u8], spelling: Spelling, out: &mut Vec<u8>) {
    for chunk in bytes.utf8_chunks() {
        let mut text = chunk.valid().as_bytes();
        while spelling == Spelling::Binary
            && let Some((at, _)) = find_escape(text)
        {
            out.extend_from_slice(&text[..at]);
            out.extend_from_slice(br"\x5C");
            text = &text[at + 1..];
        }
        out.extend_from_slice(text);
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02X}");
        }
    }
}

/// The place and the byte of the first escape. Only a backslash and bytes outside ASCII have one.
pub(super) fn find_escape(text: &[u8]) -> Option<(usize, u8)> {
    memchr::memchr_iter(b'\\', text).find_map(|at| {
        let &[b'x', high, low] = text[at + 1..].first_chunk()? else { return None };
        let digit = |digit: u8| b"0123456789ABCDEF".iter().position(|&it| it == digit);
        let byte = (digit(high)? << 4 | digit(low)?) as u8;
        (byte == b'\\' || !byte.is_ascii()).then_some((at, byte))
    })
}

pub(in crate::format) fn unescape_bytes(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some((at, byte)) = find_escape(text) {
        out.extend_from_slice(&text[..at]);
        out.push(byte);
        text = &text[at + 4..];
    }
    out.extend_from_slice(text);
}
