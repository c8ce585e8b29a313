//! Turns an [`Aggregate`], which defines the state of one group, into an [`Accumulator`] over many
//! groups. The accumulator keeps count of the states' memory.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Accumulator;
use crate::data::codec::{self, Malformed};
use crate::data::{Column, Failures, LOOKAHEAD, Positions, Scalar, prefetch};

const CACHED_BYTES: usize = 256 << 10;

pub trait Aggregate: Clone + Send + Sync + 'static {
    type State: Default + Serialize + DeserializeOwned + Send + Sync;

    /// A function that picks a row goes through a batch from its end. Keys such as times often rise
    /// with the input, and each row would then replace the one before.
    const STARTS_AT_END: bool = false;

    /// A state that puts work off does it in this function.
    const SETTLE: Option<fn(&mut Self::State)> = None;

    /// Returns a function that adds the row of `args` with a given number to a state.
    fn adder(
        &self,
        args: &[Column],
        positions: &[Positions],
    ) -> impl FnMut(&mut Self::State, usize);

    /// Adds all rows by a fast path and returns true, or does nothing if these arguments have none.
    /// A fast path must not change the states' heap bytes.
    fn add_at_once(&self, _states: &mut [Self::State], _groups: &[u32], _args: &[Column]) -> bool {
        false
    }

    fn merge(&self, state: &mut Self::State, other: &Self::State);

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Self::State>,
        failures: &mut Failures,
    ) -> Column;

    /// Returns the bytes that a state owns beyond its own size. This must take constant time.
    fn heap_bytes(_state: &Self::State) -> usize {
        0
    }

    /// Says how the function takes rows back, where its input is a table.
    fn retraction(&self) -> Retraction {
        Retraction::Recompute
    }

    /// Gives the aggregate whose `adder` takes rows away. Only a signed aggregate has one.
    fn negated(&self) -> Self {
        unreachable!("an aggregate over a table has only signed calls")
    }
}

#[derive(Clone)]
pub enum Retraction {
    /// This signed aggregate gives the same results.
    Subtract(Factory),
    /// The result depends only on the first row of each class.
    Pick(Ranker),
    Recompute,
}

/// Writes a row's class as one byte, and then bytes that sort as the row ranks within that class.
/// Returns false for a row that the function skips.
pub type Ranker = Arc<dyn Fn(&[Column], &[Positions], usize, &mut Vec<u8>) -> bool + Send + Sync>;

pub type Factory = Arc<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>;

pub fn factory<A: Aggregate>(aggregate: A) -> Factory {
    Arc::new(move || {
        Box::new(States { aggregate: aggregate.clone(), states: Vec::new(), state_bytes: 0 })
    })
}

/// Calls `add` with each value of `column` that is not null.
#[inline]
pub fn each_value<T: Scalar, S>(
    column: &Column,
    add: impl Fn(&mut S, T),
) -> impl FnMut(&mut S, usize) {
    let values = T::values(column).unwrap_or_default();
    move |state, row| {
        if let Some(&Some(value)) = values.get(row) {
            add(state, value);
        }
    }
}

/// Collects results into a column. An overflow fails its row.
pub fn results<T: Scalar>(
    results: impl Iterator<Item = Result<Option<T>, Overflow>>,
    failures: &mut Failures,
) -> Column {
    let mut fail = |row| failures.push(row, "an aggregate's result is out of range".into());
    results.enumerate().map(|(row, result)| result.map_err(|Overflow| fail(row)).ok()?).collect()
}

pub struct Overflow;

struct States<A: Aggregate> {
    aggregate: A,
    states: Vec<A::State>,
    /// The sum of [`Aggregate::heap_bytes`] is kept up to date, so that measuring visits no state.
    state_bytes: usize,
}

/// Changes the states of an accumulator, if it is one of `A`.
pub fn alter<A: Aggregate>(
    accumulator: &mut dyn Accumulator,
    change: impl FnOnce(&mut [A::State]),
) {
    if let Some(States::<A> { states, state_bytes, .. }) =
        (accumulator as &mut dyn Any).downcast_mut()
    {
        change(states);
        *state_bytes = states.iter().map(A::heap_bytes).sum();
    }
}

/// Calls `change` on the state of each of `groups`. Returns how their heap bytes changed.
#[inline(always)]
pub fn update<A: Aggregate>(
    states: &mut [A::State],
    groups: &[u32],
    mut change: impl FnMut(&mut A::State, usize),
) -> isize {
    let later = if size_of_val(states) <= CACHED_BYTES { &[] } else { groups };
    let mut growth = 0;
    for step in 0..groups.len() {
        let row = if A::STARTS_AT_END { groups.len() - 1 - step } else { step };
        let ahead = if A::STARTS_AT_END { row.wrapping_sub(LOOKAHEAD) } else { row + LOOKAHEAD };
        if let Some(&later) = later.get(ahead) {
            prefetch(states, later as usize);
        }
        let state = &mut states[groups[row] as usize];
        growth -= A::heap_bytes(state) as isize;
        change(state, row);
        growth += A::heap_bytes(state) as isize;
    }
    growth
}

impl<A: Aggregate> Accumulator for States<A> {
    fn resize(&mut self, groups: usize) {
        self.states.resize_with(groups.max(self.states.len()), Default::default);
    }

    fn add(&mut self, groups: &[u32], args: &[Column], positions: &[Positions]) {
        if self.aggregate.add_at_once(&mut self.states, groups, args) {
            return;
        }
        let growth = update::<A>(&mut self.states, groups, self.aggregate.adder(args, positions));
        self.state_bytes = self.state_bytes.saturating_add_signed(growth);
    }

    fn starts_at_end(&self) -> bool {
        A::STARTS_AT_END
    }

    fn retract(&mut self, groups: &[u32], args: &[Column], positions: &[Positions]) {
        let negated = self.aggregate.negated();
        let own = std::mem::replace(&mut self.aggregate, negated);
        self.add(groups, args, positions);
        self.aggregate = own;
    }

    fn merge(&mut self, into: &[u32], other: &dyn Accumulator, from: &[u32]) {
        let other: &Self =
            (other as &dyn Any).downcast_ref().expect("both accumulate the same call");
        let growth = update::<A>(&mut self.states, into, |state, row| {
            self.aggregate.merge(state, &other.states[from[row] as usize]);
        });
        self.state_bytes = self.state_bytes.saturating_add_signed(growth);
    }

    fn settle(&mut self, groups: &[u32]) {
        if let Some(settle) = A::SETTLE {
            let growth = update::<A>(&mut self.states, groups, |state, _| settle(state));
            self.state_bytes = self.state_bytes.saturating_add_signed(growth);
        }
    }

    fn finish(&self, groups: &[u32], failures: &mut Failures) -> Column {
        self.aggregate.finish(groups.iter().map(|&group| &self.states[group as usize]), failures)
    }

    fn reset(&mut self, group: u32) {
        let old = std::mem::take(&mut self.states[group as usize]);
        self.state_bytes = self.state_bytes.saturating_sub(A::heap_bytes(&old));
    }

    fn save(&self, groups: &[u32], out: &mut Vec<u8>) {
        let states: Vec<_> = groups.iter().map(|&group| &self.states[group as usize]).collect();
        codec::encode_into(&states, out);
    }

    fn load(&mut self, bytes: &mut &[u8]) -> Result<(), Malformed> {
        self.states = codec::decode(bytes)?;
        self.state_bytes = self.states.iter().map(A::heap_bytes).sum();
        Ok(())
    }

    fn heap_bytes(&self) -> usize {
        self.states.capacity() * size_of::<A::State>() + self.state_bytes
    }

    fn add_sizes(&self, groups: &[u32], sizes: &mut [usize]) {
        if self.state_bytes > 0 {
            for (size, &group) in sizes.iter_mut().zip(groups) {
                *size += A::heap_bytes(&self.states[group as usize]);
            }
        }
    }
}
