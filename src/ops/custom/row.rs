//! Lets a program read a batch, by row or by column. Cells are borrowed, and converted only when asked for.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use crate::data::{Column, Scalar, Text, fold_name};

/// A cell cannot be read or emitted as was asked. Its message names the column.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CellError(pub(super) Box<str>);

/// Up to a few thousand rows, whose columns are found by name or by number.
pub struct Rows {
    names: Arc<[String]>,
    /// A typed column is printed once, when a program first asks for its text.
    columns: Vec<(Column, OnceCell<Text>)>,
    pub(super) len: usize,
}

impl Rows {
    pub(super) fn new(names: &Arc<[String]>, columns: &[Column], len: usize) -> Self {
        let columns = columns.iter().map(|column| (column.clone(), OnceCell::new())).collect();
        Self { names: names.clone(), columns, len }
    }

    #[inline]
    pub(super) fn row(&self, row: usize) -> Row<'_> {
        Row { rows: self, row }
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.len
    }

    /// The names of the columns, in order.
    pub fn columns(&self) -> &[String] {
        &self.names
    }

    /// Every row's cell of one column, each as [`Row::get`] would give it.
    pub fn get<'a, T: FromCell<'a>>(
        &'a self,
        column: impl ColumnIndex,
    ) -> Result<Vec<T>, CellError> {
        let index = column.find(&self.names).ok_or_else(|| self.row(0).lacks(&column))?;
        let (read, mut cells) = (T::reader(self, index), Vec::with_capacity(self.len));
        for row in 0..self.len {
            match read(row) {
                Some(cell) => cells.push(cell),
                None => cells.push(self.row(row).get(index)?),
            }
        }
        Ok(cells)
    }

    /// Lists the columns that a program can have borrowed text from.
    pub(super) fn texts(&self) -> impl Iterator<Item = &Text> + Clone {
        self.columns.iter().filter_map(|(column, printed)| match column {
            Column::Text(text) => Some(text),
            _ => printed.get(),
        })
    }

    #[inline]
    fn text(&self, index: usize) -> &Text {
        match &self.columns[index] {
            (Column::Text(text), _) => text,
            (other, printed) => printed.get_or_init(|| other.to_text(self.len)),
        }
    }

    /// Checks for UTF-8 once, over all the bytes from the first cell to the last.
    #[inline]
    fn text_reader<'a>(&'a self, index: usize) -> impl Fn(usize) -> Option<&'a str> {
        let text = self.text(index);
        let mut filled = text.spans().iter().filter(|span| !span.is_empty());
        let first = filled.clone().next().map_or(0, |span| span.start());
        let end = filled.next_back().map_or(0, |span| span.start() + span.len());
        let bytes = text.block().padded().get(first..end).unwrap_or_default();
        let (all, spans) = (simdutf8::basic::from_utf8(bytes).unwrap_or_default(), text.spans());
        move |row| {
            let span = Some(spans[row]).filter(|span| !span.is_null())?;
            let start = span.start().checked_sub(first)?;
            all.get(start..start + span.len())
        }
    }

    #[inline]
    fn scalar_reader<T: Scalar>(&self, index: usize) -> impl Fn(usize) -> Option<T> {
        let values = T::values(&self.columns[index].0).unwrap_or_default();
        move |row| *values.get(row)?
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries((0..self.len).map(|row| self.row(row))).finish()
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
        str::from_utf8(self.rows.text(index).get(self.row)?).ok()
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

/// What [`Row::get`] and [`Rows::get`] can read a cell as.
pub trait FromCell<'a>: Sized {
    #[doc(hidden)]
    const WHAT: &'static str;

    #[doc(hidden)]
    fn read(row: Row<'a>, index: usize) -> Option<Self>;

    /// Returns a quick way to read a column's cells by row. Where it gives `None`, `read` decides.
    #[doc(hidden)]
    fn reader(_rows: &'a Rows, _index: usize) -> impl Fn(usize) -> Option<Self> {
        |_| None
    }
}

macro_rules! from_cell {
    ($($ty:ty, $what:literal, $read:expr $(, $reader:expr)?;)*) => {$(
        impl<'a> FromCell<'a> for $ty {
            const WHAT: &'static str = $what;

            #[inline]
            fn read(row: Row<'a>, index: usize) -> Option<Self> {
                $read(row, index)
            }

            $(#[inline]
            fn reader(rows: &'a Rows, index: usize) -> impl Fn(usize) -> Option<Self> {
                $reader(rows, index)
            })?
        }
    )*};
}

from_cell! {
    &'a str, "text", Row::text, Rows::text_reader;
    String, "text", |row, index| Row::text(row, index).map(str::to_owned);
    i64, "an integer", Row::scalar, Rows::scalar_reader;
    f64, "a number", Row::scalar, Rows::scalar_reader;
    bool, "true or false", Row::scalar, Rows::scalar_reader;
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

    #[inline]
    fn reader(rows: &'a Rows, index: usize) -> impl Fn(usize) -> Option<Self> {
        let read = T::reader(rows, index);
        move |row| read(row).map(Some)
    }
}
