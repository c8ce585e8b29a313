//! Reads numbers, dates, timestamps and booleans from text. No other module does, so a cell means
//! the same everywhere. The parsers take what people type, and refuse a cell that has two readings
//! rather than guess.

mod amount;
mod boolean;
mod bytes;
mod explain;
mod number;
mod time;

pub(super) use boolean::parse_boolean;
pub(super) use number::{NOT_SHORT, short_decimal};
pub use number::{parse_float, parse_integer};
pub use time::TimeFormat;
pub(super) use time::{date_of_digits, iso_date_digits, iso_timestamp};
