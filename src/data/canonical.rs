//! The canonical text of typed join keys.
//!
//! A join sometimes has to compare a Parquet column's values as text: when they have nanoseconds, or
//! when `watch` has stored the other side's keys before it knew the type. Both sides then print their
//! keys in one form, so that `7`, `7.0` and `7.00` still match. Text that is not of the type is unchanged.

use jiff::tz::TimeZone;

use super::{Cell, Column, Decimal, Failures, Specials, StorageType, Style};
use super::{Text, TextBuilder, TimeUnit, Type};

/// Describes how one side of a join reads and prints one key column.
#[derive(Clone, Debug)]
pub struct CanonicalText {
    pub storage: StorageType,
    /// This zone applies to a time without an offset.
    pub zone: TimeZone,
}

impl CanonicalText {
    /// Prints each of `values`, which were read from `text`. A row without a value keeps its text.
    pub fn print(&self, text: &Text, values: &Column) -> Text {
        let printed = match values {
            Column::Decimal(values) => {
                Column::from_iter(values.iter().map(|&value| Some(self.rescaled(value?))))
            }
            // Adding zero turns a negative zero into a positive one.
            Column::Float(values) => values.iter().map(|&value| Some(value? + 0.0)).collect(),
            other => other.clone(),
        };
        let (printed, mut builder) = (printed.to_text(text.len()), TextBuilder::default());
        for (own, printed) in text.iter().zip(printed.iter()) {
            builder.push(match (self.storage.ty(), printed) {
                (Type::Timestamp, _) if own.is_some_and(has_nanos) => own,
                (Type::Float, Some(digits)) => digits.strip_suffix(b".0").or(printed),
                _ => printed.or(own),
            });
        }
        builder.finish(Specials::NONE)
    }

    /// A whole number has no fraction, and any other has the column's scale if that holds it.
    fn rescaled(&self, value: Decimal) -> Decimal {
        let (value, (_, scale)) = (value.normalized(), self.storage.digits().unwrap_or_default());
        let mantissa = value.mantissa_at(scale).filter(|_| value.scale() > 0);
        mantissa.map_or(value, |mantissa| Decimal::new(mantissa, scale))
    }

    /// Says whether a stored key is in canonical form. A stored key has lost its file's style, so any
    /// style in which the key is a value counts.
    pub fn accepts(&self, key: &[u8]) -> bool {
        let read = |style| {
            let mut builder = TextBuilder::default();
            builder.push_cell(Some(Cell { bytes: key, style }));
            let (text, ty) = (builder.finish(Specials::NONE), self.storage.ty());
            let value = Column::Text(text.clone()).cast(ty, &self.zone, &mut Failures::default());
            (!value.is_null(0)).then(|| self.print(&text, &value))
        };
        let styles = [Style::Plain, Style::Money, Style::MoneyComma, Style::DayFirst];
        styles.into_iter().find_map(read).is_none_or(|printed| printed.get(0) == Some(key))
    }
}

/// A timestamp would lose these digits, and then equal its neighbours.
fn has_nanos(text: &[u8]) -> bool {
    TimeUnit::Nanos.count_text(text).is_some_and(|nanos| nanos % 1000 != 0)
}
