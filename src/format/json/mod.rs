//! Reads JSON Lines, a JSON array, or objects one after another. Top-level keys are the columns.
//!
//! In JSON Lines a record is a line, and one that is not an object is a bad row. In the other forms
//! a record's number stands in for its line, and a syntax error holds the file.

mod framer;
mod object;
mod parser;
mod stops;
mod value;
mod wrapping;

pub(super) use framer::Framer;
pub(super) use parser::RowParser;
pub(super) use value::{compact, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
enum Form {
    Lines,
    /// The text starts after the opening bracket.
    Array,
    Objects,
}
