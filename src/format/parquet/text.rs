//! Prints stored values as text, for a column that is read as text and for the leaves of a nested
//! value. No digit is lost, even of nanoseconds or of a decimal that is too long for the engine.
//! The text is always UTF-8, since other bytes are escaped as `\xFF`.

use std::io::Write;

use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};

use super::annotation::{Annotation, int96_nanos, to_micros, wide_mantissa};
use crate::data::{Date, Decimal, Print, Style, Timestamp};

pub(super) trait WriteText {
    /// Simple text has only digits, letters and signs, and so never needs quotes in CSV.
    const IS_SIMPLE: bool = true;

    fn write_text(&self, annotation: Annotation, out: &mut Vec<u8>) -> Style;
}

#[inline]
fn print(value: impl Print, out: &mut Vec<u8>) -> Style {
    value.print(out);
    value.style()
}

impl WriteText for bool {
    fn write_text(&self, _: Annotation, out: &mut Vec<u8>) -> Style {
        print(*self, out)
    }
}

impl WriteText for i32 {
    #[inline]
    fn write_text(&self, annotation: Annotation, out: &mut Vec<u8>) -> Style {
        match annotation {
            Annotation::Unsigned => print(i64::from(self.cast_unsigned()), out),
            Annotation::Date => print(Date(*self), out),
            _ => i64::from(*self).write_text(annotation, out),
        }
    }
}

impl WriteText for i64 {
    #[inline]
    fn write_text(&self, annotation: Annotation, out: &mut Vec<u8>) -> Style {
        match annotation {
            Annotation::Unsigned => print(Decimal::new(self.cast_unsigned().into(), 0), out),
            Annotation::Decimal { scale } => print(Decimal::new((*self).into(), scale), out),
            Annotation::Time { unit } | Annotation::Timestamp { unit, .. } => {
                write_time(i128::from(*self) * i128::from(unit.nanos()), annotation, out)
            }
            _ => print(*self, out),
        }
    }
}

impl WriteText for Int96 {
    fn write_text(&self, annotation: Annotation, out: &mut Vec<u8>) -> Style {
        write_time(int96_nanos(self), annotation, out)
    }
}

fn write_time(nanos: i128, annotation: Annotation, out: &mut Vec<u8>) -> Style {
    let start = out.len();
    let micros = to_micros(nanos);
    if nanos % 1000 == 0 {
        Timestamp(micros).print(out);
    } else {
        Timestamp(micros.saturating_sub(micros.rem_euclid(Timestamp::SECOND))).print(out);
        let fraction = format!(".{:09}", nanos.rem_euclid(1_000_000_000));
        out.extend_from_slice(fraction.trim_end_matches('0').as_bytes());
    }
    match annotation {
        // PostgreSQL and DuckDB have a time for the end of the day.
        Annotation::Time { .. } if micros == Timestamp::DAY => {
            out.splice(start.., *b"24:00:00");
        }
        Annotation::Time { .. } => drop(out.drain(start..start + "1970-01-01 ".len())),
        Annotation::Timestamp { needs_suffix: true, .. } => out.push(b'Z'),
        _ => {}
    }
    Style::Plain
}

/// Drops a trailing `.0`, since a whole number must match the same key from any other file.
fn write_float(digits: &str, is_finite: bool, out: &mut Vec<u8>) -> Style {
    out.extend_from_slice(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
    if is_finite { Style::Json } else { Style::Plain }
}

impl WriteText for f32 {
    fn write_text(&self, _: Annotation, out: &mut Vec<u8>) -> Style {
        write_float(zmij::Buffer::new().format(*self), self.is_finite(), out)
    }
}

impl WriteText for f64 {
    fn write_text(&self, _: Annotation, out: &mut Vec<u8>) -> Style {
        write_float(zmij::Buffer::new().format(*self), self.is_finite(), out)
    }
}

impl WriteText for FixedLenByteArray {
    const IS_SIMPLE: bool = false;

    fn write_text(&self, annotation: Annotation, out: &mut Vec<u8>) -> Style {
        ByteArray::write_text(self, annotation, out)
    }
}

impl WriteText for ByteArray {
    const IS_SIMPLE: bool = false;

    fn write_text(&self, annotation: Annotation, out: &mut Vec<u8>) -> Style {
        match (annotation, self.data()) {
            (Annotation::Decimal { scale }, bytes) if let Some(mantissa) = wide_mantissa(bytes) => {
                if let Ok(mantissa) = i128::try_from(mantissa) {
                    return print(Decimal::new(mantissa, scale), out);
                }
                out.extend_from_slice(format!("{mantissa}e-{scale}").as_bytes());
                return Style::Json;
            }
            (Annotation::HalfFloat, &[low, high]) => {
                return half::f16::from_le_bytes([low, high]).to_f32().write_text(annotation, out);
            }
            (Annotation::Json, bytes) if is_json_structure(bytes) => {
                crate::format::json::compact(bytes, out);
                return Style::Json;
            }
            (Annotation::Uuid, bytes) => {
                for (index, byte) in bytes.iter().enumerate() {
                    let dash = if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
                    let _ = write!(out, "{dash}{byte:02x}");
                }
            }
            (_, bytes) => write_bytes(bytes, annotation, out),
        }
        Style::Plain
    }
}

fn is_json_structure(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(b'[' | b'{'))
        && str::from_utf8(bytes)
            .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// Old writers do not mark text as text, so any bytes that are UTF-8 are kept. Other bytes become
/// `\xFF`.
pub(super) fn write_bytes(bytes: &[u8], annotation: Annotation, out: &mut Vec<u8>) {
    for chunk in bytes.utf8_chunks() {
        let mut text = chunk.valid().as_bytes();
        while annotation == Annotation::Binary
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

/// Gives the offset and the byte of the first escape. Only a backslash and bytes outside ASCII are
/// escaped.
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
