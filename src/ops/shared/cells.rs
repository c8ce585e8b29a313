//! The packed form of a cell, as it stands in keys, stored rows and checkpoints.
//!
//! One byte leads: 0 for null, the length plus one, or 255 and then four bytes of length and style.

use crate::data::{
    Block, Column, Date, Decimal, Scalar, Span, Specials, Text, Timestamp, Type, Uniform,
    match_column,
};

const LONG: u8 = 255;

/// Returns the mask that keeps the lead byte and `len` bytes of a packed text, when those are read
/// as a `u128`. `len` must be below 16.
#[inline(always)]
pub fn short_mask(len: usize) -> u128 {
    // A table is quicker than a 128-bit shift.
    const MASKS: [u128; 16] = {
        let (mut masks, mut len) = ([0; 16], 0);
        while len < 16 {
            masks[len] = u128::MAX >> (8 * (15 - len));
            len += 1;
        }
        masks
    };
    MASKS[len % 16]
}

/// Appends the first `len` bytes of `from`. A copy of fixed width is far cheaper than a call.
#[inline(always)]
pub fn append<const WIDTH: usize>(out: &mut Vec<u8>, from: &[u8], len: usize) {
    match from.first_chunk::<WIDTH>() {
        Some(chunk) if len <= WIDTH => {
            let end = out.len() + len;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&from[..len]),
    }
}

/// Copies between slices of one length. Two overlapping copies of fixed width serve the usual sizes.
#[inline(always)]
pub fn copy_exact(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn ends<const WIDTH: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - WIDTH;
        to[..WIDTH].copy_from_slice(&from[..WIDTH]);
        to[last..][..WIDTH].copy_from_slice(&from[last..]);
    }
    match from.len() {
        16..32 => ends::<16>(to, from),
        32..=64 => ends::<32>(to, from),
        _ => to.copy_from_slice(from),
    }
}

#[inline(always)]
pub fn pack_text(out: &mut Vec<u8>, block: &[u8], span: Span) {
    if span.styled_len() < u32::from(LONG) - 1 {
        out.push(span.len() as u8 + u8::from(!span.is_null()));
    } else {
        out.push(LONG);
        out.extend_from_slice(&span.styled_len().to_le_bytes());
    }
    append::<32>(out, &block[span.start()..], span.len());
}

#[inline]
pub fn pack_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    pack_text(out, if bytes.is_empty() { &[0] } else { bytes }, Span::new(0, bytes.len()));
}

#[inline(always)]
pub fn pack_value<T: Packed>(out: &mut Vec<u8>, value: Option<T>) {
    let lead = out.len();
    out.push(0);
    if let Some(value) = value {
        value.pack(out);
        out[lead] = (out.len() - lead) as u8;
    }
}

#[inline(always)]
pub fn pack(out: &mut Vec<u8>, column: &Column, row: usize) {
    if let Some(uniform) = column.uniform() {
        return pack_small_decimal(out, uniform.mantissas()[row], uniform.scale());
    }
    match_column!(column,
        null => out.push(0),
        text => pack_text(out, text.block().padded(), text.spans()[row]),
        values => pack_value(out, values[row]),
    );
}

/// Packs the cells of these rows, one after the other.
pub fn pack_each(out: &mut Vec<u8>, column: &Column, rows: &[u32]) {
    if let Column::Text(text) = column {
        match text.spans().iter().fold(0, |bits, span| bits | span.styled_len()) {
            ..16 => return pack_short_texts::<16>(out, text, rows),
            16..64 => return pack_short_texts::<64>(out, text, rows),
            _ => {}
        }
    }
    rows.iter().for_each(|&row| pack(out, column, row as usize));
}

/// Each cell is plain and shorter than `WIDTH`, so that it is copied at that width without a test.
fn pack_short_texts<const WIDTH: usize>(out: &mut Vec<u8>, text: &Text, rows: &[u32]) {
    let (block, spans, mut end) = (text.block().padded(), text.spans(), out.len());
    out.resize(end + rows.len() * WIDTH + 1, 0);
    let bytes = &mut out[..];
    for span in rows.iter().map(|&row| spans[row as usize]) {
        let cell = &mut bytes[end..][..=WIDTH];
        cell[0] = span.len() as u8 + u8::from(!span.is_null());
        cell[1..].copy_from_slice(&block[span.start()..][..WIDTH]);
        end += 1 + span.len();
    }
    out.truncate(end);
}

/// Writes the same bytes as [`pack_value`], in one step.
#[inline(always)]
fn pack_small_decimal(out: &mut Vec<u8>, mantissa: i64, scale: u8) {
    let [a, b, c, d, e, f, g, h] = mantissa.to_le_bytes();
    out.extend_from_slice(&[10, scale, a, b, c, d, e, f, g, h]);
}

/// Returns the cell at `at`, and the offset of the next cell.
#[inline(always)]
pub fn read(bytes: &[u8], at: usize) -> (Span, usize) {
    match bytes[at] {
        LONG => {
            let span = Span::from_styled_len(at + 5, u32::from_le_bytes(array(bytes, at + 1)));
            (span, at + 5 + span.len())
        }
        lead => {
            let len = usize::from(lead.saturating_sub(1));
            let start = if lead == 0 { 0 } else { at + 1 };
            (Span::from_styled_len(start, len as u32), at + 1 + len)
        }
    }
}

/// Returns the end of the cell at `at`, if `bytes` has all of it and its length suits the type.
#[inline]
pub fn checked_end(bytes: &[u8], at: usize, ty: Type) -> Option<usize> {
    if *bytes.get(at)? == LONG {
        bytes.get(at + 4)?;
    }
    let (span, end) = read(bytes, at);
    let fits = match ty {
        Type::Text => true,
        Type::Boolean => span.len() == 1,
        Type::Date => span.len() == 4,
        Type::Integer | Type::Float | Type::Timestamp => span.len() == 8,
        Type::Decimal => matches!(span.len(), 9 | 17),
    };
    (end <= bytes.len() && (fits || span.is_null())).then_some(end)
}

/// Splits `bytes` into the content of its first cell and the rest.
#[inline(always)]
pub fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    let (span, next) = read(bytes, 0);
    (&bytes[next - span.len()..next], &bytes[next..])
}

#[inline(always)]
pub fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the range has N bytes")
}

/// Reads the cell at each cursor, and moves the cursors on.
pub fn read_each(block: &Block, cursors: &mut [u32]) -> Vec<Span> {
    let bytes = block.padded();
    let read_one = |cursor: &mut u32| {
        let (span, next) = read(bytes, *cursor as usize);
        *cursor = next as u32;
        span
    };
    cursors.iter_mut().map(read_one).collect()
}

/// Turns packed cells back into a column.
pub fn unpack(block: &Block, spans: Vec<Span>, ty: Type, lacks: Specials) -> Column {
    fn values<T: Packed>(text: &Text) -> Column {
        text.iter().map(|cell| cell.map(T::unpack)).collect()
    }
    let text = Text::new(block.clone(), spans, lacks);
    match ty {
        Type::Text => Column::Text(text),
        Type::Integer => values::<i64>(&text),
        Type::Decimal => unpack_uniform(&text)
            .map_or_else(|| values::<Decimal>(&text), |uniform| Column::Decimal(uniform.into())),
        Type::Float => values::<f64>(&text),
        Type::Boolean => values::<bool>(&text),
        Type::Date => values::<Date>(&text),
        Type::Timestamp => values::<Timestamp>(&text),
    }
}

fn unpack_uniform(cells: &Text) -> Option<Uniform> {
    let (padded, scale) = (cells.block().padded(), *cells.iter().next()??.first()?);
    let mut mantissas = vec![0; cells.len()];
    for (mantissa, span) in mantissas.iter_mut().zip(cells.spans()) {
        let [own_scale, small @ ..] = array::<9>(padded, span.start());
        *mantissa = (span.len() == 9 && own_scale == scale).then(|| i64::from_le_bytes(small))?;
    }
    Uniform::new(mantissas, scale)
}

pub trait Packed: Scalar {
    fn pack(self, out: &mut Vec<u8>);
    fn unpack(bytes: &[u8]) -> Self;

    /// Equal values, such as `1.5` and `1.50`, must have the same bytes in a key.
    fn canonical(self) -> Self {
        self
    }
}

impl Packed for i64 {
    fn pack(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    fn unpack(bytes: &[u8]) -> Self {
        Self::from_le_bytes(array(bytes, 0))
    }
}

impl Packed for Decimal {
    #[inline]
    fn pack(self, out: &mut Vec<u8>) {
        out.push(self.scale());
        match i64::try_from(self.mantissa()) {
            Ok(small) => small.pack(out),
            Err(_) => out.extend_from_slice(&self.mantissa().to_le_bytes()),
        }
    }

    fn unpack(bytes: &[u8]) -> Self {
        let mantissa = match bytes.len() {
            9 => i64::unpack(&bytes[1..]).into(),
            _ => i128::from_le_bytes(array(bytes, 1)),
        };
        Self::new(mantissa, bytes[0])
    }

    fn canonical(self) -> Self {
        self.normalized()
    }
}

impl Packed for f64 {
    fn pack(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    fn unpack(bytes: &[u8]) -> Self {
        Self::from_le_bytes(array(bytes, 0))
    }

    fn canonical(self) -> Self {
        // Adding zero turns -0 into 0.
        if self.is_nan() { Self::NAN } else { self + 0.0 }
    }
}

impl Packed for bool {
    fn pack(self, out: &mut Vec<u8>) {
        out.push(self.into());
    }

    fn unpack(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

impl Packed for Date {
    fn pack(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0.to_le_bytes());
    }

    fn unpack(bytes: &[u8]) -> Self {
        Self(i32::from_le_bytes(array(bytes, 0)))
    }
}

impl Packed for Timestamp {
    fn pack(self, out: &mut Vec<u8>) {
        self.0.pack(out);
    }

    fn unpack(bytes: &[u8]) -> Self {
        Self(i64::unpack(bytes))
    }
}
