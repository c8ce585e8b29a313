//! The stored form of a batch of retained rows: its positions, and then one column after another.
//!
//! A column is stored under its id, so a chunk can be read by a later plan that has other columns.
//! Text is copied once on its way out, and not at all on its way back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::numbers;
use crate::data::codec::{self, Malformed};
use crate::data::{
    Batch, Block, Column, Date, Scalar, Slot, Span, Specials, Text, Timestamp, Type, Uniform,
};
use crate::ops::shared::cells;
use crate::ops::shared::state::StoredColumn;

/// Text cells up to this long are copied at this fixed width.
const SHORT_CELL: usize = 32;

/// Says how a column's values follow.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Encoding {
    Null,
    /// The cells' lengths come first, and then their bytes.
    Text(Specials),
    /// All rows have the one text cell that follows, as they do in `_file`.
    Repeated(Specials),
    /// The mantissas of decimals with this scale follow.
    Mantissas(u8),
    /// Decimals of any scale follow as packed cells.
    Decimals,
    /// A flag for each value that is not null comes first, and then each value as an integer.
    Integers(Type),
}

/// Appends a batch whose positions are made of [`Slot`]s.
pub fn encode(out: &mut Vec<u8>, batch: &Batch, columns: &[StoredColumn]) {
    codec::encode_into(&(batch.rows, columns.len()), out);
    // Each of the three lists is constant for consecutive lines that are read for the first time.
    let words = batch.positions[0].iter().zip(&*batch.positions[1]);
    let split = words.map(|(&anchor, &word)| Slot::split([anchor, word]));
    let anchors = batch.positions[0].iter().enumerate();
    numbers::pack(out, anchors.map(|(row, &anchor)| anchor as i64 - row as i64));
    numbers::pack(out, split.clone().map(|(slot, _)| slot.label as i64));
    numbers::pack(out, split.map(|(slot, origin)| origin as i64 - slot.anchor as i64));
    for stored in columns {
        codec::encode_into(&stored.id, out);
        encode_column(out, &batch.columns[stored.index], batch.rows);
    }
}

fn encode_column(out: &mut Vec<u8>, column: &Column, rows: usize) {
    match column {
        Column::Null => codec::encode_into(&Encoding::Null, out),
        Column::Text(text) => match text.spans() {
            [first, rest @ ..] if rest.iter().all(|span| span == first) => {
                codec::encode_into(&Encoding::Repeated(text.lacks()), out);
                encode_text(out, text.block(), &[*first]);
            }
            spans => {
                codec::encode_into(&Encoding::Text(text.lacks()), out);
                encode_text(out, text.block(), spans);
            }
        },
        Column::Decimal(values) => match values.uniform() {
            Some(uniform) => {
                codec::encode_into(&Encoding::Mantissas(uniform.scale()), out);
                numbers::pack(out, uniform.mantissas().iter().copied());
            }
            None => {
                codec::encode_into(&Encoding::Decimals, out);
                (0..rows).for_each(|row| cells::pack(out, column, row));
            }
        },
        Column::Integer(values) => encode_values(out, values, |value| value),
        Column::Float(values) => encode_values(out, values, |value| value.to_bits() as i64),
        Column::Boolean(values) => encode_values(out, values, i64::from),
        Column::Date(values) => encode_values(out, values, |value| value.0.into()),
        Column::Timestamp(values) => encode_values(out, values, |value| value.0),
    }
}

fn encode_text(out: &mut Vec<u8>, block: &Block, spans: &[Span]) {
    let length = |span: &Span| i64::from(span.styled_len()) + i64::from(!span.is_null());
    numbers::pack(out, spans.iter().map(length));
    let (from, mut at) = (block.padded(), out.len());
    let end = at + spans.iter().map(|span| span.len()).sum::<usize>();
    out.resize(end + SHORT_CELL, 0);
    let to = &mut out[..];
    for span in spans {
        let (start, len) = (span.start(), span.len());
        match len <= SHORT_CELL {
            true => to[at..at + SHORT_CELL].copy_from_slice(&from[start..start + SHORT_CELL]),
            false => to[at..at + len].copy_from_slice(&from[start..start + len]),
        }
        at += len;
    }
    out.truncate(end);
}

fn encode_values<T: Scalar>(out: &mut Vec<u8>, values: &[Option<T>], bits: impl Fn(T) -> i64) {
    codec::encode_into(&Encoding::Integers(T::TYPE), out);
    numbers::pack(out, values.iter().map(|value| value.is_some().into()));
    // A null takes a value that is there anyway, so that it widens nothing.
    let filler = values.iter().find_map(|value| value.map(&bits)).unwrap_or(0);
    numbers::pack(out, values.iter().map(|value| value.map_or(filler, &bits)));
}

/// Reads the chunk that starts at `start` into a batch of `width` columns. Any of `columns` that the
/// chunk lacks is null.
pub fn decode(
    (block, start): (&Block, usize),
    columns: &[StoredColumn],
    width: usize,
) -> Result<Batch, Malformed> {
    let bytes = &mut &block.padded()[start..];
    let (rows, stored): (usize, usize) = codec::decode(bytes)?;
    let anchors = numbers::unpack(bytes, rows)?.enumerate();
    let anchors = Vec::from_iter(anchors.map(|(row, anchor)| (anchor + row as i64) as u64));
    let rest = numbers::unpack(bytes, rows)?.zip(numbers::unpack(bytes, rows)?);
    let word = |(&anchor, (label, ahead)): (&u64, (i64, i64))| {
        Slot { anchor, label: label as u64 }.position(anchor.wrapping_add_signed(ahead))[1]
    };
    let words = anchors.iter().zip(rest).map(word).collect();
    let positions = vec![Arc::new(anchors), Arc::new(words)];
    let mut batch =
        Batch { rows, columns: vec![Column::Null; width], positions, ..Batch::default() };
    for place in 0..stored {
        let (id, encoding): (String, Encoding) = codec::decode(bytes)?;
        let column = decode_column(block, bytes, encoding, rows)?;
        // A column is nearly always where it was, which spares wide rows a search for each.
        let mut candidates = columns.get(place).into_iter().chain(columns);
        let Some(wanted) = candidates.find(|wanted| wanted.id == id) else { continue };
        if column.ty().is_some_and(|ty| ty != wanted.ty) {
            return Err(Malformed(format!("`{id}` was retained with another type")));
        }
        batch.columns[wanted.index] = column;
    }
    Ok(batch)
}

/// `bytes` is a tail of the padded block.
fn decode_column(
    block: &Block,
    bytes: &mut &[u8],
    encoding: Encoding,
    rows: usize,
) -> Result<Column, Malformed> {
    Ok(match encoding {
        Encoding::Null => Column::Null,
        Encoding::Text(lacks) => {
            Column::Text(Text::new(block.clone(), decode_spans(block, bytes, rows)?, lacks))
        }
        Encoding::Repeated(lacks) => {
            let spans = decode_spans(block, bytes, 1)?.repeat(rows);
            Column::Text(Text::new(block.clone(), spans, lacks))
        }
        Encoding::Mantissas(scale) => {
            let uniform = Uniform::new(numbers::unpack(bytes, rows)?.collect(), scale);
            Column::Decimal(uniform.ok_or_else(cut_short)?.into())
        }
        Encoding::Decimals => {
            let (padded, mut spans) = (block.padded(), Vec::with_capacity(rows));
            let mut at = padded.len() - bytes.len();
            for _ in 0..rows {
                let end =
                    cells::checked_end(block.bytes(), at, Type::Decimal).ok_or_else(cut_short)?;
                spans.push(cells::read(padded, at).0);
                at = end;
            }
            *bytes = &bytes[bytes.len() - (padded.len() - at)..];
            cells::unpack(block, spans, Type::Decimal, Specials::NONE)
        }
        Encoding::Integers(ty) => {
            let values = numbers::unpack(bytes, rows)?.zip(numbers::unpack(bytes, rows)?);
            let values = values.map(|(is_present, value)| (is_present != 0).then_some(value));
            match ty {
                Type::Float => values.map(|it| it.map(|it| f64::from_bits(it as u64))).collect(),
                Type::Boolean => values.map(|it| it.map(|it| it != 0)).collect(),
                Type::Date => values.map(|it| it.map(|it| Date(it as i32))).collect(),
                Type::Timestamp => values.map(|it| it.map(Timestamp)).collect(),
                Type::Integer | Type::Text | Type::Decimal => values.collect(),
            }
        }
    })
}

fn decode_spans(block: &Block, bytes: &mut &[u8], rows: usize) -> Result<Vec<Span>, Malformed> {
    let lengths = numbers::unpack(bytes, rows)?;
    let start = block.padded().len() - bytes.len();
    let mut at = start;
    let span = |length: i64| {
        let span =
            if length == 0 { Span::NULL } else { Span::from_styled_len(at, (length - 1) as u32) };
        at += span.len();
        span
    };
    let spans = lengths.map(span).collect();
    if at > block.bytes().len() {
        return Err(cut_short());
    }
    *bytes = &bytes[at - start..];
    Ok(spans)
}

fn cut_short() -> Malformed {
    Malformed("a column of retained rows is cut short".into())
}
