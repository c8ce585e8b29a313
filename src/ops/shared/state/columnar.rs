//! The compact form of a batch in a log. It has a column after another, and what all rows share only
//! once, so it takes about as many bytes as the rows did in a CSV file.
//!
//! The [`Header::Columns`] is followed by each word of the positions, by the keys unless a column has
//! them, and by each column's packed cells. Readers do not work on this form: [`as_rows`] turns it into
//! an ordinary record.

use std::borrow::Cow;

use super::record::{ColumnsHeader, Header, cut_short};
use super::{Chunk, Layout};
use crate::data::codec::{self, Malformed};
use crate::data::{Column, Micros, Specials, Type};
use crate::ops::shared::cells;
use crate::ops::shared::keys::Keyed;

/// A word of a position is one byte, its distance from the word before it, or this byte and then the
/// whole word.
const FAR: u8 = u8::MAX;

/// Appends a record with some rows of a batch.
pub fn write(
    out: &mut Vec<u8>,
    (tag, layout): (u8, &Layout),
    (Keyed { batch, keys }, rows): (&Keyed, &[u32]),
    arrived_at: Micros,
) {
    let mut lacks = vec![Specials::ALL; layout.columns.len()];
    layout.note_lacks(batch, &mut lacks);
    let columns = Vec::from_iter(layout.columns.iter().map(|column| &batch.columns[column.index]));
    let key_column = columns
        .iter()
        .position(|column| matches!(column, Column::Text(text) if text.is_same(&keys.text)));
    let header = ColumnsHeader {
        columns: layout.columns.clone(),
        lacks,
        rows: rows.len(),
        position_words: layout.position_words,
        arrived_at,
        key_column,
    };
    out.extend(codec::encode(&(tag, Header::Columns(header))));
    for words in &batch.positions[..layout.position_words] {
        let mut last = 0;
        for word in rows.iter().map(|&row| words[row as usize]) {
            match u8::try_from(word.wrapping_sub(std::mem::replace(&mut last, word))) {
                Ok(step) if step != FAR => out.push(step),
                _ => out.extend([FAR].into_iter().chain(word.to_le_bytes())),
            }
        }
    }
    let keys = key_column.is_none().then(|| Column::Text(keys.text.clone()));
    keys.iter().chain(columns).for_each(|column| cells::pack_each(out, column, rows));
}

/// Counts the rows of a record in this form. `record` starts after its tag.
pub fn rows_in(mut record: &[u8]) -> Option<usize> {
    match codec::decode(&mut record) {
        Ok(Header::Columns(header)) => Some(header.rows),
        _ => None,
    }
}

/// Gives a record in this form as [`Header::MarkedRows`], and any other as it is. `record` starts
/// after its tag.
pub fn as_rows(record: &[u8]) -> Result<Cow<'_, [u8]>, Malformed> {
    let mut rest = record;
    match codec::decode(&mut rest)? {
        Header::Columns(header) => expand(header, rest).map(Cow::Owned).ok_or_else(cut_short),
        _ => Ok(record.into()),
    }
}

fn expand(header: ColumnsHeader, mut rest: &[u8]) -> Option<Vec<u8>> {
    let ColumnsHeader { columns, lacks, rows, position_words, arrived_at, key_column } = header;
    let mut words = Vec::with_capacity(rest.len().min(rows));
    for index in 0..rows.checked_mul(position_words)? {
        let last = if index % rows == 0 { 0 } else { words[index - 1] };
        words.push(match *rest.split_off_first()? {
            FAR => u64::from_le_bytes(cells::array(rest.split_off(..8)?, 0)),
            step => u64::wrapping_add(last, step.into()),
        });
    }
    let (mut cursors, mut at) = (Vec::new(), 0);
    let own_keys = key_column.is_none().then_some(Type::Text);
    for ty in own_keys.into_iter().chain(columns.iter().map(|column| column.ty)) {
        cursors.push(at);
        at = (0..rows).try_fold(at, |at, _| cells::checked_end(rest, at, ty))?;
    }
    if let Some(column) = key_column {
        cursors.insert(0, *cursors.get(column)?);
    }
    let mut out = codec::encode(&Header::MarkedRows { columns, lacks });
    out.reserve(2 * rest.len() + 12 * rows + 8 * words.len());
    for row in 0..rows {
        Chunk::write_item(&mut out, |out| {
            (0..position_words).for_each(|word| out.extend(words[word * rows + row].to_le_bytes()));
            out.extend(arrived_at.to_le_bytes());
            for cursor in &mut cursors {
                let start = std::mem::replace(cursor, cells::read(rest, *cursor).1);
                cells::append::<32>(out, &rest[start..], *cursor - start);
            }
        });
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_count_of_position_words_causes_no_overflow() {
        let header = |rows| ColumnsHeader {
            columns: Vec::new(),
            lacks: Vec::new(),
            rows,
            position_words: usize::MAX,
            arrived_at: 0,
            key_column: None,
        };
        let no_rows = Header::MarkedRows { columns: Vec::new(), lacks: Vec::new() };
        assert_eq!(expand(header(0), &[]), Some(codec::encode(&no_rows)));
        assert_eq!(expand(header(2), &[0; 16]), None);
    }
}
