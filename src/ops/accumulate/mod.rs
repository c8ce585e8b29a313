//! Aggregate functions, such as `sum` and `arg_max`. Combiners and reducers use the same
//! [`Accumulator`], so partial aggregates can be merged in any grouping.

mod bind;
mod binned;
mod call;
mod covariance;
mod deduplicated;
mod distinct;
mod distinct_set;
mod float;
mod frames;
mod mode;
mod natural;
mod ordered;
mod packed;
mod pick;
mod quantile;
mod request;
mod signed;
mod sliding;
mod states;
mod sum;
#[cfg(test)]
mod tests;
mod value_index;

use std::any::Any;

pub use bind::AggregateBinder;
pub use call::Call;
pub use distinct::alter_sets;
pub use distinct_set::{DistinctSet, Tally};
pub(super) use request::Request;
pub(super) use states::Aggregate;

use crate::data::codec::Malformed;
use crate::data::{Column, Failures, Positions};

/// The states of one call for many groups, by dense group number.
///
/// A result never depends on the order of rows, or on how they were split and merged: ties break
/// by value or by position, and sums are exact.
pub trait Accumulator: Any + Send + Sync {
    /// The number of groups never shrinks. New groups are empty.
    fn resize(&mut self, groups: usize);

    /// Adds row `i` to group `groups[i]`. `args` are the values of [`Call::args`].
    fn add(&mut self, groups: &[u32], args: &[Column], positions: &[Positions]);

    /// Says whether adding is quicker if later rows come first.
    fn starts_at_end(&self) -> bool {
        false
    }

    /// Takes rows back. Only the accumulator of a call from [`Call::signed`] can.
    fn retract(&mut self, groups: &[u32], args: &[Column], positions: &[Positions]);

    /// Merges group `from[i]` of `other` into group `into[i]`. Both must belong to the same call.
    fn merge(&mut self, into: &[u32], other: &dyn Accumulator, from: &[u32]);

    /// Does any work that adding and merging have put off. No result depends on this, but `finish`
    /// would otherwise do that work each time.
    fn settle(&mut self, _groups: &[u32]) {}

    /// A failure's row is its index in `groups`.
    fn finish(&self, groups: &[u32], failures: &mut Failures) -> Column;

    fn reset(&mut self, group: u32);

    fn save(&self, groups: &[u32], out: &mut Vec<u8>);

    /// The accumulator must be empty. The loaded groups are numbered from 0.
    fn load(&mut self, bytes: &mut &[u8]) -> Result<(), Malformed>;

    /// The result is an estimate, and takes constant time.
    fn heap_bytes(&self) -> usize;

    /// Adds to each of `sizes` the bytes that its group's state has on the heap.
    fn add_sizes(&self, groups: &[u32], sizes: &mut [usize]);
}
