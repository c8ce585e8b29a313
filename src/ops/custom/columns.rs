//! Gathers the whole columns that a mapper makes of a batch. Text that the mapper borrowed from its
//! input is passed on without a copy. The result is the batch that emitting the same cells row by row
//! would give, or nothing.

use std::borrow::Cow;
use std::sync::Arc;

use super::output::{Builder, Declared, Value};
use super::row::{CellError, Rows};
use crate::data::{Batch, Column, Failures, Span, Specials, Text, Type};
use crate::ops::shared::batching::Oversized;

/// Takes the columns that [`Mapper::map_batch`](super::Mapper::map_batch) makes.
pub struct Columns<'a> {
    input: &'a Rows,
    declared: Declared,
    columns: Vec<Column>,
    /// The columns so far have copied this much text.
    text_bytes: usize,
    has_failed: bool,
}

impl<'a> Columns<'a> {
    pub(super) fn new(input: &'a Rows, declared: Declared) -> Self {
        Self { input, declared, columns: Vec::new(), text_bytes: 0, has_failed: false }
    }

    /// Adds the next of the declared columns, with a cell for each row of the batch.
    pub fn push<'v, T: Into<Value<'v>>>(
        &mut self,
        cells: impl IntoIterator<Item = T>,
    ) -> Result<(), CellError> {
        let declared = self.declared.get(self.columns.len());
        let column =
            declared.and_then(|&(_, ty)| self.build(ty, cells.into_iter().map(Into::into)));
        self.has_failed |= column.is_none();
        self.columns.push(column.ok_or_else(|| {
            CellError(match declared {
                Some((name, _)) => format!("`{name}` needs one fitting cell for each row").into(),
                None => "more columns were pushed than were declared".into(),
            })
        })?);
        Ok(())
    }

    #[inline]
    fn build<'v>(
        &mut self,
        ty: Type,
        mut cells: impl Iterator<Item = Value<'v>>,
    ) -> Option<Column> {
        let rows = self.input.len;
        let (mut spans, mut source, mut other) = (Vec::with_capacity(rows), None, None);
        if ty == Type::Text {
            let mut block: &[u8] = &[];
            for cell in cells.by_ref().take(rows) {
                let span = match cell {
                    Value::Null => Some(Span::NULL),
                    Value::Text(Cow::Borrowed(cell)) => place(block, cell).or_else(|| {
                        source = source.or_else(|| self.source_of(cell));
                        block = source?.block().padded();
                        place(block, cell)
                    }),
                    _ => None,
                };
                let Some(span) = span else {
                    other = Some(cell);
                    break;
                };
                spans.push(span);
            }
        }
        if let (Some(source), None) = (source, &other) {
            // A cell may come from any column that shares the block.
            let sharing = self.input.texts().filter(|text| text.block().is_same(source.block()));
            let lacks = sharing.fold(Specials::ALL, |all, text| all & text.lacks());
            let is_whole = spans.len() == rows && cells.next().is_none();
            return is_whole.then(|| Column::Text(Text::new(source.block().clone(), spans, lacks)));
        }
        let (mut builder, mut count) = (Builder::new(ty, rows), spans.len());
        if let Builder::Text(copies) = &mut builder {
            for span in spans {
                copies.push(source.filter(|_| !span.is_null()).map(|source| source.bytes(span)));
                Oversized::check(rows, self.text_bytes + copies.byte_len()).ok()?;
            }
        }
        for cell in other.into_iter().chain(cells) {
            count += 1;
            (count <= rows && builder.push(&cell)).then_some(())?;
            Oversized::check(rows, self.text_bytes + builder.text_bytes()).ok()?;
        }
        self.text_bytes += builder.text_bytes();
        let mut failures = Failures::default();
        Some(builder.finish(ty, &mut failures)).filter(|_| count == rows && failures.is_empty())
    }

    #[cold]
    fn source_of(&self, cell: &str) -> Option<&'a Text> {
        self.input.texts().find(|text| place(text.block().padded(), cell).is_some())
    }

    /// Gives `None` unless every column was made.
    pub(super) fn finish(self, input: &Batch) -> Option<Batch> {
        (!self.has_failed && self.columns.len() == self.declared.len()).then(|| {
            let mut batch = input.with_columns(self.columns);
            // Each row is the first that its input row gives.
            batch.positions.push(Arc::new(vec![0; input.rows]));
            batch
        })
    }
}

/// Gives the span of a cell that lies within `block`.
#[inline(always)]
fn place(block: &[u8], cell: &str) -> Option<Span> {
    let start = cell.as_ptr().addr().wrapping_sub(block.as_ptr().addr());
    (start < block.len()).then(|| Span::new(start, cell.len()))
}
