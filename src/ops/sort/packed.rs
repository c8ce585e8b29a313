//! Cells of any type, one after another in a row's bytes.

use crate::data::match_column;
use crate::data::{Block, Column, Span, Specials, Text, Type, codec};
use crate::ops::expr::with_scalar_type;

/// Each cell starts with its styled length plus one, or with 0 for null.
const HEADER: usize = 4;

#[inline]
pub fn pack(column: &Column, row: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    let styled_len = match_column!(column,
        null => None,
        text => Some(text.spans()[row]).filter(|span| !span.is_null()).map(|span| {
            // A copy of fixed width is not a call, and the block's padding allows it.
            match text.block().padded()[span.start()..].first_chunk::<16>() {
                Some(wide) if span.len() <= wide.len() => out.extend_from_slice(wide),
                _ => out.extend_from_slice(text.bytes(span)),
            }
            out.truncate(start + HEADER + span.len());
            span.styled_len()
        }),
        values => values[row].map(|value| {
            codec::encode_into(&value, out);
            (out.len() - start - HEADER) as u32
        }),
    );
    if let Some(styled_len) = styled_len {
        out[start..][..HEADER].copy_from_slice(&(styled_len + 1).to_le_bytes());
    }
}

/// Turns packed rows back into columns.
pub struct Unpacker {
    bytes: Vec<u8>,
    spans: Vec<Vec<Span>>,
}

impl Unpacker {
    pub fn new(columns: usize, rows: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(columns * rows * 12),
            spans: (0..columns).map(|_| Vec::with_capacity(rows)).collect(),
        }
    }

    /// Cells that `row` lacks are null.
    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        let (base, mut at) = (self.bytes.len(), 0);
        self.bytes.extend_from_slice(row);
        for spans in &mut self.spans {
            let header = row.get(at..).and_then(<[u8]>::first_chunk);
            let styled_len = header.and_then(|header| u32::from_le_bytes(*header).checked_sub(1));
            let span =
                styled_len.map_or(Span::NULL, |len| Span::from_styled_len(base + at + HEADER, len));
            at += HEADER + span.len();
            spans.push(span);
        }
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// `shapes` has each column's type, and the bytes that its text lacks.
    pub fn finish(self, shapes: impl IntoIterator<Item = (Option<Type>, Specials)>) -> Vec<Column> {
        let block = Block::new(self.bytes);
        let column = |(spans, (ty, lacks))| {
            let Some(ty): Option<Type> = ty else { return Column::Null };
            let cells = Text::new(block.clone(), spans, lacks);
            with_scalar_type!(ty,
                text => Column::Text(cells),
                T => cells.iter().map(|cell| codec::decode::<T>(&mut cell?).ok()).collect(),
            )
        };
        self.spans.into_iter().zip(shapes).map(column).collect()
    }
}
