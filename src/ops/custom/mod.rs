//! A program's own mappers, reducers, combiners and partitioners, and how they run inside the
//! built-in nodes.
//!
//! A mapper is the last step of a map's `select`. A reducer is two such steps around an ordinary
//! aggregate, which stores the encoded values of each group. Custom state is therefore shuffled,
//! saved and restored by the code that does this for `sum`.

mod accumulators;
mod columns;
mod commit;
mod output;
mod registry;
mod row;
mod steps;

use std::cmp::Ordering;

pub use columns::Columns;
pub use commit::Commit;
pub use output::{Cells, Output, Value};
pub use registry::{Code, Registry};
pub use row::{CellError, ColumnIndex, FromCell, Row, Rows};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use steps::{Placement, Shuffled, Transform};

use crate::data::Type;

/// Any error of a program's own. `?` makes one of most errors, and `.into()` of a string.
pub type CodeError = Box<dyn std::error::Error + Send + Sync>;

const ROW_BY_ROW: &str = "this code takes one row at a time";

/// Turns each row of a map into any number of rows.
///
/// A mapper runs on all workers at once, and again for rows that a crash left uncommitted, so its
/// output must depend on the row alone.
///
/// ```
/// use joinflow::{CodeError, Mapper, Output, Row, Type};
///
/// struct Words;
///
/// impl Mapper for Words {
///     const COLUMNS: &[(&str, Type)] = &[("word", Type::Text)];
///
///     fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
///         for word in row.get::<&str>("line")?.split_whitespace() {
///             out.emit((word,))?;
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Mapper: Send + Sync + 'static {
    /// The mapper emits these columns, and the map has no others.
    const COLUMNS: &[(&str, Type)];

    /// An error rejects the row, and takes back what was emitted for it.
    fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError>;

    /// Does what `map` does, but for many rows at once and a column at a time, which is faster. It
    /// must make exactly one row of each, with the cells that `map` would give it.
    ///
    /// After an error, these rows go through `map` instead, which decides what is rejected.
    fn map_batch(&self, _rows: &Rows, _out: &mut Columns) -> Result<(), CodeError> {
        Err(ROW_BY_ROW.into())
    }
}

/// Turns the values of each group of an aggregate into any number of rows.
///
/// A group's values are its state. In `watch`, `reduce` is called with all of them whenever the
/// group has changed, and its rows replace the group's earlier ones. It is also called to learn what
/// those were, so its output must depend on its arguments alone.
///
/// ```
/// use joinflow::{CodeError, Output, Reducer, Row, Type};
///
/// struct Median;
///
/// impl Reducer for Median {
///     type Value = i64;
///     const COLUMNS: &[(&str, Type)] = &[("median", Type::Integer)];
///
///     fn value(&self, row: Row) -> Result<i64, CodeError> {
///         Ok(row.get("millis")?)
///     }
///
///     fn order(&self, a: &i64, b: &i64) -> std::cmp::Ordering {
///         a.cmp(b)
///     }
///
///     fn reduce(&self, _key: Row, values: &[i64], out: &mut Output) -> Result<(), CodeError> {
///         Ok(out.emit((values.get(values.len() / 2).copied(),))?)
///     }
/// }
/// ```
pub trait Reducer: Send + Sync + 'static {
    /// A group stores one such value for each row. The format does not describe itself, so serde's
    /// `flatten`, `skip_serializing_if`, `untagged` and `tag` cannot be used.
    type Value: Serialize + DeserializeOwned + 'static;

    /// The reducer emits these columns, after those of `group_by`.
    const COLUMNS: &[(&str, Type)];

    /// Runs before the shuffle. An error rejects the row.
    fn value(&self, row: Row) -> Result<Self::Value, CodeError>;

    /// Gives what `value` would for each of many rows, which is faster.
    ///
    /// After an error, these rows go through `value` instead, which decides what is rejected.
    fn values(&self, _rows: &Rows) -> Result<Vec<Self::Value>, CodeError> {
        Err(ROW_BY_ROW.into())
    }

    /// Sets the order in which `reduce` gets a group's values, which MapReduce calls the secondary
    /// sort. Equal values keep the order of the input, and by default all are equal.
    fn order(&self, _a: &Self::Value, _b: &Self::Value) -> Ordering {
        Ordering::Equal
    }

    /// `key` has the columns of `group_by`. With a [`Combiner`] there is one value. Only the single
    /// group of an aggregate without `group_by` can have none. An error rejects the group.
    fn reduce(&self, key: Row, values: &[Self::Value], out: &mut Output) -> Result<(), CodeError>;
}

/// Folds a group's values into one: before the shuffle, after it, and from commit to commit.
///
/// ```
/// struct Sum;
///
/// impl joinflow::Combiner for Sum {
///     type Value = i64;
///
///     fn combine(&self, total: &mut i64, other: i64) {
///         *total += other;
///     }
/// }
/// ```
pub trait Combiner: Send + Sync + 'static {
    /// The type must be the [`Reducer::Value`] of the reducer that it is used with.
    type Value: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// Values meet in any order and grouping, so this must be commutative and associative.
    fn combine(&self, into: &mut Self::Value, other: Self::Value);

    /// Estimates, in constant time, the bytes that a value owns beyond its own size. The engine
    /// counts them against the memory budget.
    fn heap_bytes(_value: &Self::Value) -> usize {
        0
    }
}

/// Chooses the worker that owns each group of an aggregate, in place of a hash. It changes no result.
///
/// ```
/// use joinflow::{Partitioner, Row};
///
/// struct ByTenant;
///
/// impl Partitioner for ByTenant {
///     fn partition(&self, key: Row, workers: usize) -> usize {
///         key.get::<i64>("tenant").unwrap_or(0).rem_euclid(workers as i64) as usize
///     }
/// }
/// ```
pub trait Partitioner: Send + Sync + 'static {
    /// `key` has the columns of `group_by`. The answer is taken modulo `workers`, and must be the
    /// same in every process, so no randomly seeded hash will do.
    fn partition(&self, key: Row, workers: usize) -> usize;
}
