//! Lets any aggregate function take rows back, by keeping its group's arguments.
//!
//! A result is that of the ordinary accumulator over the arguments that are left, so it costs as much
//! as the group. A function that picks one row, such as `min`, is shown only the best rows.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::frontier::{self, Frontier};
use crate::data::{Block, Column, Failures, Positions, Span, Specials, Type};
use crate::ops::accumulate::Accumulator;
use crate::ops::accumulate::states::{Aggregate, Factory, Ranker};
use crate::ops::expr::Expr;
use crate::ops::shared::batching::{BATCH_BYTES, BATCH_ROWS};
use crate::ops::shared::cells;
use crate::ops::shared::state::Chunk;

/// A group with fewer bytes is searched for its best rows each time.
const SMALL_GROUP_BYTES: usize = 1 << 10;

#[derive(Clone)]
pub struct KeptArguments {
    ordinary: Factory,
    ranker: Option<Ranker>,
    /// Each argument has its type, and the index of the first argument that is the same expression.
    args: Vec<(Type, usize)>,
    /// The function looks at this many words of a row's position.
    position_words: usize,
    is_retracting: bool,
}

/// The rows are items as in a [`Chunk`]. Each has its rank or else its position, and then its cells.
#[derive(Default, Serialize, Deserialize)]
pub struct Arguments {
    #[serde(with = "serde_bytes")]
    added: Vec<u8>,
    #[serde(with = "serde_bytes")]
    removed: Vec<u8>,
    /// This much of `removed` had nothing to cancel when that was last tried.
    #[serde(skip)]
    uncancelled: usize,
    /// A result makes the frontier when it first needs it, and merges keep it current.
    #[serde(skip)]
    frontier: Mutex<Option<Box<Frontier>>>,
}

fn rows(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    Chunk::places(bytes).map(|place| &bytes[place])
}

/// Lists the rows of `own` that `other` does not cancel.
fn without<'a>(own: &'a [u8], other: &[u8]) -> Vec<&'a [u8]> {
    let mut counts = HashMap::<&[u8], usize>::default();
    rows(other).for_each(|row| *counts.entry(row).or_default() += 1);
    let is_left = |row: &&[u8]| {
        counts.get_mut(*row).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    };
    rows(own).filter(is_left).collect()
}

impl Arguments {
    fn cancel(&mut self) {
        let packed = |rows: Vec<&[u8]>| {
            let mut bytes = Vec::new();
            rows.into_iter().for_each(|row| Chunk::write_item(&mut bytes, |out| out.extend(row)));
            bytes
        };
        let left = without(&self.added, &self.removed);
        let cancelled = self.added.len() - left.iter().map(|row| 4 + row.len()).sum::<usize>();
        let unused = if cancelled == self.removed.len() {
            Vec::new()
        } else {
            without(&self.removed, &self.added)
        };
        (self.added, self.removed) = (packed(left), packed(unused));
        self.uncancelled = self.removed.len();
    }

    fn frontier(&mut self) -> &mut Option<Box<Frontier>> {
        self.frontier.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl KeptArguments {
    pub fn new(
        ordinary: Factory,
        ranker: Option<Ranker>,
        args: &[Expr],
        position_words: usize,
    ) -> Self {
        let first_like = |(index, arg): (usize, &Expr)| {
            (arg.ty(), args.iter().position(|other| other == arg).unwrap_or(index))
        };
        let args = args.iter().enumerate().map(first_like).collect();
        Self { ordinary, ranker, args, position_words, is_retracting: false }
    }

    /// Calls `take` with each row that the ordinary accumulator has to see.
    fn each_deciding_row(&self, state: &Arguments, take: impl FnMut(&[u8])) {
        let live = || without(&state.added, &state.removed);
        if self.ranker.is_none() {
            return live().into_iter().for_each(take);
        } else if state.added.len() < SMALL_GROUP_BYTES {
            return frontier::best_rows(live()).into_iter().for_each(take);
        }
        let mut frontier = state.frontier.lock().unwrap_or_else(PoisonError::into_inner);
        frontier.get_or_insert_with(|| Box::new(Frontier::new(live()))).best_rows().for_each(take);
    }

    /// Adds rows, each of which starts at one of `cursors`, to their groups.
    fn add_rows(&self, (bytes, mut cursors, groups): Pending, to: &mut dyn Accumulator) {
        let block = Block::new(bytes);
        let leads = cells::read_each(&block, &mut cursors);
        let word = |word: usize| {
            let read = |lead: &Span| match self.ranker.is_none() && word < self.position_words {
                true => u64::from_le_bytes(cells::array(block.padded(), lead.start() + 8 * word)),
                false => 0,
            };
            Arc::new(leads.iter().map(read).collect())
        };
        let positions: Vec<Positions> = (0..self.position_words.max(1)).map(word).collect();
        let mut columns: Vec<Column> = Vec::new();
        for &(ty, first) in &self.args {
            let column = columns.get(first).cloned().unwrap_or_else(|| {
                cells::unpack(&block, cells::read_each(&block, &mut cursors), ty, Specials::NONE)
            });
            columns.push(column);
        }
        to.add(&groups, &columns, &positions);
    }
}

/// Rows wait here to be added together: their bytes, where each starts, and each one's group.
type Pending = (Vec<u8>, Vec<u32>, Vec<u32>);

impl Aggregate for KeptArguments {
    type State = Arguments;

    fn adder(&self, args: &[Column], positions: &[Positions]) -> impl FnMut(&mut Arguments, usize) {
        let (positions, mut lead) = (&positions[..self.position_words], Vec::new());
        let is_own = |(index, (_, first)): &(usize, &(Type, usize))| index == first;
        let stored = Vec::from_iter(
            self.args.iter().enumerate().filter(is_own).map(|(index, _)| &args[index]),
        );
        move |state, row| {
            lead.clear();
            match &self.ranker {
                Some(rank) if !rank(args, positions, row, &mut lead) => return,
                Some(_) => {}
                None => positions.iter().for_each(|words| lead.extend(words[row].to_le_bytes())),
            }
            *state.frontier() = None;
            let rows = if self.is_retracting { &mut state.removed } else { &mut state.added };
            Chunk::write_item(rows, |out| {
                cells::pack_bytes(out, &lead);
                stored.iter().for_each(|column| cells::pack(out, column, row));
            });
        }
    }

    fn merge(&self, state: &mut Arguments, other: &Arguments) {
        // A copy goes to a checkpoint, where rows that were taken back must not linger.
        let is_copy = state.added.is_empty() && state.removed.is_empty();
        state.added.extend_from_slice(&other.added);
        state.removed.extend_from_slice(&other.removed);
        if let Some(frontier) = state.frontier() {
            rows(&other.added).for_each(|row| frontier.add(row, 1));
            rows(&other.removed).for_each(|row| frontier.add(row, -1));
        }
        state.frontier().take_if(|frontier| !frontier.is_usable());
        let slack = if is_copy { 0 } else { state.added.len() / 4 + 2 * state.uncancelled };
        if state.removed.len() > slack && !state.added.is_empty() {
            state.cancel();
        }
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Arguments>,
        failures: &mut Failures,
    ) -> Column {
        let (mut ordinary, mut pending, mut groups) =
            ((self.ordinary)(), Pending::default(), Vec::new());
        for (group, state) in (0..).zip(states) {
            groups.push(group);
            ordinary.resize(groups.len());
            self.each_deciding_row(state, |row| {
                let (bytes, cursors, groups) = &mut pending;
                cursors.push(bytes.len() as u32);
                bytes.extend_from_slice(row);
                groups.push(group);
                if groups.len() == BATCH_ROWS || bytes.len() >= BATCH_BYTES {
                    self.add_rows(std::mem::take(&mut pending), &mut *ordinary);
                }
            });
        }
        self.add_rows(pending, &mut *ordinary);
        ordinary.finish(&groups, failures)
    }

    fn heap_bytes(state: &Arguments) -> usize {
        state.added.capacity() + state.removed.capacity()
    }

    fn negated(&self) -> Self {
        Self { is_retracting: true, ..self.clone() }
    }
}
