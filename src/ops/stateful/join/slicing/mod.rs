//! Joins a bucket that is itself too large for memory, a slice at a time. A single key can make a
//! bucket so large.

mod candidates;
mod sliced;
mod slices;

pub use sliced::SlicedJoin;
