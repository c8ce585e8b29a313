//! The accumulators behind a program's reducer. A group stores all of its encoded values or, with a
//! combiner, one combined value. The values arrive in the last argument.

use std::sync::Arc;

use super::Combiner;
use super::steps::{group_cells, read_value, write_value};
use crate::data::{Column, Failures, Positions, Type};
use crate::ops::accumulate::{Aggregate, Call};
use crate::ops::expr::Expr;

impl Call {
    pub fn listing(args: Vec<Expr>) -> Self {
        Self::of("values", args, Type::Text, ListedValues)
    }

    pub fn combining<C: Combiner>(combiner: Arc<C>, args: Vec<Expr>) -> Self {
        Self::of("combined values", args, Type::Text, CombinedValues(combiner))
    }
}

fn each_cell<S>(args: &[Column], add: impl Fn(&mut S, &[u8])) -> impl FnMut(&mut S, usize) {
    let (block, spans) = match args.last() {
        Some(Column::Text(cells)) => (cells.block().padded(), cells.spans()),
        _ => Default::default(),
    };
    #[inline(always)]
    move |state, row| {
        if let Some(span) = spans.get(row).filter(|span| !span.is_null()) {
            add(state, &block[span.start()..][..span.len()]);
        }
    }
}

/// Each value carries its position, so the order in which values are appended does not matter.
#[derive(Clone)]
struct ListedValues;

impl Aggregate for ListedValues {
    type State = Vec<u8>;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Vec<u8>, usize) {
        each_cell(args, Vec::extend_from_slice)
    }

    fn merge(&self, state: &mut Vec<u8>, other: &Vec<u8>) {
        state.extend_from_slice(other);
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Vec<u8>>,
        failures: &mut Failures,
    ) -> Column {
        group_cells(states, failures, |state, out| out.extend_from_slice(state))
    }

    fn heap_bytes(state: &Vec<u8>) -> usize {
        state.capacity()
    }
}

struct CombinedValues<C>(Arc<C>);

impl<C> Clone for CombinedValues<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Combiner> CombinedValues<C> {
    #[inline]
    fn add(&self, state: &mut Option<C::Value>, value: C::Value) {
        match state {
            Some(state) => self.0.combine(state, value),
            None => *state = Some(value),
        }
    }
}

/// A value that serde cannot encode or decode is a bug in the program, so no row is rejected for
/// it.
fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|error| panic!("a combiner's value cannot be stored: {error}"))
}

impl<C: Combiner> Aggregate for CombinedValues<C> {
    type State = Option<C::Value>;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Self::State, usize) {
        each_cell(args, |state, mut cell| self.add(state, or_panic(read_value(&mut cell))))
    }

    fn merge(&self, state: &mut Self::State, other: &Self::State) {
        other.iter().for_each(|value| self.add(state, value.clone()));
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Self::State>,
        failures: &mut Failures,
    ) -> Column {
        group_cells(states, failures, |state, out| {
            state.iter().for_each(|value| or_panic(write_value(value, out)));
        })
    }

    fn heap_bytes(state: &Self::State) -> usize {
        state.as_ref().map_or(0, C::heap_bytes)
    }
}
