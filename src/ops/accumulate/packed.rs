//! Packs a cell of any type into the bytes that a group's state stores.
//!
//! The format differs from that of `shared::cells`, and has to, because released checkpoints
//! contain it for `arg_min` and similar aggregates.

use crate::data::{Block, Column, Failures, Span, Specials, Text, Type, codec, match_column};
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
            // A copy of fixed width needs no call to `memcpy`, and the block's padding allows it.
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

/// Turns packed cells back into a column.
pub struct Unpacker {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl Unpacker {
    pub fn new(rows: usize) -> Self {
        Self { bytes: Vec::with_capacity(rows * 12), spans: Vec::with_capacity(rows) }
    }

    /// An empty `cell` is read as null.
    #[inline]
    pub fn push(&mut self, cell: &[u8]) {
        let styled_len = cell.first_chunk().and_then(|it| u32::from_le_bytes(*it).checked_sub(1));
        let start = self.bytes.len() + HEADER;
        self.spans.push(styled_len.map_or(Span::NULL, |len| Span::from_styled_len(start, len)));
        self.bytes.extend_from_slice(cell);
    }

    /// Fails the cell's row if the column has no room for it.
    pub fn push_or_fail(&mut self, cell: &[u8], failures: &mut Failures) {
        let fits = u32::try_from(self.bytes.len() + cell.len()).is_ok();
        if !fits {
            let reason = "the text of one batch of groups would be longer than 4 GiB";
            failures.push(self.spans.len(), reason.into());
        }
        self.push(if fits { cell } else { &[] });
    }

    pub fn finish(self, ty: Type) -> Column {
        let cells = Text::new(Block::new(self.bytes), self.spans, Specials::NONE);
        with_scalar_type!(ty,
            text => Column::Text(cells),
            T => cells.iter().map(|cell| codec::decode::<T>(&mut cell?).ok()).collect(),
        )
    }
}
