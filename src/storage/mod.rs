//! Every access to a file, on a disk or in a bucket.
//!
//! A `location` is a place on either, and hands each call to `disk` or to `bucket`. Input comes
//! from `sources`, and output leaves through `sinks`. The `state` folder keeps `log`s, the
//! `ledger` and `retained` rows under a `lock`.

pub mod alerts;
pub mod archive_names;
pub mod bucket;
pub mod disk;
pub mod folder_watcher;
pub mod ledger;
pub mod location;
pub mod lock;
pub mod log;
pub mod memory;
pub mod outages;
pub mod pipe;
#[cfg(feature = "postgres")]
mod postgres;
pub mod program;
pub mod retained;
pub mod sinks;
pub mod sources;
pub mod spool;
pub mod stamp;
pub mod state;
pub mod temp;
pub mod withdrawals;

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use crate::error::{IoContext, Result};

/// Draws a number for a name that no other process may have.
pub fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// Ignores poisoning: a panic ends the job, and nothing that it left half done is committed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread with a name, or says that the system would not.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let started = std::thread::Builder::new().name(name.into()).spawn(work);
    started.context("start a thread for", Path::new(&format!("the {name}")))
}
