//! The ways in which a file's layout can have two readings.
//!
//! Such a file is refused, never guessed at. Each message shows both readings, and says how to
//! choose one.

use super::ReadOptions;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Ambiguity {
    #[error("both {:?} and {:?} fit as its delimiter; set `delimiter`", *.0 as char, *.1 as char)]
    TwoDelimiters(u8, u8),
    #[error(
        "its cells seem to be parted by {found:?}; if so, set `delimiter = \"{}\"`, and if that is \
         part of their text, set `delimiter = {usual:?}`",
        found.replace('\\', "\\\\")
    )]
    OtherDelimiter { found: String, usual: String },
    #[error(
        "its cells seem to be quoted with '; if so, set `quote = \"'\"`, and if that is part of \
         their text, set `quote = \"none\"`"
    )]
    OtherQuote,
    #[error(
        "{0} looks like a row of data, not a header; if the file has no header, set \
         `header = false`{titles} and name the `columns`, and if that line is its header, set \
         `header = true`",
        titles = if .0.number > 1 { format!(", `skip = {}`", .0.number - 1) } else { String::new() }
    )]
    NoHeader(Line),
    #[error(
        "its header is either {0} or {1}, below titles; set `skip = {first}` for the first, or \
         `skip = {second}` for the second",
        first = .0.number - 1,
        second = .1.number - 1
    )]
    TwoHeaders(Line, Line),
    #[error(
        "it seems to hold two tables, under the headers {0} and {1}; deliver each as a file of its \
         own, or set `skip = {first}` to read all lines under the first, or `skip = {second}` to \
         read only the second",
        first = .0.number - 1,
        second = .1.number - 1
    )]
    TwoTables(Line, Line),
    #[error(
        "{1} has the names of the header, {0}, in another order, so the rows below it would be read \
         into the wrong columns; deliver each table as a file of its own"
    )]
    Reordered(Line, Line),
    #[error(
        "its rows seem to be the objects in the list under `{0}`, but only top-level keys are \
         columns; to read those objects, add a map with `select = [\"unnest({0}) AS item\"]` and \
         write `item.NAME` for their keys, and to keep the list as one cell, set \
         `optional = [\"{0}\"]`"
    )]
    WrappedRows(String),
    #[error(
        "line {line} ({text}) has none of the names that the source's other files have, so it may be \
         a row of data; if the file has no header, give it one or read it as a source of its own \
         with `header = false`, and if that line is its header, set `header = true`"
    )]
    OtherNames { line: u64, text: String },
    #[error(
        "the sheets {0:?} have the same kind of table; set `sheet = {0:?}` to read them all, or \
         name only one"
    )]
    SeveralSheets(Vec<String>),
}

impl Ambiguity {
    /// Gives the options for the likelier reading, if there is one. `init` proposes them.
    pub fn guess(&self, options: &ReadOptions) -> Option<ReadOptions> {
        let mut options = options.clone();
        match self {
            Self::OtherDelimiter { found, .. } => options.delimiter = Some(found.clone()),
            Self::OtherQuote => options.quote = Some(Some(b'\'')),
            Self::NoHeader(line) => {
                options.header = false;
                options.skip = Some(line.number as usize - 1).filter(|&titles| titles > 0);
            }
            Self::SeveralSheets(sheets) => options.sheets = sheets.clone(),
            Self::TwoDelimiters(..)
            | Self::TwoHeaders(..)
            | Self::TwoTables(..)
            | Self::Reordered(..)
            | Self::WrappedRows(_)
            | Self::OtherNames { .. } => return None,
        }
        Some(options)
    }
}

/// A line of the file, as a message shows it.
#[derive(Clone, Debug)]
pub struct Line {
    pub(super) number: u64,
    pub(super) text: String,
}

impl std::fmt::Display for Line {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "line {} ({})", self.number, self.text)
    }
}
