//! Wraps a program's code in steps over whole batches. Each step is generic over that code, so no
//! row pays for a dynamic call.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output::has_room;
use super::row::Rows;
use super::{CodeError, Columns, Mapper, Output, Partitioner, Reducer};
use crate::data::codec::{self, Malformed};
use crate::data::{
    Batch, Block, Column, Failures, Positions, Span, Specials, Text, TextBuilder, Type,
};
use crate::ops::operator::Rejected;
use crate::ops::shared::batching::Oversized;
use crate::ops::shared::keys::Keys;

type Apply = dyn Fn(Batch, &mut Vec<Rejected>) -> Result<Batch, Oversized> + Send + Sync;

/// Turns each batch into exactly one, even an empty batch, because retractions and insertions must
/// stay paired.
#[derive(Clone)]
pub struct Transform(Arc<Apply>);

impl Transform {
    fn new(
        apply: impl Fn(Batch, &mut Vec<Rejected>) -> Result<Batch, Oversized> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(apply))
    }

    pub fn apply(&self, batch: Batch, rejected: &mut Vec<Rejected>) -> Result<Batch, Oversized> {
        (self.0)(batch, rejected)
    }
}

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a program's code")
    }
}

pub(super) fn map<M: Mapper>(mapper: Arc<M>, names: Arc<[String]>) -> Transform {
    Transform::new(move |input, rejected| {
        let rows = Rows::new(&names, &input.columns, input.rows);
        let mut columns = Columns::new(&rows, M::COLUMNS);
        if mapper.map_batch(&rows, &mut columns).is_ok()
            && let Some(output) = columns.finish(&input)
        {
            return Ok(output);
        }
        let map = |row, out: &mut Output| mapper.map(rows.row(row), out);
        let (output, failures) = Output::expand(&input.with_columns(Vec::new()), M::COLUMNS, map)?;
        rejected.push(Rejected(input, failures));
        Ok(output)
    })
}

/// The two steps of a reducer share this layout.
///
/// A group's cell is a series of values. Each follows `words` words of its row's position.
#[derive(Clone)]
pub struct Shuffled {
    pub keys: Arc<[String]>,
    pub inputs: Arc<[String]>,
    /// A position takes this many words. With a combiner it takes none, since a combined value has
    /// no position.
    pub words: usize,
}

/// The step expects the keys, the inputs and then a spare column, which gets the encoded values.
pub(super) fn encode<R: Reducer>(reducer: Arc<R>, shuffled: Shuffled) -> Transform {
    let Shuffled { keys, inputs, words } = shuffled;
    Transform::new(move |input, rejected| {
        let own = keys.len()..keys.len() + inputs.len();
        let rows = Rows::new(&inputs, &input.columns[own.clone()], input.rows);
        let positions = &input.positions[..words];
        let (cells, failures) = match reducer.values(&rows) {
            Ok(values) if values.len() == rows.len => {
                value_cells(values.into_iter().map(Ok), positions)
            }
            _ => value_cells((0..rows.len).map(|row| reducer.value(rows.row(row))), positions),
        }?;
        let mut output = input.clone();
        output.columns[own.clone()].fill(Column::Null);
        output.columns[own.end] = Column::Text(cells);
        if !failures.is_empty() {
            output = output.take(&failures.survivors(input.rows));
            rejected.push(Rejected(input, failures));
        }
        Ok(output)
    })
}

/// Makes a cell of each row's position and value. A row that has no value fails.
#[inline]
fn value_cells<V: Serialize>(
    values: impl ExactSizeIterator<Item = Result<V, CodeError>>,
    positions: &[Positions],
) -> Result<(Text, Failures), Oversized> {
    let (rows, mut failures) = (values.len(), Failures::default());
    let mut bytes = Vec::with_capacity(rows * 8 * (positions.len() + 2) + Block::PADDING);
    let mut spans = vec![Span::NULL; rows];
    for (row, (value, span)) in values.zip(&mut spans).enumerate() {
        let start = bytes.len();
        positions.iter().for_each(|words| bytes.extend_from_slice(&words[row].to_be_bytes()));
        match value.and_then(|value| Ok(write_value(&value, &mut bytes)?)) {
            Ok(()) if bytes.len() - start <= Span::MAX_LEN => {
                *span = Span::new(start, bytes.len() - start);
            }
            failed => {
                bytes.truncate(start);
                failures
                    .push(row, failed.err().map_or(TOO_LARGE.into(), |error| error.to_string()));
            }
        }
        Oversized::check(rows, bytes.len())?;
    }
    Ok((Text::new(Block::new(bytes), spans, Specials::NONE), failures))
}

/// This byte ends each value. It gives `()` a length, and reveals most changes of the values' type.
const END: u8 = 0xa5;

#[inline]
pub fn write_value(value: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Malformed> {
    codec::try_encode_into(value, out).map(|()| out.push(END))
}

#[inline]
pub fn read_value<V: DeserializeOwned>(bytes: &mut &[u8]) -> Result<V, Malformed> {
    match (codec::decode(bytes), bytes.split_off_first()) {
        (Ok(value), Some(&END)) => Ok(value),
        (Ok(_), _) => Err(unreadable::<V>("it was stored as another type")),
        (Err(Malformed(cause)), _) => Err(unreadable::<V>(&cause)),
    }
}

#[cold]
fn unreadable<V>(cause: &str) -> Malformed {
    Malformed(format!("serde cannot read a `{}` back: {cause}", type_name::<V>()))
}

const TOO_LARGE: &str = "the values of a group are over 512 MiB, or those of a batch over 3 GiB";

/// Makes one cell for each group, from the bytes that `write` appends for it.
pub fn group_cells<S>(
    states: impl Iterator<Item = S>,
    failures: &mut Failures,
    write: impl Fn(S, &mut Vec<u8>),
) -> Column {
    let (mut cells, mut cell) = (TextBuilder::default(), Vec::new());
    for (row, state) in states.enumerate() {
        cell.clear();
        write(state, &mut cell);
        let fits = has_room(&cells, cell.len());
        if !fits {
            failures.push(row, TOO_LARGE.into());
        }
        cells.push(fits.then_some(&cell));
    }
    Column::Text(cells.finish(Specials::NONE))
}

/// The step expects the keys, and then a column with each group's encoded values.
pub(super) fn reduce<R: Reducer>(reducer: Arc<R>, shuffled: Shuffled) -> Transform {
    Transform::new(move |mut groups, rejected| {
        let cells: Text = groups.columns.pop().unwrap_or(Column::Null).to_text(groups.rows);
        let keys = Rows::new(&shuffled.keys, &groups.columns, groups.rows);
        let (mut placed, mut values) = (Vec::new(), Vec::new());
        let (output, failures) = Output::expand(&groups, R::COLUMNS, |row, out| {
            placed.clear();
            let mut cell = cells.get(row).unwrap_or_default();
            while let Some((position, mut rest)) = cell.split_at_checked(8 * shuffled.words)
                && !cell.is_empty()
            {
                placed.push((position, read_value(&mut rest)?));
                cell = rest;
            }
            placed.sort_unstable_by(|a, b| reducer.order(&a.1, &b.1).then_with(|| a.0.cmp(b.0)));
            values.clear();
            values.extend(placed.drain(..).map(|(_, value)| value));
            reducer.reduce(keys.row(row), &values, out)
        })?;
        rejected.push(Rejected(groups, failures));
        Ok(output)
    })
}

/// A partitioner, with the names of the keys that it is given.
#[derive(Clone)]
pub struct Placement {
    pub partitioner: Arc<dyn Partitioner>,
    pub names: Arc<[String]>,
}

impl Placement {
    pub fn owners(&self, keys: &Keys, types: &[Type], workers: usize) -> Vec<usize> {
        let rows = Rows::new(&self.names, &Keys::columns_of(&keys.text, types), keys.len());
        let owner = |row| self.partitioner.partition(rows.row(row), workers) % workers;
        (0..rows.len).map(owner).collect()
    }
}

impl fmt::Debug for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a partitioner of {:?}", self.names)
    }
}
