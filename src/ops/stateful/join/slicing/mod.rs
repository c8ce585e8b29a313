//! Joins a bucket that is itself too large for memory, a slice at a time. A single key can make a
//! bucket so large.

mod by_left;
mod candidates;
mod sliced;
mod slices;

pub use by_left::LeftSlices;
pub use sliced::SlicedJoin;
