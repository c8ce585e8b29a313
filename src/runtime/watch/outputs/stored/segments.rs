//! Reads and writes the segments of a stored table.
//!
//! A record of a segment is a [`Part`], followed by some of that part's packed rows. The records of one
//! part follow each other.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::data::codec;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::plan::{Plan, SinkPlan};
use crate::protocol::manifest::{LogRef, Manifest};
use crate::protocol::stored_table::{Bounds, Segment};
use crate::runtime::parallel;
use crate::stage::Work;
use crate::stage::table::rows;
use crate::stage::table::spool::{Chunk, Spool};
use crate::storage::log::{self, Log};
use crate::storage::state::StateFolder;
use crate::storage::{disk, random};

/// Rows that one commit added to one partition, and that a folder shows as one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub partition: String,
    pub commit: u64,
    pub number: usize,
    /// The count covers all of the part's records.
    pub rows: u64,
}

/// One sink's stored rows, during one commit.
pub struct Store<'a> {
    pub job: &'a Job,
    pub plan: &'a Plan,
    pub node: usize,
    pub work: &'a Work,
    pub sink: &'a SinkPlan,
    pub spool: &'a Arc<Spool>,
    state: &'a StateFolder,
    /// The last commit names these logs. In a rebuild there is none, and its commit syncs all logs.
    committed: Option<BTreeSet<&'a str>>,
    files: AtomicUsize,
}

impl<'a> Store<'a> {
    pub fn new(
        job: &'a Job,
        (plan, node): (&'a Plan, usize),
        work: &'a Work,
        committed: Option<&'a Manifest>,
    ) -> Result<Self> {
        let (sink, spool, state) = (plan.sink(node), &work.tables[&node].spool, job.state()?);
        let committed = committed.map(|it| it.logs().map(|log| log.name.as_str()).collect());
        Ok(Self { job, plan, node, work, sink, spool, state, committed, files: 0.into() })
    }

    /// The commit may use this much memory for tables of its own. The stages' buffers are idle meanwhile.
    pub fn working_bytes(&self) -> u64 {
        (self.job.settings.total_memory() as u64 / 8).clamp(256, 128 << 20)
    }

    /// Gives a number that no other file of this commit has.
    pub fn next_file(&self) -> usize {
        self.files.fetch_add(1, Relaxed)
    }

    pub fn in_parallel<T: Send, U: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let (items, threads) = (items.into_iter().collect(), self.job.settings.workers.get());
        parallel::map(items, threads, &self.work.control, work)?.into_iter().collect()
    }

    /// Gives the local folder, once it has this log. A bucket lacks what is not committed yet.
    fn folder_with(&self, log: &LogRef) -> Result<&'a Path> {
        let folder = self.state.local()?;
        match self.state.is_remote() && disk::len(&folder.join(&log.name))? < Some(log.len) {
            true => self.state.fetch(log),
            false => Ok(folder),
        }
    }

    pub fn scan(
        &self,
        segment: &Segment,
        mut visit: impl FnMut(Part, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let folder = self.folder_with(&segment.log)?;
        log::scan(folder, &segment.log, |mut record| {
            let damaged = |cause| Error::damaged(&folder.join(&segment.log.name), cause);
            visit(codec::decode(&mut record.bytes).map_err(damaged)?, record.bytes)
        })
    }

    /// Frees a segment that has been rewritten. One that is committed stays until the next commit.
    pub fn release(&self, segment: &Segment) -> Result<()> {
        match self.committed.as_ref().is_some_and(|names| names.contains(&*segment.log.name)) {
            true => Ok(()),
            false => disk::remove(&self.state.local()?.join(&segment.log.name)),
        }
    }

    /// Starts a segment, or goes on with `continued`.
    pub fn writer(&self, continued: Option<Segment>) -> Result<SegmentWriter<'_>> {
        let (folder, owner) = match &continued {
            Some(segment) => (self.folder_with(&segment.log)?, String::new()),
            None => (self.state.local()?, format!("{}-rows-{:016x}", self.node, random())),
        };
        let name = log::name(self.work.author.token, self.work.epoch.number, &owner);
        let (log, rows, parts, bounds) = match continued {
            Some(Segment { log, rows, parts, bounds }) => (Some(log), rows, parts, bounds),
            None => Default::default(),
        };
        let (log, record) = (Log::new(folder, log), Vec::new());
        Ok(SegmentWriter { store: self, log, name, rows, parts, bounds, record })
    }
}

pub struct SegmentWriter<'a> {
    store: &'a Store<'a>,
    log: Log,
    name: String,
    rows: u64,
    pub parts: u64,
    bounds: Bounds,
    record: Vec<u8>,
}

impl SegmentWriter<'_> {
    pub fn append(&mut self, part: &Part, bytes: &[u8]) -> Result<()> {
        for row in rows::split(bytes, self.store.sink.stored().layout.head) {
            self.rows += 1;
            self.bounds.include(row.position());
        }
        self.record.clear();
        codec::encode_into(part, &mut self.record);
        self.record.extend_from_slice(bytes);
        self.log.append(&self.name, &self.record)
    }

    /// Makes the segment durable. Gives `None` if it has no rows.
    pub fn finish(mut self) -> Result<Option<Segment>> {
        let ((log, written), Self { store, rows, parts, bounds, .. }) = (self.log.seal(), self);
        if store.committed.is_some() && !store.state.is_remote() {
            written.iter().try_for_each(disk::Writer::sync)?;
        }
        Ok(log.map(|log| Segment { log, rows, parts, bounds }))
    }
}

/// Rows that can be read in one go, and always in the same order.
#[derive(Clone, Copy)]
pub enum Run<'a> {
    Spooled(&'a Chunk<String>),
    Stored(&'a Segment),
}

impl<'a> Run<'a> {
    pub fn of_chunks(chunks: &'a [Chunk<String>]) -> Vec<Self> {
        chunks.iter().map(Self::Spooled).collect()
    }

    pub fn of_segments(segments: &'a [Segment]) -> Vec<Self> {
        segments.iter().map(Self::Stored).collect()
    }

    pub fn rows(self) -> u64 {
        match self {
            Self::Spooled(chunk) => chunk.rows,
            Self::Stored(segment) => segment.rows,
        }
    }

    pub fn bounds(self) -> &'a Bounds {
        match self {
            Self::Spooled(chunk) => &chunk.bounds,
            Self::Stored(segment) => &segment.bounds,
        }
    }

    pub fn scan(self, store: &Store, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::Spooled(chunk) => visit(&store.spool.read(chunk)?),
            Self::Stored(segment) => store.scan(segment, |_, bytes| visit(bytes)),
        }
    }
}
