//! One version of an object, as an input. Each block is fetched once, into a temporary file, since an
//! input is read twice: to prove it, and for its rows.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, RwLock};

use super::objects;
use super::store::{IN_FLIGHT, Object, PendingRequest, SaveBytes, Store};
use super::url::ObjectUrl;
use crate::format::{Input, Slice};
use crate::ops::shared::spill::{Disk, TempFile};
use crate::protocol::Stamp;
use crate::storage::locked;
use crate::storage::temp::TempFolder;

const BLOCK_BYTES: u64 = 2 << 20;

/// Where a block lies in the temporary file, once it has arrived.
type BlockOffset = LazyLock<io::Result<u64>, PendingRequest<u64>>;

pub struct Download {
    store: &'static dyn Store,
    object: Object,
    file: Arc<RwLock<Box<dyn TempFile>>>,
    blocks: Mutex<HashMap<u64, Arc<BlockOffset>>>,
    failure: OnceLock<io::Error>,
}

impl Download {
    pub fn open(url: &ObjectUrl) -> io::Result<Self> {
        let store = objects::store(url)?;
        let object = store.head(url.key())?;
        let file = Arc::new(RwLock::new(TempFolder(std::env::temp_dir()).create()?));
        Ok(Self { store, object, file, blocks: Mutex::default(), failure: OnceLock::new() })
    }

    /// Reads are pinned to the ETag, so the object is as it was unless a read has failed. A failure of the network
    /// is given again here, lest it be taken for a fault in the content.
    pub fn pinned_stamp(&self) -> io::Result<Stamp> {
        match self.failure.get() {
            None => Ok(self.object.stamp()),
            Some(error) if error.kind() == ErrorKind::NotFound => Ok(Stamp::default()),
            Some(error) => Err(copy_error(error)),
        }
    }

    pub fn into_reader(self) -> impl io::Read {
        let size = self.object.size;
        Slice::new(&(Arc::new(self) as Arc<dyn Input>), 0..size)
    }

    /// Gives a block and requests the next few, unless it is the first, which may be read for a
    /// header alone.
    fn block(&self, index: u64) -> Arc<BlockOffset> {
        let mut blocks = locked(&self.blocks);
        let ahead = if index == 0 { 0 } else { IN_FLIGHT as u64 };
        for index in index..self.object.size.div_ceil(BLOCK_BYTES).min(index + 1 + ahead) {
            blocks.entry(index).or_insert_with(|| Arc::new(self.request(index * BLOCK_BYTES)));
        }
        blocks[&index].clone()
    }

    fn request(&self, start: u64) -> BlockOffset {
        let (range, file) = (start..self.object.size.min(start + BLOCK_BYTES), self.file.clone());
        let len = range.end - range.start;
        let save: SaveBytes = Box::new(move |bytes| {
            if bytes.len() as u64 != len {
                return Err(io::Error::other("the server sent another range than was asked for"));
            }
            Ok(file.write().unwrap_or_else(PoisonError::into_inner).append(&bytes)?.start)
        });
        LazyLock::new(self.store.get_range(&self.object, range, save))
    }
}

fn copy_error(error: &io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::AlreadyExists => io::Error::new(ErrorKind::NotFound, "it has been replaced"),
        kind => io::Error::new(kind, error.to_string()),
    }
}

impl Input for Download {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let within = offset % BLOCK_BYTES;
        let left = self.object.size.saturating_sub(offset).min(BLOCK_BYTES - within);
        let count = buffer.len().min(left as usize);
        if count > 0 {
            let block = self.block(offset / BLOCK_BYTES);
            let fail = |error| copy_error(self.failure.get_or_init(|| copy_error(error)));
            let start = *LazyLock::force(&block).as_ref().map_err(fail)?;
            let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
            file.read_at(&mut buffer[..count], start + within)?;
        }
        Ok(count)
    }
}
