//! Values as bytes that sort as the values do. Equal values get equal bytes, and none gets a
//! prefix of another's, so keys can follow one another.

use crate::data::{Cell, Column, Decimal, Positions};
use crate::ops::expr::Expr;

/// A value's first byte lies between the two bytes for null, also when it is inverted.
const NULL_FIRST: u8 = 0x00;
const ZERO: u8 = 0x80;
const TEXT: u8 = 0xf0;
const NULL_LAST: u8 = 0xff;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    descending: bool,
    nulls_first: bool,
    /// Text that is a number sorts as one, ahead of other text.
    finds_numbers: bool,
}

impl Order {
    pub fn new(expr: &Expr, descending: bool, nulls_first: bool) -> Self {
        Self { descending, nulls_first, finds_numbers: expr.origin().is_some() }
    }

    #[inline]
    pub fn write(self, column: &Column, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        let written = match column {
            Column::Null => None,
            Column::Text(text) => text.cell(row).map(|cell| self.write_text(cell, out)),
            Column::Integer(values) => values[row].map(|value| write_integer(value, out)),
            Column::Decimal(values) => values[row].map(|value| write_decimal(value, out)),
            Column::Float(values) => values[row].map(|value| write_float(value, out)),
            Column::Boolean(values) => values[row].map(|value| write_integer(value.into(), out)),
            Column::Date(values) => values[row].map(|value| write_integer(value.0.into(), out)),
            Column::Timestamp(values) => values[row].map(|value| write_integer(value.0, out)),
        };
        match written {
            None => out.push(if self.nulls_first { NULL_FIRST } else { NULL_LAST }),
            Some(()) if self.descending => invert(&mut out[start..]),
            Some(()) => {}
        }
    }

    #[inline]
    fn write_text(self, cell: Cell<'_>, out: &mut Vec<u8>) {
        if self.finds_numbers
            && !cell.bytes.first().is_none_or(u8::is_ascii_alphabetic)
            && let Some(number) = Decimal::parse(cell)
        {
            return write_decimal(number, out);
        }
        // UTF-8 has no byte 255, so adding one frees 0 to mark the end.
        out.push(TEXT);
        out.extend(cell.bytes.iter().map(|byte| byte.saturating_add(1)));
        out.push(0);
    }
}

/// Ends a key with the row's position, which no other row has.
#[inline]
pub fn write_position(positions: &[Positions], row: usize, out: &mut Vec<u8>) {
    for words in positions {
        write_word(words[row], out);
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// Its length, then its bytes without leading zeros.
#[inline]
fn write_word(word: u64, out: &mut Vec<u8>) {
    let len = 8 - word.leading_zeros() / 8;
    out.push(ZERO + len as u8);
    out.extend_from_slice(&word.unbounded_shl(64 - 8 * len).to_be_bytes());
    out.truncate(out.len() - (8 - len as usize));
}

#[inline]
fn write_integer(value: i64, out: &mut Vec<u8>) {
    let start = out.len();
    write_word(value.unsigned_abs(), out);
    if value < 0 {
        invert(&mut out[start..]);
    }
}

fn write_float(value: f64, out: &mut Vec<u8>) {
    // Adding zero makes -0 into 0.
    let bits = if value.is_nan() { u64::MAX >> 1 } else { (value + 0.0).to_bits() };
    let ordered = if bits >> 63 == 0 { bits | 1 << 63 } else { !bits };
    out.push(ZERO);
    out.extend_from_slice(&ordered.to_be_bytes());
}

/// Its power of ten, then its digits in pairs. Only the last pair's byte is even.
#[inline]
fn write_decimal(value: Decimal, out: &mut Vec<u8>) {
    if value.mantissa() == 0 {
        return out.push(ZERO);
    }
    let (start, mut buffer) = (out.len(), itoa::Buffer::new());
    let digits = value.digits(&mut buffer);
    out.push(ZERO + Decimal::MAX_DIGITS + digits.len() as u8 - value.scale());
    let pairs = digits.trim_end_matches('0').as_bytes().chunks(2);
    out.extend(
        pairs.map(|pair| (pair[0] - b'0') * 20 + (pair.get(1).unwrap_or(&b'0') - b'0') * 2 + 1),
    );
    let last = out.len() - 1;
    out[last] -= 1;
    if value.mantissa() < 0 {
        invert(&mut out[start..]);
    }
}
