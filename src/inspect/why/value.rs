//! Decides whether a row holds the value that was asked for.
//!
//! A cell holds a value if it equals it but for the spaces around it, if it is typed and equals it in
//! that type, or if it is JSON with the value inside.

use jiff::tz::TimeZone;
use memchr::memmem::{self, Finder};
use serde_json::Value as Json;

use super::needle::{Needle, without_padding};
use crate::data::{Column, Failures, Type};
use crate::format::ReadOptions;
use crate::ops::shared::cells;

/// A row must hold all of these values, each in any column.
pub struct Sought {
    values: Vec<Value>,
}

struct Value {
    text: String,
    /// The value has a column of one row for each type that it can be read as.
    typed: Vec<Column>,
}

impl Value {
    fn new(text: &str) -> Self {
        let text = text.trim_ascii();
        let column = Column::Text([Some(text)].into_iter().collect());
        // The number 1 is not meant to find every cell that is true.
        let truth = text.starts_with(char::is_alphabetic).then_some(Type::Boolean);
        let types = [Type::Integer, Type::Decimal, Type::Float, Type::Date, Type::Timestamp];
        let cast = |ty| column.cast(ty, &TimeZone::UTC, &mut Failures::default());
        let typed = types.into_iter().chain(truth).map(cast).filter(|it| !it.is_null(0)).collect();
        Self { text: text.into(), typed }
    }

    /// Hands `found` the number of each row of the column that holds the value.
    fn find(&self, column: &Column, rows: usize, mut found: impl FnMut(usize)) {
        let wanted = self.text.as_bytes();
        if wanted.is_empty() {
            let cells = column.to_text(rows);
            let is_blank =
                |row: &usize| cells.get(*row).is_none_or(|it| it.trim_ascii().is_empty());
            (0..rows).filter(is_blank).for_each(found);
        } else if let Column::Text(cells) = column {
            for (row, cell) in cells.iter().enumerate() {
                if cell.is_some_and(|cell| cell.trim_ascii() == wanted || self.is_within(cell)) {
                    found(row);
                }
            }
        } else if let Some(typed) = self.typed.iter().find(|it| it.ty() == column.ty()) {
            let (printed, cells) = (typed.to_text(1), column.to_text(rows));
            let wanted = printed.get(0).map(without_padding);
            (0..rows).filter(|&row| cells.get(row).map(without_padding) == wanted).for_each(found);
        }
    }

    /// Whether a text is a JSON array or object that has the value at any depth.
    #[inline]
    fn is_within(&self, text: &[u8]) -> bool {
        matches!(text.first(), Some(b'[' | b'{'))
            && (text.contains(&b'\\') || memmem::find(text, self.text.as_bytes()).is_some())
            && serde_json::from_slice(text).is_ok_and(|json| self.is_in_json(&json))
    }

    fn is_in_json(&self, json: &Json) -> bool {
        match json {
            Json::Array(all) => all.iter().any(|it| self.is_in_json(it)),
            Json::Object(all) => all.values().any(|it| self.is_in_json(it)),
            Json::String(text) => text.trim_ascii() == self.text,
            Json::Number(number) if number.is_f64() => self.text.parse().ok() == number.as_f64(),
            // A float would round a long identifier.
            Json::Number(number) => {
                number.to_string().as_bytes() == without_padding(self.text.as_bytes())
            }
            Json::Bool(truth) => self.text.parse() == Ok(*truth),
            Json::Null => false,
        }
    }
}

impl Sought {
    pub fn new(values: &[&str]) -> Self {
        Self { values: values.iter().map(|text| Value::new(text)).collect() }
    }

    /// Selects the rows that hold all values.
    pub fn rows(&self, columns: &[Column], rows: usize) -> Vec<u32> {
        let mut held = vec![0; rows];
        for (before, value) in self.values.iter().enumerate() {
            for column in columns {
                value.find(column, rows, |row| held[row] += usize::from(held[row] == before));
            }
        }
        (0..rows as u32).filter(|&row| held[row as usize] == self.values.len()).collect()
    }

    /// Whether a column of one row holds any of the values.
    pub fn is_in(&self, column: &Column) -> bool {
        let mut is_found = false;
        self.values.iter().for_each(|value| value.find(column, 1, |_| is_found = true));
        is_found
    }

    /// Whether a value is a part of the text, be it a whole cell or not.
    pub fn is_part_of(&self, text: &[u8]) -> bool {
        self.values.iter().any(|value| memmem::find(text, value.text.as_bytes()).is_some())
    }

    /// Gives the needle that is likely to occur least often, or `None` if no bytes have to stand in
    /// a text that holds the values.
    pub fn needle(&self, options: &ReadOptions, is_json: bool) -> Option<Needle> {
        let needles = self.values.iter().filter_map(|it| Needle::new(&it.text, options, is_json));
        needles.max_by_key(|needle| needle.bytes().len())
    }

    /// Makes a test of records whose cells are not at hand, as those of rejected rows are not.
    pub fn in_records(&self, options: &ReadOptions) -> impl Fn(&[u8]) -> bool + use<'_> {
        let needle = |value: &Value| {
            let needle = Needle::new(&value.text, options, false)?;
            Some(if options.types.is_empty() { needle.exact(&value.text) } else { needle })
        };
        let needles = Vec::from_iter(self.values.iter().map(needle));
        move |record| {
            self.values.iter().zip(&needles).all(|(value, needle)| {
                let has = |text: &str| memmem::find(record, text.as_bytes()).is_some();
                let is_cell = needle.as_ref().is_some_and(|needle| {
                    needle.find(record).next().is_some()
                        && (needle.is_whole_value()
                            || has(&value.text)
                            || has(&value.text.replace('"', "\"\"")))
                });
                is_cell || !value.text.is_empty() && value.is_within(record)
            })
        }
    }

    /// Gives searches of which one succeeds in any packed row that holds the values.
    pub fn packed(&self) -> Vec<Finder<'static>> {
        let Some(value) = self.values.iter().max_by_key(|it| it.text.len()) else { return vec![] };
        let pack = |column: &Column| {
            let mut bytes = Vec::new();
            cells::pack(&mut bytes, column, 0);
            bytes
        };
        let forms =
            [value.text.as_bytes().to_vec()].into_iter().chain(value.typed.iter().map(pack));
        forms.map(|bytes| Finder::new(&bytes).into_owned()).collect()
    }
}
