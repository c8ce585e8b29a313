//! Frames and parses the text that the vectorised scanner does not: that of an unusual dialect, and
//! any stretch with a flaw in it. Each cell is copied.

use super::records::{Grammar, Records};
use super::rules::{RecordClass, Rules};
use crate::data::{Block, Column, Span, Specials, Text, TextBuilder};
use crate::format::BadRow;
use crate::format::framing::Frame;
use crate::format::layout::Row;
use crate::format::table::RawRows;
use crate::format::window::View;

pub(super) fn frame(view: View, grammar: &Grammar) -> Frame {
    let (mut records, mut row) = (Records::new(view, grammar, 0), Row::default());
    while records.next(&mut row).is_some() {}
    Frame { bytes: records.bytes, lines: records.line, in_quotes: records.in_quotes }
}

pub(super) fn parse(view: View, line: u64, rules: &Rules, columns: &[usize]) -> (Frame, RawRows) {
    let (mut records, mut row) = (Records::new(view, &rules.grammar, line), Row::default());
    let (mut rows, mut raws) = (RawRows::default(), TextBuilder::default());
    let (mut cells, mut spans) = (Vec::new(), vec![Vec::new(); columns.len()]);
    while let Some(record) = records.next(&mut row) {
        let raw = &view.text[record.span.clone()];
        rows.continued_lines += record.continued;
        match rules.classify(&record, raw, &row) {
            RecordClass::Blank => rows.skipped_lines += 1,
            RecordClass::Header => {
                rows.headers.push(row.line);
                rows.skipped_lines += 1;
            }
            RecordClass::Bad(reason) => rows.bad.push(BadRow::new(row.line, reason, raw)),
            RecordClass::Row => {
                rows.lines.push(row.line);
                raws.push(Some(raw));
                for (spans, &column) in spans.iter_mut().zip(columns) {
                    let (value, typed) =
                        (row.value(column), &view.text[records.starts[column] as usize..]);
                    // The reader tells the null `\N` from that text by the byte before it.
                    if value == b"\\N" {
                        cells.push(if typed.trim_ascii_start().starts_with(value) {
                            b' '
                        } else {
                            b'"'
                        });
                    }
                    spans.push(Span::or_null(cells.len(), value.len()));
                    cells.extend_from_slice(value);
                }
            }
        }
    }
    let block = Block::new(cells);
    let column = |spans| Column::Text(Text::new(block.clone(), spans, Specials::NONE));
    rows.columns = spans.into_iter().map(column).collect();
    rows.raw = Some(raws.finish(Specials::NONE));
    (Frame { bytes: records.bytes, lines: records.line - line, in_quotes: records.in_quotes }, rows)
}
