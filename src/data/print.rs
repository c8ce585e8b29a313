//! Prints values as text. Every sink and message uses these forms, so a value looks the same
//! everywhere. A printed value never needs quotes in CSV.

use std::fmt;

use super::simd::{self, Kernel, Lanes};
use super::{Block, Column, Date, Decimal, Span, Specials, Style, Text, TextBuilder, Timestamp};
use crate::data::match_column;

/// Each value has one printed form, which holds no byte of [`Specials::ALL`].
pub trait Print: Copy {
    fn print(self, out: &mut Vec<u8>);

    /// Gives [`Style::Json`] if the printed form is a JSON value without quotes.
    fn style(self) -> Style {
        Style::Json
    }
}

impl Print for i64 {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        Decimal::from(self).print(out);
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

impl Print for Decimal {
    #[inline(always)]
    fn print(self, out: &mut Vec<u8>) {
        if self.mantissa() < 0 {
            out.push(b'-');
        }
        match (self.mantissa().unsigned_abs(), usize::from(self.scale())) {
            (short @ ..10_000_000_000_000_000, scale @ ..16) => {
                print_short(short as u64, scale, out)
            }
            (magnitude, scale) => print_long(magnitude, scale, out),
        }
    }
}

fn print_long(magnitude: u128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(magnitude).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Prints up to sixteen digits, with no branch on how many there are.
#[inline(always)]
fn print_short(magnitude: u64, scale: usize, out: &mut Vec<u8>) {
    const EIGHT: u64 = 100_000_000;
    let digits = match magnitude {
        ..EIGHT => u128::from(eight_digits(magnitude)) << 64,
        _ => {
            u128::from(eight_digits(magnitude % EIGHT)) << 64
                | u128::from(eight_digits(magnitude / EIGHT))
        }
    };
    let text = digits | u128::from_le_bytes([b'0'; 16]);
    let append = |out: &mut Vec<u8>, start: usize, end: usize| {
        let len = out.len() + end - start;
        out.extend_from_slice(&(text >> (8 * start)).to_le_bytes());
        out.truncate(len);
    };
    append(out, (digits.trailing_zeros() as usize / 8).min(15 - scale), 16 - scale);
    if scale > 0 {
        out.push(b'.');
        append(out, 16 - scale, 16);
    }
}

/// Puts one digit's value into each byte, the first into the lowest. Each step splits the numbers
/// of the step before in two, side by side in one word, and divides by multiplying.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let (high, low) = (value as u32 / 10_000, value as u32 % 10_000);
    let fours = u64::from(high) | u64::from(low) << 32;
    let hundreds = (fours * 5243) >> 19 & 0x0000_007f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (twos * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (twos - 10 * tens) << 8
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

/// Prints numbers that take up to eight bytes, as most do. Each gets a word of its own, so no cell
/// waits for the length of the one before it, and the loop can use vector instructions.
struct ShortNumbers<'a> {
    mantissas: &'a [i64],
    scale: u32,
}

impl Kernel for ShortNumbers<'_> {
    /// The result is `None` if a number is longer.
    type Output = Option<(Block, Vec<Span>)>;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Self::Output {
        let Self { mantissas, scale } = self;
        let (least, most) = mantissas.iter().fold((0, 0), |(a, b), &it| (it.min(a), it.max(b)));
        let point = u32::from(scale > 0);
        let room = 8 - point - u32::from(least < 0);
        if scale >= room || most.max(least.saturating_neg()) >= 10i64.pow(room) {
            return None;
        }
        // A point pushes the digits before it into the place of the first, which is a zero.
        let (whole, mark) = (8 - scale, (u64::from(point) * u64::from(b'.')) << (56 - 8 * scale));
        let before = u64::MAX >> (8 * scale);
        let mut bytes = vec![0; 8 * mantissas.len() + Block::PADDING];
        let mut spans = vec![Span::NULL; mantissas.len()];
        let slots = bytes.as_chunks_mut::<8>().0.iter_mut().zip(&mut spans);
        for (row, ((slot, span), &value)) in slots.zip(mantissas).enumerate() {
            let digits = eight_digits(u64::from(value.unsigned_abs() as u32));
            let text = digits | u64::from_le_bytes([b'0'; 8]);
            let sign = u32::from(value < 0);
            let start = (digits | 1 << (8 * (whole - 1))).trailing_zeros() / 8 - point - sign;
            let text = (text & before) >> (8 * point) | mark | text & !before;
            *slot = (text ^ u64::from(sign * u32::from(b'0' ^ b'-')) << (8 * start)).to_le_bytes();
            *span = Span::new(8 * row + start as usize, 8 - start as usize).styled(Style::Json);
        }
        bytes.truncate(8 * mantissas.len());
        Some((Block::new(bytes), spans))
    }
}

fn print_short_numbers(column: &Column) -> Option<Text> {
    let (block, spans) = match (column, column.uniform()) {
        (Column::Integer(values), _) => {
            let mantissas = &Vec::from_iter(values.iter().map(|value| value.unwrap_or(0)));
            let (block, mut spans) = simd::run(ShortNumbers { mantissas, scale: 0 })?;
            let nulls = spans.iter_mut().zip(values.iter()).filter(|(_, value)| value.is_none());
            nulls.for_each(|(span, _)| *span = Span::NULL);
            (block, spans)
        }
        (_, Some(all)) => {
            simd::run(ShortNumbers { mantissas: all.mantissas(), scale: all.scale().into() })?
        }
        _ => return None,
    };
    Some(Text::new(block, spans, Specials::ALL))
}

impl Column {
    /// `rows` is the length to give a [`Column::Null`].
    pub fn to_text(&self, rows: usize) -> Text {
        if let Some(text) = print_short_numbers(self) {
            return text;
        }
        match_column!(self,
            null => TextBuilder::default().finish(Specials::ALL).with_spans(vec![Span::NULL; rows]),
            text => text.clone(),
            values => print_all(values),
        )
    }

    /// Prints one row's value for a message.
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
    fn short_numbers_are_spelled_as_long_ones_would_be() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = |digits: u32| rng.u64(..10u64.pow(digits % 17));
        let every_four_digits = (0..10_000).map(|four| four * 1_0001_0001_0001);
        for (index, magnitude) in (0..50_000).map(random).chain(every_four_digits).enumerate() {
            let (mut short, mut long) = (Vec::new(), Vec::new());
            print_short(magnitude, index % 16, &mut short);
            print_long(magnitude.into(), index % 16, &mut long);
            assert_eq!(short, long);
        }
    }

    #[test]
    fn a_column_of_small_numbers_is_spelled_as_each_of_them_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut short = 0;
        for _ in 0..5000 {
            let (limit, scale, is_signed) = (10i64.pow(rng.u32(..10)), rng.u8(..9), rng.bool());
            let mut random = |_| rng.i64(if is_signed { -limit } else { 0 }..=limit) >> rng.u8(..9);
            let values = Vec::from_iter((0..5).map(&mut random));
            let decimals = values.iter().map(|&it| Some(Decimal::new(it.into(), scale)));
            let integers = values.iter().map(|&it| (it != 1).then_some(it));
            for column in [decimals.collect::<Column>(), integers.collect()] {
                let Some(text) = print_short_numbers(&column) else { continue };
                let each =
                    match_column!(&column, null => return, _ => return, all => print_all(all));
                assert!((0..5).all(|row| text.get(row) == each.get(row)), "{column:?}");
                short += 1;
            }
        }
        assert!(short > 5000);
    }

    #[test]
    fn only_what_json_can_hold_goes_unquoted() {
        let text = [Some(1.0), Some(f64::NAN), None].into_iter().collect::<Column>().to_text(3);
        let cells = [0, 1, 2].map(|row| text.cell(row).map(|cell| (cell.bytes, cell.style)));
        assert_eq!(cells, [Some((&b"1.0"[..], Style::Json)), Some((b"NaN", Style::Plain)), None]);
        assert_eq!(Column::Null.to_text(2).iter().collect::<Vec<_>>(), [None, None]);
    }
}
