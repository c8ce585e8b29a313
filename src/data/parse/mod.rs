//! The only readers of values from text. They take what people type, and refuse what is ambiguous.

mod amount;
mod number;
mod time;

pub(super) use number::{NOT_SHORT, short_decimal};
pub use number::{parse_float, parse_integer};
pub use time::TimeFormat;
pub(super) use time::{date_of_digits, iso_date_digits, iso_timestamp};

use super::{Cell, Date, Decimal, Style, Type};

/// `true`, `t`, `yes`, `y`, `1` and their opposites, in any letter case.
pub fn parse_boolean(cell: Cell<'_>) -> Option<bool> {
    let text = trim(cell.bytes);
    let is_one_of =
        |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    let is_true = is_one_of(["true", "t", "yes", "y", "1"]);
    (is_true || is_one_of(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// Eight of the digit zero.
const ZEROS: u64 = 0x3030_3030_3030_3030;

/// Given eight bytes XOR [`ZEROS`], sets the top bit of each that was not a digit.
#[inline(always)]
fn non_digits(digits: u64) -> u64 {
    (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080
}

fn trim(bytes: &[u8]) -> &[u8] {
    if bytes.is_ascii() {
        return bytes.trim_ascii();
    }
    str::from_utf8(bytes).map_or(bytes, |text| text.trim().as_bytes())
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn plain(bytes: &'a [u8]) -> Self {
        Self { bytes, style: Style::Plain }
    }

    /// In quotes and cut short, for a message.
    pub fn quoted(self) -> String {
        const SHOWN: usize = 60;
        let text = String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(4 * SHOWN + 4)]);
        match text.char_indices().nth(SHOWN) {
            Some((end, _)) => format!("{:?}...", &text[..end]),
            None => format!("{text:?}"),
        }
    }

    /// Why this cell could not be read as `ty`.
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
