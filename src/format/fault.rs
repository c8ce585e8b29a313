//! Why a file cannot be read or written. The caller adds the file's name.

use std::io;

use bytesize::ByteSize;

use super::{Ambiguity, Format};

/// Why a file is held.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    #[error("it cannot be read: {0}")]
    Io(#[source] io::Error),
    #[error("it changed while it was being read")]
    Changed,
    #[error("the archive is damaged or cut short ({0}); deliver the file again")]
    Archive(String),
    #[error(
        "line {line} is not valid {encoding}; save this file as {encoding}, or set `encoding` to \
         the one that it was saved in, such as \"windows-1252\" or \"gbk\". That setting covers \
         every file of the source, and would garble those that are {encoding}"
    )]
    Encoding { line: u64, encoding: &'static str },
    #[error(
        "line {line} holds a NUL byte, so the file is damaged or is not text; if it is UTF-16 \
         without a byte-order mark, set `encoding = \"utf-16le\"`"
    )]
    Nul { line: u64 },
    #[error(
        "the record on line {line} opens a quote that never closes; close it, and write a quote \
         inside a quoted cell as \"\"; or set `escape = \"\\\\\"` if the file writes it as \\\", or \
         `quote = \"none\"` if its quotes are ordinary text"
    )]
    OpenQuote { line: u64 },
    #[error(
        "the record on line {line} {} {}; if that is right, raise --max-record",
        if *in_quotes { "opens a quote that does not close within" } else { "is longer than" },
        ByteSize(*limit as u64)
    )]
    RecordTooLong { line: u64, limit: usize, in_quotes: bool },
    #[error("line {line} is nested more than {limit} deep; if that is right, raise --max-nesting")]
    TooDeep { line: u64, limit: usize },
    #[error("line {line} is not valid JSON: {problem}")]
    Json { line: u64, problem: String },
    #[error("it is not a sound {format} file ({reason}); deliver it again, or set `format`")]
    Damaged { format: &'static str, reason: String },
    #[error("{format} cannot be read from inside an archive; unpack the file")]
    Packed { format: &'static str },
    #[error("{what} takes more than {} once unpacked; save it as CSV", ByteSize(*limit as u64))]
    TooLarge { what: &'static str, limit: usize },
    #[error(
        "column `{column}` has a page of {}, and the limit is {}, a quarter of --memory; raise \
         that, or write the file with smaller pages or row groups",
        ByteSize(*bytes), ByteSize(*limit as u64)
    )]
    PageTooLarge { column: String, bytes: u64, limit: usize },
    #[error("it has no sheet {wanted:?}; set `sheet` to one of {found:?}")]
    NoSheet { wanted: String, found: Vec<String> },
    #[error("it has more than {limit} columns; if that is right, raise --max-columns")]
    TooManyColumns { limit: usize },
    #[error(transparent)]
    Layout(#[from] Ambiguity),
    #[error(
        "cell {cell} of the sheet {sheet:?} holds a formula with no saved result; open the workbook \
         in Excel or LibreOffice and save it again, or write values in place of formulas"
    )]
    NoResult { sheet: String, cell: String },
    #[error(
        "cell {cell} of the sheet {sheet:?} is part of a merged number, which could count once or \
         in each of its cells; unmerge it, or list its column in `types` to give it to each"
    )]
    MergedNumber { sheet: String, cell: String },
    #[error(
        "the sheet {sheet:?} lacks the column `{column}`, which another sheet has; list the columns \
         to read in `columns`, or read the sheets as sources of their own with `sheet`"
    )]
    SheetsDiffer { sheet: String, column: String },
    #[error(
        "line {line}: `{cell}` in column `{column}` is one number with a decimal point and \
         another with a decimal comma, and no other cell settles which; set \
         `decimal_mark = \".\"` or `decimal_mark = \",\"`"
    )]
    AmbiguousNumber { line: u64, column: String, cell: String },
    #[error(
        "line {line}: `{cell}` in column `{column}` may have the day or the month first, and no \
         other cell settles which; set `types = {{ \"{column}\" = \"{setting}\" }}`, or the same \
         with %m before %d"
    )]
    AmbiguousDate { line: u64, column: String, cell: String, setting: String },
    #[error("the format of `{column}` in `types` is not valid: {reason}")]
    Pattern { column: String, reason: String },
    #[error(
        "the folder that gives it the column `{column}` does not fit `types`: {reason}; rename the \
         folder, or list the value in `nulls`"
    )]
    Partition { column: String, reason: String },
    #[error(
        "line {line}: column `{column}` has amounts in two currencies, {} and {}; give each its own \
         column, or set `mixed_currencies = true` if the topology keeps them apart",
        currencies[0], currencies[1]
    )]
    Currencies { line: u64, column: String, currencies: [String; 2] },
    #[error("it is {what}, which joinflow does not read; {fix}")]
    Foreign { what: &'static str, fix: &'static str },
    #[error(
        "it was packed with a window of over {}, which is the most that unpacking may take; raise \
         --memory, lower --workers, or pack it with a smaller window, as zstd does without --long",
        ByteSize(*limit as u64)
    )]
    Window { limit: usize },
    #[error("in its member {name}: {fault}")]
    Member { name: String, fault: Box<Fault> },
    #[error("{0}; choose the members to read with `members`, such as \"orders*.csv\"")]
    Members(String),
}

impl Fault {
    /// Whether the file might be read if more of its columns' names were expected.
    pub(crate) fn is_doubt_about_header(&self) -> bool {
        matches!(
            self,
            Self::Layout(
                Ambiguity::TwoDelimiters(..) | Ambiguity::TwoHeaders(..) | Ambiguity::NoHeader(_)
            )
        )
    }

    pub(super) fn damaged(format: Format, reason: &str) -> Self {
        Self::Damaged { format: format.name(), reason: reason.to_owned() }
    }
}

impl From<io::Error> for Fault {
    /// Our own streams wrap a fault, so any other error is a decompressor's.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Archive(error.to_string()))
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteFault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Options(String),
    #[error("a worksheet holds at most 1,048,576 rows; write CSV or Parquet, or set `limit`")]
    TooManyRows,
    /// What the library for a format refused.
    #[error("{0}")]
    Library(String),
}
