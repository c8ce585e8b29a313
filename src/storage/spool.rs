//! Values that wait in a temporary file, so that memory keeps only where each one lies.
//!
//! The file is made for the first value, and is gone with the last handle.

use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::locked;
use crate::data::codec;
use crate::error::{Error, Result};
use crate::ops::shared::spill::{Disk, TempFile};

pub struct Spool {
    disk: Arc<dyn Disk>,
    file: Mutex<Option<Box<dyn TempFile>>>,
}

/// A value in a [`Spool`].
pub struct Spooled<T> {
    spool: Arc<Spool>,
    place: Range<u64>,
    value: PhantomData<T>,
}

fn explain(error: std::io::Error) -> Error {
    let other = |source| Error::Io { action: "use", path: "a temporary file".into(), source };
    error.downcast().unwrap_or_else(other)
}

impl Spool {
    pub fn new(disk: Arc<dyn Disk>) -> Arc<Self> {
        Arc::new(Self { disk, file: Mutex::default() })
    }

    pub fn put<T: Serialize>(self: &Arc<Self>, value: &T) -> Result<Spooled<T>> {
        let bytes = codec::encode(value);
        let place = match &mut *locked(&self.file) {
            Some(file) => file.append(&bytes),
            none => self.disk.create().and_then(|file| none.insert(file).append(&bytes)),
        };
        Ok(Spooled { spool: self.clone(), place: place.map_err(explain)?, value: PhantomData })
    }
}

impl<T: DeserializeOwned> Spooled<T> {
    pub fn get(&self) -> Result<T> {
        let read = locked(&self.spool.file).as_ref().map(|file| file.read_range(&self.place));
        let bytes = read.expect("the value was put there").map_err(explain)?;
        codec::decode(&mut &bytes[..])
            .map_err(|cause| Error::damaged(Path::new("a temporary file"), cause))
    }
}
