//! Settles the currency of each column that is read as numbers, from its first cells.
//!
//! Only a cell in its column's currency is marked as an amount, and only a marked cell can be read
//! as a number. So dollars are never added to euros, and a column without amounts costs nothing.

use super::Fault;
use super::table::RowStream;
use crate::data::{Cell, Column, Span, Style, Text};

/// This many rows are searched for the first value of a column that starts with nulls.
const MOST_ROWS: usize = 100_000;

/// The amounts that a column may hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Currency {
    #[default]
    None,
    Only(String),
    Any,
}

impl Currency {
    /// Gives the cells in this currency the style that lets them be read as numbers.
    pub fn mark(&self, text: Text) -> Text {
        if *self == Self::None {
            return text;
        }
        let mark = |&span: &Span| {
            let sign = Cell::plain(text.bytes(span)).currency_sign();
            let fits = sign.is_some_and(|sign| !matches!(self, Self::Only(own) if own != sign));
            match span.style() {
                Style::Plain if fits => span.styled(Style::Money),
                Style::DecimalComma if fits => span.styled(Style::MoneyComma),
                _ => span,
            }
        };
        text.with_spans(text.spans().iter().map(mark).collect())
    }
}

/// `rows` has a column for each name, and is read until each has shown a value.
pub(super) fn settle(names: &[&str], mut rows: Box<dyn RowStream>) -> Result<Vec<Currency>, Fault> {
    let (mut found, mut has_value) = (vec![Currency::None; names.len()], vec![false; names.len()]);
    let mut count = 0;
    while count < MOST_ROWS
        && has_value.contains(&false)
        && let Some(rows) = rows.next_rows()?
    {
        count += rows.lines.len();
        for (index, column) in rows.columns.iter().enumerate() {
            let Column::Text(text) = column else {
                has_value[index] |= !matches!(column, Column::Null);
                continue;
            };
            for (cell, &line) in text.iter().zip(&rows.lines) {
                has_value[index] |= cell.is_some();
                match (cell.and_then(|bytes| Cell::plain(bytes).currency()), &found[index]) {
                    (Some(other), Currency::Only(first)) if other != first => {
                        let (column, currencies) =
                            (names[index].into(), [first.clone(), other.into()]);
                        return Err(Fault::Currencies { line, column, currencies });
                    }
                    (Some(first), Currency::None) => found[index] = Currency::Only(first.into()),
                    _ => {}
                }
            }
        }
    }
    Ok(found)
}
