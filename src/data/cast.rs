//! Converts a column to another type. A value that does not convert becomes null and fails its row,
//! and the other rows go on. Text is read in two passes: a vectorised loop takes the plain cells,
//! and the full parser takes the rest, with the same results.

use jiff::tz::TimeZone;

use super::parse::{
    NOT_SHORT, date_of_digits, iso_date_digits, iso_timestamp, parse_boolean, parse_float,
    parse_integer, short_decimal,
};
use super::simd::{self, Kernel, Lanes};
use super::{
    Cell, Column, Date, Decimal, Failures, Scalar, Span, Style, Text, Timestamp, Type, Uniform,
};
use crate::data::match_column;

impl Column {
    /// Only a conversion to a float rounds. A failed row is null, and its reason quotes the value.
    /// `zone` applies to text without an offset, and says where a day starts.
    pub fn cast(&self, to: Type, zone: &TimeZone, failures: &mut Failures) -> Self {
        match (self, to) {
            (Self::Null, _)
            | (Self::Integer(_), Type::Integer)
            | (Self::Decimal(_), Type::Decimal)
            | (Self::Float(_), Type::Float)
            | (Self::Boolean(_), Type::Boolean)
            | (Self::Date(_), Type::Date)
            | (Self::Timestamp(_), Type::Timestamp) => self.clone(),
            (Self::Text(text), _) => text.cast(to, zone, failures),
            (Self::Integer(values), Type::Decimal) => map(values, Decimal::from),
            (Self::Integer(values), Type::Float) => map(values, |value| value as f64),
            (Self::Integer(values), Type::Boolean) => map(values, |value| value != 0),
            (Self::Decimal(values), Type::Float) => map(values, Decimal::to_float),
            (Self::Decimal(values), Type::Boolean) => map(values, |value| value.mantissa() != 0),
            (Self::Float(values), Type::Boolean) => map(values, |value| value != 0.0),
            (Self::Boolean(values), Type::Integer | Type::Decimal | Type::Float) => {
                map(values, i64::from).cast(to, zone, failures)
            }
            (Self::Timestamp(values), Type::Date) => {
                map(values, |time| time.to_wall_clock(zone).date())
            }
            (Self::Date(values), Type::Timestamp) => map(values, |date| {
                Timestamp::from_wall_clock(date.midnight(), zone).unwrap_or(date.midnight())
            }),
            // The other conversions can fail. They go through text, so that one parser decides.
            _ => {
                let rows = match_column!(self, null => 0, _text => 0, values => values.len());
                self.to_text(rows).cast(to, zone, failures)
            }
        }
    }
}

fn map<T: Copy, U: Scalar>(values: &[Option<T>], convert: impl Fn(T) -> U) -> Column {
    values.iter().map(|value| value.map(&convert)).collect()
}

impl Text {
    fn cast(&self, to: Type, zone: &TimeZone, failures: &mut Failures) -> Column {
        let shorts = || simd::run(ShortDecimals(self));
        match to {
            Type::Text => {
                // As text, a JSON number is written in quotes.
                let unquoted = |span: &Span| span.style() == Style::Json;
                let as_string =
                    |span: &Span| if unquoted(span) { span.styled(Style::Plain) } else { *span };
                Column::Text(self.with_spans(self.spans().iter().map(as_string).collect()))
            }
            Type::Decimal => {
                let shorts = shorts();
                match self.read_uniform(&shorts) {
                    Some(uniform) => Column::Decimal(uniform.into()),
                    None => {
                        self.read_numbers(&shorts, failures, Decimal::parse, |mantissa, scale| {
                            Some(Decimal::new(mantissa.into(), scale))
                        })
                    }
                }
            }
            Type::Integer => {
                self.read_numbers(&shorts(), failures, parse_integer, |mantissa, scale| {
                    (scale == 0).then_some(mantissa as i64)
                })
            }
            Type::Float => {
                self.read_numbers(&shorts(), failures, parse_float, |mantissa, scale| {
                    Some(Decimal::new(mantissa.into(), scale).to_float())
                })
            }
            Type::Boolean => self.read(failures, parse_boolean, |cell| cell.why_not(to)),
            Type::Date => self.read_plain_first(
                failures,
                Date::parse,
                self.iso_days().into_iter().map(|day| (day != NO_DAY).then_some(Date(day))),
            ),
            Type::Timestamp => self.read_plain_first(
                failures,
                |cell| Timestamp::parse(cell, zone),
                self.spans().iter().map(|&span| {
                    (*zone == TimeZone::UTC).then(|| iso_timestamp(self.bytes(span)))?
                }),
            ),
        }
    }

    /// Gives the day of each cell that is an ISO date, and [`NO_DAY`] for any other.
    pub fn iso_days(&self) -> Vec<i32> {
        simd::run(IsoDates(self))
    }

    /// Reads one of this column's cells as a number.
    #[inline]
    pub fn decimal(&self, span: Span) -> Option<Decimal> {
        match read_short(first_word(self.block().padded(), span), span) {
            NOT_SHORT => Decimal::parse(Cell { bytes: self.bytes(span), style: span.style() }),
            short => Some(Decimal::new((short as u32).into(), (short >> 32) as u8)),
        }
    }

    /// Parses each cell. A cell of only spaces is null, and any other that `parse` refuses fails.
    #[inline]
    pub fn read<T: Scalar>(
        &self,
        failures: &mut Failures,
        parse: impl Fn(Cell<'_>) -> Option<T>,
        reason: impl Fn(Cell<'_>) -> String,
    ) -> Column {
        (0..self.len()).map(|row| self.read_row(row, failures, &parse, &reason)).collect()
    }

    #[inline]
    fn read_row<T>(
        &self,
        row: usize,
        failures: &mut Failures,
        parse: impl Fn(Cell<'_>) -> Option<T>,
        reason: impl Fn(Cell<'_>) -> String,
    ) -> Option<T> {
        let cell = self.cell(row)?;
        let value = parse(cell);
        if value.is_none() && !cell.bytes.trim_ascii().is_empty() {
            failures.push(row, reason(cell));
        }
        value
    }

    /// Gives `None` unless every cell is a number that has the first cell's scale and fits a word.
    fn read_uniform(&self, shorts: &[u64]) -> Option<Uniform> {
        let scale = self.decimal(*self.spans().first()?)?.scale();
        let (mut mantissas, bits) = simd::run(Mantissas { shorts, scale });
        let is_read = |mantissa: i64| mantissa >> 32 == 0;
        if is_read(bits) {
            return Some(Uniform::of_unsigned(mantissas, scale, bits as u32));
        }
        for (row, mantissa) in mantissas.iter_mut().enumerate().filter(|(_, it)| !is_read(**it)) {
            *mantissa = Decimal::parse(self.cell(row)?)?.small_mantissa_at(scale)?;
        }
        Uniform::new(mantissas, scale)
    }

    #[inline]
    fn read_numbers<T: Scalar>(
        &self,
        shorts: &[u64],
        failures: &mut Failures,
        parse: impl Fn(Cell<'_>) -> Option<T>,
        from_short: impl Fn(u64, u8) -> Option<T>,
    ) -> Column {
        let read = |&short: &u64| {
            (short != NOT_SHORT).then(|| from_short(short & 0xffff_ffff, (short >> 32) as u8))?
        };
        self.read_plain_first(failures, parse, shorts.iter().map(read))
    }

    /// Takes the plain cells from a tight loop, and then parses whatever that left.
    #[inline(never)]
    fn read_plain_first<T: Scalar>(
        &self,
        failures: &mut Failures,
        parse: impl Fn(Cell<'_>) -> Option<T>,
        plain: impl Iterator<Item = Option<T>>,
    ) -> Column {
        let mut are_all_plain = true;
        // `inspect` would hide the length, and make this loop check for room.
        let noted = |value: Option<T>| {
            are_all_plain &= value.is_some();
            value
        };
        let mut values: Vec<_> = plain.map(noted).collect();
        if !are_all_plain {
            for (row, value) in values.iter_mut().enumerate().filter(|(_, value)| value.is_none()) {
                *value = self.read_row(row, failures, &parse, |cell| cell.why_not(T::TYPE));
            }
        }
        T::column(values)
    }
}

#[inline(always)]
fn first_word(padded: &[u8], span: Span) -> u64 {
    u64::from_le_bytes(*padded[span.start()..].first_chunk().unwrap_or(&[0; 8]))
}

#[inline(always)]
fn read_short(first_word: u64, span: Span) -> u64 {
    let len = if span.has_style(Style::EitherMark) { 0 } else { span.len() as u64 };
    short_decimal(first_word, len, span.has_decimal_comma())
}

/// Applies [`short_decimal`] to each cell.
struct ShortDecimals<'a>(&'a Text);

impl Kernel for ShortDecimals<'_> {
    type Output = Vec<u64>;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Vec<u64> {
        let (bytes, spans) = (self.0.block().padded(), self.0.spans());
        let mut words: Vec<u64> = spans.iter().map(|&span| first_word(bytes, span)).collect();
        for (word, &span) in words.iter_mut().zip(spans) {
            *word = read_short(*word, span);
        }
        words
    }
}

/// Takes the scale out of each short decimal, so that only one with another scale keeps high bits.
struct Mantissas<'a> {
    shorts: &'a [u64],
    scale: u8,
}

impl Kernel for Mantissas<'_> {
    /// The second value has each bit that any of the mantissas has.
    type Output = (Vec<i64>, i64);

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Self::Output {
        let (mut mantissas, mut bits) = (vec![0; self.shorts.len()], 0);
        for (mantissa, short) in mantissas.iter_mut().zip(self.shorts) {
            *mantissa = (short ^ u64::from(self.scale) << 32) as i64;
            bits |= *mantissa;
        }
        (mantissas, bits)
    }
}

struct IsoDates<'a>(&'a Text);

pub const NO_DAY: i32 = i32::MIN;

impl Kernel for IsoDates<'_> {
    type Output = Vec<i32>;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Vec<i32> {
        let (bytes, spans) = (self.0.block().padded(), self.0.spans());
        let digits = |span: &Span| iso_date_digits(bytes.get(span.start()..)?.get(..span.len())?);
        let digits: Vec<u64> = spans.iter().map(|span| digits(span).unwrap_or(0)).collect();
        let mut days = vec![0; digits.len()];
        for (day, &digits) in days.iter_mut().zip(&digits) {
            *day = date_of_digits(digits).map_or(NO_DAY, |date| date.0);
        }
        days
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cast(column: &Column, rows: usize, to: Type) -> (Vec<String>, Vec<(u32, String)>) {
        let mut failures = Failures::default();
        let cast = column.cast(to, &TimeZone::UTC, &mut failures);
        ((0..rows).map(|row| cast.describe(row)).collect(), failures.into_rows())
    }

    #[test]
    fn a_bad_cell_fails_alone_and_a_blank_one_is_null() {
        let cells = [Some("1.50"), Some("N/A"), None, Some(" "), Some("-1,000")];
        let (values, failures) = cast(&Column::Text(cells.into_iter().collect()), 5, Type::Decimal);
        assert_eq!(values, ["1.50", "null", "null", "null", "-1000"]);
        assert_eq!(failures, [(1, "\"N/A\" is not a number".to_owned())]);
    }

    #[test]
    fn a_number_cast_to_text_is_a_string_in_json() {
        let number: Column = [Some(7i64)].into_iter().collect();
        let text = number.cast(Type::Text, &TimeZone::UTC, &mut Failures::default()).to_text(1);
        assert_eq!(text.cell(0), Some(Cell::plain(b"7")));
    }

    #[test]
    fn a_column_is_read_as_its_cells_are_one_by_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (places, odd_ones) = (rng.usize(..4), rng.u8(..3));
            let number = |rng: &mut fastrand::Rng| match rng.u8(..20) < odd_ones {
                true => {
                    ["", " ", "1.23456", "x", "1e3", "99999999999999999999"][rng.usize(..6)].into()
                }
                false => {
                    format!("{:.places$}", (rng.i64(-1..1 << 40) >> rng.u32(..40)) as f64 / 7.0)
                }
            };
            let date = |rng: &mut fastrand::Rng| {
                let year = [0, 1900, 2000, 2024, rng.u32(..10_000)][rng.usize(..5)];
                let dash = if rng.u8(..20) < odd_ones { "x" } else { "-" };
                format!("{year:04}-{:02}{dash}{:02}", rng.u8(..14), rng.u8(..33).max(rng.u8(..33)))
            };
            let show = |value: Option<String>| value.unwrap_or("null".into());
            let cells: Vec<String> = (0..20).map(|_| number(&mut rng)).collect();
            let parse = |cell: &String| Decimal::parse(Cell::plain(cell.as_bytes()));
            assert_eq!(
                cast(&Column::Text(cells.iter().map(Some).collect()), 20, Type::Decimal).0,
                Vec::from_iter(cells.iter().map(|cell| show(parse(cell).map(|it| it.to_string()))))
            );
            let cells: Vec<String> = (0..20).map(|_| date(&mut rng)).collect();
            let parse = |cell: &String| cell.parse::<jiff::civil::Date>().ok();
            assert_eq!(
                cast(&Column::Text(cells.iter().map(Some).collect()), 20, Type::Date).0,
                Vec::from_iter(cells.iter().map(|cell| show(parse(cell).map(|it| it.to_string()))))
            );
        }
    }

    #[test]
    fn a_fraction_is_not_an_integer() {
        let (values, failures) =
            cast(&[Some(2.0), Some(2.5)].into_iter().collect(), 2, Type::Integer);
        assert_eq!((values, failures.len()), (vec!["2".to_owned(), "null".to_owned()], 1));
    }
}
