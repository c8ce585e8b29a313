//! Counts distinct values under retractions, by counting how often each value is there.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::data::{Column, Failures, Positions};
use crate::ops::accumulate::distinct::each_identity;
use crate::ops::accumulate::ordered::{Bytes, heap_size};
use crate::ops::accumulate::states::Aggregate;

/// The number is what a row adds to its value's count.
#[derive(Clone)]
pub struct SignedDistinct(pub i64);

#[derive(Default, Serialize, Deserialize)]
pub struct CountedValues {
    /// No count is zero.
    counts: HashMap<Bytes, i64>,
    long_bytes: usize,
}

impl CountedValues {
    #[inline]
    fn add(&mut self, value: &[u8], more: i64) {
        match self.counts.get_mut(value) {
            Some(count) if *count + more != 0 => *count += more,
            Some(_) => {
                let gone =
                    self.counts.remove_entry(value).map_or(0, |(value, _)| heap_size(&value));
                self.long_bytes = self.long_bytes.saturating_sub(gone);
            }
            None => {
                let value = Bytes::from_slice(value);
                self.long_bytes += heap_size(&value);
                self.counts.insert(value, more);
            }
        }
    }
}

impl Aggregate for SignedDistinct {
    type State = CountedValues;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut CountedValues, usize) {
        each_identity(&args[0], |state: &mut CountedValues, value| state.add(value, self.0))
    }

    fn merge(&self, state: &mut CountedValues, other: &CountedValues) {
        if state.counts.is_empty() {
            (state.counts, state.long_bytes) = (other.counts.clone(), other.long_bytes);
        } else {
            other.counts.iter().for_each(|(value, &count)| state.add(value, count));
        }
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a CountedValues>,
        _: &mut Failures,
    ) -> Column {
        states.map(|state| Some(state.counts.len() as i64)).collect()
    }

    fn heap_bytes(state: &CountedValues) -> usize {
        state.counts.capacity() * size_of::<(Bytes, i64)>() + state.long_bytes
    }

    fn negated(&self) -> Self {
        Self(-self.0)
    }
}
