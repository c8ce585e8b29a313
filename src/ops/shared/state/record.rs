//! The records of a store's log, and the one place where they are decoded.
//!
//! A record has a tag that names its store, a [`Header`], and entries. The entries are rows as they
//! lie in the arena, or the ids of rows that were removed or marked. A row's id is its position and
//! its time of arrival, which no other row shares. The key's hash follows each id, so that a list
//! of ids can be split by key.

use std::io;

use serde::{Deserialize, Serialize};

use super::layout::{Layout, StoredColumn};
use super::table::{HashTable, Ref};
use crate::data::codec::{self, Malformed};
use crate::data::{Micros, Specials, Type};
use crate::ops::shared::cells::{self, array};
use crate::ops::shared::error::OpError;
use crate::ops::shared::keys;

pub type RecordWriter<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;
/// The function is given a bucket and a record for it.
pub type BucketWriter<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<(), OpError>;

#[derive(Serialize, Deserialize)]
pub enum Header {
    Rows {
        columns: Vec<StoredColumn>,
        lacks: Vec<Specials>,
    },
    Removed,
    Marked,
    Unmarked,
    /// These rows have all found a partner.
    MarkedRows {
        columns: Vec<StoredColumn>,
        lacks: Vec<Specials>,
    },
    /// These rows have too, and are in the form that `columnar` describes.
    Columns(ColumnsHeader),
}

#[derive(Serialize, Deserialize)]
pub struct ColumnsHeader {
    pub columns: Vec<StoredColumn>,
    pub lacks: Vec<Specials>,
    pub rows: usize,
    pub position_words: usize,
    pub arrived_at: Micros,
    /// This one of `columns` has the keys.
    pub key_column: Option<usize>,
}

/// Splits a record into its tag, which must be below `tags`, and the rest.
pub fn untagged(record: &[u8], tags: usize) -> Result<(usize, &[u8]), Malformed> {
    let tagged = record.split_first().map(|(&tag, rest)| (usize::from(tag), rest));
    tagged
        .filter(|(tag, _)| *tag < tags)
        .ok_or_else(|| Malformed("a record has an unknown tag".into()))
}

pub struct Record<'a> {
    pub header: Header,
    pub entries: Entries<'a>,
}

impl<'a> Record<'a> {
    /// `bytes` start after the tag.
    pub fn decode(mut bytes: &'a [u8], id_len: usize) -> Result<Self, Malformed> {
        let header = codec::decode(&mut bytes)?;
        Ok(Self { header, entries: Entries { bytes, id_len } })
    }
}

/// The entries follow a record's header. Spilled rows and a replica's updates have the same form.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub bytes: &'a [u8],
    pub id_len: usize,
}

pub struct RawRow<'a> {
    /// The entry is the body with its length prefix.
    entry: &'a [u8],
    /// The body has the row's id, its key and its cells.
    pub body: &'a [u8],
    pub key: &'a [u8],
}

impl<'a> Entries<'a> {
    /// Checks each row as far as its key. [`check_cells`] checks the rest.
    #[inline]
    pub fn rows(self) -> impl Iterator<Item = Result<RawRow<'a>, Malformed>> {
        let Self { bytes: mut rest, id_len } = self;
        let split_row = move |rest: &mut &'a [u8]| {
            let entry = rest.split_off(..4 + u32::from_le_bytes(*rest.first_chunk()?) as usize)?;
            let body = &entry[4..];
            cells::checked_end(body, id_len, Type::Text)?;
            Some(RawRow { entry, body, key: cells::split(&body[id_len..]).0 })
        };
        std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| split_row(&mut rest).ok_or_else(cut_short))
        })
    }

    pub fn ids(self) -> impl Iterator<Item = Item<'a>> {
        self.bytes.chunks_exact(self.id_len + 8).map(move |bytes| Item {
            bytes,
            words: &bytes[..self.id_len],
            hash: u64::from_le_bytes(array(bytes, self.id_len)),
        })
    }
}

#[cold]
pub fn cut_short() -> Malformed {
    Malformed("a stored row is cut short".into())
}

/// The error is for a record of columns in a place where only rows are written.
#[cold]
pub fn unexpanded() -> Malformed {
    Malformed("a record of columns stands among records of rows".into())
}

/// Makes sure that a row's body has a whole cell of each column's type.
pub fn check_cells(body: &[u8], id_len: usize, columns: &[StoredColumn]) -> Result<(), Malformed> {
    let mut types = std::iter::once(Type::Text).chain(columns.iter().map(|column| column.ty));
    types
        .try_fold(id_len, |at, ty| cells::checked_end(body, at, ty))
        .map(drop)
        .ok_or_else(cut_short)
}

/// Appends a row as an entry.
#[inline]
pub fn write_body(table: &HashTable, at: Ref, out: &mut Vec<u8>) {
    let body = table.body(at);
    out.extend_from_slice(&(body.len() as u32).to_le_bytes());
    out.extend_from_slice(body);
}

/// An item is a row, or the id of a row.
pub struct Item<'a> {
    /// The bytes cover the whole entry.
    pub bytes: &'a [u8],
    /// The words are the row's position and time of arrival.
    pub words: &'a [u8],
    pub hash: u64,
}

/// The entries of a record or of spilled rows, to be cut into smaller records without being loaded.
pub struct Items<'a> {
    /// Every record that is made from these items has to start with this tag and header.
    lead: &'a [u8],
    pub items: Vec<Item<'a>>,
}

impl<'a> Items<'a> {
    /// `record` starts with its tag.
    pub fn of_record(record: &'a [u8], layout: &Layout) -> Result<Self, Malformed> {
        let untagged = record.get(1..).unwrap_or_default();
        let Record { header, entries } = Record::decode(untagged, 8 * layout.words())?;
        let lead = &record[..record.len() - entries.bytes.len()];
        Ok(match header {
            Header::Rows { .. } | Header::MarkedRows { .. } => {
                Self { lead, ..Self::of_rows(entries.bytes, layout)? }
            }
            Header::Columns(_) => return Err(unexpanded()),
            _ => Self { lead, items: entries.ids().collect() },
        })
    }

    pub fn of_rows(bytes: &'a [u8], layout: &Layout) -> Result<Self, Malformed> {
        let id_len = 8 * layout.words();
        let item = |RawRow { entry, body, key }| Item {
            bytes: entry,
            words: &body[..id_len],
            hash: keys::hash(key),
        };
        let items = Entries { bytes, id_len }.rows().map(|row| row.map(item));
        Ok(Self { lead: &[], items: items.collect::<Result<_, _>>()? })
    }

    /// Writes one record for each part that has items.
    pub fn split(&self, part: impl Fn(&Item) -> usize, write: BucketWriter) -> Result<(), OpError> {
        let mut items: Vec<_> = self.items.iter().map(|item| (part(item), item.bytes)).collect();
        items.sort_by_key(|(part, _)| *part);
        let mut record = self.lead.to_vec();
        for same in items.chunk_by(|a, b| a.0 == b.0) {
            record.truncate(self.lead.len());
            same.iter().for_each(|(_, bytes)| record.extend_from_slice(bytes));
            write(same[0].0, &record)?;
        }
        Ok(())
    }
}
