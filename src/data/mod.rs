//! Batches, columns, values and positions: the vocabulary of every other module.

mod batch;
pub mod codec;
mod column;
mod decimal;
mod schema;
mod text;
mod time;

pub use batch::{Batch, Change, Failures, NO_POSITION, Positions};
pub use column::{Column, Scalar, Values};
pub use decimal::Decimal;
pub use schema::{Field, Type, fold_name};
pub use text::{Block, Cell, Span, Specials, Style, Text, TextBuilder};
pub use time::{Date, Timestamp};
