//! Rows as JSON objects, one to a line.

use super::buffer::{Buffer, BufferCursor};
use crate::data::simd::{self, Kernel, Lanes};
use crate::data::{Block, Field, Span, Style, Text};
use crate::format::json::quoted;

pub(super) struct Objects {
    /// What comes before each value, such as `,"id":`.
    leads: Vec<Block>,
    in_array: bool,
}

impl Objects {
    pub fn new(fields: &[Field], in_array: bool) -> Self {
        let lead = |(index, field): (usize, &Field)| {
            let key = serde_json::Value::from(field.name.as_str());
            Block::new(format!("{}{key}:", if index == 0 { "" } else { "," }).into_bytes())
        };
        Self { leads: fields.iter().enumerate().map(lead).collect(), in_array }
    }

    pub fn write(&self, columns: &[Text], rows: usize, out: &mut Buffer) {
        simd::run(RowWriter { objects: self, columns, rows, out });
    }
}

struct RowWriter<'a> {
    objects: &'a Objects,
    columns: &'a [Text],
    rows: usize,
    out: &'a mut Buffer,
}

impl Kernel for RowWriter<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { objects, columns, rows, out } = self;
        let leads = objects.leads.iter().map(|lead| (lead.padded(), lead.bytes().len()));
        let columns: Vec<_> =
            leads.zip(columns.iter().map(|text| (text.block().padded(), text.spans()))).collect();
        let mut most = rows * ",\n{}".len();
        for ((_, lead), (_, spans)) in &columns {
            let bytes: usize = spans.iter().map(|span| span.len()).sum();
            most += rows * (lead + "null".len()) + bytes * r"\u0000".len();
        }
        let mut needs_comma = objects.in_array && !out.bytes().is_empty();
        out.fill(
            most,
            #[inline(always)]
            |cursor| {
                for row in 0..rows {
                    if std::mem::replace(&mut needs_comma, objects.in_array) {
                        cursor.bytes(b",\n");
                    }
                    cursor.byte(b'{');
                    for &((lead, length), (padded, spans)) in &columns {
                        cursor.cell(lead, 0, length);
                        write_value(lanes, padded, spans[row], cursor);
                    }
                    cursor.byte(b'}');
                    if !objects.in_array {
                        cursor.byte(b'\n');
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn write_value(lanes: impl Lanes, padded: &[u8], span: Span, cursor: &mut BufferCursor) {
    let (start, len) = (span.start(), span.len());
    if span.is_null() {
        return cursor.bytes(b"null");
    } else if span.style() == Style::Json {
        return cursor.cell(padded, start, len);
    }
    let mut escapes = 0;
    for (block, within) in simd::blocks(padded, start, len) {
        escapes |=
            (lanes.equal(block, b'"') | lanes.equal(block, b'\\') | lanes.controls(block)) & within;
    }
    if escapes == 0 {
        cursor.byte(b'"');
        cursor.cell(padded, start, len);
        cursor.byte(b'"');
    } else {
        cursor.bytes(&quoted(&padded[start..start + len]));
    }
}
