//! The sort operator, an external merge sort. A row's keys become bytes that compare as the row
//! should, so one routine sorts any types.

mod merge;
mod operator;
mod ranges;
mod records;
mod runs;
mod sorter;
#[cfg(test)]
mod tests;

pub use operator::Sort;
