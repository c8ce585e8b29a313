//! Decides a table's layout: its delimiter, its header, the titles above and the totals below.
//!
//! Delimited text and workbooks both hand this module [`Row`]s, and it reads nothing itself. It
//! weighs the names that the table is expected to have, blank lines, and the kinds of the cells. A
//! line is left out only where one reading remains; where two do, the answer is an
//! [`Ambiguity`](super::Ambiguity).

mod delimiter;
mod footer;
mod header;
mod later_header;
mod row;
mod sheets;

pub(super) use delimiter::{Candidate, DELIMITERS, choose_delimiter, is_one_column, other_dialect};
pub(super) use footer::{CLOSING_ROWS, Footer, TotalsCheck, is_labelled_total};
pub(super) use header::{Heading, describe_titles, find_header};
pub(super) use later_header::HeaderCheck;
pub(super) use row::{Row, list_lines, usual_width};
pub(super) use sheets::choose_sheet;

/// The layout is decided from this many first rows that are not blank.
pub(super) const SAMPLE_ROWS: usize = 64;
