//! Reads the rows that a store's records leave alive, without building the store.
//!
//! A row's removal and its mark follow it in the same log. So a search that wants few rows keeps
//! them until the end, and one that wants many reads the records a second time.

use std::sync::Arc;

use foldhash::HashMap;

use super::StoredColumn;
use super::record::{Entries, Header, RawRow, Record, check_cells};
use crate::data::codec::Malformed;
use crate::data::{Block, Column, Micros, NO_POSITION, Specials};
use crate::ops::shared::{cells, keys};

/// How many bytes of wanted rows are worth keeping to save the second reading.
const KEPT_BYTES: usize = 4 << 20;

/// A row as it lies in a record.
#[derive(Clone, Copy)]
pub struct StoredRow<'a> {
    body: &'a [u8],
    name_len: usize,
    columns: &'a Arc<[StoredColumn]>,
    pub key: &'a [u8],
    /// It has found a partner.
    pub is_marked: bool,
}

impl StoredRow<'_> {
    /// The position of the input line that it is named by.
    #[inline]
    pub fn origin(&self) -> u64 {
        let words = self.body[..self.name_len - 8].as_chunks().0.iter();
        let mut words = words.map(|word| u64::from_le_bytes(*word));
        words.find(|&word| word != NO_POSITION).unwrap_or(NO_POSITION)
    }

    #[inline]
    pub fn born(&self) -> Micros {
        Micros::from_le_bytes(cells::array(self.body, self.name_len - 8))
    }

    pub fn keep(&self) -> OwnedRow {
        let Self { name_len, is_marked, .. } = *self;
        OwnedRow { body: self.body.into(), name_len, columns: self.columns.clone(), is_marked }
    }

    /// Each stored column, with a column of this one row. Empty if the cells are not whole.
    pub fn cells(&self) -> Vec<(&StoredColumn, Column)> {
        let body = self.body;
        if check_cells(body, self.name_len, self.columns).is_err() {
            return Vec::new();
        }
        let (block, mut cursor) =
            (Block::new(body.into()), [cells::read(body, self.name_len).1 as u32]);
        let mut next =
            |ty| cells::unpack(&block, cells::read_each(&block, &mut cursor), ty, Specials::NONE);
        self.columns.iter().map(|column| (column, next(column.ty))).collect()
    }
}

#[derive(Clone)]
pub struct OwnedRow {
    body: Box<[u8]>,
    name_len: usize,
    columns: Arc<[StoredColumn]>,
    is_marked: bool,
}

impl OwnedRow {
    pub fn row(&self) -> StoredRow<'_> {
        let Self { ref body, name_len, ref columns, is_marked } = *self;
        StoredRow { body, name_len, columns, key: cells::split(&body[name_len..]).0, is_marked }
    }
}

/// A set of rows' names. Neighbouring lines of one commit share an entry, a bit each.
#[derive(Default)]
struct Names(HashMap<(u64, u64), u64>);

impl Names {
    #[inline]
    fn place(name: &[u8]) -> ((u64, u64), u64) {
        let first = u64::from_le_bytes(cells::array(name, 0));
        ((first / 64, keys::hash(&name[8..])), 1 << (first % 64))
    }

    fn insert(&mut self, name: &[u8]) {
        let (entry, bit) = Self::place(name);
        *self.0.entry(entry).or_default() |= bit;
    }

    #[inline]
    fn contains(&self, name: &[u8]) -> bool {
        !self.0.is_empty() && {
            let (entry, bit) = Self::place(name);
            self.0.get(&entry).is_some_and(|bits| bits & bit != 0)
        }
    }
}

/// A search of one store's records in one log. They come without their tag.
pub struct Search {
    name_len: usize,
    /// `None` once there are too many.
    kept: Option<Vec<OwnedRow>>,
    kept_names: Names,
    kept_bytes: usize,
    removed: Names,
    marked: Names,
}

impl Search {
    pub fn new(position_words: usize) -> Self {
        Self {
            name_len: 8 * (position_words + 1),
            kept: Some(Vec::new()),
            kept_names: Names::default(),
            kept_bytes: 0,
            removed: Names::default(),
            marked: Names::default(),
        }
    }

    /// The first reading. `wants` is asked of each key.
    pub fn note(
        &mut self,
        record: &[u8],
        mut wants: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Malformed> {
        let Record { header, entries } = Record::decode(record, self.name_len)?;
        let fates = match header {
            Header::Removed => &mut self.removed,
            Header::Marked => &mut self.marked,
            Header::Rows { columns, .. } => {
                let Some(kept) = &mut self.kept else { return Ok(()) };
                each_row(entries, &columns.into(), |row| {
                    if wants(row.key) {
                        self.kept_names.insert(&row.body[..row.name_len]);
                        self.kept_bytes += row.body.len();
                        kept.push(row.keep());
                    }
                })?;
                self.kept.take_if(|_| self.kept_bytes > KEPT_BYTES);
                return Ok(());
            }
        };
        let matters = |name: &&[u8]| self.kept.is_none() || self.kept_names.contains(name);
        entries.names().map(|name| name.words).filter(matters).for_each(|name| fates.insert(name));
        Ok(())
    }

    /// Visits the live rows after the first reading. False if that takes [`Search::revisit`].
    pub fn finish(&self, mut visit: impl FnMut(StoredRow)) -> bool {
        self.kept.iter().flatten().filter_map(|kept| self.if_live(kept.row())).for_each(&mut visit);
        self.kept.is_some()
    }

    /// The second reading, which visits every live row.
    pub fn revisit(
        &self,
        record: &[u8],
        mut visit: impl FnMut(StoredRow),
    ) -> Result<(), Malformed> {
        let Record { header, entries } = Record::decode(record, self.name_len)?;
        let Header::Rows { columns, .. } = header else { return Ok(()) };
        each_row(entries, &columns.into(), |row| {
            if let Some(row) = self.if_live(row) {
                visit(row);
            }
        })
    }

    #[inline]
    fn if_live<'a>(&self, row: StoredRow<'a>) -> Option<StoredRow<'a>> {
        let name = &row.body[..self.name_len];
        (!self.removed.contains(name))
            .then(|| StoredRow { is_marked: self.marked.contains(name), ..row })
    }
}

#[inline]
fn each_row(
    entries: Entries,
    columns: &Arc<[StoredColumn]>,
    mut visit: impl FnMut(StoredRow),
) -> Result<(), Malformed> {
    for row in entries.rows() {
        let RawRow { body, key, .. } = row?;
        visit(StoredRow { body, name_len: entries.name_len, columns, key, is_marked: false });
    }
    Ok(())
}
