//! The sort operator, an external merge sort. A row's keys become bytes that compare as the row
//! should, so one routine sorts any types.

mod local;
mod merge;
mod operator;
mod ranges;
mod records;
mod runs;
mod sorter;
#[cfg(test)]
mod tests;

pub use local::LocalSort;
pub use operator::Sort;
