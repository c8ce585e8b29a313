//! Keeps a second process out of a state or a sink: with a file lock on a disk, and a lease in a bucket.

use std::fs::{File, OpenOptions, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use super::bucket::lease::{self, Lease};
use super::disk::{DiskStep, create_folders, parent, step};
use super::location::Location;
use super::stamp::{stamp_at, stamp_of_open};
use crate::error::{Error, IoContext, Result};
use crate::protocol::Stamp;

fn is_at(file: &File, path: &Path) -> bool {
    let inode = |stamp: Stamp| stamp.identity.inode;
    stamp_of_open(file).ok().map(inode) == stamp_at(path).map(inode)
}

/// A lock is held until it is dropped or the process ends, however that happens.
pub struct Lock {
    _held: Box<dyn Send>,
}

impl Lock {
    /// An error names `guarded`, the state or the sink that the lock is for.
    pub fn take(lock: &Location, guarded: &Path) -> Result<Self> {
        match lock {
            Location::Disk(path) => Self::take_file(path, guarded),
            Location::Bucket(url) => Ok(Self { _held: Box::new(Lease::take(url, guarded)?) }),
        }
    }

    fn take_file(path: &Path, guarded: &Path) -> Result<Self> {
        // `status` holds the lock for an instant, and a killed process for a little longer.
        const TIMEOUT: Duration = Duration::from_millis(500);
        let open = || OpenOptions::new().write(true).create(true).truncate(false).open(path);
        let (file, start) =
            (step(DiskStep::Create, path, open).context("write", path)?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) if is_at(&file, path) => return Ok(Self { _held: Box::new(file) }),
                // The last holder removed the file, and someone else may have made another.
                Ok(()) => {
                    create_folders(parent(path))?;
                    return Self::take_file(path, guarded);
                }
                Err(TryLockError::WouldBlock) if start.elapsed() < TIMEOUT => {
                    std::thread::sleep(TIMEOUT / 100)
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::Locked { path: guarded.to_owned() });
                }
                Err(TryLockError::Error(error)) => return Err(error).context("lock", path),
            }
        }
    }

    /// Adds something that is released just before the lock.
    pub fn and(self, more: impl Send + 'static) -> Self {
        Self { _held: Box::new((more, self)) }
    }

    pub fn is_taken(lock: &Location) -> bool {
        let is_locked =
            |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        match lock {
            Location::Disk(path) => File::open(path).is_ok_and(is_locked),
            Location::Bucket(url) => lease::is_taken(url),
        }
    }
}
