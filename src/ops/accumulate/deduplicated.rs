//! An aggregate of the distinct values of a number, such as `sum(DISTINCT x)`. A group keeps its
//! values, and hands each to the plain aggregate once when it is finished.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::quantile::Interpolated;
use super::states::{Aggregate, Factory, each_value};
use crate::data::{Column, Failures, Positions};

#[derive(Clone)]
pub struct Deduplicated<T>(Factory, PhantomData<T>);

impl<T> Deduplicated<T> {
    /// The `plain` aggregate must take one argument, and no positions.
    pub fn new(plain: Factory) -> Self {
        Self(plain, PhantomData)
    }
}

#[derive(Serialize, Deserialize)]
pub struct DistinctValues<T> {
    values: Vec<T>,
    /// `values` had this length when its duplicates were last dropped.
    deduplicated_len: usize,
}

impl<T> Default for DistinctValues<T> {
    fn default() -> Self {
        Self { values: Vec::new(), deduplicated_len: 0 }
    }
}

impl<T: Interpolated> DistinctValues<T> {
    fn push(&mut self, value: T) {
        self.values.push(value);
        if self.values.len() > 2 * self.deduplicated_len + 8 {
            deduplicate(&mut self.values);
            self.deduplicated_len = self.values.len();
        }
    }
}

/// Of `1.5` and `1.50`, this keeps `1.50`.
fn deduplicate<T: Interpolated>(values: &mut Vec<T>) {
    values.sort_unstable_by(|left, right| right.total_order(left));
    values.dedup_by(|later, first| later.rank(*first).is_eq());
}

impl<T: Interpolated> Aggregate for Deduplicated<T> {
    type State = DistinctValues<T>;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Self::State, usize) {
        each_value(&args[0], DistinctValues::push)
    }

    fn merge(&self, state: &mut Self::State, other: &Self::State) {
        other.values.iter().for_each(|&value| state.push(value));
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Self::State>,
        failures: &mut Failures,
    ) -> Column {
        let (mut plain, mut groups) = ((self.0)(), Vec::new());
        for (state, group) in states.zip(0..) {
            let mut values = state.values.clone();
            deduplicate(&mut values);
            groups.push(group);
            plain.resize(groups.len());
            plain.add(&vec![group; values.len()], &[values.into_iter().map(Some).collect()], &[]);
        }
        plain.finish(&groups, failures)
    }

    fn heap_bytes(state: &Self::State) -> usize {
        state.values.capacity() * size_of::<T>()
    }
}
