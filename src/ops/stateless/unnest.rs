//! Makes one row for each element of a cell that has a JSON array. The rows come a batch at a time,
//! however long an array is.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::value::RawValue;

use crate::data::{Batch, Cell, Column, Failures, Specials, Style, Text, TextBuilder};
use crate::ops::expr::{Expr, ExprText, Program};
use crate::ops::operator::Rejected;
use crate::ops::shared::batching::{self, BATCH_BYTES, BATCH_ROWS, Oversized};

/// An entry of `select` such as `unnest(items) AS item` or `unnest(items).sku`.
pub struct Call<'a> {
    pub array: &'a str,
    /// The path leads into each element, and is kept as written.
    pub path: &'a str,
    pub alias: Option<String>,
}

impl<'a> Call<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (ExprText(call), alias) = ExprText(text).split_alias();
        let (name, rest) = call.trim().split_at_checked("unnest".len())?;
        let (array, path) = rest.trim_start().strip_prefix('(')?.rsplit_once(')')?;
        let is_call = name.eq_ignore_ascii_case("unnest")
            && (path.is_empty() || path.starts_with(['.', '[']))
            && ExprText(array).parse().is_ok();
        is_call.then_some(Self { array, path, alias })
    }
}

/// Adds a column for each array, and the element's number to the position. Several arrays run side
/// by side, and the shorter ones end in nulls.
#[derive(Debug)]
pub struct Unnest(Program);

/// Gives the elements of one batch's arrays as rows, a batch at a time.
pub struct Elements {
    input: Batch,
    arrays: Vec<Text>,
    /// These input rows have elements. They are listed last first, each with the length of its
    /// longest array.
    rows: Vec<(u32, usize)>,
    /// The current row goes on at this element, which starts at one of `offsets` in each array.
    number: usize,
    offsets: Vec<usize>,
    /// In this many rows, all arrays were null or empty.
    pub without_any: usize,
}

impl Unnest {
    /// The `arrays` must be of type text.
    pub fn new(arrays: Vec<Expr>) -> Self {
        Self(Program::new(arrays))
    }

    /// Checks every array first, so that a row which is rejected gives no element.
    pub fn split(&self, batch: Batch, rejected: &mut Vec<Rejected>) -> Result<Elements, Oversized> {
        let mut failures = Failures::default();
        let arrays = self.0.eval(&batch, &mut failures)?;
        let arrays: Vec<Text> = arrays.iter().map(|array| array.to_text(batch.rows)).collect();
        let (mut rows, mut without_any) = (Vec::new(), 0);
        for row in failures.survivors(batch.rows).into_iter().rev() {
            let mut cells = arrays.iter().filter_map(|array| array.get(row as usize));
            let longest = cells.try_fold(0, |longest, json| {
                serde_json::from_slice(json).map(|all: Vec<CheckedElement>| all.len().max(longest))
            });
            match longest {
                Ok(0) => without_any += 1,
                Ok(longest) => rows.push((row, longest)),
                Err(_) => failures.push(row as usize, NOT_AN_ARRAY.into()),
            }
        }
        if !failures.is_empty() {
            rejected.push(Rejected(batch.clone(), failures));
        }
        let offsets = vec![0; arrays.len()];
        Ok(Elements { input: batch, arrays, rows, number: 0, offsets, without_any })
    }
}

const NOT_AN_ARRAY: &str = "`unnest` needs a JSON array, such as [1, 2]";

impl Iterator for Elements {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let mut builders: Vec<TextBuilder> =
            self.arrays.iter().map(|_| Default::default()).collect();
        let (mut rows, mut numbers) = (Vec::new(), Vec::new());
        let most = (BATCH_BYTES / batching::least_row_bytes(self.input.columns.iter()).max(1))
            .clamp(1, BATCH_ROWS);
        while let Some(&(row, longest)) = self.rows.last()
            && rows.len() < most
            && builders.iter().all(|cells| cells.byte_len() < BATCH_BYTES)
        {
            for ((array, offset), cells) in
                self.arrays.iter().zip(&mut self.offsets).zip(&mut builders)
            {
                let element = array.get(row as usize).and_then(|json| next_element(json, offset));
                let cell = element
                    .as_ref()
                    .map(|(text, style)| Cell { bytes: text.as_bytes(), style: *style });
                cells.push_cell(cell);
            }
            rows.push(row);
            numbers.push(self.number as u64);
            self.number += 1;
            if self.number == longest {
                self.rows.pop();
                self.number = 0;
                self.offsets.fill(0);
            }
        }
        let mut batch = (!rows.is_empty()).then(|| self.input.take(&rows))?;
        let finish = |cells: TextBuilder| Column::Text(cells.finish(Specials::NONE));
        batch.columns.extend(builders.into_iter().map(finish));
        batch.positions.push(Arc::new(numbers));
        Some(batch)
    }
}

type Element<'a> = Option<(Cow<'a, str>, Style)>;

/// A string loses its quotes; any other value keeps its own spelling.
fn element(value: &RawValue) -> serde_json::Result<Element<'_>> {
    Ok(match value.get() {
        "null" => None,
        text if !text.starts_with('"') => Some((text.into(), Style::Json)),
        text if text.contains('\\') => Some((serde_json::from_str(text)?, Style::Plain)),
        text => Some((text[1..text.len() - 1].into(), Style::Plain)),
    })
}

/// Deserializing this checks an element. It has no size, so a list of them takes no memory.
struct CheckedElement;

impl<'de> Deserialize<'de> for CheckedElement {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        element(Deserialize::deserialize(json)?).map(|_| Self).map_err(D::Error::custom)
    }
}

/// Reads on in an array that has been checked. Past its end, every element is null.
fn next_element<'a>(json: &'a [u8], offset: &mut usize) -> Element<'a> {
    let [b'[' | b',', rest @ ..] = json[*offset..].trim_ascii_start() else { return None };
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
    let value = values.next()?.ok()?;
    *offset = json.len() - rest.len() + values.byte_offset();
    element(value).ok()?
}
