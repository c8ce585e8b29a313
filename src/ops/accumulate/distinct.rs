//! Counts distinct values, exactly with a set or approximately with a HyperLogLog sketch.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Accumulator;
use super::distinct_set::DistinctSet;
use super::states::{Aggregate, alter};
use crate::data::{Column, Failures, Positions};
use crate::ops::expr::Order;

/// Calls `add` with bytes that stand for each value of `column` that is not null.
pub(super) fn each_identity<S>(
    column: &Column,
    add: impl Fn(&mut S, &[u8]),
) -> impl FnMut(&mut S, usize) {
    let mut key = Vec::new();
    move |state, row| match column {
        _ if column.is_null(row) => {}
        Column::Text(text) => add(state, text.bytes(text.spans()[row])),
        _ => {
            key.clear();
            Order::default().write(column, row, &mut key);
            add(state, &key);
        }
    }
}

#[derive(Clone)]
pub struct CountDistinct;

/// Changes the sets of a `count(DISTINCT)`. Any other accumulator is left alone.
pub fn alter_sets(accumulator: &mut dyn Accumulator, change: impl FnOnce(&mut [DistinctSet])) {
    alter::<CountDistinct>(accumulator, change);
}

impl Aggregate for CountDistinct {
    type State = DistinctSet;
    const SETTLE: Option<fn(&mut DistinctSet)> = Some(DistinctSet::settle);

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut DistinctSet, usize) {
        let text = if let Column::Text(text) = &args[0] { Some(text) } else { None };
        let text = text.map(|text| (text.block().padded(), text.spans()));
        let mut insert = each_identity(&args[0], DistinctSet::insert);
        #[inline(always)]
        move |seen, row| match text {
            Some((_, spans)) if spans[row].is_null() => {}
            Some((block, spans)) => seen.insert_cell(block, spans[row]),
            None => insert(seen, row),
        }
    }

    fn merge(&self, seen: &mut DistinctSet, other: &DistinctSet) {
        seen.merge(other);
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a DistinctSet>,
        _: &mut Failures,
    ) -> Column {
        states.map(|seen| Some(seen.count() as i64)).collect()
    }

    #[inline]
    fn heap_bytes(seen: &DistinctSet) -> usize {
        seen.heap_bytes()
    }
}

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const MAX_HASHES: usize = 1024;

/// This HyperLogLog estimate has a standard error of 0.8%.
#[derive(Clone)]
pub struct EstimateDistinct;

/// A sketch keeps the sorted hashes while they are few, and then switches to registers.
#[derive(Default, Serialize, Deserialize)]
pub struct Sketch {
    hashes: Vec<u64>,
    registers: Vec<u8>,
}

impl Sketch {
    #[inline]
    fn insert(&mut self, hash: u64) {
        if let Some(register) = self.registers.get_mut(hash as usize % REGISTERS) {
            let rank = (hash | (REGISTERS as u64 - 1)).leading_zeros() + 1;
            *register = (*register).max(rank as u8);
        } else if let Err(place) = self.hashes.binary_search(&hash) {
            self.hashes.insert(place, hash);
            if self.hashes.len() > MAX_HASHES {
                self.use_registers();
            }
        }
    }

    fn use_registers(&mut self) {
        self.registers.resize(REGISTERS, 0);
        std::mem::take(&mut self.hashes).into_iter().for_each(|hash| self.insert(hash));
    }

    /// Applies Otmar Ertl's estimator, which needs no table of corrections for small counts.
    fn estimate(&self) -> i64 {
        if self.registers.is_empty() {
            return self.hashes.len() as i64;
        }
        let all = REGISTERS as f64;
        let used = self.registers.iter().filter(|&&rank| rank > 0);
        let (count, sum) = used
            .fold((0.0, 0.0), |(count, sum), &rank| (count + 1.0, sum + 0.5f64.powi(rank.into())));
        let empty = 1.0 - count / all;
        let squares = std::iter::successors(Some(empty * empty), |power| Some(power * power));
        let series: f64 = (0..32).zip(squares).map(|(step, power)| power * 2f64.powi(step)).sum();
        (all * all / (2.0 * std::f64::consts::LN_2) / (all * (empty + series) + sum)).round() as i64
    }
}

impl Aggregate for EstimateDistinct {
    type State = Sketch;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Sketch, usize) {
        each_identity(&args[0], |sketch: &mut Sketch, value| {
            sketch.insert(XxHash3_64::oneshot(value))
        })
    }

    fn merge(&self, sketch: &mut Sketch, other: &Sketch) {
        if !other.registers.is_empty() {
            sketch.use_registers();
        }
        other.hashes.iter().for_each(|&hash| sketch.insert(hash));
        sketch
            .registers
            .iter_mut()
            .zip(&other.registers)
            .for_each(|(own, &rank)| *own = rank.max(*own));
    }

    fn finish<'a>(&self, sketches: impl Iterator<Item = &'a Sketch>, _: &mut Failures) -> Column {
        sketches.map(|sketch| Some(sketch.estimate())).collect()
    }

    fn heap_bytes(sketch: &Sketch) -> usize {
        sketch.hashes.capacity() * 8 + sketch.registers.capacity()
    }
}
