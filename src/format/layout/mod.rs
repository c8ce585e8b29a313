//! Decides a table's layout: its delimiter, its header, the titles above and the totals below.
//!
//! Delimited text and workbooks both hand this module [`Row`]s, and it reads nothing itself. It
//! weighs the names that the table is expected to have, blank lines, and the kinds of the cells. A
//! line is left out only where one reading remains; where two do, the answer is a [`Doubt`].

mod delimiter;
mod doubt;
mod footer;
mod header;
mod row;
mod sheets;

pub(super) use delimiter::{Candidate, DELIMITERS, choose_delimiter, is_one_column, other_dialect};
pub use doubt::Doubt;
pub(super) use footer::{Audit, CLOSING_ROWS, Footer, is_labelled_total};
pub(super) use header::{Heading, describe_titles, find_header};
pub(super) use row::{Row, list_lines, usual_width};
pub(super) use sheets::choose_sheet;

/// How many rows that are not blank are looked at, from the top.
pub(super) const SAMPLE_ROWS: usize = 64;
