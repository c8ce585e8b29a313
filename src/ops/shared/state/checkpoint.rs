//! Saves a store as log records, and restores one from them. A save writes either all live rows or
//! only the changes since the last save.

use std::borrow::Cow;
use std::io;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::record::{
    Entries, Header, RawRow, Record, RecordWriter, check_cells, unexpanded, write_body,
};
use super::{HashTable, Layout, Ref, Store, StoredColumn, columnar};
use crate::data::codec::{self, Malformed};
use crate::data::{Micros, Specials};
use crate::ops::shared::batching::BATCH_BYTES;
use crate::ops::shared::worker::Worker;
use crate::ops::shared::{cells, keys};

impl Store {
    /// Writes records that start with `tag`, then forgets the changes. Addresses may change.
    pub fn save(&mut self, tag: u8, whole: bool, write: RecordWriter) -> io::Result<()> {
        let table = &self.table;
        let from = if whole { HashTable::FIRST } else { self.fresh_from };
        let write_body = |at: Ref, out: &mut Vec<u8>| write_body(table, at, out);
        let write_id = |at: Ref, out: &mut Vec<u8>| {
            out.extend_from_slice(&table.body(at)[..self.id_len()]);
            out.extend_from_slice(&self.hash(at).to_le_bytes());
        };

        if from < table.end() {
            let rows =
                Header::Rows { columns: self.layout.columns.clone(), lacks: self.lacks.clone() };
            write_records((tag, rows), table.live_from(from), write_body, write)?;
        }
        if whole {
            let marked = table.live_from(from).filter(|&at| self.is_marked(at));
            write_records((tag, Header::Marked), marked, write_id, write)?;
        } else {
            for (header, is_marked) in [(Header::Marked, true), (Header::Unmarked, false)] {
                let is_listed = |&at: &Ref| !table.is_dead(at) && self.is_marked(at) == is_marked;
                write_records(
                    (tag, header),
                    self.marked.iter().copied().filter(is_listed),
                    write_id,
                    write,
                )?;
            }
            write_records((tag, Header::Removed), self.removed.iter().copied(), write_id, write)?;
        }
        if self.is_mostly_dead() {
            self.rebuild();
        }
        self.index_appended();
        self.forget_changes();
        Ok(())
    }

    fn id_len(&self) -> usize {
        8 * self.layout.words()
    }

    /// Treats every row and change so far as saved.
    pub fn forget_changes(&mut self) {
        (self.fresh_from, self.dead_fresh_bytes) = (self.table.end(), 0);
        self.removed = Vec::new();
        self.marked = Vec::new();
    }
}

fn write_records(
    lead: (u8, Header),
    rows: impl Iterator<Item = Ref>,
    write_row: impl Fn(Ref, &mut Vec<u8>),
    write: RecordWriter,
) -> io::Result<()> {
    let mut record = codec::encode(&lead);
    let lead_len = record.len();
    let mut rows = rows.peekable();
    while let Some(at) = rows.next() {
        write_row(at, &mut record);
        if record.len() - lead_len >= BATCH_BYTES || rows.peek().is_none() {
            write(&record)?;
            record.truncate(lead_len);
        }
    }
    Ok(())
}

type RowId = SmallVec<[u8; 16]>;

/// Fills a store from its records.
#[derive(Default)]
pub struct Replay {
    removed: HashSet<RowId>,
    marked: HashSet<RowId>,
    /// The records had other columns, or came from several workers.
    rearranged: bool,
    /// `newest` is the last restored row's time of arrival. `unordered` says that those times have
    /// gone backwards.
    newest: Micros,
    unordered: bool,
}

impl Replay {
    pub fn footprint(&self) -> usize {
        2 * (self.removed.capacity() + self.marked.capacity()) * size_of::<RowId>()
    }

    /// `record` starts after its tag. With `owner`, rows of other workers' keys are left out.
    pub fn apply(
        &mut self,
        store: &mut Store,
        record: &[u8],
        owner: Option<Worker>,
    ) -> Result<(), Malformed> {
        let record = columnar::as_rows(record)?;
        // Rows that may now be removed must not stay in a record that a later start leaves unread.
        self.rearranged |= matches!(record, Cow::Owned(_));
        let Record { header, entries } = Record::decode(&record, store.id_len())?;
        let ids = (entries.ids())
            .filter(|id| owner.is_none_or(|worker| worker.owns(id.hash)))
            .map(|id| RowId::from_slice(id.words));
        match header {
            Header::Removed => self.removed.extend(ids),
            Header::Marked => self.marked.extend(ids),
            Header::Unmarked => ids.for_each(|id| _ = self.marked.remove(&id)),
            Header::Rows { columns, lacks } => {
                self.add_rows(store, entries, &columns, &lacks, owner)?
            }
            Header::MarkedRows { columns, lacks } => {
                let first = store.table.end();
                self.add_rows(store, entries, &columns, &lacks, owner)?;
                Vec::from_iter(store.table.live_from(first))
                    .into_iter()
                    .for_each(|at| store.mark_own(at));
            }
            Header::Columns(_) => return Err(unexpanded()),
        }
        Ok(())
    }

    fn add_rows(
        &mut self,
        store: &mut Store,
        entries: Entries,
        stored: &[StoredColumn],
        lacks: &[Specials],
        owner: Option<Worker>,
    ) -> Result<(), Malformed> {
        let mapping = ColumnMapping::new(stored, &store.layout);
        mapping.narrow_lacks(lacks, &mut store.lacks);
        self.rearranged |= !mapping.is_identity() || owner.is_some();

        let mut rows = Vec::new();
        for row in entries.rows() {
            let RawRow { body, key, .. } = row?;
            check_cells(body, store.id_len(), stored)?;
            let hash = keys::hash(key);
            if owner.is_none_or(|worker| worker.owns(hash)) {
                rows.push((body, key, hash));
            }
        }
        store.table.reserve(rows.len());
        for (row, &(body, key, hash)) in rows.iter().enumerate() {
            store.table.prefetch_after(row, |later| rows.get(later).map(|row| row.2));
            let added = store.insert_body(&mapping.apply(body, store.id_len()), key, hash);
            let at = added.map_err(|error| Malformed(error.to_string()))?;
            self.unordered |= store.arrived_at(at) < self.newest;
            self.newest = store.arrived_at(at);
        }
        Ok(())
    }

    /// Returns true if the records no longer describe the store, so that the next save must be
    /// whole.
    pub fn finish(self, store: &mut Store) -> bool {
        if !self.removed.is_empty() || !self.marked.is_empty() {
            for at in store.table.live_from(HashTable::FIRST).collect::<Vec<_>>() {
                let id = &store.table.body(at)[..store.id_len()];
                if self.removed.contains(id) {
                    store.remove(at);
                } else if self.marked.contains(id) {
                    store.mark_own(at);
                }
            }
        }
        if self.unordered || store.is_mostly_dead() {
            store.rebuild();
        }
        store.forget_changes();
        self.rearranged
    }
}

/// Finds a layout's columns among those that a record was written with.
pub(super) struct ColumnMapping {
    /// Each of the layout's columns has its index in the record here. One that is missing is null.
    sources: Vec<Option<usize>>,
    stored: usize,
    is_identity: bool,
}

impl ColumnMapping {
    pub fn new(stored: &[StoredColumn], layout: &Layout) -> Self {
        let is_identity = stored == layout.columns;
        let find = |(index, column): (usize, &StoredColumn)| match is_identity {
            true => Some(index),
            false => stored.iter().position(|old| old.id == column.id && old.ty == column.ty),
        };
        let sources = layout.columns.iter().enumerate().map(find).collect();
        Self { sources, stored: stored.len(), is_identity }
    }

    pub fn is_identity(&self) -> bool {
        self.is_identity
    }

    pub fn narrow_lacks(&self, stored: &[Specials], own: &mut [Specials]) {
        for (own, source) in own.iter_mut().zip(&self.sources) {
            *own = *own & source.and_then(|old| stored.get(old).copied()).unwrap_or(Specials::ALL);
        }
    }

    /// Puts a row's cells in the layout's order.
    #[inline]
    pub fn apply<'a>(&self, body: &'a [u8], id_len: usize) -> Cow<'a, [u8]> {
        if self.is_identity {
            return body.into();
        }
        let mut starts = vec![cells::read(body, id_len).1];
        for column in 0..self.stored {
            starts.push(cells::read(body, starts[column]).1);
        }
        let mut out = body[..starts[0]].to_vec();
        for source in &self.sources {
            out.extend_from_slice(source.map_or(&[0], |old| &body[starts[old]..starts[old + 1]]));
        }
        out.into()
    }
}
