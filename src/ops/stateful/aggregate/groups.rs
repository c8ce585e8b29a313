//! A table of groups with their accumulators. It serves the combiner and the reducer alike.

use std::sync::Arc;

use serde_bytes::{ByteBuf, Bytes};

use super::spec::AggregateSpec;
use crate::data::codec::{self, Malformed};
use crate::data::{
    Batch, Change, Column, Decimal, Failures, Positions, Scalar, Span, Specials, Style, Text,
    TextBuilder, keep, take_positions,
};
use crate::ops::accumulate::{Accumulator, DistinctSet, alter_sets};
use crate::ops::operator::OpError;
use crate::ops::shared::batching::{self, BATCH_BYTES, BATCH_ROWS};
use crate::ops::shared::cells;
use crate::ops::shared::keys::{Keyed, Keys};
use crate::ops::shared::state::{HashTable, NONE, Ref};

/// Groups in transit or in a checkpoint, numbered from 0.
pub struct Partials {
    pub keys: Keys,
    positions: Vec<Positions>,
    forms: Vec<Vec<u8>>,
    states: Vec<Box<dyn Accumulator>>,
}

impl Partials {
    pub fn weight(&self) -> usize {
        let states: usize = self.states.iter().map(|state| state.heap_bytes()).sum();
        self.keys.text.block().padded().len() + 24 * self.keys.len() + states
    }

    pub fn save(&self, groups: &[u32], out: &mut Vec<u8>) {
        let each = || groups.iter().map(|&group| group as usize);
        let keys: Vec<_> =
            each().map(|at| Bytes::new(self.keys.text.get(at).unwrap_or_default())).collect();
        let words = |words: &Positions| each().map(|at| words[at]).collect();
        let positions: Vec<Vec<u64>> = self.positions.iter().map(words).collect();
        codec::encode_into(&(keys, positions, some_forms(&self.forms, groups)), out);
        self.states.iter().for_each(|state| state.save(groups, out));
    }

    pub fn load(spec: &AggregateSpec, bytes: &mut &[u8]) -> Result<Self, Malformed> {
        let (keys, positions, forms): (Vec<ByteBuf>, Vec<Vec<u64>>, _) = codec::decode(bytes)?;
        let mut states = spec.accumulators();
        states.iter_mut().try_for_each(|state| state.load(bytes))?;
        Ok(Self {
            keys: Keys::from_text(keys.iter().map(Some).collect()),
            positions: positions.into_iter().map(Arc::new).collect(),
            forms,
            states,
        })
    }
}

/// These rows have yet to be added to one call, whose arguments are their columns.
pub struct HeldRows {
    call: usize,
    groups: Vec<u32>,
    pub rows: Batch,
}

/// In the hash table, a record's link is its group's number, and its words are the group's
/// position.
pub struct Groups {
    spec: Arc<AggregateSpec>,
    table: HashTable,
    records: Vec<Ref>,
    /// By key column and group, a form keeps what a canonical key leaves out: a text's style or a
    /// decimal's scale. The largest wins, so that the order of arrival does not matter. A column's
    /// list is empty while all its forms are 0.
    forms: Vec<Vec<u8>>,
    /// Each call has an accumulator. It stays empty if the call shares an earlier call's states.
    states: Vec<Box<dyn Accumulator>>,
    dead: usize,
}

impl Groups {
    pub fn new(spec: &Arc<AggregateSpec>) -> Self {
        Self {
            table: HashTable::new(spec.position_words),
            records: Vec::new(),
            forms: vec![Vec::new(); spec.key_types.len()],
            states: spec.accumulators(),
            dead: 0,
            spec: spec.clone(),
        }
    }

    /// Counts the group numbers that have been given out, including those of forgotten groups.
    pub fn numbered(&self) -> usize {
        self.records.len()
    }

    pub fn live(&self) -> usize {
        self.records.len() - self.dead
    }

    pub fn is_live(&self, group: u32) -> bool {
        !self.table.is_dead(self.records[group as usize])
    }

    pub fn bytes(&self) -> usize {
        self.table.arena_bytes() + self.states.iter().map(|state| state.heap_bytes()).sum::<usize>()
    }

    pub fn footprint(&self) -> usize {
        let states: usize = self.states.iter().map(|state| state.heap_bytes()).sum();
        self.table.footprint() + 2 * size_of_val(&self.records[..]) + states / 2 * 3
    }

    /// Estimates the bytes that each of these groups takes in an output row or a copy.
    pub fn sizes(&self, groups: &[u32]) -> Vec<usize> {
        let mut sizes = vec![0; groups.len()];
        // Short keys cannot fill a batch, so their records need not be fetched.
        if self.table.largest() * BATCH_ROWS > BATCH_BYTES {
            for (size, &group) in sizes.iter_mut().zip(groups) {
                *size = self.table.size(self.records[group as usize]);
            }
        }
        self.states.iter().for_each(|state| state.add_sizes(groups, &mut sizes));
        sizes
    }

    /// Cuts a list of groups into batches.
    pub fn batches<'a>(&self, mut groups: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        std::iter::from_fn(move || {
            let count = batching::leading(self.sizes(&groups[..groups.len().min(BATCH_ROWS)]));
            groups.split_off(..count).filter(|batch| !batch.is_empty())
        })
    }

    /// Returns one batch of the live groups among the `most` from `start` on, and the start of
    /// the next batch.
    pub fn live_batch(&self, start: usize, most: usize) -> (Vec<u32>, usize) {
        let mut groups = numbers(start, self.numbered().min(start + most));
        if self.dead > 0 {
            groups.retain(|&group| self.is_live(group));
        }
        let count = batching::leading(self.sizes(&groups));
        let next = groups.get(count).map_or(start + most, |&group| group as usize);
        groups.truncate(count);
        (groups, next)
    }

    pub fn live_batches(&self) -> impl Iterator<Item = Vec<u32>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let groups;
            (groups, start) =
                (start < self.numbered()).then(|| self.live_batch(start, BATCH_ROWS))?;
            Some(groups)
        })
    }

    /// Changes the sets of each `count(DISTINCT)`, given with the number of its call.
    pub fn alter_sets(&mut self, mut change: impl FnMut(usize, &mut [DistinctSet])) {
        for (call, state) in self.states.iter_mut().enumerate() {
            alter_sets(state.as_mut(), |sets| change(call, sets));
        }
    }

    pub fn reserve(&mut self, groups: usize) {
        self.table.reserve(groups);
    }

    /// Prepares these groups for [`Self::finish`].
    pub fn settle(&mut self, groups: &[u32]) {
        self.own_states().for_each(|(_, state)| state.settle(groups));
    }

    /// Returns the live group of each key, if it has one.
    pub fn find(&self, keys: &Keys) -> Vec<Option<u32>> {
        let group = |at: Ref| (at != NONE && !self.table.is_dead(at)).then(|| self.table.link(at));
        HashTable::lookup(&[&self.table], keys).into_iter().map(|hit| group(hit.at)).collect()
    }

    pub fn forget(&mut self, group: u32) {
        self.table.mark_dead(self.records[group as usize]);
        self.own_states().for_each(|(_, state)| state.reset(group));
        self.dead += 1;
    }

    /// Lists the accumulators that are in use, each with the number of its call.
    fn own_states(&mut self) -> impl Iterator<Item = (usize, &mut Box<dyn Accumulator>)> {
        self.states.iter_mut().enumerate().filter(|&(call, _)| self.spec.state_of(call) == call)
    }

    /// Returns the group of each key, and adds groups for new keys. A group takes the position of
    /// its earliest row, unless its number is below `settled`.
    pub fn assign(
        &mut self,
        keys: &Keys,
        positions: &[Positions],
        settled: u32,
    ) -> Result<Vec<u32>, OpError> {
        self.table.reserve(keys.len());
        let mut hits = HashTable::lookup(&[&self.table], keys);
        // Listing the new keys first spares a branch for each row that is hard to predict.
        let is_new = |row: usize| hits[row].at == NONE || self.table.is_dead(hits[row].at);
        let new = match self.dead {
            0 => keep(0..hits.len() as u32, |row| hits[row].at == NONE),
            _ => keep(0..hits.len() as u32, is_new),
        };
        for row in new.into_iter().map(|row| row as usize) {
            hits[row].at = self.find_or_add(keys, positions, row)?;
        }
        let groups: Vec<u32> = hits.iter().map(|hit| self.table.link(hit.at)).collect();
        let first_words = &positions[0][..];
        let may_be_earliest = |row: usize| {
            let stored = self.table.word(hits[row].at, 0);
            (first_words[row] < stored) | (first_words[row] == stored) & (positions.len() > 1)
        };
        for row in keep(0..hits.len() as u32, may_be_earliest).into_iter().map(|it| it as usize) {
            if groups[row] >= settled {
                self.lower_position(hits[row].at, positions, row);
            }
        }
        let numbered = self.numbered();
        self.own_states().for_each(|(_, state)| state.resize(numbered));
        Ok(groups)
    }

    /// An earlier row of the same batch may have made the group since the lookup.
    fn find_or_add(
        &mut self,
        keys: &Keys,
        positions: &[Positions],
        row: usize,
    ) -> Result<Ref, OpError> {
        let slot = self.table.find_row(keys, row);
        if slot.head != NONE && !self.table.is_dead(slot.head) {
            return Ok(slot.head);
        }
        let at = self.table.push(slot, self.records.len() as u32, |out| {
            positions.iter().for_each(|words| out.extend_from_slice(&words[row].to_le_bytes()));
            HashTable::write_key(out, keys, row);
        })?;
        self.records.push(at);
        Ok(at)
    }

    fn lower_position(&mut self, at: Ref, positions: &[Positions], row: usize) {
        let stored = (0..positions.len()).map(|word| self.table.word(at, word));
        if positions.iter().map(|words| words[row]).lt(stored) {
            for (word, words) in positions.iter().enumerate() {
                self.table.set_word(at, word, words[row]);
            }
        }
    }

    fn raise_forms(
        &mut self,
        column: usize,
        groups: &[u32],
        forms: impl Iterator<Item = u8> + Clone,
    ) {
        if forms.clone().fold(0, |any, form| any | form) != 0 {
            let known = &mut self.forms[column];
            known.resize(self.records.len(), 0);
            for (&group, form) in groups.iter().zip(forms) {
                known[group as usize] = known[group as usize].max(form);
            }
        }
    }

    /// Over a table, the forms are counted, so that one leaves with the last row that had it.
    fn add_forms(
        &mut self,
        column: usize,
        groups: &[u32],
        forms: impl Iterator<Item = u8> + Clone,
        change: Change,
    ) {
        let Some(call) = self.spec.form_calls().nth(column) else {
            return self.raise_forms(column, groups, forms);
        };
        let forms = [forms.map(|form| Some(i64::from(form))).collect()];
        match change {
            Change::Retract => self.states[call].retract(groups, &forms, &[]),
            _ => self.states[call].add(groups, &forms, &[]),
        }
    }

    pub fn add(&mut self, Keyed { batch, keys }: &Keyed) -> Result<(), OpError> {
        let groups = self.assign(keys, &batch.positions, 0)?;
        self.accumulate(&groups, batch, None);
        Ok(())
    }

    /// Adds rows, whose columns are the keys and then each call's arguments, to their groups.
    /// Given `held`, the calls that are quicker on later rows first get theirs in [`Self::add_held`].
    pub fn accumulate(
        &mut self,
        groups: &[u32],
        batch: &Batch,
        mut held: Option<&mut Vec<HeldRows>>,
    ) {
        let (key_columns, mut args) = batch.columns.split_at(self.forms.len());
        for (index, column) in key_columns.iter().enumerate().filter(|(_, it)| has_forms(it)) {
            match column {
                Column::Text(text) => {
                    let styles = text.spans().iter().map(|span| span.style() as u8);
                    self.add_forms(index, groups, styles, batch.change);
                }
                Column::Decimal(values) => {
                    let scales = values.iter().map(|value| value.map_or(0, Decimal::scale));
                    self.add_forms(index, groups, scales, batch.change);
                }
                _ => {}
            }
        }
        for (number, (state, call)) in self.states.iter_mut().zip(&self.spec.calls).enumerate() {
            let own;
            (own, args) = args.split_at(call.args().len());
            match batch.change {
                _ if self.spec.state_of(number) != number
                    || self.spec.form_calls().contains(&number) => {}
                Change::Retract => state.retract(groups, own, &batch.positions),
                _ if let Some(held) = held.as_mut().filter(|_| state.starts_at_end()) => {
                    let rows = Batch { raw: None, ..batch.with_columns(own.to_vec()) };
                    held.push(HeldRows { call: number, groups: groups.to_vec(), rows });
                }
                _ => state.add(groups, own, &batch.positions),
            }
        }
    }

    /// Adds the rows that were held back, from the last to the first.
    pub fn add_held(&mut self, held: &mut Vec<HeldRows>) {
        for HeldRows { call, groups, rows } in held.drain(..).rev() {
            self.states[call].add(&groups, &rows.columns, &rows.positions);
        }
    }

    /// Drops the key columns that have no forms, since the rows' keys have the same values.
    pub fn drop_plain_key_columns(&self, batch: &mut Batch) {
        let key_columns = batch.columns[..self.forms.len()].iter_mut();
        key_columns.filter(|column| !has_forms(column)).for_each(|column| *column = Column::Null);
    }

    /// Makes sure that groups exist, with no row in them, and returns their numbers.
    pub fn ensure(&mut self, keys: &Keys, positions: &[Positions]) -> Result<Vec<u32>, OpError> {
        self.assign(keys, positions, u32::MAX)
    }

    /// Merges the given groups of `other`, and returns their numbers here.
    pub fn merge(
        &mut self,
        other: &Partials,
        from: &[u32],
        settled: u32,
    ) -> Result<Vec<u32>, OpError> {
        let positions = take_positions(&other.positions, from);
        let groups = self.assign(&other.keys.take(from), &positions, settled)?;
        for (index, forms) in other.forms.iter().enumerate() {
            self.raise_forms(index, &groups, from.iter().map(|&group| form(forms, group)));
        }
        for (call, state) in self.own_states() {
            state.merge(&groups, other.states[call].as_ref(), from);
        }
        Ok(groups)
    }

    pub fn keys(&self, groups: &[u32]) -> Keys {
        Keys::from_text(self.key_text(groups))
    }

    fn key_text(&self, groups: &[u32]) -> Text {
        let mut keys = TextBuilder::with_capacity(groups.len(), 16 * groups.len());
        for &group in groups {
            let (padded, len) = self.table.padded_key(self.records[group as usize]);
            keys.push_with(Style::Plain, |out| cells::append::<32>(out, padded, len));
        }
        keys.finish(Specials::NONE)
    }

    pub fn positions(&self, groups: &[u32]) -> Vec<Positions> {
        let words = |word| {
            Arc::new(
                groups
                    .iter()
                    .map(|&group| self.table.word(self.records[group as usize], word))
                    .collect(),
            )
        };
        (0..self.spec.position_words).map(words).collect()
    }

    /// Copies one call's states of the given groups, and numbers them from 0.
    fn copy_states(&self, call: usize, groups: &[u32]) -> Box<dyn Accumulator> {
        let mut copy = self.spec.calls[call].accumulator();
        copy.resize(groups.len());
        let shared = self.states[self.spec.state_of(call)].as_ref();
        copy.merge(&numbers(0, groups.len()), shared, groups);
        copy
    }

    /// Copies the given groups.
    pub fn partials(&self, groups: &[u32]) -> Partials {
        self.partials_with(self.keys(groups), groups)
    }

    /// Copies the given groups, whose keys the caller has already.
    pub fn partials_with(&self, keys: Keys, groups: &[u32]) -> Partials {
        let states = (0..self.states.len()).map(|call| self.copy_states(call, groups)).collect();
        let forms = some_forms(&self.forms, groups);
        Partials { keys, positions: self.positions(groups), forms, states }
    }

    /// Says of each group of an aggregate over a table whether it has any rows left.
    pub fn have_rows(&self, groups: &[u32]) -> Vec<bool> {
        let counts = self.states.last().map(|count| count.finish(groups, &mut Failures::default()));
        let counts = counts.as_ref().and_then(i64::values).unwrap_or_default();
        counts.iter().map(|&count| count != Some(0)).collect()
    }

    /// Turns the given groups into rows, which have the keys and then each call's result.
    pub fn finish(&self, groups: &[u32], failures: &mut Failures) -> Batch {
        let mut columns = Keys::columns_of(&self.key_text(groups), &self.spec.key_types);
        for (column, forms) in
            columns.iter_mut().zip(&self.forms).filter(|(_, forms)| !forms.is_empty())
        {
            *column = in_form(column, groups.iter().map(|&group| form(forms, group)));
        }
        for (column, call) in columns.iter_mut().zip(self.spec.form_calls()) {
            let forms = self.states[call].finish(groups, failures);
            *column = in_form(
                column,
                i64::values(&forms).into_iter().flatten().flatten().map(|&form| form as u8),
            );
        }
        for (call, state) in self.states.iter().enumerate().take(self.spec.form_calls().start) {
            columns.push(match self.spec.state_of(call) == call {
                true => state.finish(groups, failures),
                false => self.copy_states(call, groups).finish(&numbers(0, groups.len()), failures),
            });
        }
        let mut positions = self.positions(groups);
        // A table's row can move to a new group and give it the position that its old group has.
        positions.extend(self.spec.retracts.then(|| Arc::new(self.keys(groups).hashes)));
        Batch { rows: groups.len(), columns, positions, ..Batch::default() }
    }
}

pub fn numbers(start: usize, end: usize) -> Vec<u32> {
    (start as u32..end as u32).collect()
}

/// Returns false only if every cell's form is 0.
fn has_forms(key_column: &Column) -> bool {
    match key_column {
        Column::Text(text) => {
            !text.spans().iter().fold(true, |all, span| all & span.has_style(Style::Plain))
        }
        other => matches!(other, Column::Decimal(_)),
    }
}

fn form(forms: &[u8], group: u32) -> u8 {
    forms.get(group as usize).copied().unwrap_or(0)
}

fn some_forms(by_column: &[Vec<u8>], groups: &[u32]) -> Vec<Vec<u8>> {
    let some = |forms: &Vec<u8>| match forms.len() {
        0 => Vec::new(),
        _ => groups.iter().map(|&group| form(forms, group)).collect(),
    };
    by_column.iter().map(some).collect()
}

fn in_form(column: &Column, forms: impl Iterator<Item = u8>) -> Column {
    match column {
        Column::Text(text) => {
            let styled = |(span, form): (&Span, u8)| span.styled(Style::from_bits(form));
            Column::Text(text.with_spans(text.spans().iter().zip(forms).map(styled).collect()))
        }
        Column::Decimal(values) => {
            // No overflow is possible, since a row had this value at this scale.
            let rescaled = |(value, scale): (&Option<Decimal>, u8)| {
                value.and_then(|value| value.with_scale(scale))
            };
            values.iter().zip(forms).map(rescaled).collect()
        }
        other => other.clone(),
    }
}
