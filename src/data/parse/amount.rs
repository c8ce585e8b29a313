//! Splits an amount of money into its digits and what stands around them: a currency, a sign, or an
//! accountant's brackets. An amount has at most one sign and one currency. Any other text stays
//! with the digits, so that the number is refused.

use super::bytes::trim;
use crate::data::{Cell, Decimal, Style};

const SYMBOLS: &str = "$€£¥₹₩₽₺₪₫₴₦₱฿₡₲₵₸₼₾₿＄￥￡";
/// Only known names count, since `12 KGS` and `12 pcs` are no amounts.
const NAMES: [&str; 60] = [
    "AED", "ARS", "AUD", "BDT", "BGN", "BRL", "CAD", "CHF", "CLP", "CNY", "COP", "CZK", "DKK",
    "EGP", "EUR", "Fr", "Ft", "GBP", "HKD", "HUF", "IDR", "ILS", "INR", "ISK", "JPY", "KES", "KRW",
    "Kč", "MAD", "MXN", "MYR", "NGN", "NOK", "NZD", "PEN", "PHP", "PKR", "PLN", "RM", "RON", "RUB",
    "Rp", "Rs", "SAR", "SEK", "SGD", "THB", "TRY", "TWD", "UAH", "USD", "VND", "ZAR", "kr", "lei",
    "zł", "руб", "元", "円", "원",
];
const MINUS: [char; 2] = ['-', '\u{2212}'];

/// A cell without its sign and its currency.
pub(super) struct Amount<'a> {
    pub negative: bool,
    pub currency: Option<&'a str>,
    pub digits: &'a [u8],
}

impl<'a> Amount<'a> {
    /// Takes off at most one sign and one currency, in either order.
    pub fn split(text: &'a [u8]) -> Self {
        let digits = trim(text);
        let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_digit);
        let is_bare = is_digit(digits.first()) && is_digit(digits.last());
        let Some(mut text) = (!is_bare).then(|| str::from_utf8(digits).ok()).flatten() else {
            return Self { negative: false, currency: None, digits };
        };
        // Excel's accounting format shows zero as a dash beside the currency.
        let beside_dash = text.strip_prefix('-').or_else(|| text.strip_suffix('-')).map(str::trim);
        if let Some(name) = beside_dash.filter(|name| is_currency(name)) {
            return Self { negative: false, currency: Some(name), digits: b"0" };
        }
        let (mut sign, mut currency) = (None, None);
        loop {
            if sign.is_none()
                && let Some((negative, rest)) = split_sign(text)
            {
                (sign, text) = (Some(negative), rest);
            } else if currency.is_none()
                && let Some((name, rest)) = split_currency(text.trim())
            {
                (currency, text) = (Some(name), rest.trim());
            } else {
                return Self { negative: sign == Some(true), currency, digits: text.as_bytes() };
            }
        }
    }
}

/// Says whether the sign is negative, and gives the rest of the text.
fn split_sign(text: &str) -> Option<(bool, &str)> {
    let bracketed = || Some(text.strip_prefix('(')?.strip_suffix(')')?.trim());
    let negative = text.strip_prefix(MINUS).or_else(|| text.strip_suffix(MINUS)).or_else(bracketed);
    negative.map(|rest| (true, rest)).or_else(|| Some((false, text.strip_prefix('+')?)))
}

/// Gives the currency at either end, and the rest of the text.
fn split_currency(text: &str) -> Option<(&str, &str)> {
    let ends_name = |letter: char| {
        letter.is_ascii_digit()
            || letter.is_whitespace()
            || matches!(letter, '.' | ',' | '(' | ')' | '+' | '-' | '\u{2212}')
    };
    let (name, rest) = text.split_at(text.find(ends_name)?);
    if is_currency(name) {
        // The dot of `Rs.50` ends an abbreviation, while that of `$.50` is a decimal point.
        let is_abbreviated = name.ends_with(char::is_lowercase);
        return Some((name, rest.strip_prefix('.').filter(|_| is_abbreviated).unwrap_or(rest)));
    }
    let text = text.strip_suffix('.').unwrap_or(text);
    let name = text.rsplit(ends_name).next()?;
    is_currency(name).then(|| (name, &text[..text.len() - name.len()]))
}

/// A currency is a known name, or a symbol that may follow its country, as in `R$` and `US$`.
fn is_currency(name: &str) -> bool {
    match name.strip_suffix(|letter| SYMBOLS.contains(letter)) {
        Some(country) => country.len() <= 3 && country.bytes().all(|it| it.is_ascii_uppercase()),
        None => NAMES.binary_search(&name).is_ok(),
    }
}

impl<'a> Cell<'a> {
    /// Gives the currency of a cell that is an amount with either decimal mark.
    pub fn currency(self) -> Option<&'a str> {
        let is_number = |style| Decimal::parse(Cell { style, ..self }).is_some();
        self.currency_sign().filter(|_| is_number(Style::Money) || is_number(Style::MoneyComma))
    }

    /// Finds the currency without checking the digits, which is quicker than [`Cell::currency`].
    pub fn currency_sign(self) -> Option<&'a str> {
        Amount::split(self.bytes).currency
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, style: Style) -> Option<String> {
        Decimal::parse(Cell { bytes: text.as_bytes(), style }).map(|value| value.to_string())
    }

    #[test]
    fn signs_and_currencies_may_stand_on_either_side() {
        assert!(NAMES.is_sorted());
        for text in ["-$1.80", "$-1.80", "($1.80)", "$ (1.80)", "1.80-", "(1.80) €", "1.80- EUR"]
        {
            assert_eq!(read(text, Style::Money).as_deref(), Some("-1.80"), "{text}");
        }
        for text in ["1.234,56\u{a0}€", "R$ 1.234,56", "1 234,56 kr.", "kr. 1.234,56", "+€1234,56"]
        {
            assert_eq!(read(text, Style::MoneyComma).as_deref(), Some("1234.56"), "{text}");
        }
        let dotted = ["$.50", "Rs.50"].map(|text| read(text, Style::Money).unwrap());
        assert_eq!(dotted, ["0.50", "50"]);
    }

    #[test]
    fn other_text_around_digits_is_no_amount() {
        for text in ["(-1)", "-1-", "$1€", "$$1", "$", "-", "()", "12 KGS", "5%", "$1.5M", "(1"] {
            assert_eq!(read(text, Style::Money), None, "{text}");
        }
        assert_eq!(read("$1", Style::Plain), None);
    }
}
