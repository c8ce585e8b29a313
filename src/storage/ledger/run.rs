//! Stores a sorted run as a log: compressed blocks, then an index with each block's first key. A
//! lookup reads one block, so only the index has to be in memory.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::data::codec;
use crate::error::{Error, IoContext, Result};
use crate::protocol::manifest::RunRef;
use crate::protocol::sorted::{Block, Run, Unreadable};
use crate::storage::disk::Writer;
use crate::storage::locked;
use crate::storage::log::Log;

/// A block has this size before compression. Tests have few entries.
const BLOCK_BYTES: usize = if cfg!(test) { 500 } else { 16 << 10 };
/// A few blocks are enough, since one arrival reads few, and the next mostly reads the same.
const CACHED_BLOCKS: usize = 8;

/// Says where a block lies in the log. The index has one for each block.
#[derive(Serialize, Deserialize)]
struct BlockHandle {
    offset: u64,
    len: usize,
    unpacked_len: u32,
}

pub struct RunFile {
    path: PathBuf,
    index: Block,
    reading: Mutex<RunReader>,
}

struct RunReader {
    /// The file stays open, so that a reader is not disturbed when a merge removes the file.
    log: Log,
    /// The cached blocks, with the one that was used last at the front.
    cached: VecDeque<(usize, Arc<Block>)>,
}

impl RunFile {
    pub fn open(folder: &Path, run: &RunRef) -> Result<Arc<Self>> {
        let path = folder.join(&run.log.name);
        let mut log = Log::new(folder, Some(run.log.clone()));
        let index = log.read(None, run.index_offset, run.index_len)?;
        let index = Block::parse(index).map_err(|cause| Error::damaged(&path, cause))?;
        let reading = Mutex::new(RunReader { log, cached: VecDeque::new() });
        Ok(Arc::new(Self { path, index, reading }))
    }

    fn read(&self, log: &mut Log, mut handle: &[u8]) -> Result<Block> {
        let malformed = |cause| Error::damaged(&self.path, cause);
        let BlockHandle { offset, len, unpacked_len } =
            codec::decode(&mut handle).map_err(malformed)?;
        let packed = log.read(None, offset, len)?;
        let bytes = zstd::bulk::decompress(&packed, unpacked_len as usize);
        Block::parse(bytes.map_err(|cause| Error::damaged(&self.path, cause))?).map_err(malformed)
    }
}

impl Run for RunFile {
    fn find(&self, key: &[u8]) -> Option<usize> {
        self.index.floor(key)
    }

    fn block(&self, index: usize) -> Result<Option<Arc<Block>>, Unreadable> {
        let Some((_, handle)) = self.index.get(index) else { return Ok(None) };
        let RunReader { log, cached } = &mut *locked(&self.reading);
        let found = cached.iter().position(|(own, _)| *own == index);
        let block = match found.and_then(|at| cached.remove(at)) {
            Some((_, block)) => block,
            None => Arc::new(self.read(log, handle).map_err(|error| Unreadable(error.into()))?),
        };
        cached.truncate(CACHED_BLOCKS - 1);
        cached.push_front((index, block.clone()));
        Ok(Some(block))
    }
}

pub struct RunWriter {
    pub name: String,
    log: Log,
    block: Block,
    index: Block,
}

impl RunWriter {
    pub fn new(folder: &Path, name: String) -> Self {
        Self { name, log: Log::new(folder, None), block: Block::default(), index: Block::default() }
    }

    /// Keys must be added in ascending order.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.block.push(key, value);
        if self.block.bytes().len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        let block = std::mem::take(&mut self.block);
        let Some((first, _)) = block.get(0) else { return Ok(()) };
        let packed =
            zstd::bulk::compress(block.bytes(), 1).context("write", Path::new(&self.name))?;
        let offset = self.log.append_of(None, &self.name, &packed)?;
        let (len, unpacked_len) = (packed.len(), block.bytes().len() as u32);
        self.index.push(first, &codec::encode(&BlockHandle { offset, len, unpacked_len }));
        Ok(())
    }

    /// Gives the run and its file, which must be synced before a manifest names it.
    pub fn finish(mut self) -> Result<(RunRef, Option<Writer>)> {
        self.end_block()?;
        let index_offset = self.log.append_of(None, &self.name, self.index.bytes())?;
        let (log, written) = self.log.seal();
        let log = log.expect("the index has been appended");
        Ok((RunRef { log, index_offset, index_len: self.index.bytes().len() }, written))
    }
}
