//! A sorted run in a temporary file, for changes of the ledger that have outgrown memory before their
//! commit. Memory keeps four bytes for each entry, so that looking for an absent key reads nothing.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use twox_hash::XxHash3_64;

use crate::data::codec;
use crate::ops::shared::spill::{Disk, TempFile};
use crate::protocol::sorted::{Block, Merged, Run, Unreadable};

const BLOCK_BYTES: usize = if cfg!(test) { 200 } else { 4 << 10 };

pub struct TemporaryRun {
    file: Box<dyn TempFile>,
    /// The index maps each block's first key to its place in the file.
    index: Block,
    /// The hashes of all keys are sorted, for a binary search.
    hashes: Vec<u32>,
    /// The block that was read last is cached with its number.
    cached: Mutex<Option<(usize, Arc<Block>)>>,
}

fn hash(key: &[u8]) -> u32 {
    XxHash3_64::oneshot(key) as u32
}

/// The disk wraps an error that says what to do about it.
fn cause(error: io::Error) -> Unreadable {
    let kind = error.kind();
    Unreadable(error.into_inner().unwrap_or_else(|| io::Error::from(kind).into()))
}

impl TemporaryRun {
    /// `most` is an upper bound on the number of entries.
    pub fn write(disk: &dyn Disk, mut entries: Merged, most: usize) -> Result<Self, Unreadable> {
        let (file, hashes) = (disk.create().map_err(cause)?, Vec::with_capacity(most));
        let mut run = Self { file, index: Block::default(), hashes, cached: Mutex::default() };
        let mut block = Block::default();
        while let Some((key, value)) = entries.next_entry()? {
            run.hashes.push(hash(&key));
            block.push(&key, &value);
            if block.bytes().len() >= BLOCK_BYTES {
                run.append(&std::mem::take(&mut block))?;
            }
        }
        run.hashes.sort_unstable();
        run.append(&block).map(|()| run)
    }

    fn append(&mut self, block: &Block) -> Result<(), Unreadable> {
        if let Some((first, _)) = block.get(0) {
            let place = self.file.append(block.bytes()).map_err(cause)?;
            self.index.push(first, &codec::encode(&place));
        }
        Ok(())
    }
}

impl Run for TemporaryRun {
    fn may_have(&self, key: &[u8]) -> bool {
        self.hashes.binary_search(&hash(key)).is_ok()
    }

    fn find(&self, key: &[u8]) -> Option<usize> {
        self.index.floor(key)
    }

    fn block(&self, index: usize) -> Result<Option<Arc<Block>>, Unreadable> {
        let Some((_, mut place)) = self.index.get(index) else { return Ok(None) };
        let cached = &mut *self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        if cached.as_ref().is_none_or(|(own, _)| *own != index) {
            let bytes = self.file.read_range(&codec::decode(&mut place)?).map_err(cause)?;
            *cached = Some((index, Arc::new(Block::parse(bytes)?)));
        }
        Ok(cached.as_ref().map(|(_, block)| block.clone()))
    }
}
