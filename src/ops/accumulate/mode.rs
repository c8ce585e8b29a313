//! The most frequent value. Among values that are equally frequent, the one that came first in the
//! input wins.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};

use super::ordered::{Bytes, heap_size};
use super::packed::{Unpacker, pack};
use super::states::Aggregate;
use crate::data::{Column, Failures, Positions, Type};
use crate::ops::expr::{Order, write_position};

#[derive(Clone)]
pub struct Mode(pub Type);

#[derive(Clone, Serialize, Deserialize)]
struct Frequency {
    count: u64,
    /// The earliest row with the value has this position, and this packed cell.
    position: Bytes,
    cell: Bytes,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Frequencies {
    /// The keys are normalized, so equal values share one.
    by_value: BTreeMap<Bytes, Frequency>,
    heap_bytes: usize,
}

impl Frequencies {
    fn add(&mut self, value: Bytes, more: Frequency) {
        match self.by_value.entry(value) {
            Entry::Vacant(entry) => {
                // A node of the tree may be only half full.
                self.heap_bytes += 2 * size_of::<(Bytes, Frequency)>();
                self.heap_bytes += heap_size(entry.key()) + heap_size(&more.cell);
                entry.insert(more);
            }
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                let count = known.count + more.count;
                if more.position < known.position {
                    *known = more;
                }
                known.count = count;
            }
        }
    }
}

impl Aggregate for Mode {
    type State = Frequencies;

    fn adder(
        &self,
        args: &[Column],
        positions: &[Positions],
    ) -> impl FnMut(&mut Frequencies, usize) {
        let mut scratch = Vec::new();
        move |state, row| {
            let mut bytes = |write: &dyn Fn(&mut Vec<u8>)| {
                scratch.clear();
                write(&mut scratch);
                Bytes::from_slice(&scratch)
            };
            if !args[0].is_null(row) {
                let value = bytes(&|out| Order::default().write(&args[0], row, out));
                let position = bytes(&|out| write_position(positions, row, out));
                let cell = bytes(&|out| pack(&args[0], row, out));
                state.add(value, Frequency { count: 1, position, cell });
            }
        }
    }

    fn merge(&self, state: &mut Frequencies, other: &Frequencies) {
        other.by_value.iter().for_each(|(value, more)| state.add(value.clone(), more.clone()));
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Frequencies>,
        failures: &mut Failures,
    ) -> Column {
        let mut values = Unpacker::new(states.size_hint().0);
        for state in states {
            let best = state.by_value.values().min_by_key(|it| (Reverse(it.count), &it.position));
            values.push_or_fail(best.map_or(&[], |best| &best.cell), failures);
        }
        values.finish(self.0)
    }

    fn heap_bytes(state: &Frequencies) -> usize {
        state.heap_bytes
    }
}
