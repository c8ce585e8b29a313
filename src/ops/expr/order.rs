//! Encodes values as normalized keys: bytes that sort as the values do. Equal values get equal
//! bytes, and no value's bytes are a prefix of another's, so keys can be concatenated. An
//! abbreviated key decides most comparisons without those bytes.

use super::Expr;
use crate::data::{Column, Decimal, Positions, Span, Text};
use crate::ops::shared::cells::{array, short_mask};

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
    /// Gives the order of a column that is not text.
    pub fn of_values(descending: bool) -> Self {
        Self { descending, ..Self::default() }
    }

    pub fn new(expr: &Expr, descending: bool, nulls_first: bool) -> Self {
        Self { descending, nulls_first, finds_numbers: expr.origin().is_some() }
    }

    #[inline(always)]
    pub fn write(self, column: &Column, row: usize, out: &mut Vec<u8>) {
        let flip = if self.descending { u64::MAX } else { 0 };
        let mut encoder = KeyEncoder { out, flip };
        let written = match column {
            Column::Null => None,
            Column::Text(text) => Some(text.spans()[row])
                .filter(|span| !span.is_null())
                .map(|span| encoder.text(text, span, self.finds_numbers)),
            Column::Integer(values) => values[row].map(|value| encoder.integer(value)),
            Column::Decimal(values) => values.value(row).map(|value| encoder.decimal(value)),
            Column::Float(values) => values[row].map(|value| encoder.float(value)),
            Column::Boolean(values) => values[row].map(|value| encoder.integer(value.into())),
            Column::Date(values) => values[row].map(|value| encoder.integer(value.0.into())),
            Column::Timestamp(values) => values[row].map(|value| encoder.integer(value.0)),
        };
        if written.is_none() {
            out.push(if self.nulls_first { NULL_FIRST } else { NULL_LAST });
        }
    }

    /// Abbreviates the key of each of `rows` rows.
    pub fn abbreviate(self, column: &Column, rows: usize) -> Vec<Abbreviation> {
        #[inline(always)]
        fn each<T>(
            order: Order,
            values: impl ExactSizeIterator<Item = Option<T>>,
            number: impl Fn(T) -> u128,
        ) -> Vec<Abbreviation> {
            let flip = if order.descending { u128::MAX } else { 0 };
            let null = if order.nulls_first { 0 } else { u128::MAX };
            let mut all = vec![Abbreviation(null); values.len()];
            for (short, value) in all.iter_mut().zip(values) {
                if let Some(value) = value {
                    *short = Abbreviation(number(value) ^ flip);
                }
            }
            all
        }
        let whole = |value: i64| u128::from(value.wrapping_sub(i64::MIN) as u64);
        match column {
            Column::Null => each(self, (0..rows).map(|_| None), whole),
            Column::Text(text) => {
                let spans = text.spans().iter().map(|&span| (!span.is_null()).then_some(span));
                let padded = text.block().padded();
                if !self.finds_numbers {
                    return each(self, spans, |span| abbreviate_text(padded, span));
                }
                each(self, spans, |span| match number_in(text, span) {
                    Some(number) => abbreviate_decimal(number),
                    None => abbreviate_text(padded, span),
                })
            }
            Column::Integer(values) => each(self, values.iter().copied(), whole),
            Column::Decimal(values) => {
                each(self, (0..rows).map(|row| values.value(row)), abbreviate_decimal)
            }
            Column::Float(values) => each(self, values.iter().copied(), |it| float_key(it).into()),
            Column::Boolean(values) => each(self, values.iter().copied(), u128::from),
            Column::Date(values) => each(self, values.iter().copied(), |it| whole(it.0.into())),
            Column::Timestamp(values) => each(self, values.iter().copied(), |it| whole(it.0)),
        }
    }
}

/// Of two keys, the one with the smaller abbreviation sorts first. Equal abbreviations decide nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(8))]
pub struct Abbreviation(pub u128);

/// The highest bit puts text after every number.
#[inline(always)]
fn abbreviate_text(padded: &[u8], span: Span) -> u128 {
    let bytes = u128::from_le_bytes(array(padded, span.start())) << 8;
    (bytes & short_mask(span.len().min(15)) | 0x80).swap_bytes()
}

/// Gives the value at a fixed scale, cut off where it is too fine or too large for that.
#[inline(always)]
fn abbreviate_decimal(value: Decimal) -> u128 {
    const SCALE: u8 = 18;
    let scaled = match (value.small_mantissa(), SCALE.checked_sub(value.scale())) {
        (Some(small), Some(more)) => {
            i128::from(small) * i128::from(Decimal::SMALL_POWERS[usize::from(more)])
        }
        (None, Some(more)) => value.mantissa().saturating_mul(10i128.pow(more.into())),
        (_, None) => value.mantissa() / 10i128.pow((value.scale() - SCALE).into()),
    };
    scaled.wrapping_sub(i128::MIN) as u128 >> 1
}

#[inline(always)]
fn number_in(text: &Text, span: Span) -> Option<Decimal> {
    if text.block().padded()[span.start()].is_ascii_alphabetic() {
        None
    } else {
        text.decimal(span)
    }
}

#[inline(always)]
fn float_key(value: f64) -> u64 {
    // Adding zero makes -0 into 0.
    let bits = if value.is_nan() { u64::MAX >> 1 } else { (value + 0.0).to_bits() };
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

/// Ends a key with the row's position, which no other row has.
#[inline]
pub fn write_position(positions: &[Positions], row: usize, out: &mut Vec<u8>) {
    for words in positions {
        KeyEncoder { out, flip: 0 }.word(words[row]);
    }
}

struct KeyEncoder<'a> {
    out: &'a mut Vec<u8>,
    /// For a descending key this is all ones, which inverts the bytes and so reverses their order.
    flip: u64,
}

impl KeyEncoder<'_> {
    /// The pairs of digits of a magnitude below this fit one word.
    const SHORT: u128 = 10u128.pow(16);

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.out.push(byte ^ self.flip as u8);
    }

    /// Writes `byte`, and then the highest `len` bytes of `word`.
    #[inline(always)]
    fn byte_and_word(&mut self, byte: u8, word: u64, len: u32) {
        let end = self.out.len() + 1 + len as usize;
        let mut bytes = [byte ^ self.flip as u8; 9];
        bytes[1..].copy_from_slice(&(word ^ self.flip).to_be_bytes());
        self.out.extend_from_slice(&bytes);
        self.out.truncate(end);
    }

    #[inline(always)]
    fn text(&mut self, text: &Text, span: Span, finds_numbers: bool) {
        let padded = &text.block().padded()[span.start()..];
        if finds_numbers && let Some(number) = number_in(text, span) {
            return self.decimal(number);
        }
        // UTF-8 has no byte 255, so adding one frees 0 to mark the end.
        self.byte(TEXT);
        let (end, flip) = (self.out.len() + span.len(), self.flip as u8);
        for stride in &padded.as_chunks::<16>().0[..span.len().div_ceil(16)] {
            self.out.extend_from_slice(&stride.map(|byte| byte.saturating_add(1) ^ flip));
        }
        self.out.truncate(end);
        self.byte(0);
    }

    /// Writes the word's length, and then its bytes without leading zeros.
    #[inline(always)]
    fn word(&mut self, word: u64) {
        let len = 8 - word.leading_zeros() / 8;
        self.byte_and_word(ZERO + len as u8, word.unbounded_shl(64 - 8 * len), len);
    }

    #[inline]
    fn integer(&mut self, value: i64) {
        self.flip ^= (value >> 63) as u64;
        self.word(value.unsigned_abs());
    }

    #[inline]
    fn float(&mut self, value: f64) {
        self.byte_and_word(ZERO, float_key(value), 8);
    }

    /// Writes the power of ten, and then the digits in pairs. Only the last pair's byte is even.
    #[inline(always)]
    fn decimal(&mut self, value: Decimal) {
        self.flip ^= (value.mantissa() >> 127) as u64;
        match value.mantissa().unsigned_abs() {
            0 => self.byte(ZERO),
            short @ ..Self::SHORT => self.short_digits(short as u64, value.scale()),
            long => self.digits(long, value.scale()),
        }
    }

    fn digits(&mut self, magnitude: u128, scale: u8) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(magnitude);
        self.byte(power_byte(digits.len() as u8, scale));
        let mut pairs = digits.trim_end_matches('0').as_bytes().chunks(2);
        while let Some(pair) = pairs.next() {
            let twice = (pair[0] - b'0') * 20 + (pair.get(1).unwrap_or(&b'0') - b'0') * 2;
            self.byte(twice + u8::from(pairs.len() > 0));
        }
    }

    /// Writes the same bytes as [`Self::digits`], without a loop.
    #[inline]
    fn short_digits(&mut self, magnitude: u64, scale: u8) {
        let digits = magnitude.ilog10() as usize + 1;
        let of_four = |four: u64| (four / 100) << 8 | (four % 100);
        let of_eight = |eight: u64| of_four(eight / 10_000) << 16 | of_four(eight % 10_000);
        let filled = |width: usize| magnitude * Decimal::SMALL_POWERS[width - digits] as u64;
        let pairs = match digits {
            ..=8 => of_eight(filled(8)) << 32,
            _ => of_eight(filled(16) / 100_000_000) << 32 | of_eight(filled(16) % 100_000_000),
        };
        let unused = pairs.trailing_zeros() / 8;
        let bytes = (2 * pairs + u64::MAX / 255) ^ 1 << (8 * unused);
        self.byte_and_word(power_byte(digits as u8, scale), bytes, 8 - unused);
    }
}

#[inline]
fn power_byte(digits: u8, scale: u8) -> u8 {
    ZERO + Decimal::MAX_DIGITS + digits - scale
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Date, Timestamp};

    fn random_columns(rng: &mut fastrand::Rng, rows: usize) -> [Column; 8] {
        fn column<T: crate::data::Scalar>(rows: usize, mut value: impl FnMut() -> T) -> Column {
            (0..rows).map(|row| (row > 0).then(&mut value)).collect()
        }
        let decimal = |rng: &mut fastrand::Rng| {
            let digits = rng.i128(-9..10) * 10i128.pow(rng.u32(..38)) + rng.i128(-1..2);
            Decimal::new(digits, rng.u8(..=38) >> rng.u8(..4))
        };
        let text = |row| match rng.u8(..3) {
            0 => Some(decimal(rng).to_string()),
            _ => (row > 0)
                .then(|| "a".repeat(rng.usize(..18)) + ["", "\0", "b", "é"][rng.usize(..4)]),
        };
        let text = Column::Text((0..rows).map(text).collect());
        let floats = [f64::NAN, -f64::NAN, f64::INFINITY, -0.0, 0.0, -1.5, 5e-324, f64::MIN];
        [
            text,
            column(rows, || decimal(rng)),
            column(rows, || rng.i64(..) >> rng.u8(..64)),
            column(rows, || floats[rng.usize(..floats.len())]),
            column(rows, || rng.bool()),
            column(rows, || Date(rng.i32(-9..9))),
            column(rows, || Timestamp(rng.i64(..))),
            Column::Null,
        ]
    }

    #[test]
    fn abbreviations_never_contradict_keys() {
        let (mut rng, rows) = (fastrand::Rng::with_seed(1), 2000);
        for bits in 0..8 {
            let [descending, nulls_first, finds_numbers] = [1, 2, 4].map(|bit| bits & bit != 0);
            let order = Order { descending, nulls_first, finds_numbers };
            for column in random_columns(&mut rng, rows) {
                let mut pairs: Vec<_> = order
                    .abbreviate(&column, rows)
                    .into_iter()
                    .map(|it| (Vec::new(), it))
                    .collect();
                (0..rows).for_each(|row| order.write(&column, row, &mut pairs[row].0));
                pairs.sort();
                for [(key, short), (next_key, next)] in pairs.array_windows() {
                    assert!(short == next || short < next && key < next_key, "{order:?} {key:?}");
                }
            }
        }
    }

    #[test]
    fn short_decimals_get_the_bytes_that_long_ones_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let zeros = rng.u32(..16);
            let digits = rng.u32(1..=16 - zeros);
            let magnitude = rng.u64(1..10u64.pow(digits)) * 10u64.pow(zeros);
            let (scale, mut short, mut long) = (rng.u8(..=38), Vec::new(), Vec::new());
            KeyEncoder { out: &mut short, flip: 0 }.short_digits(magnitude, scale);
            KeyEncoder { out: &mut long, flip: 0 }.digits(magnitude.into(), scale);
            assert_eq!(short, long, "{magnitude} at scale {scale}");
        }
    }
}
