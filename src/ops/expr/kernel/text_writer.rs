//! Builds a column of new text, and refuses to let a cell or the column grow without bound.

use super::Problem;
use crate::data::{Block, Cell, Column, Failures, Span, Specials, Style, Text};
use crate::ops::shared::batching::OVERSIZED_BYTES;

pub struct TextWriter {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    cell_start: usize,
    /// No further cell is written once the column is larger than this.
    column_limit: usize,
}

/// Functions use this limit. A batch that reaches it is retried in halves, so no row fails for it.
impl Default for TextWriter {
    fn default() -> Self {
        Self { bytes: Vec::new(), spans: Vec::new(), cell_start: 0, column_limit: OVERSIZED_BYTES }
    }
}

impl TextWriter {
    const CELL_LIMIT: usize = 64 << 20;

    /// An aggregate's results get a higher limit, since their batches are already cut by the size
    /// of their states.
    pub fn for_groups() -> Self {
        Self { column_limit: 2 << 30, ..Self::default() }
    }

    #[inline]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<(), Problem> {
        let bytes = bytes.as_ref();
        self.check_room(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    pub fn check_room(&self, more: usize) -> Result<(), Problem> {
        let end = self.bytes.len().saturating_add(more);
        if end - self.cell_start > Self::CELL_LIMIT || self.cell_start > self.column_limit {
            return Err("the text would be longer than 64 MiB");
        }
        Ok(())
    }

    /// Without a style the cell is null, and what was written of it is dropped.
    #[inline]
    pub fn end_cell(&mut self, style: Option<Style>) {
        let span = Span::new(self.cell_start, self.bytes.len() - self.cell_start);
        self.spans.push(style.map_or(Span::NULL, |style| span.styled(style)));
        match style {
            Some(_) => self.cell_start = self.bytes.len(),
            None => self.bytes.truncate(self.cell_start),
        }
    }

    /// Adds a whole cell, or fails its row.
    pub fn push(&mut self, cell: Option<Cell<'_>>, failures: &mut Failures) {
        let row = self.spans.len();
        let written = cell.filter(|cell| {
            self.write(cell.bytes).map_err(|problem| failures.push(row, problem.into())).is_ok()
        });
        self.end_cell(written.map(|cell| cell.style));
    }

    pub fn finish(self, lacks: Specials) -> Column {
        Column::Text(Text::new(Block::new(self.bytes), self.spans, lacks))
    }
}
