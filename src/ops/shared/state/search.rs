//! Reads the rows that a store's records leave alive, without building the store.
//!
//! A row's removal and its mark follow it in the same log. So a search that wants few rows keeps
//! them until the end, and one that wants many reads the records a second time.

use std::sync::Arc;

use foldhash::HashMap;

use super::checkpoint::ColumnMapping;
use super::record::{Entries, Header, RawRow, Record, check_cells, unexpanded};
use super::{Chunk, Layout, StoredColumn, columnar};
use crate::data::codec::Malformed;
use crate::data::{Block, Column, Micros, Specials, origin};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::{cells, keys};

/// A search caches up to this many bytes of wanted rows, to avoid the second reading.
const KEPT_BYTES: usize = 4 << 20;

/// A row as it lies in a record.
#[derive(Clone, Copy)]
pub struct StoredRow<'a> {
    body: &'a [u8],
    id_len: usize,
    columns: &'a Arc<[StoredColumn]>,
    pub key: &'a [u8],
    /// The row has found a partner.
    pub is_marked: bool,
}

impl<'a> StoredRow<'a> {
    /// Returns the words of the row's position.
    #[inline]
    pub fn position(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.body[..self.id_len - 8].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
    }

    /// Returns the key and the cells as they are packed.
    #[inline]
    pub fn packed(&self) -> &'a [u8] {
        &self.body[self.id_len..]
    }

    /// Returns the position of the first input line that went into the row.
    #[inline]
    pub fn origin(&self) -> u64 {
        origin(self.position())
    }

    #[inline]
    pub fn arrived_at(&self) -> Micros {
        Micros::from_le_bytes(cells::array(self.body, self.id_len - 8))
    }

    pub fn keep(&self) -> OwnedRow {
        let Self { id_len, is_marked, .. } = *self;
        OwnedRow { body: self.body.into(), id_len, columns: self.columns.clone(), is_marked }
    }

    /// Returns each stored column with the row's value in it, or nothing if the cells are damaged.
    pub fn cells(&self) -> Vec<(&StoredColumn, Column)> {
        let body = self.body;
        if check_cells(body, self.id_len, self.columns).is_err() {
            return Vec::new();
        }
        let (block, mut cursor) =
            (Block::new(body.into()), [cells::read(body, self.id_len).1 as u32]);
        let mut next =
            |ty| cells::unpack(&block, cells::read_each(&block, &mut cursor), ty, Specials::NONE);
        self.columns.iter().map(|column| (column, next(column.ty))).collect()
    }
}

#[derive(Clone)]
pub struct OwnedRow {
    body: Box<[u8]>,
    id_len: usize,
    columns: Arc<[StoredColumn]>,
    is_marked: bool,
}

impl OwnedRow {
    pub fn row(&self) -> StoredRow<'_> {
        let Self { ref body, id_len, ref columns, is_marked } = *self;
        StoredRow { body, id_len, columns, key: cells::split(&body[id_len..]).0, is_marked }
    }
}

/// Unpacks rows as an operator with this layout would restore them. Damaged rows are left out.
pub fn unpack<'a>(rows: impl IntoIterator<Item = StoredRow<'a>>, layout: &Layout) -> Keyed {
    let mut bytes = Vec::new();
    for StoredRow { body, id_len, columns, .. } in rows {
        if check_cells(body, id_len, columns).is_ok() {
            let mapped = ColumnMapping::new(columns, layout).apply(body, id_len);
            Chunk::write_item(&mut bytes, |out| out.extend_from_slice(&mapped));
        }
    }
    layout.read_chunk(Chunk { bytes, lacks: vec![Specials::NONE; layout.columns.len()] })
}

/// In this set of row ids, neighbouring lines of one commit share an entry, with a bit each.
#[derive(Default)]
struct RowIds(HashMap<(u64, u64), u64>);

impl RowIds {
    #[inline]
    fn place(id: &[u8]) -> ((u64, u64), u64) {
        let first = u64::from_le_bytes(cells::array(id, 0));
        ((first / 64, keys::hash(&id[8..])), 1 << (first % 64))
    }

    fn insert(&mut self, id: &[u8]) {
        let (entry, bit) = Self::place(id);
        *self.0.entry(entry).or_default() |= bit;
    }

    fn remove(&mut self, id: &[u8]) {
        let (entry, bit) = Self::place(id);
        self.0.entry(entry).and_modify(|bits| *bits &= !bit);
    }

    #[inline]
    fn contains(&self, id: &[u8]) -> bool {
        !self.0.is_empty() && {
            let (entry, bit) = Self::place(id);
            self.0.get(&entry).is_some_and(|bits| bits & bit != 0)
        }
    }
}

/// Searches one store's records in one log. The records are passed without their tag.
pub struct StoreSearch {
    id_len: usize,
    /// The cache of wanted rows is dropped once it exceeds [`KEPT_BYTES`].
    kept: Option<Vec<OwnedRow>>,
    kept_ids: RowIds,
    kept_bytes: usize,
    removed: RowIds,
    marked: RowIds,
    /// In the records of [`UnindexedRows`](super::UnindexedRows), a removal has its own time, and
    /// cancels the earlier row at its position. Each position has its last removal here.
    cancelled: Option<HashMap<Box<[u8]>, Micros>>,
}

impl StoreSearch {
    pub fn new(position_words: usize) -> Self {
        Self {
            id_len: 8 * (position_words + 1),
            kept: Some(Vec::new()),
            kept_ids: RowIds::default(),
            kept_bytes: 0,
            removed: RowIds::default(),
            marked: RowIds::default(),
            cancelled: None,
        }
    }

    /// Searches the records of [`UnindexedRows`](super::UnindexedRows).
    pub fn unindexed(position_words: usize) -> Self {
        Self { cancelled: Some(HashMap::default()), ..Self::new(position_words) }
    }

    /// Takes a record of the first reading. The rows that `wants` is shown may still get a mark.
    pub fn note(
        &mut self,
        record: &[u8],
        mut wants: impl FnMut(StoredRow) -> bool,
    ) -> Result<(), Malformed> {
        let record = columnar::as_rows(record)?;
        let Record { header, entries } = Record::decode(&record, self.id_len)?;
        let (position_len, is_marked) =
            (self.id_len - 8, matches!(header, Header::MarkedRows { .. }));
        let changed = match header {
            Header::Removed => &mut self.removed,
            Header::Marked => &mut self.marked,
            Header::Unmarked => {
                entries.ids().for_each(|id| self.marked.remove(id.words));
                return Ok(());
            }
            Header::Columns(_) => return Err(unexpanded()),
            Header::Rows { columns, .. } | Header::MarkedRows { columns, .. } => {
                let Some(kept) = &mut self.kept else { return Ok(()) };
                each_row(entries, &columns.into(), is_marked, |row| {
                    if wants(row) {
                        self.kept_ids.insert(&row.body[..position_len]);
                        self.kept_bytes += row.body.len();
                        kept.push(row.keep());
                    }
                })?;
                self.kept.take_if(|_| self.kept_bytes > KEPT_BYTES);
                return Ok(());
            }
        };
        let matters =
            |id: &&[u8]| self.kept.is_none() || self.kept_ids.contains(&id[..position_len]);
        for id in entries.ids().map(|id| id.words).filter(matters) {
            match &mut self.cancelled {
                Some(cancelled) => {
                    let time = Micros::from_le_bytes(cells::array(id, position_len));
                    cancelled.insert(id[..position_len].into(), time);
                }
                None => changed.insert(id),
            }
        }
        Ok(())
    }

    /// Visits the live rows that were cached. Returns false if there were too many, in which case
    /// the caller has to use [`StoreSearch::revisit`].
    pub fn finish(&self, mut visit: impl FnMut(StoredRow)) -> bool {
        self.kept.iter().flatten().filter_map(|kept| self.if_live(kept.row())).for_each(&mut visit);
        self.kept.is_some()
    }

    /// Takes a record of the second reading, and visits every live row in it.
    pub fn revisit(
        &self,
        record: &[u8],
        mut visit: impl FnMut(StoredRow),
    ) -> Result<(), Malformed> {
        let record = columnar::as_rows(record)?;
        let Record { header, entries } = Record::decode(&record, self.id_len)?;
        let is_marked = matches!(header, Header::MarkedRows { .. });
        let (Header::Rows { columns, .. } | Header::MarkedRows { columns, .. }) = header else {
            return Ok(());
        };
        each_row(entries, &columns.into(), is_marked, |row| {
            if let Some(row) = self.if_live(row) {
                visit(row);
            }
        })
    }

    #[inline]
    fn if_live<'a>(&self, row: StoredRow<'a>) -> Option<StoredRow<'a>> {
        let id = &row.body[..self.id_len];
        let cancelled_at = self.cancelled.as_ref().and_then(|it| it.get(&id[..self.id_len - 8]));
        (!self.removed.contains(id) && cancelled_at.is_none_or(|&time| row.arrived_at() >= time))
            .then(|| StoredRow { is_marked: row.is_marked || self.marked.contains(id), ..row })
    }
}

#[inline]
fn each_row(
    entries: Entries,
    columns: &Arc<[StoredColumn]>,
    is_marked: bool,
    mut visit: impl FnMut(StoredRow),
) -> Result<(), Malformed> {
    for row in entries.rows() {
        let RawRow { body, key, .. } = row?;
        visit(StoredRow { body, id_len: entries.id_len, columns, key, is_marked });
    }
    Ok(())
}
