//! Computes an aggregate over many frames of one list of rows, as a window function does.
//!
//! Frames that do not overlap are plain groups. Other frames are put together from a segment tree of
//! partial aggregates, in O(n log n). A state that grows with its rows would make that tree too
//! large, so such an aggregate keeps one state as its frame moves.

use std::ops::Range;
use std::sync::Arc;

use super::call::{Call, StateGrowth};
use super::packed::{Unpacker, pack};
use super::sliding;
use crate::data::{Column, Failures, Positions, take_positions};

impl Call {
    /// Gives one result for each of `frames`, which are ranges of the `rows` rows of `args`. A
    /// function that depends on the order of rows takes them in the order of `args`.
    pub fn over_frames(
        &self,
        args: &[Column],
        rows: usize,
        frames: &[Range<u32>],
        failures: &mut Failures,
    ) -> Column {
        let positions = [Arc::new(Vec::from_iter(0..rows as u64))];
        let input = FramedRows { call: self, args, positions: &positions, frames };
        let mut filled = frames.iter().filter(|frame| !frame.is_empty());
        let are_disjoint =
            filled.try_fold(0, |end, frame| (frame.start >= end).then_some(frame.end)).is_some();
        match self.growth() {
            _ if are_disjoint => input.as_groups(failures),
            StateGrowth::Bounded => input.by_segment_tree(failures),
            StateGrowth::DistinctCount => sliding::count_distinct(&args[0], rows, frames),
            StateGrowth::Quantile(wanted) => {
                sliding::quantile(wanted, &args[0], rows, frames, failures)
            }
            StateGrowth::Linear => input.one_at_a_time(failures),
        }
    }
}

struct FramedRows<'a> {
    call: &'a Call,
    args: &'a [Column],
    positions: &'a [Positions],
    frames: &'a [Range<u32>],
}

impl FramedRows<'_> {
    fn take(&self, rows: &[u32]) -> (Vec<Column>, Vec<Positions>) {
        let args = self.args.iter().map(|column| column.take(rows)).collect();
        (args, take_positions(self.positions, rows))
    }

    fn frame_numbers(&self) -> Vec<u32> {
        (0..self.frames.len() as u32).collect()
    }

    fn as_groups(&self, failures: &mut Failures) -> Column {
        let numbered = self.frames.iter().zip(0..);
        let (rows, groups): (Vec<u32>, Vec<u32>) =
            numbered.flat_map(|(frame, group)| frame.clone().map(move |row| (row, group))).unzip();
        let ((args, positions), mut results) = (self.take(&rows), self.call.accumulator());
        results.resize(self.frames.len());
        results.add(&groups, &args, &positions);
        results.finish(&self.frame_numbers(), failures)
    }

    /// Only one level of the tree exists at a time. Each frame takes from it the nodes at its two
    /// ends that the next level would not cover exactly.
    fn by_segment_tree(&self, failures: &mut Failures) -> Column {
        let (mut results, mut level) = (self.call.accumulator(), self.call.accumulator());
        let mut nodes = Vec::from_iter(0..self.positions[0].len() as u32);
        results.resize(self.frames.len());
        level.resize(nodes.len());
        level.add(&nodes, self.args, self.positions);
        let mut open: Vec<(Range<u32>, u32)> = self.frames.iter().cloned().zip(0..).collect();
        loop {
            let (mut into, mut from) = (Vec::new(), Vec::new());
            open.retain_mut(|(frame, number)| {
                let ends = [(frame.start, frame.start), (frame.end, frame.end.wrapping_sub(1))];
                for (_, node) in
                    ends.into_iter().filter(|(end, _)| frame.start < frame.end && end % 2 == 1)
                {
                    into.push(*number);
                    from.push(node);
                }
                *frame = frame.start.div_ceil(2)..frame.end / 2;
                frame.start < frame.end
            });
            results.merge(&into, &*level, &from);
            if open.is_empty() {
                return results.finish(&self.frame_numbers(), failures);
            }
            let (parents, mut next) =
                (Vec::from_iter(nodes.iter().map(|node| node / 2)), self.call.accumulator());
            next.resize(nodes.len().div_ceil(2));
            next.merge(&parents, &*level, &nodes);
            nodes.truncate(nodes.len().div_ceil(2));
            level = next;
        }
    }

    /// A frame that extends the previous one adds only its new rows.
    fn one_at_a_time(&self, failures: &mut Failures) -> Column {
        let (mut state, mut covered) = (self.call.accumulator(), 0..0);
        let (mut results, mut cell) = (Unpacker::new(self.frames.len()), Vec::new());
        state.resize(1);
        for (number, frame) in self.frames.iter().enumerate() {
            if frame.start != covered.start || frame.end < covered.end {
                state.reset(0);
                covered = frame.start..frame.start;
            }
            let rows = Vec::from_iter(covered.end..frame.end);
            let ((args, positions), mut own) = (self.take(&rows), Failures::default());
            state.add(&vec![0; rows.len()], &args, &positions);
            covered.end = frame.end;
            cell.clear();
            pack(&state.finish(&[0], &mut own), 0, &mut cell);
            results.push_or_fail(&cell, failures);
            own.into_rows().into_iter().for_each(|(_, reason)| failures.push(number, reason));
        }
        results.finish(self.call.ty())
    }
}
