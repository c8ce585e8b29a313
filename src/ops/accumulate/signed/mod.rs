//! Accumulators that can take rows back, for an aggregate over a table.
//!
//! Their law is that retracting a row leaves the result that the ordinary accumulator gives for the
//! other rows. A state may stand for a negative number of rows, so that the partial aggregates of a
//! change can be merged and logged like any others. Counts and sums subtract. Any other function
//! keeps its group's arguments, and the ordinary accumulator is run on those.

mod arguments;
mod distinct;
mod frontier;
mod sums;

pub use arguments::KeptArguments;
pub use distinct::SignedDistinct;
pub use sums::{SignedCount, SignedFloatSum, SignedGreatest, SignedSum, SignedVariance};
