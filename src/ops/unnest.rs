//! One row for each element of a cell that holds a JSON array.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::expr::{Expr, Program, Source};
use super::operator::{BATCH_ROWS, Rejected};
use crate::data::{Batch, Cell, Column, Failures, Specials, Style, Text, TextBuilder};

/// An entry of `select` such as `unnest(items) AS item` or `unnest(items).sku`.
pub struct Call<'a> {
    pub array: &'a str,
    /// Into the element, as written.
    pub path: &'a str,
    pub alias: Option<String>,
}

impl<'a> Call<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (Source(call), alias) = Source(text).split_alias();
        let (name, rest) = call.trim().split_at_checked("unnest".len())?;
        let (array, path) = rest.trim_start().strip_prefix('(')?.rsplit_once(')')?;
        let is_call = name.eq_ignore_ascii_case("unnest")
            && (path.is_empty() || path.starts_with(['.', '[']))
            && Source(array).parse().is_ok();
        is_call.then_some(Self { array, path, alias })
    }
}

/// Adds a column for each array, and the element's number to the position. Several arrays run side
/// by side, and the shorter ones end in nulls.
#[derive(Debug)]
pub struct Unnest(Program);

/// The elements of one batch, as the rows that they become.
#[derive(Default)]
pub struct Elements {
    rows: Vec<u32>,
    numbers: Vec<u64>,
    columns: Vec<Text>,
    /// The rows whose arrays were all null or empty.
    pub without_any: usize,
}

impl Unnest {
    /// The `arrays` are text.
    pub fn new(arrays: Vec<Expr>) -> Self {
        Self(Program::new(arrays))
    }

    pub fn split(&self, batch: &Batch, rejected: &mut Vec<Rejected>) -> Elements {
        let mut failures = Failures::default();
        let arrays = self.0.eval(batch, &mut failures);
        let mut builders: Vec<TextBuilder> = arrays.iter().map(|_| Default::default()).collect();
        let mut elements = Elements::default();
        for row in failures.survivors(batch.rows) {
            let lists = arrays.iter().map(|array| parse(array, row as usize));
            let lists = match lists.collect::<Result<Vec<_>, _>>() {
                Ok(lists) => lists,
                Err(reason) => {
                    failures.push(row as usize, reason.into());
                    continue;
                }
            };
            let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
            for (list, builder) in lists.iter().zip(&mut builders) {
                for element in (0..longest).map(|at| list.get(at).and_then(Option::as_ref)) {
                    builder.push_cell(
                        element.map(|(text, style)| Cell { bytes: text.as_bytes(), style: *style }),
                    );
                }
            }
            elements.rows.extend(std::iter::repeat_n(row, longest));
            elements.numbers.extend(0..longest as u64);
            elements.without_any += usize::from(longest == 0);
        }
        if !failures.is_empty() {
            rejected.push(Rejected(batch.clone(), failures));
        }
        elements.columns = builders.into_iter().map(|cells| cells.finish(Specials::NONE)).collect();
        elements
    }
}

impl Elements {
    /// `batch` is the one that was split.
    pub fn batches(&self, batch: &Batch) -> impl Iterator<Item = Batch> {
        (0..self.rows.len()).step_by(BATCH_ROWS).map(|start| {
            let range = start..self.rows.len().min(start + BATCH_ROWS);
            let part =
                |text: &Text| Column::Text(text.with_spans(text.spans()[range.clone()].to_vec()));
            let mut rows = batch.take(&self.rows[range.clone()]);
            rows.columns.extend(self.columns.iter().map(part));
            rows.positions.push(Arc::new(self.numbers[range].to_vec()));
            rows
        })
    }
}

type Element<'a> = Option<(Cow<'a, str>, Style)>;

/// A string loses its quotes; any other value keeps its own spelling.
fn parse(array: &Column, row: usize) -> Result<Vec<Element<'_>>, &'static str> {
    let Column::Text(cells) = array else { return Ok(Vec::new()) };
    let Some(json) = cells.get(row) else { return Ok(Vec::new()) };
    let element = |value| match RawValue::get(value) {
        "null" => Ok(None),
        text if text.starts_with('"') => Ok(Some((serde_json::from_str(text)?, Style::Plain))),
        text => Ok(Some((text.into(), Style::Json))),
    };
    serde_json::from_slice::<Vec<&RawValue>>(json)
        .and_then(|values| values.into_iter().map(element).collect())
        .map_err(|_| "`unnest` needs a JSON array, such as [1, 2]")
}
