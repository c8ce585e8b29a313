//! Joins a bucket that is itself too large for memory, as a single key can make it, a slice at a time.

mod candidates;
mod sliced;
mod slices;

pub use sliced::SlicedJoin;
