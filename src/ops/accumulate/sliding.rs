//! Distinct counts and quantiles over a frame that slides along a list of rows. Each row enters and
//! leaves a count of the frame's values, which takes O(log n).

use std::ops::Range;

use foldhash::HashMap;

use super::quantile::{Interpolated, Quantile};
use super::states::results;
use crate::data::{Column, Failures, Scalar};
use crate::ops::expr::{Order, with_scalar_type};

/// Moves `covered` to `frame`, and calls `change` with 1 for each row that enters and -1 for each
/// that leaves.
fn slide(covered: &mut Range<u32>, frame: &Range<u32>, mut change: impl FnMut(usize, i32)) {
    let without = |all: &Range<u32>, other: &Range<u32>| {
        (all.start..all.end.min(other.start)).chain(all.start.max(other.end)..all.end)
    };
    without(covered, frame).for_each(|row| change(row as usize, -1));
    without(frame, covered).for_each(|row| change(row as usize, 1));
    covered.clone_from(frame);
}

pub fn count_distinct(values: &Column, rows: usize, frames: &[Range<u32>]) -> Column {
    let mut numbers: HashMap<Vec<u8>, usize> = HashMap::default();
    let mut number = |row| {
        let (mut key, next) = (Vec::new(), numbers.len());
        Order::default().write(values, row, &mut key);
        *numbers.entry(key).or_insert(next)
    };
    let numbered = Vec::from_iter((0..rows).map(|row| (!values.is_null(row)).then(|| number(row))));
    let (mut counts, mut distinct, mut covered) = (vec![0; numbers.len()], 0, 0..0);
    let result = |frame| {
        slide(&mut covered, frame, |row, step| {
            if let Some(number) = numbered[row] {
                distinct -= i64::from(counts[number] > 0);
                counts[number] += step;
                distinct += i64::from(counts[number] > 0);
            }
        });
        Some(distinct)
    };
    frames.iter().map(result).collect()
}

pub fn quantile(
    wanted: Quantile,
    values: &Column,
    rows: usize,
    frames: &[Range<u32>],
    failures: &mut Failures,
) -> Column {
    let Some(ty) = values.ty() else { return Column::Null };
    with_scalar_type!(ty,
        text => unreachable!("a quantile reads no text"),
        T => quantile_of(wanted, &T::values(values).unwrap_or_default()[..rows], frames, failures),
    )
}

fn quantile_of<T: Interpolated>(
    wanted: Quantile,
    values: &[Option<T>],
    frames: &[Range<u32>],
    failures: &mut Failures,
) -> Column {
    let present = values.iter().enumerate().filter_map(|(row, value)| Some(((*value)?, row)));
    let mut sorted: Vec<(T, usize)> = present.collect();
    sorted.sort_unstable_by(|left, right| left.0.total_order(&right.0));
    let mut ranks = vec![None; values.len()];
    sorted.iter().enumerate().for_each(|(rank, (_, row))| ranks[*row] = Some(rank));
    let (mut tree, mut covered) = (FenwickTree { sums: vec![0; sorted.len() + 1], total: 0 }, 0..0);
    let result = |frame| {
        slide(&mut covered, frame, |row, step| {
            ranks[row].iter().for_each(|&it| tree.add(it, step))
        });
        wanted.of(tree.total as usize, |index| sorted[tree.nth(index)].0)
    };
    results(frames.iter().map(result), failures)
}

/// Counts how often each rank is present.
struct FenwickTree {
    /// Entry `i` sums the `2^k` counts that end with rank `i - 1`, where `2^k` is its lowest bit.
    sums: Vec<i32>,
    total: i32,
}

impl FenwickTree {
    fn add(&mut self, rank: usize, step: i32) {
        self.total += step;
        let mut at = rank + 1;
        while let Some(sum) = self.sums.get_mut(at) {
            *sum += step;
            at += 1 << at.trailing_zeros();
        }
    }

    /// Finds the present rank that has `index` others before it.
    fn nth(&self, index: usize) -> usize {
        let (mut rank, mut left) = (0, index as i32);
        for step in (0..=self.sums.len().ilog2()).rev().map(|bit| 1 << bit) {
            if let Some(&sum) = self.sums.get(rank + step).filter(|sum| **sum <= left) {
                (rank, left) = (rank + step, left - sum);
            }
        }
        rank
    }
}
