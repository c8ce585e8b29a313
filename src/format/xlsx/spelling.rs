//! A workbook's cell as text, with dates and whole numbers as its user sees them.

use std::fmt::Display;

use calamine::{DataRef, ExcelDateTime};

use crate::data::Style;

/// `format` is the cell's number format.
pub(super) fn spell(value: &DataRef, format: &str) -> (String, Style) {
    let plain = |value: &dyn Display| (value.to_string(), Style::Plain);
    match value {
        DataRef::Empty => plain(&""),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            plain(text)
        }
        DataRef::SharedString(text) => plain(text),
        DataRef::Error(error) => plain(error),
        DataRef::DateTime(time) => plain(&spell_time(time, format)),
        DataRef::Bool(value) => (value.to_string(), Style::Json),
        DataRef::Int(number) => spell(&DataRef::Float(*number as f64), format),
        DataRef::Float(number) if !number.is_finite() => plain(number),
        // A format of zeros pads a number such as a postal code.
        DataRef::Float(number)
            if number.fract() == 0.0
                && format.len() > 1
                && format.bytes().all(|byte| byte == b'0') =>
        {
            plain(&format_args!("{number:0width$}", width = format.len().min(255)))
        }
        DataRef::Float(number) if number.fract() == 0.0 => (number.to_string(), Style::Json),
        // Excel shows 15 digits, which hides the errors of binary fractions.
        DataRef::Float(number) => {
            (format!("{number:.14e}").parse().unwrap_or(*number).to_string(), Style::Json)
        }
    }
}

fn spell_time(time: &ExcelDateTime, format: &str) -> String {
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let clock = |hour: u64| {
        let fraction = format!(".{milli:03}");
        format!("{hour:02}:{minute:02}:{second:02}{}", fraction.trim_end_matches(['0', '.']))
    };
    let date = format!("{year:04}-{month:02}-{day:02}");
    if time.is_duration() && time.as_f64() >= 0.0 || (0.0..1.0).contains(&time.as_f64()) {
        clock((time.as_f64() * 24.0 + 1e-7) as u64)
    } else if time.as_f64() < 0.0 {
        time.as_f64().to_string()
    } else if time.as_f64().fract() == 0.0 && !format.contains(':') {
        date
    } else {
        format!("{date} {}", clock(hour.into()))
    }
}
