//! Merges the small parts of a table, for a sink that publishes all steps of a commit at once. A plain
//! folder cannot have this, since a reader would see some rows twice, or not at all.
//!
//! Only parts of one partition and one segment are merged, so a correction still rewrites no more than a
//! segment's worth of rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::parts::PartWriter;
use super::segments::{Part, Store};
use crate::error::Result;
use crate::protocol::stored_table::{Segment, StoredTable};
use crate::storage::sinks::StagedFile;

/// Parts are merged at most once in this many commits.
const COMMITS: u64 = 16;
/// A commit's merged parts are numbered from here, beyond all of its other parts.
const FIRST_NUMBER: usize = 1_000_000;

type PartId = (String, u64, usize);

fn id(part: &Part) -> PartId {
    (part.partition.clone(), part.commit, part.number)
}

/// Merges within the segments that this commit has changed, and gives the steps that publish that. The
/// steps may remove a part that the commit has just staged.
pub fn merge(
    store: &Store,
    before: &StoredTable,
    table: &mut StoredTable,
) -> Result<Vec<StagedFile>> {
    let mut files = Vec::new();
    if before.revision / COMMITS == table.revision / COMMITS || before.segments.is_empty() {
        return Ok(files);
    }
    let old = BTreeSet::from_iter(before.segments.iter().map(|it| (&it.log.name, it.log.len)));
    for (number, segment) in table.segments.iter_mut().enumerate() {
        if segment.parts > 1 && !old.contains(&(&segment.log.name, segment.log.len)) {
            let small = small_parts(store, segment)?;
            if !small.is_empty() {
                files.extend(rewrite(store, segment, &small, FIRST_NUMBER + number)?);
            }
        }
    }
    Ok(files)
}

/// A part that outweighs all smaller ones of its partition stays, so a row is copied only a few times.
fn small_parts(store: &Store, segment: &Segment) -> Result<BTreeSet<PartId>> {
    let mut partitions: BTreeMap<String, BTreeSet<_>> = BTreeMap::new();
    store.scan(segment, |part, _| {
        partitions
            .entry(part.partition.clone())
            .or_default()
            .insert((Reverse(part.rows), id(&part)));
        Ok(())
    })?;
    let small = partitions.into_values().flat_map(|parts| {
        let mut rest: u64 = parts.iter().map(|(rows, _)| rows.0).sum();
        parts.into_iter().skip_while(move |(Reverse(rows), _)| {
            rest -= rows;
            *rows > rest
        })
    });
    Ok(small.map(|(_, id)| id).collect())
}

fn rewrite(
    store: &Store,
    segment: &mut Segment,
    small: &BTreeSet<PartId>,
    number: usize,
) -> Result<Vec<StagedFile>> {
    let (mut out, mut parts, mut last) = (store.writer(None)?, PartWriter::new(store), None);
    let mut merged: BTreeMap<String, (u64, Vec<Vec<u8>>)> = BTreeMap::new();
    store.scan(segment, |part, bytes| {
        let is_first_record = last.replace(id(&part)) != last;
        if !small.contains(&id(&part)) {
            out.parts += u64::from(is_first_record);
            return out.append(&part, bytes);
        }
        let (rows, records) = merged.entry(part.partition.clone()).or_default();
        records.push(bytes.to_vec());
        if is_first_record {
            *rows += part.rows;
            parts.begin(Some(&Part { rows: 0, ..part }))?;
        }
        Ok(())
    })?;
    for (partition, (rows, records)) in merged {
        let part = Part { partition, commit: store.work.epoch.number, number, rows };
        out.parts += 1;
        parts.begin(Some(&part))?;
        for bytes in records {
            out.append(&part, &bytes).and_then(|()| parts.append(&bytes))?;
        }
    }
    store.release(segment)?;
    *segment = out.finish()?.expect("the segment has rows");
    parts.finish()
}
