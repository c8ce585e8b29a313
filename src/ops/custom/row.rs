//! Lets a program read one row of a batch. Cells are borrowed, and converted only when asked for.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use crate::data::{Column, Scalar, Text, fold_name};

/// A cell cannot be read or emitted as was asked. Its message names the column.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CellError(pub(super) Box<str>);

/// A typed column is printed once, when a program first asks for its text.
pub(super) struct Rows {
    names: Arc<[String]>,
    columns: Vec<(Column, OnceCell<Text>)>,
    pub len: usize,
}

impl Rows {
    pub fn new(names: &Arc<[String]>, columns: &[Column], len: usize) -> Self {
        let columns = columns.iter().map(|column| (column.clone(), OnceCell::new())).collect();
        Self { names: names.clone(), columns, len }
    }

    #[inline]
    pub fn row(&self, row: usize) -> Row<'_> {
        Row { rows: self, row }
    }
}

/// A row, whose cells are found by name or by number, and borrowed.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows,
    row: usize,
}

impl<'a> Row<'a> {
    /// The names of its columns, in order.
    pub fn columns(self) -> &'a [String] {
        &self.rows.names
    }

    /// A cell as `&str`, `String`, `i64`, `f64` or `bool`, or as an `Option` of one if it may be null.
    ///
    /// Any cell can be read as text; a decimal, a date or a timestamp is spelled as in CSV output.
    /// Untyped text is a number only in its plain spelling: for `1.234,5`, give the column a type.
    #[inline]
    pub fn get<T: FromCell<'a>>(self, column: impl ColumnIndex) -> Result<T, CellError> {
        let index = column.find(self.columns()).ok_or_else(|| self.lacks(&column))?;
        T::read(self, index).ok_or_else(|| self.misfit(index, T::WHAT))
    }

    #[inline]
    fn text(self, index: usize) -> Option<&'a str> {
        let text = match &self.rows.columns[index] {
            (Column::Text(text), _) => text,
            (other, printed) => printed.get_or_init(|| other.to_text(self.rows.len)),
        };
        str::from_utf8(text.get(self.row)?).ok()
    }

    #[inline]
    fn scalar<T: Scalar + std::str::FromStr>(self, index: usize) -> Option<T> {
        match T::values(&self.rows.columns[index].0) {
            Some(values) => values[self.row],
            None => self.text(index)?.trim_ascii().parse().ok(),
        }
    }

    #[cold]
    fn lacks(self, column: &dyn fmt::Display) -> CellError {
        CellError(format!("there is no column `{column}` among {:?}", self.columns()).into())
    }

    #[cold]
    fn misfit(self, index: usize, wanted: &str) -> CellError {
        let name = &self.columns()[index];
        CellError(match self.text(index) {
            Some(text) => format!("`{name}`: {:?} is not {wanted}", shortened(text)).into(),
            None => format!("`{name}` is null, and is read as {wanted}").into(),
        })
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(60)]
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = (0..).map(|index| self.text(index));
        f.debug_map().entries(self.columns().iter().zip(cells)).finish()
    }
}

/// A column's name, in any letter case, or its number from 0.
pub trait ColumnIndex: fmt::Display {
    #[doc(hidden)]
    fn find(&self, names: &[String]) -> Option<usize>;
}

impl ColumnIndex for usize {
    #[inline]
    fn find(&self, names: &[String]) -> Option<usize> {
        (*self < names.len()).then_some(*self)
    }
}

impl ColumnIndex for &str {
    #[inline]
    fn find(&self, names: &[String]) -> Option<usize> {
        let exact = names.iter().position(|name| name.eq_ignore_ascii_case(self));
        exact.or_else(|| names.iter().position(|name| fold_name(name) == fold_name(self)))
    }
}

/// What [`Row::get`] can return.
pub trait FromCell<'a>: Sized {
    #[doc(hidden)]
    const WHAT: &'static str;

    #[doc(hidden)]
    fn read(row: Row<'a>, index: usize) -> Option<Self>;
}

macro_rules! from_cell {
    ($($ty:ty, $what:literal, $read:expr;)*) => {$(
        impl<'a> FromCell<'a> for $ty {
            const WHAT: &'static str = $what;

            #[inline]
            fn read(row: Row<'a>, index: usize) -> Option<Self> {
                $read(row, index)
            }
        }
    )*};
}

from_cell! {
    &'a str, "text", Row::text;
    String, "text", |row, index| Row::text(row, index).map(str::to_owned);
    i64, "an integer", Row::scalar;
    f64, "a number", Row::scalar;
    bool, "true or false", Row::scalar;
}

impl<'a, T: FromCell<'a>> FromCell<'a> for Option<T> {
    const WHAT: &'static str = T::WHAT;

    #[inline]
    fn read(row: Row<'a>, index: usize) -> Option<Self> {
        match row.rows.columns[index].0.is_null(row.row) {
            true => Some(None),
            false => T::read(row, index).map(Some),
        }
    }
}
