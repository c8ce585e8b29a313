//! A column of new text.

use super::Problem;
use crate::data::{Block, Cell, Column, Failures, Span, Specials, Style, Text};

/// Builds text, and refuses to let a cell or the column grow without bound.
#[derive(Default)]
pub struct TextWriter {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    cell_start: usize,
}

impl TextWriter {
    const CELL_LIMIT: usize = 64 << 20;
    const COLUMN_LIMIT: usize = 2 << 30;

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
        if end - self.cell_start > Self::CELL_LIMIT || end > Self::COLUMN_LIMIT {
            return Err("the text would be longer than 64 MiB, or than 2 GiB with its batch");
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
