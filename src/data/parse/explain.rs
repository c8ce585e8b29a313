//! Explains why a cell is not of a type. The message quotes the cell, and names the setting under which
//! the cell could be read, if there is one.

use super::number::parse_float;
use crate::data::{Cell, Date, Decimal, Style, Type};

impl Cell<'_> {
    /// Says why this cell could not be read as `ty`.
    #[cold]
    pub fn why_not(self, ty: Type) -> String {
        let styled = |style| Cell { style, ..self };
        let is_number = |style| Decimal::parse(styled(style)).is_some();
        let is_date = |style| Date::parse(styled(style)).is_some();
        let problem = match ty {
            Type::Integer | Type::Decimal | Type::Float
                if self.currency().is_some() && !self.style.is_money() =>
            {
                "is in a currency that the first rows of its column do not have; if amounts may be \
                 added up whatever their currency, set `mixed_currencies = true`"
            }
            Type::Integer if is_number(self.style) => "is not a whole number of at most 64 bits",
            Type::Integer => "is not a whole number",
            Type::Decimal if parse_float(self).is_some() => {
                "is not a decimal number of at most 38 digits; `types` can make the column `float`"
            }
            Type::Decimal | Type::Float
                if is_number(Style::Money) || is_number(Style::MoneyComma) =>
            {
                "is not a number with this file's decimal mark; `decimal_mark` sets that"
            }
            Type::Decimal | Type::Float if is_date(self.style) => {
                "is not a number; to calculate with a date, write CAST(... AS DATE)"
            }
            Type::Decimal | Type::Float => "is not a number",
            Type::Boolean => "is not a boolean: expected true, false, yes, no, 1 or 0",
            Type::Date | Type::Timestamp
                if is_date(Style::DayFirst) && is_date(Style::MonthFirst) =>
            {
                "could have the day or the month first; give its format in `types`, such as \"date %d/%m/%Y\""
            }
            Type::Date => "is not a date such as 2026-01-31; `types` can give another format",
            Type::Timestamp => {
                "is not a timestamp such as 2026-01-31 14:30:00; `types` can give another format"
            }
            Type::Text => "is not text",
        };
        format!("{} {problem}", self.quoted())
    }
}
