//! Keeps a second process out of a state or a sink.

use std::fs::{File, OpenOptions, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use super::bucket::lease::{self, Lease};
use super::disk::{Step, create_folders, parent, step};
use super::input::{stamp_at, stamp_of_open};
use crate::error::{Error, IoContext, Result};
use crate::protocol::Stamp;
use crate::protocol::address::is_in_bucket;

fn is_at(file: &File, path: &Path) -> bool {
    let inode = |stamp: Stamp| stamp.identity.inode;
    stamp_of_open(file).ok().map(inode) == stamp_at(path).map(inode)
}

/// Held until it is dropped or the process ends, however that happens.
pub struct Lock {
    _held: Box<dyn Send>,
}

impl Lock {
    /// `guarded` is what the error names.
    pub fn take(path: &Path, guarded: &Path) -> Result<Self> {
        if is_in_bucket(path) {
            return Ok(Self { _held: Box::new(Lease::take(path, guarded)?) });
        }
        // `status` holds the lock for an instant, and a killed process for a little longer.
        const PATIENCE: Duration = Duration::from_millis(500);
        let open = || OpenOptions::new().write(true).create(true).truncate(false).open(path);
        let (file, start) =
            (step(Step::Create, path, open).context("write", path)?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) if is_at(&file, path) => return Ok(Self { _held: Box::new(file) }),
                // Its holder removed it, and someone else may have made another.
                Ok(()) => {
                    create_folders(parent(path))?;
                    return Self::take(path, guarded);
                }
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => {
                    std::thread::sleep(PATIENCE / 100)
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::Locked { path: guarded.to_owned() });
                }
                Err(TryLockError::Error(error)) => return Err(error).context("lock", path),
            }
        }
    }

    /// With something that is given up first.
    pub fn and(self, more: impl Send + 'static) -> Self {
        Self { _held: Box::new((more, self)) }
    }

    pub fn is_taken(path: &Path) -> bool {
        if is_in_bucket(path) {
            return lease::is_taken(path);
        }
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
