//! Decides whether a row holds the value that was asked for.
//!
//! A cell holds a value if it equals it but for the spaces around it, if it is typed and equals it in
//! that type, or if it is JSON with the value inside. A [`Needle`] finds the places in a text where such
//! a cell may stand. It gives false alarms, which a parse then rules out, but misses no cell of text.

use jiff::tz::TimeZone;
use memchr::memmem::{self, Finder};
use serde_json::Value as Json;

use super::report::Cells;
use crate::data::{Column, Failures, Type};
use crate::format::ReadOptions;
use crate::ops::shared::cells;

/// A cell that is shown is cut after this many characters.
const LONGEST_CELL: usize = 1000;
/// These bytes may stand next to a cell in any delimited text, or next to a value in JSON.
const MARKS: &[u8] = b",\t;|\x01\"'\\\r\n[]{}";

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
            Json::Number(number) => self.text.parse().ok() == number.as_f64(),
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
        needles.max_by_key(|needle| needle.finder.needle().len())
    }

    /// Makes a test of records whose cells are not at hand, as those of rejected rows are not.
    pub fn in_records(&self, options: &ReadOptions) -> impl Fn(&[u8]) -> bool {
        let needle = |value: &Value| Needle::new(&value.text, options, false);
        let needles = Vec::from_iter(self.values.iter().map(needle));
        move |record| {
            self.values.iter().zip(&needles).all(|(value, needle)| {
                let has = |text: &str| memmem::find(record, text.as_bytes()).is_some();
                let is_cell = needle.as_ref().is_some_and(|needle| {
                    needle.find(record).next().is_some()
                        && (needle.is_whole == [true; 2]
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

fn is_number(text: &[u8]) -> bool {
    let digits = text.iter().filter(|byte| byte.is_ascii_digit()).count();
    digits > 0 && digits + usize::from(text.contains(&b'.')) == text.len()
}

/// Strips the zeros that do not change a number, so that `07.50` becomes `7.5`. Other text stays.
pub fn without_padding(mut text: &[u8]) -> &[u8] {
    if !is_number(text.strip_prefix(b"-").unwrap_or(text)) {
        return text;
    }
    while let [b'0', b'0'..=b'9', ..] = text {
        text = &text[1..];
    }
    while let [rest @ .., b'0' | b'.'] = text
        && text.contains(&b'.')
    {
        text = rest;
    }
    text
}

/// Shows one row of some columns.
pub fn shown<'a>(columns: impl Iterator<Item = (&'a str, &'a Column)>) -> Cells {
    let cell = |column: &Column| column.to_text(1).get(0).map(shortened);
    columns.map(|(name, column)| (name.to_owned(), cell(column))).collect()
}

pub fn shortened(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(&cell[..cell.len().min(4 * LONGEST_CELL + 4)]);
    match text.char_indices().nth(LONGEST_CELL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    }
}

/// The longest part of a value that every writer of a format spells alike.
pub struct Needle {
    finder: Finder<'static>,
    /// The part reaches to the value's start, and to its end.
    is_whole: [bool; 2],
    /// A typed cell may have further zeros around the part.
    is_number: bool,
    is_mark: [bool; 256],
}

impl Needle {
    fn new(value: &str, options: &ReadOptions, is_json: bool) -> Option<Self> {
        let mut is_mark = [false; 256];
        let delimiter = options.delimiter.iter().flat_map(|it| it.bytes());
        let stated = delimiter.chain(options.quote.flatten()).chain(options.escape);
        MARKS.iter().copied().chain(stated).for_each(|byte| is_mark[usize::from(byte)] = true);
        let is_number = is_number(value.as_bytes());
        let value = if is_number { without_padding(value.as_bytes()) } else { value.as_bytes() };
        let may_be_escaped = |byte: &u8| match is_json {
            true => !byte.is_ascii_alphanumeric() && !b" -_.:@#".contains(byte),
            false => is_mark[usize::from(*byte)],
        };
        let parts = Vec::from_iter(value.split(may_be_escaped));
        let (index, &part) = parts.iter().enumerate().max_by_key(|(_, it)| it.len())?;
        let is_whole = [index == 0, index + 1 == parts.len()];
        let finder = Finder::new(part).into_owned();
        (!part.is_empty()).then_some(Self { finder, is_whole, is_number, is_mark })
    }

    pub fn bytes(&self) -> &[u8] {
        self.finder.needle()
    }

    /// Gives the offsets in some whole lines at which a cell may hold the value.
    pub fn find(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        // Occurrences may overlap, as those of `11` do in `111`.
        let after = move |at: &usize| Some(at + 1 + self.finder.find(&text[at + 1..])?);
        std::iter::successors(self.finder.find(text), after).filter(move |&at| {
            let (before, after) = (&text[..at], &text[at + self.bytes().len()..]);
            (!self.is_whole[1] || self.ends_cell(after))
                && (!self.is_whole[0] || self.starts_cell(before))
        })
    }

    /// Gives each line that [`Needle::find`] points into, with its offset and without its line end.
    pub fn lines<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8])> {
        let mut end = 0;
        self.find(text).filter_map(move |at| {
            let skipped = text.get(end..at)?;
            let start = end + memchr::memrchr2(b'\n', b'\r', skipped).map_or(0, |it| it + 1);
            end = memchr::memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |it| at + it);
            Some((start, &text[start..end]))
        })
    }

    #[inline]
    fn starts_cell(&self, mut before: &[u8]) -> bool {
        loop {
            before = match before {
                [] | [0xef, 0xbb, 0xbf] => return true,
                [.., last] if self.is_mark[usize::from(*last)] => return true,
                // A colon parts a JSON key from its value, but also the hour from the minute.
                [rest @ .., b':'] => return !rest.last().is_some_and(u8::is_ascii_digit),
                [rest @ .., b' '] => rest,
                [rest @ .., b'0'] if self.is_number => rest,
                _ => return false,
            }
        }
    }

    #[inline]
    fn ends_cell(&self, mut after: &[u8]) -> bool {
        let mut is_in_fraction = self.is_number && self.bytes().contains(&b'.');
        loop {
            after = match after {
                [] => return true,
                [first, ..] if self.is_mark[usize::from(*first)] => return true,
                [b' ', rest @ ..] => rest,
                [b'0', rest @ ..] if is_in_fraction => rest,
                [b'.', rest @ ..] if self.is_number && !is_in_fraction => {
                    is_in_fraction = true;
                    rest
                }
                _ => return false,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(value: &str, text: &str, is_json: bool) -> bool {
        let needle = Sought::new(&[value]).needle(&ReadOptions::default(), is_json);
        needle.is_none_or(|needle| needle.find(text.as_bytes()).next().is_some())
    }

    #[test]
    fn a_needle_passes_over_the_parts_of_other_cells() {
        for text in ["915", "a,915,b", "\u{feff}915;", "x| 915 \r", "{\"a\":915}", "00915.00,"] {
            assert!(is_found("915", text, false), "{text}");
        }
        for text in ["1915,9150", "1.915,915.2", "10:915", "a-915,915-a,u915", "no 915"] {
            assert!(!is_found("915", text, false), "{text}");
        }
    }

    #[test]
    fn a_needle_misses_no_cell_however_that_is_quoted() {
        let mut random = fastrand::Rng::with_seed(3);
        let letters = Vec::from_iter("a0 .1\"',\né/:".chars());
        for _ in 0..20_000 {
            let value =
                String::from_iter((0..random.usize(..6)).map(|_| letters[random.usize(..12)]));
            let csv =
                format!("{0}x,\"{1}\",y\n", letters[random.usize(..5)], value.replace('"', "\"\""));
            let json = serde_json::json!({ "a": value }).to_string().replace('é', "\\u00e9");
            assert!(is_found(&value, &csv, false) && is_found(&value, &json, true), "{value:?}");
        }
    }
}
