//! Values as text.

use std::fmt;

use super::{Column, Date, Decimal, Span, Specials, Style, Text, TextBuilder, Timestamp};
use crate::data::match_column;

/// A value's one spelling in text. None holds a byte of [`Specials::ALL`].
pub trait Print: Copy {
    fn print(self, out: &mut Vec<u8>);

    /// [`Style::Json`] if the spelling is a JSON value without quotes.
    fn style(self) -> Style {
        Style::Json
    }
}

impl Print for i64 {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        out.extend_from_slice(itoa::Buffer::new().format(self).as_bytes());
    }
}

impl Print for bool {
    fn print(self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self { b"true" } else { b"false" });
    }
}

impl Print for f64 {
    fn print(self, out: &mut Vec<u8>) {
        out.extend_from_slice(zmij::Buffer::new().format(self).as_bytes());
    }

    fn style(self) -> Style {
        if self.is_finite() { Style::Json } else { Style::Plain }
    }
}

impl Decimal {
    /// Its mantissa's digits, without a sign.
    #[inline]
    pub fn digits(self, buffer: &mut itoa::Buffer) -> &str {
        match self.small_mantissa() {
            Some(mantissa) => buffer.format(mantissa.unsigned_abs()),
            None => buffer.format(self.mantissa().unsigned_abs()),
        }
    }
}

impl Print for Decimal {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = self.digits(&mut buffer);
        if self.mantissa() < 0 {
            out.push(b'-');
        }
        let scale = usize::from(self.scale());
        let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

#[inline]
fn padded<const WIDTH: usize>(mut value: u32) -> [u8; WIDTH] {
    let mut digits = [0; WIDTH];
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
    digits
}

impl Print for Date {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        let (year, month, day) = self.ymd();
        match year {
            0..=9999 => out.extend_from_slice(&padded::<4>(year as u32)),
            _ => i64::from(year).print(out),
        }
        let ([m0, m1], [d0, d1]) = (padded(month), padded(day));
        out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1]);
    }

    fn style(self) -> Style {
        Style::Plain
    }
}

impl Print for Timestamp {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        self.date().print(out);
        let time = self.time_of_day();
        let (seconds, micros) = ((time / Self::SECOND) as u32, (time % Self::SECOND) as u32);
        let [[h0, h1], [m0, m1], [s0, s1]] =
            [seconds / 3600, seconds / 60 % 60, seconds % 60].map(padded);
        out.extend_from_slice(&[b' ', h0, h1, b':', m0, m1, b':', s0, s1]);
        if micros != 0 {
            out.push(b'.');
            out.extend_from_slice(&padded::<6>(micros));
            while out.pop_if(|digit| *digit == b'0').is_some() {}
        }
    }

    fn style(self) -> Style {
        Style::Plain
    }
}

macro_rules! display_as_printed {
    ($($ty:ty),*) => {$(
        impl fmt::Display for $ty {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut bytes = Vec::new();
                self.print(&mut bytes);
                formatter.pad(&String::from_utf8_lossy(&bytes))
            }
        }
    )*};
}

display_as_printed!(Decimal, Date, Timestamp);

fn print_all<T: Print>(values: &[Option<T>]) -> Text {
    let mut builder = TextBuilder::with_capacity(values.len(), values.len() * 12);
    for value in values {
        match *value {
            Some(value) => builder.push_with(value.style(), |out| value.print(out)),
            None => builder.push(None),
        }
    }
    builder.finish(Specials::ALL)
}

impl Column {
    /// `rows` is the length to give a [`Column::Null`].
    pub fn to_text(&self, rows: usize) -> Text {
        match_column!(self,
            null => TextBuilder::default().finish(Specials::ALL).with_spans(vec![Span::NULL; rows]),
            text => text.clone(),
            values => print_all(values),
        )
    }

    /// One row's value, for a message.
    pub fn describe(&self, row: usize) -> String {
        match (self, self.take(&[row as u32]).to_text(1).cell(0)) {
            (_, None) => "null".to_owned(),
            (Self::Text(_), Some(cell)) => cell.quoted(),
            (_, Some(cell)) => String::from_utf8_lossy(cell.bytes).into_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_have_one_spelling() {
        assert_eq!(Decimal::new(-5, 3).to_string(), "-0.005");
        assert_eq!(Decimal::new(i128::MIN, 0).to_string(), i128::MIN.to_string());
        assert_eq!(Timestamp(-500_000).to_string(), "1969-12-31 23:59:59.5");
        assert_eq!(Date(i32::MAX).to_string(), "5881580-07-11");
    }

    #[test]
    fn only_what_json_can_hold_goes_unquoted() {
        let text = [Some(1.0), Some(f64::NAN), None].into_iter().collect::<Column>().to_text(3);
        let cells = [0, 1, 2].map(|row| text.cell(row).map(|cell| (cell.bytes, cell.style)));
        assert_eq!(cells, [Some((&b"1.0"[..], Style::Json)), Some((b"NaN", Style::Plain)), None]);
        assert_eq!(Column::Null.to_text(2).iter().collect::<Vec<_>>(), [None, None]);
    }
}
