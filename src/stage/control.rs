//! The handle through which another thread follows a job, and stops it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::gauges::Gauges;
use crate::error::{Error, Result};

/// Follows a job from another thread, and can stop it.
#[derive(Debug, Default)]
pub struct Control {
    stopped: AtomicBool,
    ignores_stop: AtomicBool,
    pub(crate) bytes_found: AtomicU64,
    pub(crate) bytes_read: AtomicU64,
    pub(crate) gauges: Gauges,
}

impl Control {
    /// Stops the job. Whatever has not been committed is dropped.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Returns the bytes of input that have been read so far, and the bytes that have been found.
    pub fn progress(&self) -> (u64, u64) {
        (self.bytes_read.load(Relaxed), self.bytes_found.load(Relaxed))
    }

    /// Lists the counters that a cluster adds up. Their order is the same in every process.
    pub(crate) fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        std::iter::once(&self.bytes_read).chain(self.gauges.counters())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let must_end = self.stopped.load(Relaxed) && !self.ignores_stop.load(Relaxed);
        if must_end { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs `work` even if a stop was requested. It is meant for the last, short epoch after a
    /// stop.
    pub(crate) fn despite_stop<T>(&self, work: impl FnOnce() -> T) -> T {
        self.ignores_stop.store(true, Relaxed);
        let outcome = work();
        self.ignores_stop.store(false, Relaxed);
        outcome
    }
}
