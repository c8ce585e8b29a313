//! Gathers the rows that a program emits into typed columns. If an input row fails, none of the
//! rows that were emitted for it are kept.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{CellError, CodeError};
use crate::data::{Batch, Column, Failures, Print, Scalar, Span, Specials, TextBuilder, Type};
use crate::ops::shared::batching::{CELL_BYTES, Oversized};

/// A cell to emit. `From` makes one of text, a number, a boolean, or an `Option` of those.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Null fits any column.
    Null,
    /// Text fits a text column, and is parsed for a column of decimals, dates or timestamps.
    Text(Cow<'a, str>),
    /// An integer fits a column of any number type, or of text.
    Integer(i64),
    /// A float fits a column of floats, decimals or text.
    Float(f64),
    /// A boolean fits a column of booleans or text.
    Boolean(bool),
}

macro_rules! into_value {
    ($($variant:ident: $($ty:ty),*;)*) => {$($(
        impl<'a> From<$ty> for Value<'a> {
            #[inline]
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

into_value! {
    Text: &'a str, &'a String, String, Cow<'a, str>;
    Integer: i64, i32, u32;
    Float: f64;
    Boolean: bool;
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A whole row to emit: a tuple of up to 12 things that become [`Value`]s, or a slice of values.
pub trait Cells {
    #[doc(hidden)]
    fn with_values<R>(self, take: impl FnOnce(&[Value]) -> R) -> R;
}

impl Cells for &[Value<'_>] {
    fn with_values<R>(self, take: impl FnOnce(&[Value]) -> R) -> R {
        take(self)
    }
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($ty:ident $cell:ident)*] $next_ty:ident $next:ident $($rest:tt)*) => {
        impl<'a, $($ty: Into<Value<'a>>,)* $next_ty: Into<Value<'a>>> Cells for ($($ty,)* $next_ty,) {
            #[inline]
            fn with_values<R>(self, take: impl FnOnce(&[Value]) -> R) -> R {
                let ($($cell,)* $next,) = self;
                take(&[$($cell.into(),)* $next.into()])
            }
        }
        tuples!([$($ty $cell)* $next_ty $next] $($rest)*);
    };
}

tuples!([] A a B b C c D d E e F f G g H h I i J j K k L l);

/// Whether a cell of `len` bytes can be added to a text column.
#[inline]
pub fn has_room(column: &TextBuilder, len: usize) -> bool {
    len <= Span::MAX_LEN && column.byte_len() + len < 3 << 30
}

pub(super) enum Builder {
    /// Decimals, dates and timestamps are built as text too, and parsed at the end.
    Text(TextBuilder),
    Integer(Vec<Option<i64>>),
    Float(Vec<Option<f64>>),
    Boolean(Vec<Option<bool>>),
}

impl Builder {
    pub fn new(ty: Type, rows: usize) -> Self {
        match ty {
            Type::Integer => Self::Integer(Vec::with_capacity(rows)),
            Type::Float => Self::Float(Vec::with_capacity(rows)),
            Type::Boolean => Self::Boolean(Vec::with_capacity(rows)),
            _ => Self::Text(TextBuilder::with_capacity(rows, 8 * rows)),
        }
    }

    /// Adds null, and returns false, if the value does not fit.
    #[inline(always)]
    pub fn push(&mut self, value: &Value) -> bool {
        fn print(column: &mut TextBuilder, value: impl Print) {
            column.push_with(Default::default(), |out| value.print(out));
        }
        match (&mut *self, value) {
            (Self::Text(column), Value::Text(text)) if has_room(column, text.len()) => {
                column.push(Some(text.as_bytes()));
            }
            (Self::Integer(column), &Value::Integer(value)) => column.push(Some(value)),
            (Self::Float(column), &Value::Float(value)) => column.push(Some(value)),
            (Self::Float(column), &Value::Integer(value)) => column.push(Some(value as f64)),
            (Self::Boolean(column), &Value::Boolean(value)) => column.push(Some(value)),
            (Self::Text(column), &Value::Integer(value)) => print(column, value),
            (Self::Text(column), &Value::Float(value)) => print(column, value),
            (Self::Text(column), &Value::Boolean(value)) => print(column, value),
            _ => {
                self.push_null();
                return matches!(value, Value::Null);
            }
        }
        true
    }

    #[inline]
    pub fn text_bytes(&self) -> usize {
        if let Self::Text(cells) = self { cells.byte_len() } else { 0 }
    }

    fn push_null(&mut self) {
        match self {
            Self::Text(column) => column.push(None),
            Self::Integer(column) => column.push(None),
            Self::Float(column) => column.push(None),
            Self::Boolean(column) => column.push(None),
        }
    }

    pub fn finish(self, ty: Type, failures: &mut Failures) -> Column {
        match self {
            Self::Text(column) if ty == Type::Text => Column::Text(column.finish(Specials::NONE)),
            Self::Text(column) => {
                Column::Text(column.finish(Specials::NONE)).cast(ty, &TimeZone::UTC, failures)
            }
            Self::Integer(values) => Scalar::column(values),
            Self::Float(values) => Scalar::column(values),
            Self::Boolean(values) => Scalar::column(values),
        }
    }
}

pub(super) type Declared = &'static [(&'static str, Type)];

/// Takes the rows that a [`Mapper`](super::Mapper) or a [`Reducer`](super::Reducer) makes.
pub struct Output {
    columns: Declared,
    builders: Vec<Builder>,
    /// Each emitted row has the index of its input row, and its number among that row's outputs.
    origins: Vec<u32>,
    numbers: Vec<u64>,
    origin: u32,
    number: u64,
    /// Failures are indexed by input row.
    failures: Failures,
}

impl Output {
    /// Adds a row, with a cell for each of the declared columns. A row of one cell is `(cell,)`.
    ///
    /// A row that does not fit the columns is an error, which rejects the input even if it is ignored.
    #[inline]
    pub fn emit(&mut self, cells: impl Cells) -> Result<(), CellError> {
        cells.with_values(|values| {
            if values.len() != self.builders.len() {
                let (given, declared) = (values.len(), self.builders.len());
                return self.fail(format!("{given} cell(s) were emitted for {declared} column(s)"));
            }
            self.origins.push(self.origin);
            self.numbers.push(self.number);
            self.number += 1;
            let mut misfit = None;
            for (index, (builder, value)) in self.builders.iter_mut().zip(values).enumerate() {
                misfit = if builder.push(value) { misfit } else { Some(index) };
            }
            let Some((name, ty)) = misfit.map(|index| self.columns[index]) else { return Ok(()) };
            self.fail(format!("the cell emitted for `{name}` does not fit its type, {}", ty.name()))
        })
    }

    #[cold]
    fn fail(&mut self, reason: String) -> Result<(), CellError> {
        self.failures.push(self.origin as usize, reason.clone());
        Err(CellError(reason.into()))
    }

    /// Calls `make` for each row of `input`. An emitted row has the columns of its input row, then
    /// the new ones, and one more word of position. The failures are by input row.
    #[inline]
    pub(super) fn expand(
        input: &Batch,
        columns: Declared,
        mut make: impl FnMut(usize, &mut Self) -> Result<(), CodeError>,
    ) -> Result<(Batch, Failures), Oversized> {
        let mut out = Self {
            columns,
            builders: columns.iter().map(|&(_, ty)| Builder::new(ty, input.rows)).collect(),
            origins: Vec::with_capacity(input.rows),
            numbers: Vec::with_capacity(input.rows),
            origin: 0,
            number: 0,
            failures: Failures::default(),
        };
        for row in 0..input.rows {
            (out.origin, out.number) = (row as u32, 0);
            if let Err(error) = make(row, &mut out) {
                out.failures.push(row, error.to_string());
            }
            Oversized::check(input.rows, out.bytes())?;
        }
        Ok(out.finish(input))
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.origins.len() * CELL_BYTES * (2 + self.builders.len())
            + self.builders.iter().map(Builder::text_bytes).sum::<usize>()
    }

    fn finish(self, input: &Batch) -> (Batch, Failures) {
        let Self { columns, builders, origins, numbers, mut failures, .. } = self;
        let is_one_to_one = origins.len() == input.rows && numbers.iter().all(|&at| at == 0);
        let mut batch = if is_one_to_one { input.clone() } else { input.take(&origins) };
        batch.positions.push(Arc::new(numbers));
        for (builder, &(name, ty)) in builders.into_iter().zip(columns) {
            let mut unparsed = Failures::default();
            batch.columns.push(builder.finish(ty, &mut unparsed));
            for (row, reason) in unparsed.into_rows() {
                failures.push(origins[row as usize] as usize, format!("`{name}`: {reason}"));
            }
        }
        if !failures.is_empty() {
            let sound = failures.survivors(input.rows);
            let is_sound = |&row: &u32| sound.binary_search(&origins[row as usize]).is_ok();
            batch = batch.take(&(0..batch.rows as u32).filter(is_sound).collect::<Vec<_>>());
        }
        (batch, failures)
    }
}
