//! Reads decimals, integers and floats from text, with the decimal mark of the cell's style. Two
//! fast paths take short, plain numbers, and a test holds them to the results of the full parser.
//! Separators of thousands must be well placed, so `1,5` is never read as 15.

use super::amount::Amount;
use super::bytes::{ZEROS, non_digits, trim};
use crate::data::{Cell, Decimal, Style};

const GROUP_SEPARATORS: [&str; 6] = [" ", "'", "\u{a0}", "\u{202f}", "\u{2009}", "\u{2019}"];

#[inline]
fn decimal_mark(style: Style) -> u8 {
    if style.has_decimal_comma() { b',' } else { b'.' }
}

/// Reads a cell of one to eight bytes that are all digits but for one mark. The result has the
/// mantissa in its low 32 bits and the scale above them, or is [`NOT_SHORT`] for any other cell.
/// `word` is the eight bytes that start with the cell. The function has no branch, so a loop over
/// it is compiled to vector instructions.
#[inline(always)]
pub fn short_decimal(word: u64, len: u64, has_comma: bool) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let digits = (word ^ ZEROS) << (len.wrapping_mul(8).wrapping_neg() % 64);
    let others = non_digits(digits);
    let unit = (others & others.wrapping_neg()) >> 7;
    let (has_mark, mark) = (unit != 0, (unit << 8).wrapping_sub(unit));
    let whole = if has_mark { unit - 1 } else { 0 };
    let fraction = !(whole | mark);
    let marks = if has_comma { u64::from(b',') * ONES } else { u64::from(b'.') * ONES } ^ ZEROS;
    let is_short = (len.wrapping_sub(1) < 8)
        & (others == unit << 7)
        & ((digits ^ marks) & mark == 0)
        & (len > u64::from(has_mark));
    let digits = digits & fraction | (digits & whole) << 8;
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
    let scale = (fraction & ONES).wrapping_mul(ONES) >> 56 & 7;
    if is_short { ((quads & 0xffff) * 10_000 + (quads >> 32)) | scale << 32 } else { NOT_SHORT }
}

pub const NOT_SHORT: u64 = u64::MAX;

/// Reads up to 18 digits, with an optional minus sign and decimal mark.
#[inline]
fn plain_decimal(cell: Cell<'_>) -> Option<Decimal> {
    let digits = cell.bytes.strip_prefix(b"-").unwrap_or(cell.bytes);
    if digits.len() > 18 {
        return None;
    }
    let (mut mantissa, mut scale) = (0, None);
    for (index, &byte) in digits.iter().enumerate() {
        if byte.is_ascii_digit() {
            mantissa = mantissa * 10 + i64::from(byte - b'0');
        } else if byte == decimal_mark(cell.style) && scale.is_none() {
            scale = Some((digits.len() - index - 1) as u8);
        } else {
            return None;
        }
    }
    let mantissa = if digits.len() < cell.bytes.len() { -mantissa } else { mantissa };
    (digits.len() > usize::from(scale.is_some()))
        .then(|| Decimal::new(mantissa.into(), scale.unwrap_or(0)))
}

/// A well-formed number of any size.
struct Numeral<'a> {
    negative: bool,
    /// These digits may have group separators among them.
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i32,
}

impl<'a> Numeral<'a> {
    fn parse(cell: Cell<'a>) -> Option<Self> {
        let Amount { negative, currency, digits: text } = Amount::split(cell.bytes);
        if currency.is_some() && !cell.style.is_money() {
            return None;
        }
        let (text, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text[..at], str::from_utf8(&text[at + 1..]).ok()?.parse().ok()?),
            None => (text, 0),
        };
        let mark = decimal_mark(cell.style);
        let mut parts = text.splitn(2, |&byte| byte == mark);
        let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
        let well_formed = whole.len() + fraction.len() > 0
            && fraction.iter().all(u8::is_ascii_digit)
            && is_well_grouped(whole);
        well_formed.then_some(Self { negative, whole, fraction, exponent })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).copied().filter(u8::is_ascii_digit)
    }

    fn scale(&self) -> Option<i32> {
        i32::try_from(self.fraction.len()).ok()?.checked_sub(self.exponent)
    }

    fn to_decimal(&self) -> Option<Decimal> {
        let magnitude = self.digits().try_fold(0i128, |mantissa, digit| {
            mantissa.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        Decimal::scaled(if self.negative { -magnitude } else { magnitude }, self.scale()?)
    }

    fn to_float(&self) -> Option<f64> {
        let digits: String = self.digits().map(char::from).collect();
        let magnitude: f64 = format!("{digits}e{}", self.scale()?.checked_neg()?).parse().ok()?;
        magnitude.is_finite().then_some(if self.negative { -magnitude } else { magnitude })
    }
}

/// Accepts bare digits, or groups of three with one kind of separator. As in India, the groups
/// before the last may have two digits.
fn is_well_grouped(whole: &[u8]) -> bool {
    let first = whole.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if first == whole.len() {
        return true;
    }
    let Ok(rest) = str::from_utf8(&whole[first..]) else { return false };
    let mut separators = [",", "."].into_iter().chain(GROUP_SEPARATORS);
    let Some(separator) = separators.find(|separator| rest.starts_with(separator)) else {
        return false;
    };
    let is_group =
        |group: &str, len| group.len() == len && group.bytes().all(|byte| byte.is_ascii_digit());
    let fits = |len| {
        let mut groups = rest[separator.len()..].rsplit(separator);
        (1..=len).contains(&first)
            && groups.next().is_some_and(|last| is_group(last, 3))
            && groups.all(|group| is_group(group, len))
    };
    whole[0] != b'0' && (fits(3) || fits(2))
}

impl Decimal {
    /// Takes outer spaces, a sign or brackets, an exponent and well-formed groups of thousands.
    #[inline]
    pub fn parse(cell: Cell<'_>) -> Option<Self> {
        if cell.style == Style::EitherMark {
            return by_either_mark(cell, Self::parse);
        }
        plain_decimal(cell).or_else(|| Numeral::parse(cell)?.to_decimal())
    }
}

/// Gives `None` if the two decimal marks give different numbers.
#[cold]
fn by_either_mark<T: PartialEq>(cell: Cell<'_>, parse: fn(Cell<'_>) -> Option<T>) -> Option<T> {
    let [point, comma] =
        [Style::Plain, Style::DecimalComma].map(|style| parse(Cell { style, ..cell }));
    if point == comma { point } else { point.xor(comma) }
}

/// Reads any number that is whole: `1e3` and `7.0` are, and `7.5` is not.
#[inline]
pub fn parse_integer(cell: Cell<'_>) -> Option<i64> {
    Decimal::parse(cell)?.to_integer()
}

/// Reads any number, `inf`, `infinity` or `nan`.
pub fn parse_float(cell: Cell<'_>) -> Option<f64> {
    if cell.style == Style::EitherMark {
        return by_either_mark(cell, parse_float);
    }
    if !cell.style.has_decimal_comma()
        && let Ok(Ok(value)) = str::from_utf8(cell.bytes).map(str::parse::<f64>)
        && value.is_finite()
    {
        return Some(value);
    }
    let text = trim(cell.bytes);
    if text.last()?.is_ascii_alphabetic() && !cell.style.is_money() {
        return str::from_utf8(text).ok()?.parse().ok();
    }
    Numeral::parse(cell)?.to_float()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, style: Style) -> Option<String> {
        Decimal::parse(Cell { bytes: text.as_bytes(), style }).map(|value| value.to_string())
    }

    #[test]
    fn numbers_are_read_as_people_type_them() {
        for (text, expected) in [
            ("-781.30", "-781.30"),
            (" +007\u{a0}", "7"),
            (".5", "0.5"),
            ("1e3", "1000"),
            ("1.25E-2", "0.0125"),
            ("\u{2212}1,234,567.5", "-1234567.5"),
            ("12,34,567", "1234567"),
            ("1'234", "1234"),
            ("18446744073709551617", "18446744073709551617"),
        ] {
            assert_eq!(read(text, Style::Plain).as_deref(), Some(expected), "{text}");
        }
        assert_eq!(read("1.234,5", Style::DecimalComma).as_deref(), Some("1234.5"));
        assert_eq!(read("1\u{202f}234,5", Style::DecimalComma).as_deref(), Some("1234.5"));
    }

    #[test]
    fn malformed_numbers_are_refused() {
        let malformed =
            ["", "-", ".", "1,5", "0,123", "1234,567", "1,234 567", "1.2.3", "1e", "e3"];
        for text in malformed.into_iter().chain(["--1", "N/A", "1e39", "1e-2147483648", "nan"]) {
            assert_eq!(read(text, Style::Plain), None, "{text}");
        }
        assert_eq!(read("1.5", Style::DecimalComma), None);
    }

    #[test]
    fn integers_are_whole_and_floats_reach_further() {
        let cell = |text: &'static str| Cell::plain(text.as_bytes());
        assert_eq!(["7.0", "7.5"].map(cell).map(parse_integer), [Some(7), None]);
        let floats = ["1,000.5e300", " -inf", "1e999", "x"].map(cell).map(parse_float);
        assert_eq!(floats, [Some(1000.5e300), Some(f64::NEG_INFINITY), None, None]);
    }

    #[test]
    fn the_fast_paths_agree_with_the_full_reader() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet = b"012345678901234567890123456789..,-/: \xff\x8a";
        for _ in 0..50_000 {
            let word: [u8; 8] = std::array::from_fn(|_| alphabet[rng.usize(..alphabet.len())]);
            let style = if rng.bool() { Style::Plain } else { Style::DecimalComma };
            let cell = Cell { bytes: &word[..rng.usize(..=8)], style };
            let full = Numeral::parse(cell).and_then(|numeral| numeral.to_decimal());
            let short = short_decimal(
                u64::from_le_bytes(word),
                cell.bytes.len() as u64,
                style == Style::DecimalComma,
            );
            let short = (short != NOT_SHORT)
                .then(|| Decimal::new((short as u32).into(), (short >> 32) as u8));
            for fast in [short, plain_decimal(cell)].into_iter().flatten() {
                assert_eq!(Some(fast.to_string()), full.map(|full| full.to_string()), "{cell:?}");
            }
        }
    }
}
