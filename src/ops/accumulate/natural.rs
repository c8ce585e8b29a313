//! `min`, `max`, `arg_min` and `arg_max` by a key of untyped text. A group keeps its best row for
//! each class of key, so whether it has an order is decided by its rows alone, and only at the end.

use smallvec::SmallVec;

use super::ordered::{First, FirstValue};
use super::states::{Aggregate, Retraction};
use crate::data::{Column, Failures, Positions};
use crate::ops::expr::{CellClass, TypeHint};

/// The second argument is the key.
#[derive(Clone)]
pub struct NaturalFirst {
    pub first: First,
    pub hint: TypeHint,
    /// The value is the key itself, so a message can quote it.
    pub picks_key: bool,
    /// A blank comes before every word, so `min` prefers it.
    pub prefers_blank: bool,
}

/// The entries are sorted by class.
type ByClass = SmallVec<[(CellClass, FirstValue); 1]>;

#[inline]
fn entry(state: &mut ByClass, class: CellClass) -> &mut FirstValue {
    let place = state.binary_search_by_key(&class, |(class, _)| *class).unwrap_or_else(|place| {
        state.insert(place, (class, FirstValue::default()));
        place
    });
    &mut state[place].1
}

impl NaturalFirst {
    fn winner<'a>(&self, state: &'a ByClass) -> Result<Option<&'a FirstValue>, String> {
        use CellClass::{Blank, Uncertain, Word};
        match &state[..] {
            [] => Ok(None),
            [(Word, _), (Blank, blank)] if self.prefers_blank => Ok(Some(blank)),
            [only @ (Uncertain, _), ..] => Err(self.reason([only, only])),
            [(_, best)] | [(_, best), (Blank, _)] => Ok(Some(best)),
            [first, second, ..] => Err(self.reason([first, second])),
        }
    }

    fn reason(&self, pair: [&(CellClass, FirstValue); 2]) -> String {
        let values = pair.iter().map(|(_, value)| value);
        let values = self.first.finish(values, &mut Failures::default()).to_text(2);
        self.hint.reason([0, 1].map(|at| (pair[at].0, values.cell(at).filter(|_| self.picks_key))))
    }
}

impl Aggregate for NaturalFirst {
    type State = ByClass;
    const STARTS_AT_END: bool = true;

    fn retraction(&self) -> Retraction {
        self.first.ranking.picks(|args, row| match &args[1] {
            Column::Text(keys) => CellClass::of(keys, row).map(|class| class as u8),
            _ => None,
        })
    }

    fn adder(&self, args: &[Column], positions: &[Positions]) -> impl FnMut(&mut ByClass, usize) {
        let mut add = self.first.adder(args, positions);
        move |state, row| {
            if let Column::Text(keys) = &args[1]
                && !args[0].is_null(row)
                && let Some(class) = CellClass::of(keys, row)
            {
                add(entry(state, class), row);
            }
        }
    }

    fn merge(&self, state: &mut ByClass, other: &ByClass) {
        other.iter().for_each(|(class, best)| self.first.merge(entry(state, *class), best));
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a ByClass>,
        failures: &mut Failures,
    ) -> Column {
        let none = FirstValue::default();
        let winner = |(row, state)| {
            let winner = self.winner(state).map_err(|reason| failures.push(row, reason));
            winner.ok().flatten().unwrap_or(&none)
        };
        let winners: Vec<_> = states.enumerate().map(winner).collect();
        self.first.finish(winners.into_iter(), failures)
    }

    #[inline]
    fn heap_bytes(state: &ByClass) -> usize {
        let own = if state.spilled() { size_of_val(&state[..]) } else { 0 };
        own + state.iter().map(|(_, best)| First::heap_bytes(best)).sum::<usize>()
    }
}
