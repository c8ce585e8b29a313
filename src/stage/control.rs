//! The handle through which another thread follows a job, and stops it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::gauges::Gauges;
use crate::error::{Error, Result};

/// Follows a job from another thread, and can stop it.
#[derive(Debug, Default)]
pub struct Control {
    stopped: AtomicBool,
    is_winding_up: AtomicBool,
    pub(crate) bytes_found: AtomicU64,
    pub(crate) bytes_read: AtomicU64,
    pub(crate) gauges: Gauges,
}

impl Control {
    /// Whatever has not been committed is dropped.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// The bytes of input read so far, and those found.
    pub fn progress(&self) -> (u64, u64) {
        (self.bytes_read.load(Relaxed), self.bytes_found.load(Relaxed))
    }

    /// All that a cluster adds up, in one order on every process.
    pub(crate) fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        std::iter::once(&self.bytes_read).chain(self.gauges.counters())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let must_end = self.stopped.load(Relaxed) && !self.is_winding_up.load(Relaxed);
        if must_end { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// For the last, short piece of work after a stop.
    pub(crate) fn despite_stop<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_winding_up.store(true, Relaxed);
        let outcome = work();
        self.is_winding_up.store(false, Relaxed);
        outcome
    }
}
