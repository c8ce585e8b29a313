//! Aggregates that rank their rows: `min`, `max`, `arg_min`, `arg_max`, `any_value` and
//! `string_agg`. Ties break by value or by position, so the order of arrival never decides.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::packed::{Unpacker, pack};
use super::states::{Aggregate, Retraction, each_value};
use crate::data::{Column, Failures, Positions, Specials, Style, Type};
use crate::ops::expr::{Abbreviation, Order, Ranked, TextWriter, write_position};
use crate::ops::shared::cells;

pub type Bytes = SmallVec<[u8; 16]>;

#[inline]
pub fn heap_size(bytes: &Bytes) -> usize {
    if bytes.spilled() { bytes.capacity() } else { 0 }
}

/// Copies over the old bytes if they are as many, as they mostly are.
#[inline]
pub(super) fn overwrite(bytes: &mut Bytes, new: &[u8]) {
    if bytes.len() == new.len() {
        cells::copy_exact(bytes, new);
    } else {
        *bytes = Bytes::from_slice(new);
    }
}

/// A group knows the abbreviated key of its best row, so that most other rows lose without a key.
/// This is not saved, so it is unknown in a restored group until a row wins.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Threshold(pub Abbreviation);

impl Default for Threshold {
    fn default() -> Self {
        Self(Abbreviation(u128::MAX))
    }
}

impl Threshold {
    #[inline]
    pub fn rules_out(self, row: Abbreviation) -> bool {
        row > self.0
    }

    #[inline]
    pub fn is_beaten_by(self, row: Abbreviation) -> bool {
        row < self.0 && self != Self::default()
    }
}

/// Computes `min` or `max` of any type but text.
#[derive(Clone)]
pub struct Extreme<T>(Ordering, PhantomData<T>);

impl<T: Ranked> Extreme<T> {
    pub fn toward(end: Ordering) -> Self {
        Self(end, PhantomData)
    }

    #[inline]
    fn offer(&self, best: &mut Option<T>, value: T) {
        if best.is_none_or(|best| value.beats(best, self.0)) {
            *best = Some(value);
        }
    }
}

impl<T: Ranked> Aggregate for Extreme<T> {
    type State = Option<T>;

    fn retraction(&self) -> Retraction {
        let order = Order::of_values(self.0.is_gt());
        Retraction::Pick(Arc::new(move |args, _, row, key| {
            key.push(0);
            order.write(&args[0], row, key);
            // Of equal values, the one that `Ranked::outranks_equal` prefers comes first.
            match &args[0] {
                Column::Decimal(values) => key.extend(values.value(row).map(|it| !it.scale())),
                Column::Float(values) => {
                    key.extend(values[row].map(|it| u8::from(it.is_sign_negative())))
                }
                _ => {}
            }
            !args[0].is_null(row)
        }))
    }

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut Option<T>, usize) {
        each_value(&args[0], |best, value| self.offer(best, value))
    }

    fn merge(&self, best: &mut Option<T>, other: &Option<T>) {
        other.iter().for_each(|&value| self.offer(best, value));
    }

    fn finish<'a>(&self, states: impl Iterator<Item = &'a Option<T>>, _: &mut Failures) -> Column {
        states.copied().collect()
    }
}

/// The arguments after the first rank the rows in these directions. Positions break ties.
#[derive(Clone)]
pub struct Ranking(pub Vec<Order>);

impl Ranking {
    /// Describes a function that picks the first row of each class, among rows without a null.
    pub(super) fn picks(&self, class: fn(&[Column], usize) -> Option<u8>) -> Retraction {
        let ranking = self.clone();
        Retraction::Pick(Arc::new(move |args, positions, row, key| {
            let class = class(args, row).filter(|_| args.iter().all(|column| !column.is_null(row)));
            ranking.write(args, positions, row, key);
            class.map(|class| key.insert(0, class)).is_some()
        }))
    }

    /// Abbreviates the key that [`Self::write`] gives each row.
    pub(super) fn abbreviate(&self, args: &[Column], positions: &[Positions]) -> Vec<Abbreviation> {
        match self.0.first() {
            Some(order) => order.abbreviate(&args[1], positions[0].len()),
            None => positions[0].iter().map(|&word| Abbreviation(word.into())).collect(),
        }
    }

    #[inline]
    pub fn write(&self, args: &[Column], positions: &[Positions], row: usize, key: &mut Vec<u8>) {
        key.clear();
        self.0.iter().zip(&args[1..]).for_each(|(order, column)| order.write(column, row, key));
        write_position(positions, row, key);
    }
}

/// Picks the first argument of the row that ranks first, among rows where no argument is null.
#[derive(Clone)]
pub struct First {
    pub ranking: Ranking,
    pub ty: Type,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FirstValue {
    key: Bytes,
    /// The value is a packed cell. It is empty until the group has a row.
    value: Bytes,
    #[serde(skip)]
    threshold: Threshold,
}

impl FirstValue {
    fn loses_to(&self, key: &[u8]) -> bool {
        self.value.is_empty() || key < &self.key[..]
    }
}

impl Aggregate for First {
    type State = FirstValue;
    const STARTS_AT_END: bool = true;

    fn retraction(&self) -> Retraction {
        self.ranking.picks(|_, _| Some(0))
    }

    fn adder(
        &self,
        args: &[Column],
        positions: &[Positions],
    ) -> impl FnMut(&mut FirstValue, usize) {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        let abbreviations = self.ranking.abbreviate(args, positions);
        #[inline(always)]
        move |best, row| {
            let short = abbreviations[row];
            if best.threshold.rules_out(short) || args.iter().any(|column| column.is_null(row)) {
                return;
            }
            self.ranking.write(args, positions, row, &mut key);
            if best.threshold.is_beaten_by(short) || best.loses_to(&key) {
                value.clear();
                pack(&args[0], row, &mut value);
                overwrite(&mut best.key, &key);
                overwrite(&mut best.value, &value);
                best.threshold = Threshold(short);
            }
        }
    }

    fn merge(&self, best: &mut FirstValue, other: &FirstValue) {
        if !other.value.is_empty() && best.loses_to(&other.key) {
            best.clone_from(other);
        }
    }

    fn finish<'a>(
        &self,
        all_best: impl Iterator<Item = &'a FirstValue>,
        failures: &mut Failures,
    ) -> Column {
        let mut values = Unpacker::new(all_best.size_hint().0);
        all_best.for_each(|best| values.push_or_fail(&best.value, failures));
        values.finish(self.ty)
    }

    #[inline]
    fn heap_bytes(best: &FirstValue) -> usize {
        heap_size(&best.key) + heap_size(&best.value)
    }
}

/// Computes `string_agg`.
#[derive(Clone)]
pub struct Concat {
    pub ranking: Ranking,
    pub separator: String,
    pub is_distinct: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Fragments {
    /// Each text is paired with its sort key. The pairs are sorted only for the result.
    parts: Vec<(Bytes, Bytes)>,
    /// `parts` had this length when its duplicates were last dropped.
    deduplicated_len: usize,
    heap_bytes: usize,
}

impl Concat {
    fn push(&self, state: &mut Fragments, part: (Bytes, Bytes)) {
        let part_bytes = |(text, key): &(Bytes, Bytes)| heap_size(text) + heap_size(key);
        state.heap_bytes += part_bytes(&part);
        state.parts.push(part);
        if self.is_distinct && state.parts.len() > 2 * state.deduplicated_len + 8 {
            state.parts.sort_unstable();
            state.parts.dedup_by(|later, first| later.0 == first.0);
            (state.deduplicated_len, state.heap_bytes) =
                (state.parts.len(), state.parts.iter().map(part_bytes).sum());
        }
    }

    fn texts<'a>(&self, state: &'a Fragments) -> impl Iterator<Item = &'a Bytes> {
        let mut parts: Vec<_> = state.parts.iter().collect();
        parts.sort_unstable_by_key(|(_, key)| key);
        if self.is_distinct {
            let mut seen = HashSet::default();
            parts.retain(|(text, _)| seen.insert(text));
        }
        parts.into_iter().map(|(text, _)| text)
    }
}

impl Aggregate for Concat {
    type State = Fragments;

    fn adder(&self, args: &[Column], positions: &[Positions]) -> impl FnMut(&mut Fragments, usize) {
        let mut key = Vec::new();
        move |state, row| {
            if let Column::Text(texts) = &args[0]
                && let Some(text) = texts.get(row)
            {
                self.ranking.write(args, positions, row, &mut key);
                self.push(state, (Bytes::from_slice(text), Bytes::from_slice(&key)));
            }
        }
    }

    fn merge(&self, state: &mut Fragments, other: &Fragments) {
        other.parts.iter().for_each(|part| self.push(state, part.clone()));
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Fragments>,
        failures: &mut Failures,
    ) -> Column {
        let mut out = TextWriter::for_groups();
        for (row, state) in states.enumerate() {
            let written = self.texts(state).enumerate().try_for_each(|(index, text)| {
                out.write(if index > 0 { &self.separator } else { "" })
                    .and_then(|()| out.write(text))
            });
            let written =
                written.map_err(|problem| failures.push(row, format!("`string_agg`: {problem}")));
            out.end_cell((written.is_ok() && !state.parts.is_empty()).then_some(Style::Plain));
        }
        out.finish(Specials::NONE)
    }

    fn heap_bytes(state: &Fragments) -> usize {
        state.parts.capacity() * size_of::<(Bytes, Bytes)>() + state.heap_bytes
    }
}
