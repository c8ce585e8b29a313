//! Holds packed rows, grouped by a key, until the commit reads them. A small commit stays in memory, and
//! the rest of a large one goes to a temporary file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use super::rows;
use crate::error::{Error, Result};
use crate::ops::shared::spill::{Budget, Disk, TempFile};
use crate::protocol::stored_table::{Bounds, RowHead};

/// A chunk ends with the row that takes it to this size.
const CHUNK_BYTES: usize = 256 << 10;
const MOST_IN_MEMORY: usize = 8 << 20;

/// All workers of a process share a spool.
pub struct Spool {
    /// An error names the node with this title.
    title: String,
    disk: Arc<dyn Disk>,
    file: RwLock<Option<Box<dyn TempFile>>>,
    /// Chunks of this many more bytes may stay in memory.
    room: AtomicUsize,
    buffer_bytes: usize,
}

pub struct Chunk<K> {
    pub key: K,
    pub rows: u64,
    pub bounds: Bounds,
    content: Content,
}

enum Content {
    InMemory(Vec<u8>),
    OnDisk(Range<u64>),
}

impl<K> Chunk<K> {
    pub fn bytes(&self) -> u64 {
        match &self.content {
            Content::InMemory(bytes) => bytes.len() as u64,
            Content::OnDisk(range) => range.end - range.start,
        }
    }
}

impl Spool {
    pub fn new(title: &str, budget: &Budget) -> Arc<Self> {
        Arc::new(Self {
            title: title.to_owned(),
            disk: budget.disk.clone(),
            file: RwLock::default(),
            room: budget.encoder_bytes().min(MOST_IN_MEMORY).into(),
            // A buffer that grows takes up to twice its length.
            buffer_bytes: budget.encoder_bytes() / 2,
        })
    }

    pub fn error(&self, cause: io::Error) -> Error {
        Error::in_node(&self.title, cause.into())
    }

    fn put(&self, bytes: &[u8]) -> io::Result<Content> {
        if self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes.len())).is_ok() {
            return Ok(Content::InMemory(bytes.to_vec()));
        }
        match &mut *self.file.write().unwrap_or_else(PoisonError::into_inner) {
            Some(file) => file.append(bytes),
            none => none.insert(self.disk.create()?).append(bytes),
        }
        .map(Content::OnDisk)
    }

    /// The chunk must come from this spool.
    pub fn read<'a, K>(&self, chunk: &'a Chunk<K>) -> Result<Cow<'a, [u8]>> {
        match &chunk.content {
            Content::InMemory(bytes) => Ok(Cow::Borrowed(bytes)),
            Content::OnDisk(range) => {
                let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
                let read = file.as_ref().expect("the chunk was written").read_range(range);
                read.map(Cow::Owned).map_err(|cause| self.error(cause))
            }
        }
    }
}

/// Makes one thread's rows into chunks, each of which has one key.
pub struct Chunker<K> {
    spool: Arc<Spool>,
    head: RowHead,
    buffers: BTreeMap<K, Vec<u8>>,
    buffered_bytes: usize,
    chunks: Vec<Chunk<K>>,
}

impl<K: Ord + Clone> Chunker<K> {
    pub fn new(spool: &Arc<Spool>, head: RowHead) -> Self {
        let (buffers, chunks) = Default::default();
        Self { spool: spool.clone(), head, buffers, buffered_bytes: 0, chunks }
    }

    /// `pack` appends one row for each item.
    pub fn add<T>(
        &mut self,
        key: K,
        items: impl IntoIterator<Item = T>,
        pack: impl Fn(&mut Vec<u8>, T),
    ) -> Result<()> {
        let buffer = self.buffers.entry(key.clone()).or_default();
        self.buffered_bytes -= buffer.len();
        for item in items {
            pack(buffer, item);
            if buffer.len() >= CHUNK_BYTES {
                self.chunks.push(chunk(&self.spool, key.clone(), buffer, self.head)?);
                buffer.clear();
            }
        }
        self.buffered_bytes += buffer.len();
        let is_full = self.buffered_bytes > self.spool.buffer_bytes.max(CHUNK_BYTES);
        if is_full { self.empty_buffers() } else { Ok(()) }
    }

    fn empty_buffers(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        for (key, buffer) in std::mem::take(&mut self.buffers) {
            if !buffer.is_empty() {
                self.chunks.push(chunk(&self.spool, key, &buffer, self.head)?);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Chunk<K>>> {
        self.empty_buffers().map(|()| self.chunks)
    }
}

fn chunk<K>(spool: &Spool, key: K, bytes: &[u8], head: RowHead) -> Result<Chunk<K>> {
    let (mut rows, mut bounds) = (0, Bounds::default());
    for row in rows::split(bytes, head) {
        rows += 1;
        bounds.include(row.position());
    }
    let content = spool.put(bytes).map_err(|cause| spool.error(cause))?;
    Ok(Chunk { key, rows, bounds, content })
}
