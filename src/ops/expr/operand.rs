//! An evaluated argument of a function. Constants and columns are read in the same way, so that no
//! kernel needs a separate case for constants.

use crate::data::{Cell, Column, Scalar, Span};
use crate::ops::shared::cells::short_mask;

/// A column, or one value that stands for every row.
#[derive(Clone)]
pub struct Operand {
    pub column: Column,
    /// `row & mask` is the index of a row's value, so a constant has the mask 0.
    pub(super) mask: usize,
}

impl Operand {
    pub fn varying(column: Column) -> Self {
        Self { mask: if matches!(column, Column::Null) { 0 } else { usize::MAX }, column }
    }

    pub fn constant(column: Column) -> Self {
        Self { column, mask: 0 }
    }

    pub fn is_constant(&self) -> bool {
        self.mask == 0
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        if self.mask == 0 { self.clone() } else { Self::varying(self.column.take(rows)) }
    }

    pub fn into_column(self, rows: usize) -> Column {
        match self.column {
            Column::Null => Column::Null,
            column if self.mask == 0 => column.take(&vec![0; rows]),
            column => column,
        }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.column.is_null(row & self.mask)
    }

    pub(super) fn may_have_nulls(&self) -> bool {
        match &self.column {
            Column::Text(text) => text.spans().iter().fold(false, |any, it| any | it.is_null()),
            Column::Integer(values) => values.contains(&None),
            _ => true,
        }
    }

    /// Returns a function from a row to its value.
    #[inline]
    pub fn scalars<T: Scalar>(&self) -> impl Fn(usize) -> Option<T> + Copy {
        let (values, mask) = (T::values(&self.column).unwrap_or_default(), self.mask);
        move |row| *values.get(row & mask)?
    }

    /// Returns a function from a row to its cell.
    #[inline]
    pub fn cells<'a>(&'a self) -> impl Fn(usize) -> Option<Cell<'a>> + Copy {
        let spans = self.spans();
        move |row| {
            spans(row)
                .map(|(span, bytes)| Cell { bytes: &bytes[..span.len()], style: span.style() })
        }
    }

    /// Returns a function from a row to its cell, in a form that is quick to test for equality.
    #[inline]
    pub fn prefixed<'a>(&'a self) -> impl Fn(usize) -> Option<PrefixedText<'a>> + Copy {
        let spans = self.spans();
        move |row| spans(row).map(|(span, bytes)| PrefixedText::new(bytes, span.len()))
    }

    /// Returns a function from a row to its span, and to the padded block from the span's start on.
    #[inline]
    fn spans<'a>(&'a self) -> impl Fn(usize) -> Option<(Span, &'a [u8])> + Copy {
        let (spans, bytes) = match &self.column {
            Column::Text(text) => (text.spans(), text.block().padded()),
            _ => Default::default(),
        };
        let mask = self.mask;
        move |row| {
            let span = spans.get(row & mask).filter(|span| !span.is_null())?;
            Some((*span, &bytes[span.start()..]))
        }
    }
}

/// Text whose length and first bytes are one number, so that short cells compare without a branch.
#[derive(Clone, Copy)]
pub struct PrefixedText<'a> {
    head: u128,
    pub bytes: &'a [u8],
}

impl<'a> PrefixedText<'a> {
    const HEAD: usize = 15;

    #[inline]
    fn new(padded: &'a [u8], len: usize) -> Self {
        let wide = padded.first_chunk().map_or(0, |wide| u128::from_le_bytes(*wide));
        let head = (wide << 8 | len.min(Self::HEAD + 1) as u128) & short_mask(len.min(Self::HEAD));
        Self { head, bytes: &padded[..len] }
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> bool {
        let same_head = self.head == other.head;
        if other.bytes.len() > Self::HEAD {
            same_head && self.bytes == other.bytes
        } else {
            same_head
        }
    }
}
