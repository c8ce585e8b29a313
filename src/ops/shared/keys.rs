//! Gives each row one canonical byte string as its key, and hashes it once.
//!
//! A key of one text column is that text, trimmed in place. Any other key is its packed cells.

use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::cells::{self, Packed};
use crate::data::{Batch, Block, Column, Span, Specials, Style, Text, Type, match_column};

#[inline]
pub fn hash(key: &[u8]) -> u64 {
    XxHash3_64::oneshot(key)
}

/// Keys are assigned to workers, spilled and stored in this many buckets.
pub const BUCKETS: usize = 4096;

/// The bucket comes from the low half of the hash, because hash tables use the high half.
#[inline]
pub fn bucket(hash: u64) -> usize {
    (hash as u32 >> (32 - BUCKETS.ilog2())) as usize
}

/// The worker that owns a key.
#[inline]
pub fn owner(hash: u64, workers: usize) -> usize {
    bucket(hash) * workers / BUCKETS
}

/// Says how a key with a null in any of its columns is treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nulls {
    /// The whole key is null.
    MatchNothing,
    FormAGroup,
    /// No key is null, so rows that have nulls in the same columns meet in a join.
    MatchEachOther,
}

/// Says whether the spaces around text are part of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spaces {
    /// Text that has only spaces is null.
    Trimmed,
    /// The empty string is a value, as in SQL. A padded number is still trimmed.
    Kept,
}

/// A key of one text column has no bytes if it is null, so this stands for the empty string. UTF-8
/// has no such byte.
const EMPTY_TEXT: &[u8] = &[0xff];

#[derive(Clone, Debug)]
pub struct Keys {
    pub text: Text,
    pub hashes: Vec<u64>,
}

impl Keys {
    pub fn new(columns: &[Column], types: &[Type], rows: usize, nulls: Nulls) -> Self {
        Self::with_spaces(columns, types, rows, nulls, Spaces::Trimmed)
    }

    pub fn with_spaces(
        columns: &[Column],
        types: &[Type],
        rows: usize,
        nulls: Nulls,
        spaces: Spaces,
    ) -> Self {
        let trimmed = |column: &Column| match column {
            Column::Text(text) if spaces == Spaces::Kept && types.len() == 1 => {
                Column::Text(mark_empty(trim(text, spaces)))
            }
            Column::Text(text) => Column::Text(trim(text, spaces)),
            other => other.clone(),
        };
        let columns: Vec<Column> = columns.iter().map(trimmed).collect();
        Self::from_text(match (types, columns.first()) {
            ([Type::Text], Some(column)) if nulls == Nulls::MatchEachOther => {
                let text = column.to_text(rows);
                let or_empty = |span: &Span| Span::new(span.start(), span.len());
                text.with_spans(text.spans().iter().map(or_empty).collect())
            }
            ([Type::Text], Some(Column::Text(text))) => text.clone(),
            ([Type::Text], _) => {
                Text::new(Block::new(Vec::new()), vec![Span::NULL; rows], Specials::ALL)
            }
            _ => {
                pack_short_texts(&columns, rows).unwrap_or_else(|| pack_keys(&columns, rows, nulls))
            }
        })
    }

    pub fn from_text(text: Text) -> Self {
        let block = text.block().padded();
        let hash_of = |span: &Span| hash(&block[span.start()..][..span.len()]);
        Self { hashes: text.spans().iter().map(hash_of).collect(), text }
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.text.spans()[row].is_null()
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let hashes = rows.iter().map(|&row| self.hashes[row as usize]).collect();
        Self { text: self.text.take(rows), hashes }
    }

    /// Decodes keys back into columns, whose values are in canonical form.
    pub fn columns_of(keys: &Text, types: &[Type]) -> Vec<Column> {
        if types == [Type::Text] {
            let or_null = |span: &Span| match keys.bytes(*span) {
                EMPTY_TEXT => Span::EMPTY,
                _ => Span::or_null(span.start(), span.len()),
            };
            return vec![Column::Text(keys.with_spans(keys.spans().iter().map(or_null).collect()))];
        }
        let block = keys.block();
        let mut cursors: Vec<u32> = keys.spans().iter().map(|key| key.start() as u32).collect();
        let next_column =
            |&ty| cells::unpack(block, cells::read_each(block, &mut cursors), ty, Specials::NONE);
        types.iter().map(next_column).collect()
    }

    /// Prints a key for a message. The key must not be null.
    pub fn describe(&self, row: usize, types: &[Type]) -> String {
        let columns = Self::columns_of(&self.text.take(&[row as u32]), types);
        let print = |column: &Column| {
            String::from_utf8_lossy(column.to_text(1).get(0).unwrap_or_default()).into_owned()
        };
        columns.iter().map(print).collect::<Vec<_>>().join(", ")
    }
}

fn mark_empty(text: Text) -> Text {
    if !text.spans().contains(&Span::EMPTY) {
        return text;
    }
    text.iter().map(|cell| cell.map(|it| if it.is_empty() { EMPTY_TEXT } else { it })).collect()
}

/// Drops styles, and outer white space unless that is kept.
fn trim(text: &Text, spaces: Spaces) -> Text {
    let block = text.block().padded();
    let is_clean = |span: Span| {
        let last = span.start() + span.len().saturating_sub(1);
        !span.is_empty()
            & span.has_style(Style::Plain)
            & block[span.start()].is_ascii_graphic()
            & block[last].is_ascii_graphic()
    };
    if text.spans().iter().all(|&span| is_clean(span)) {
        return text.clone();
    }
    let trim_one = |&span: &Span| {
        if is_clean(span) {
            return span;
        }
        let Ok(cell) = simdutf8::basic::from_utf8(text.bytes(span)) else {
            return span.styled(Style::Plain);
        };
        let rest = cell.trim_start();
        let trimmed = Span::or_null(span.start() + cell.len() - rest.len(), rest.trim_end().len());
        let is_padded_number = || trimmed.len() < span.len() && text.decimal(span).is_some();
        match spaces {
            Spaces::Kept if !span.is_null() && !is_padded_number() => {
                Span::new(span.start(), span.len())
            }
            _ => trimmed,
        }
    };
    text.with_spans(text.spans().iter().map(trim_one).collect())
}

/// Packs the same keys as [`pack_keys`], a column at a time, if all cells are short text.
fn pack_short_texts(columns: &[Column], rows: usize) -> Option<Text> {
    const LONGEST: usize = 16;
    let is_short = |span: &Span| span.styled_len().wrapping_sub(1) < LONGEST as u32;
    let mut texts = Vec::new();
    for column in columns {
        let Column::Text(text) = column else { return None };
        texts.push(
            text.spans().iter().fold(true, |all, span| all & is_short(span)).then_some(text)?,
        );
    }
    let room = texts.len() * (1 + LONGEST);
    let (mut bytes, mut lens) = (vec![0; rows * room + Block::PADDING], vec![0; rows]);
    for text in texts {
        let from = text.block().padded();
        for ((key, len), span) in bytes.chunks_exact_mut(room).zip(&mut lens).zip(text.spans()) {
            let cell = &mut key[*len..][..=LONGEST];
            cell[0] = span.len() as u8 + 1;
            cell[1..].copy_from_slice(&from[span.start()..][..LONGEST]);
            *len += 1 + span.len();
        }
    }
    bytes.truncate(rows * room);
    let spans = lens.iter().enumerate().map(|(row, &len)| Span::new(row * room, len)).collect();
    Some(Text::new(Block::new(bytes), spans, Specials::NONE))
}

fn pack_keys(columns: &[Column], rows: usize, nulls: Nulls) -> Text {
    let mut bytes = Vec::with_capacity(rows * 12 * columns.len() + Block::PADDING);
    let pack_row = |row: usize| {
        if nulls == Nulls::MatchNothing && columns.iter().any(|column| column.is_null(row)) {
            return Span::NULL;
        }
        let start = bytes.len();
        for column in columns {
            match_column!(column,
                null => bytes.push(0),
                text => cells::pack_text(&mut bytes, text.block().padded(), text.spans()[row]),
                values => cells::pack_value(&mut bytes, values[row].map(Packed::canonical)),
            );
        }
        Span::new(start, bytes.len() - start)
    };
    let spans = (0..rows).map(pack_row).collect();
    Text::new(Block::new(bytes), spans, Specials::NONE)
}

#[derive(Clone, Debug)]
pub struct Keyed {
    pub batch: Batch,
    pub keys: Keys,
}

impl Keyed {
    pub fn take(&self, rows: &[u32]) -> Self {
        Self { batch: self.batch.take(rows), keys: self.keys.take(rows) }
    }

    /// Applies the selection of a [`Message::Rows`](crate::ops::operator::Message::Rows).
    pub fn select(self: Arc<Self>, rows: Option<Vec<u32>>) -> Self {
        match rows {
            Some(rows) => self.take(&rows),
            None => Arc::unwrap_or_clone(self),
        }
    }

    /// Splits the rows into those that have a key and those whose key is null.
    pub fn split_off_nulls(self) -> (Self, Option<Batch>) {
        if !self.keys.text.spans().iter().any(|span| span.is_null()) {
            return (self, None);
        }
        let (null, keyed): (Vec<u32>, Vec<u32>) =
            (0..self.batch.rows as u32).partition(|&row| self.keys.is_null(row as usize));
        (self.take(&keyed), Some(self.batch.take(&null)))
    }

    pub fn weight(&self) -> usize {
        self.batch.weight() + self.keys.len() * 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(cells: &[Option<&str>]) -> Column {
        Column::Text(cells.iter().copied().collect())
    }

    #[test]
    fn spaces_around_a_key_do_not_count_but_zeros_do() {
        let column = text(&[Some("7"), Some(" 7\u{a0}"), Some("007"), Some("  ")]);
        let keys = Keys::new(&[column], &[Type::Text], 4, Nulls::MatchNothing);
        assert_eq!(keys.hashes[0], keys.hashes[1]);
        assert_ne!(keys.text.get(0), keys.text.get(2));
        assert!(keys.is_null(3));
    }

    #[test]
    fn a_key_is_the_same_whatever_else_its_batch_holds() {
        let key = |other| {
            let columns = [text(&[Some("sixteen-bytes..."), other]), text(&[Some("b"), Some("c")])];
            let keys = Keys::new(&columns, &[Type::Text; 2], 2, Nulls::FormAGroup);
            (keys.text.get(0).map(<[u8]>::to_vec), keys.hashes[0])
        };
        assert_eq!(key(Some("a")), key(None));
        assert_eq!(key(Some("a")), key(Some("seventeen-bytes..")));
    }

    #[test]
    fn kept_spaces_tell_apart_all_but_padded_numbers() {
        let cells = [Some("a"), Some("a "), Some(""), Some(" "), None, Some(" 7")];
        for width in [1, 2] {
            let (columns, types) = (vec![text(&cells); width], vec![Type::Text; width]);
            let keys = Keys::with_spaces(&columns, &types, 6, Nulls::FormAGroup, Spaces::Kept);
            let decoded = Keys::columns_of(&keys.text, &types)[0].to_text(6);
            let expected = cells.map(|cell| cell.map(|it| if it == " 7" { "7" } else { it }));
            assert!(decoded.iter().eq(expected.map(|cell| cell.map(str::as_bytes))));
        }
    }

    #[test]
    fn composite_keys_keep_their_parts_apart() {
        let columns =
            [text(&[Some("ab"), Some("a"), None]), text(&[Some("c"), Some("bc"), Some("x")])];
        let types = [Type::Text; 2];
        let keys = Keys::new(&columns, &types, 3, Nulls::MatchNothing);
        assert_ne!(keys.text.get(0), keys.text.get(1));
        assert_eq!(keys.describe(1, &types), "a, bc");
        assert!(keys.is_null(2));
        assert!(!Keys::new(&columns, &types, 3, Nulls::FormAGroup).is_null(2));
    }
}
