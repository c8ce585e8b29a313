//! The frame of a row: the range of its sorted partition that an aggregate or `first_value` sees.

use std::ops::Range;

use super::sorted::{NormalizedKeys, SortedRows};
use crate::data::Column;
use crate::ops::expr::Order;

/// One end of a frame. An offset is negative for `PRECEDING`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameBound {
    Unbounded,
    Rows(i64),
    /// The offset counts groups of peers. `RANGE ... CURRENT ROW` is the offset 0.
    Groups(i64),
    /// This column has the value of the sort key at which each row's frame ends.
    Value(usize, Order),
}

/// Both ends are inclusive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame(pub [FrameBound; 2]);

impl Frame {
    /// Gives the frame of each place.
    pub fn ranges(self, sorted: &SortedRows, columns: &[Column]) -> Vec<Range<u32>> {
        let [starts, ends] = [0, 1].map(|side| self.0[side].places(side == 1, sorted, columns));
        let range = |(start, end): (usize, usize)| start as u32..end.max(start) as u32;
        starts.into_iter().zip(ends).map(range).collect()
    }
}

impl FrameBound {
    /// Gives the first place of each frame or, for its end, the place after its last.
    fn places(self, is_end: bool, sorted: &SortedRows, columns: &[Column]) -> Vec<usize> {
        let moved = |from: usize, offset: i64, [least, most]: [usize; 2]| {
            let to = (from as i64 + i64::from(is_end)).saturating_add(offset);
            to.clamp(least as i64, most as i64) as usize
        };
        match self {
            Self::Unbounded => sorted.map(|_, all| if is_end { all.end } else { all.start }),
            Self::Rows(offset) => sorted.map(|at, all| moved(at, offset, [all.start, all.end])),
            Self::Groups(offset) => sorted.map(|at, all| {
                let group = |place: usize| sorted.peer_groups[place] as usize;
                let limits = [group(all.start), group(all.end - 1) + 1];
                sorted.peer_starts[moved(group(at), offset, limits)] as usize
            }),
            Self::Value(column, order) => {
                let bounds = NormalizedKeys::new(&[(column, order)], columns, sorted.rows.len());
                sorted.map(|at, all| {
                    let bound = bounds.get(sorted.rows[at]);
                    let is_before = |&row: &u32| match sorted.keys.get(row).cmp(bound) {
                        std::cmp::Ordering::Equal => is_end,
                        order => order.is_lt(),
                    };
                    all.start + sorted.rows[all.clone()].partition_point(is_before)
                })
            }
        }
    }
}
