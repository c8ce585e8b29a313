//! Parses JSON records into columns of spans.
//!
//! Numbers keep their digits, and a value is copied only if it has escapes or inner whitespace.

use std::ops::Range;
use std::sync::Arc;

use super::Form;
use super::object::{KeyPrefix, MemberVisitor, ObjectKeys, ObjectParser, Record, skip_commas};
use super::stops::{StringStops, may_quote_commas};
use super::value::{Lexer, SyntaxError, SyntaxProblem, ValueKind, compact, unescape};
use crate::data::{Block, Column, Span, Specials, Style, Text};
use crate::format::BadRow;
use crate::format::framing::{Frame, Parser};
use crate::format::table::{RawRows, most_rows};
use crate::format::window::{View, batch_block};

/// A key that is not wanted has this slot.
const UNWANTED: usize = usize::MAX;
/// A batch ends with the record that takes its text to this size.
const BATCH_BYTES: usize = 1 << 20;
/// A key that is absent takes no text and still a cell, so the cells of a batch are bounded too.
const BATCH_CELLS: usize = 256 << 10;

pub(in crate::format) struct RowParser {
    form: Form,
    nesting: usize,
    objects: ObjectParser,
    stops: StringStops,
    cells: Cells,
}

struct Cells {
    keys: Arc<ObjectKeys>,
    /// Each key maps to its index among the columns.
    slots: Vec<usize>,
    /// The cells are null until a record fills them in.
    columns: Vec<Vec<Span>>,
    row: usize,
    /// These values differ from their text in the file. In the block, they follow that text.
    rewritten: Vec<u8>,
    has_nested: bool,
}

impl RowParser {
    pub(super) fn new(form: Form, keys: Arc<ObjectKeys>, wanted: &[usize], nesting: usize) -> Self {
        let mut slots = vec![UNWANTED; keys.names.len()];
        for (slot, &column) in wanted.iter().enumerate() {
            slots[column] = slot;
        }
        let columns = vec![Vec::new(); wanted.len()];
        let cells =
            Cells { keys, slots, columns, row: 0, rewritten: Vec::new(), has_nested: false };
        Self {
            form,
            nesting,
            objects: ObjectParser::default(),
            stops: StringStops::default(),
            cells,
        }
    }
}

impl Cells {
    /// Moves the spans of the rewritten values, for a block that lacks this end of the text.
    fn close_gap(&mut self, gap: Range<usize>) {
        if !self.rewritten.is_empty() {
            for span in self.columns.iter_mut().flatten().filter(|span| span.start() >= gap.end) {
                *span = Span::new(span.start() - gap.len(), span.len()).styled(span.style());
            }
        }
    }
}

impl MemberVisitor for Cells {
    fn slot(&mut self, key: &str, _: &[KeyPrefix]) -> Result<usize, SyntaxProblem> {
        Ok(self.keys.find(key).map_or(UNWANTED, |column| self.slots[column]))
    }

    #[inline(always)]
    fn value(
        &mut self,
        slot: usize,
        kind: ValueKind,
        text: &[u8],
        at: Range<usize>,
    ) -> Result<(), SyntaxError> {
        let Some(column) = self.columns.get_mut(slot) else { return Ok(()) };
        column[self.row] = match kind {
            ValueKind::String => Span::new(at.start + 1, at.len() - 2),
            ValueKind::Literal => Span::new(at.start, at.len()).styled(Style::Json),
            ValueKind::NotFinite => Span::new(at.start, at.len()),
            ValueKind::Null => Span::NULL,
            ValueKind::Nested => {
                self.has_nested = true;
                Span::new(at.start, at.len()).styled(Style::Json)
            }
            ValueKind::EscapedString | ValueKind::SpacedNested => {
                rewrite(kind, text, at, &mut self.rewritten)?
            }
        };
        Ok(())
    }
}

fn rewrite(
    kind: ValueKind,
    text: &[u8],
    at: Range<usize>,
    out: &mut Vec<u8>,
) -> Result<Span, SyntaxError> {
    let start = out.len();
    let style = if kind == ValueKind::EscapedString {
        out.extend_from_slice(unescape(&text[at.clone()], at.start)?.as_bytes());
        Style::Plain
    } else {
        compact(&text[at], out);
        Style::Json
    };
    Ok(Span::new(text.len() + start, out.len() - start).styled(style))
}

impl Parser for RowParser {
    fn parse(&mut self, view: View, block: Option<&Block>, line: u64) -> (Frame, RawRows) {
        let text = if self.form == Form::Lines { view.whole_lines() } else { view.text };
        let width = self.cells.columns.len();
        let room = most_rows(width).min(BATCH_CELLS.div_ceil(width.max(1))).min(text.len());
        let cells = &mut self.cells;
        cells.columns.fill_with(|| vec![Span::NULL; room]);
        (cells.row, cells.has_nested) = (0, false);
        cells.rewritten.clear();
        let view = View { text, ..view };
        let (frame, mut rows, raw) = self.read_records(view, line, room);

        let cells = &mut self.cells;
        let mut lacks = Specials::NONE;
        if cells.rewritten.is_empty() && !cells.has_nested {
            let commas =
                Specials::delimiter(b',').filter(|_| !may_quote_commas(&text[..frame.bytes]));
            lacks = Specials::QUOTE_AND_LINE_ENDS | commas.unwrap_or_default();
        }
        // A batch keeps its whole block alive, so one that ended early takes only its own text.
        let block = if frame.bytes < text.len() / 2 {
            cells.close_gap(frame.bytes..text.len());
            batch_block(&text[..frame.bytes], &cells.rewritten, None)
        } else {
            batch_block(text, &cells.rewritten, block)
        };
        let column = |spans: &mut Vec<Span>| {
            spans.truncate(raw.len());
            Column::Text(Text::new(block.clone(), std::mem::take(spans), lacks))
        };
        rows.columns = cells.columns.iter_mut().map(column).collect();
        rows.raw = Some(Text::new(block, raw, Specials::NONE));
        (frame, rows)
    }
}

impl RowParser {
    /// Fills in the cells of up to `room` records, and also gives the span of each whole record.
    fn read_records(&mut self, view: View, line: u64, room: usize) -> (Frame, RawRows, Vec<Span>) {
        let Self { form, nesting, objects, stops, cells } = self;
        let (form, text) = (*form, view.text);
        let mut lexer = Lexer::new(text, stops, form != Form::Lines, *nesting);
        let mut rows = RawRows { lines: Vec::with_capacity(room), ..RawRows::default() };
        let (mut frame, mut raw) = (Frame::default(), Vec::with_capacity(room));
        loop {
            if form != Form::Lines {
                skip_commas(&mut lexer);
                lexer.take(b']');
                lexer.skip_spaces();
            }
            frame.bytes = lexer.at;
            if lexer.at == text.len() || frame.lines == room as u64 || lexer.at >= BATCH_BYTES {
                break;
            }
            let line = line + frame.lines;
            let (at, error) = match objects.record(&mut lexer, form, cells) {
                Record::Object(at) => (at, None),
                Record::Blank => (0..0, None),
                Record::Bad(..)
                    if form != Form::Lines && lexer.at == text.len() && !view.is_last =>
                {
                    break;
                }
                Record::Bad(at, error) => (at, Some(error)),
                Record::Broken(_) => break,
            };
            frame.lines += 1;
            if let Some(error) = error {
                cells.columns.iter_mut().for_each(|column| column[cells.row] = Span::NULL);
                let reason = format!("not a JSON object: {}", error.problem);
                rows.bad.push(BadRow::new(line, reason, &text[at]));
            } else if at.is_empty() {
                rows.skipped_lines += 1;
            } else {
                raw.push(Span::new(at.start, at.len()));
                rows.lines.push(line);
                cells.row += 1;
            }
        }
        (frame, rows, raw)
    }
}
