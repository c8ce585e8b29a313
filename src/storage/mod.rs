//! Every access to a file, on a disk or in a bucket.

pub mod after;
pub mod bucket;
pub mod disk;
pub mod input;
mod lakes;
pub mod ledger;
pub mod lock;
pub mod log;
pub mod memory;
pub mod notify;
pub mod output;
pub mod pipe;
pub mod scan;
pub mod state;
pub mod temp;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// For names that no other process may draw.
pub fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// A panic ends the job, and nothing that it left half done is committed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
