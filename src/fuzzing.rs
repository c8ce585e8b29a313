//! Ways in for the fuzz targets to the parsers that are private.

use std::path::Path;

use crate::data::Type;
use crate::ops::shared::state::{HashTable, Layout, Lifetime, Replay, Store, StoredColumn};
use crate::storage::log;

/// The records of a state file, or `None` if it is refused.
pub fn state_file(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut records = Vec::new();
    let collect = |record: log::Record| {
        records.push(record.bytes.to_vec());
        Ok(())
    };
    log::read_records(Path::new("log"), bytes, bytes.len() as u64, collect).ok().map(|()| records)
}

pub fn state_file_of(record: &[u8]) -> Vec<u8> {
    log::single(record)
}

/// Replays records of held rows as if their checksums were right, reads every row, and saves the
/// store again. Returns the number of rows and the new records, or `None` if one is refused.
pub fn held_rows(records: &[Vec<u8>]) -> Option<(usize, Vec<Vec<u8>>)> {
    let column = |(index, ty): (usize, Type)| StoredColumn { id: index.to_string(), ty, index };
    let columns: Vec<_> = (0..).zip(Type::ALL).map(column).collect();
    let layout =
        Layout { width: columns.len(), columns, position_words: 1, has_arrival_time: true };
    let (mut store, mut replay) = (Store::new(layout, Lifetime::default()), Replay::default());
    records.iter().try_for_each(|record| replay.apply(&mut store, record, None)).ok()?;
    replay.finish(&mut store);
    let rows: Vec<_> = store.table().live_from(HashTable::FIRST).collect();
    let read = store.read(&rows).batch.rows;
    let mut saved = Vec::new();
    let mut collect = |record: &[u8]| {
        saved.push(record[1..].to_vec());
        Ok(())
    };
    store.save(0, true, &mut collect).ok()?;
    Some((read, saved))
}
