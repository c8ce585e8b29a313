//! A column holds the values of one field for the rows of a batch, in one of the engine's seven
//! types. Any value may be null. A column never changes once it is made, so clones share its
//! memory.

use std::sync::Arc;

use super::{Date, Decimal, Decimals, Text, Timestamp, Type, Uniform};

pub type Values<T> = Arc<Vec<Option<T>>>;

/// A column shares its values, so cloning it is cheap.
#[derive(Clone, Debug)]
pub enum Column {
    /// Every row is null, whatever the type. This also stands for a column that nothing reads.
    Null,
    Text(Text),
    Integer(Values<i64>),
    Decimal(Decimals),
    Float(Values<f64>),
    Boolean(Values<bool>),
    Date(Values<Date>),
    Timestamp(Values<Timestamp>),
}

/// What a file's statistics say of a column in some rows. `None` means that they do not say.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// Each bound is a column of one row, and no value lies outside the two.
    pub least: Option<Column>,
    pub most: Option<Column>,
    pub has_nulls: Option<bool>,
    pub has_values: Option<bool>,
}

/// Runs `$body` on the values of a column that is neither null nor text.
macro_rules! match_column {
    ($column:expr, null => $null:expr, $text:pat => $on_text:expr, $values:pat => $body:expr $(,)?) => {
        match $column {
            $crate::data::Column::Null => $null,
            $crate::data::Column::Text($text) => $on_text,
            $crate::data::Column::Integer($values) => $body,
            $crate::data::Column::Decimal($values) => $body,
            $crate::data::Column::Float($values) => $body,
            $crate::data::Column::Boolean($values) => $body,
            $crate::data::Column::Date($values) => $body,
            $crate::data::Column::Timestamp($values) => $body,
        }
    };
}

pub(crate) use match_column;

/// A value of fixed size: any type but text.
pub trait Scalar:
    Copy + Send + Sync + serde::Serialize + serde::de::DeserializeOwned + 'static
{
    const TYPE: Type;
    fn column(values: Vec<Option<Self>>) -> Column;
    /// Gives `None` if the column is [`Column::Null`] or of another type.
    fn values(column: &Column) -> Option<&[Option<Self>]>;
}

macro_rules! scalars {
    ($($variant:ident: $ty:ty),*) => {$(
        impl Scalar for $ty {
            const TYPE: Type = Type::$variant;

            fn column(values: Vec<Option<Self>>) -> Column {
                Column::$variant(values.into())
            }

            fn values(column: &Column) -> Option<&[Option<Self>]> {
                match column {
                    Column::$variant(values) => Some(values),
                    _ => None,
                }
            }
        }
    )*};
}

scalars!(Integer: i64, Decimal: Decimal, Float: f64, Boolean: bool, Date: Date, Timestamp: Timestamp);

impl<T: Scalar> FromIterator<Option<T>> for Column {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(values: I) -> Self {
        T::column(values.into_iter().collect())
    }
}

impl Column {
    /// Gives `None` for [`Column::Null`].
    pub fn ty(&self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
            Self::Text(_) => Type::Text,
            Self::Integer(_) => Type::Integer,
            Self::Decimal(_) => Type::Decimal,
            Self::Float(_) => Type::Float,
            Self::Boolean(_) => Type::Boolean,
            Self::Date(_) => Type::Date,
            Self::Timestamp(_) => Type::Timestamp,
        })
    }

    #[inline]
    pub fn uniform(&self) -> Option<&Uniform> {
        if let Self::Decimal(values) = self { values.uniform() } else { None }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        if let Self::Decimal(values) = self {
            return values.value(row).is_none();
        }
        match_column!(self,
            null => true,
            text => text.spans()[row].is_null(),
            values => values[row].is_none(),
        )
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        if let Self::Decimal(values) = self {
            return Self::Decimal(values.take(rows));
        }
        match_column!(self,
            null => Self::Null,
            text => Self::Text(text.take(rows)),
            values => rows.iter().map(|&row| values[row as usize]).collect(),
        )
    }
}
