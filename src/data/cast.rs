//! A column as another type.

use jiff::tz::TimeZone;

use super::parse::{
    NOT_SHORT, iso_date, iso_timestamp, parse_boolean, parse_float, parse_integer, short_decimal,
};
use super::simd::{self, Kernel, Lanes};
use super::{Cell, Column, Date, Decimal, Failures, Scalar, Span, Style, Text, Timestamp, Type};
use crate::data::match_column;

impl Type {
    /// Whether [`Column::cast`] can succeed for any value.
    pub(crate) fn casts_to(self, to: Self) -> bool {
        self == Self::Text || to == Self::Text || self.is_time() == to.is_time()
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }
}

impl Column {
    /// `None` for [`Column::Null`].
    pub fn ty(&self) -> Option<Type> {
        fn of<T: Scalar>(_: &[Option<T>]) -> Type {
            T::TYPE
        }
        match_column!(self, null => None, _text => Some(Type::Text), values => Some(of(values)))
    }

    /// Nothing is rounded but a float. A failed row is null, and its reason quotes the value.
    ///
    /// `zone` is that of text without an offset, and of a date's bounds.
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
            // These can fail, and what a value prints as decides whether they do.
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
        match to {
            Type::Text => {
                // As text, a JSON number is written in quotes.
                let unquoted = |span: &Span| span.style() == Style::Json;
                let as_string =
                    |span: &Span| if unquoted(span) { span.styled(Style::Plain) } else { *span };
                Column::Text(self.with_spans(self.spans().iter().map(as_string).collect()))
            }
            Type::Decimal => self.read_numbers(failures, Decimal::parse, |mantissa, scale| {
                Some(Decimal::new(mantissa.into(), scale))
            }),
            Type::Integer => self.read_numbers(failures, parse_integer, |mantissa, scale| {
                (scale == 0).then_some(mantissa as i64)
            }),
            Type::Float => self.read_numbers(failures, parse_float, |mantissa, scale| {
                Some(Decimal::new(mantissa.into(), scale).to_float())
            }),
            Type::Boolean => self.read(failures, parse_boolean, |cell| cell.why_not(to)),
            Type::Date => self.read_plain_first(
                failures,
                Date::parse,
                self.spans().iter().map(|&span| iso_date(self.bytes(span))),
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

    /// Parses each cell. One that is only spaces is null; any other that `parse` refuses fails.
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

    #[inline]
    fn read_numbers<T: Scalar>(
        &self,
        failures: &mut Failures,
        parse: impl Fn(Cell<'_>) -> Option<T>,
        from_short: impl Fn(u64, u8) -> Option<T>,
    ) -> Column {
        let read = |short: u64| {
            (short != NOT_SHORT).then(|| from_short(short & 0xffff_ffff, (short >> 32) as u8))?
        };
        self.read_plain_first(failures, parse, simd::run(ShortDecimals(self)).into_iter().map(read))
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

/// [`short_decimal`] of each cell.
struct ShortDecimals<'a>(&'a Text);

impl Kernel for ShortDecimals<'_> {
    type Output = Vec<u64>;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Vec<u64> {
        let (bytes, spans) = (self.0.block().padded(), self.0.spans());
        let word = |span: &Span| {
            u64::from_le_bytes(*bytes[span.start()..].first_chunk().unwrap_or(&[0; 8]))
        };
        let mut words: Vec<u64> = spans.iter().map(word).collect();
        for (word, span) in words.iter_mut().zip(spans) {
            *word = short_decimal(*word, span.len() as u64, span.has_style(Style::DecimalComma));
        }
        words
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
    fn a_fraction_is_not_an_integer() {
        let (values, failures) =
            cast(&[Some(2.0), Some(2.5)].into_iter().collect(), 2, Type::Integer);
        assert_eq!((values, failures.len()), (vec!["2".to_owned(), "null".to_owned()], 1));
    }
}
