//! Batches, columns, values and positions: the vocabulary of every other module. This layer also
//! reads values from text, prints them, and converts them between types. It depends on no other
//! layer, and touches no disk, clock or thread.

#[cfg(feature = "cli")]
pub mod arrow;
mod batch;
mod canonical;
mod cast;
pub mod codec;
mod column;
mod counts;
mod decimal;
mod decimal_column;
mod parse;
mod prefetch;
mod print;
mod schema;
pub mod simd;
mod slot;
mod storage_type;
mod text;
mod time;
mod types;

pub use batch::{Batch, Change, Failures, NO_POSITION, Positions, keep, origin, take_positions};
pub use canonical::CanonicalText;
pub use cast::NO_DAY;
pub(crate) use column::match_column;
pub use column::{Bounds, Column, Scalar};
pub use counts::{Counts, Levels};
pub use decimal::{Decimal, Rounding};
pub use decimal_column::{Decimals, Uniform};
pub use parse::{TimeFormat, parse_float};
pub use prefetch::{LOOKAHEAD, prefetch};
pub use print::Print;
pub use schema::{Field, fold_name};
pub use slot::Slot;
pub use storage_type::{FileType, FileTypes, StorageType, TimeUnit, parse_uuid, widen_float};
pub use text::{Block, Cell, Span, Specials, Style, Text, TextBuilder};
pub use time::{Date, Timestamp};
pub use types::Type;

/// Spans of time, and readings of the wall clock since 1970, are counted in microseconds.
pub type Micros = i64;
