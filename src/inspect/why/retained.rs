//! Reads the rows that a source with `corrections` retains.
//!
//! A row that a corrected file has kept also keeps the position of the line that it was first read
//! from. The retained chunks relate that position to the row's line in the version that is in force.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::file_search::detached;
use crate::data::codec;
use crate::data::{Batch, Block};
use crate::error::{Error, Result};
use crate::inspect::snapshot::Snapshot;
use crate::ops::retain::chunk;
use crate::protocol::ReceiptId;
use crate::protocol::ledger::{Disposition, LineCounts};
use crate::protocol::retained::{ChunkId, ChunkRef};
use crate::storage::locked;
use crate::storage::retained::StoredSegments;

/// The retained rows of the version of one file that is in force.
pub struct RetainedFile<'a> {
    snapshot: &'a Snapshot<'a>,
    node: usize,
    segments: StoredSegments,
    pub chunks: Vec<(ChunkId, ChunkRef)>,
    /// Every line below the header gave a row, so a row's index in its chunk tells its line.
    is_dense: bool,
}

impl<'a> RetainedFile<'a> {
    /// Gives `None` if no row of the receipt's file is retained.
    pub fn of(snapshot: &'a Snapshot<'a>, id: ReceiptId) -> Result<Option<Self>> {
        let (ledger, job) = (&snapshot.ledger, snapshot.job);
        let receipt = ledger.receipt(ledger.latest_version(id)?)?;
        let Some(node) = job.sources.get(&receipt.key.source).map(|it| it.node) else {
            return Ok(None);
        };
        let retained = snapshot.manifest.retained.get(&snapshot.plan.graph.nodes[node].title);
        let Some(retained) = retained.filter(|_| snapshot.plan.source(node).retention.is_some())
        else {
            return Ok(None);
        };
        let chunks = snapshot.origins.retained().chunks(ledger.version(id)?.rank)?;
        let segments = StoredSegments::new(job.state()?, retained.clone());
        let LineCounts { rejected, filtered, skipped, continued, .. } = receipt.line_counts;
        let is_dense = rejected + filtered + skipped + continued == 0;
        Ok((!chunks.is_empty()).then_some(Self { snapshot, node, segments, chunks, is_dense }))
    }

    pub fn read(&self, index: usize) -> Result<Batch> {
        let (source, (id, place)) = (self.snapshot.plan.source(self.node), self.chunks[index]);
        let columns = source.retention.as_ref().map_or(&[][..], |it| &it.columns);
        let block = Block::new(self.segments.read(place)?);
        let rest = &mut block.bytes();
        let decoded = codec::decode::<ChunkId>(rest).and_then(|_| {
            chunk::decode((&block, block.bytes().len() - rest.len()), columns, source.width)
        });
        let title = &self.snapshot.plan.graph.nodes[self.node].title;
        let mut batch = decoded.map_err(|cause| Error::in_node(title, cause.into()))?;
        source.fill_delivery(&mut batch, id.rank);
        Ok(batch)
    }

    /// Finds the retained form of a row that has just been read from the line at this position. Of
    /// equal rows, it gives the nearest one whose origin is not `taken`.
    pub fn find(&self, position: u64, row: &Batch, taken: &[u64]) -> Result<Option<Batch>> {
        let following = self.chunks.partition_point(|(id, _)| id.first_line <= position);
        let Some(index) = following.checked_sub(1) else { return Ok(None) };
        let (batch, most) = (self.read(index)?, position - self.chunks[index].0.first_line);
        let retention = self.snapshot.plan.source(self.node).retention.iter();
        let texts = Vec::from_iter(retention.flat_map(|it| &it.columns).map(|column| {
            (batch.columns[column.index].to_text(batch.rows), row.columns[column.index].to_text(1))
        }));
        let is_equal = |&at: &usize| {
            texts.iter().all(|(all, own)| all.get(at) == own.get(0))
                && !taken.contains(&batch.origin(at))
        };
        let new = (0..batch.rows).find(|&at| batch.origin(at) == position);
        let found = new.or_else(|| (0..batch.rows.min(most as usize + 1)).rev().find(is_equal));
        Ok(found.map(|at| detached(&batch, at as u32)))
    }

    fn runs(&self) -> Result<Vec<Run>> {
        let mut runs: Vec<Run> = Vec::new();
        for (index, (id, _)) in self.chunks.iter().enumerate() {
            let batch = self.read(index)?;
            let next = self.chunks.get(index + 1).map(|(next, _)| next.first_line - id.first_line);
            let is_dense = self.is_dense || next == Some(batch.rows as u64);
            for row in 0..batch.rows {
                let now = (is_dense || row == 0).then_some(id.first_line + row as u64);
                match runs.last_mut() {
                    Some(run)
                        if (run.origin + run.len, run.now.map(|it| it + run.len))
                            == (batch.origin(row), now) =>
                    {
                        run.len += 1
                    }
                    _ => runs.push(Run { origin: batch.origin(row), now, len: 1 }),
                }
            }
        }
        runs.sort_unstable_by_key(|run| run.origin);
        Ok(runs)
    }
}

/// Rows that were neighbours when they were first read, and still are.
struct Run {
    origin: u64,
    /// The first row's line now has this position, if that can be told.
    now: Option<u64>,
    len: u64,
}

#[derive(Clone, Default)]
pub struct Place {
    pub file: Option<String>,
    pub line: Option<u64>,
}

/// Gives the file and the line that a row has now.
#[derive(Default)]
pub struct Places {
    /// Each file that has been asked about has its runs under its rank.
    runs: Mutex<HashMap<ReceiptId, Arc<Vec<Run>>>>,
    /// These rows have been found in their files. Each origin has the position of the row's line.
    found: Mutex<HashMap<u64, u64>>,
}

impl Places {
    pub fn note(&self, origin: u64, now: u64) {
        locked(&self.found).insert(origin, now);
    }

    pub fn of(&self, snapshot: &Snapshot, origin: u64) -> Result<Place> {
        let known = locked(&self.found).get(&origin).copied();
        let now = if known.is_some() { known } else { self.position_now(snapshot, origin)? };
        let (file, line) = snapshot.origins.locate(now.unwrap_or(origin))?.unzip();
        Ok(Place { file: file.map(|it| it.to_string()), line: line.filter(|_| now.is_some()) })
    }

    fn position_now(&self, snapshot: &Snapshot, origin: u64) -> Result<Option<u64>> {
        let Some(id) = snapshot.origins.receipt_at(origin)? else { return Ok(Some(origin)) };
        if snapshot.ledger.receipt(id)?.disposition != Disposition::Replaced {
            return Ok(Some(origin));
        }
        let rank = snapshot.ledger.version(id)?.rank;
        let known = locked(&self.runs).get(&rank).cloned();
        let runs = match known {
            Some(runs) => runs,
            None => {
                Arc::new(RetainedFile::of(snapshot, id)?.map_or(Ok(Vec::new()), |it| it.runs())?)
            }
        };
        locked(&self.runs).insert(rank, runs.clone());
        let run = runs[..runs.partition_point(|run| run.origin <= origin)].last();
        let run = run.filter(|run| origin < run.origin + run.len);
        Ok(run.and_then(|run| Some(run.now? + (origin - run.origin))))
    }
}
