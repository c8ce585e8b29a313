//! Drives a job: takes files in, runs epochs on a host, and commits what they did.
//!
//! `run` does this once, and `watch` does it until it is stopped. Both admit files through `intake`
//! and build their epochs in `epoch`, and neither publishes the output of an epoch that failed.

mod clock;
mod epoch;
mod executor;
mod intake;
#[cfg(test)]
mod interleavings;
mod parallel;
mod run;
mod watch;

use std::thread::JoinHandle;

pub use run::{run, run_with};
pub use watch::{SinkPreview, Watch, WatchOptions, preview_rebuild, watch};

use crate::error::{Error, Result};
use crate::inspect::report::{Mismatch, Status};
use crate::protocol::outputs::Token;
use crate::stage::RejectCause;

/// How a job ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// For `watch`, the status has the totals of the whole state.
    pub status: Status,
    /// This call rejected this many rows.
    pub rejected: u64,
    /// The list has the most common reasons for rejecting rows.
    pub causes: Vec<RejectCause>,
    /// For `run`, this lists the joins in which most rows found no partner.
    pub mismatches: Vec<Mismatch>,
}

fn new_token(of_watch: bool) -> Token {
    Token::new(of_watch, crate::storage::random())
}

/// The coordinator has a thread of its own, since the caller's may belong to a Tokio runtime.
fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<JoinHandle<Result<T>>> {
    crate::storage::spawn("coordinator", work)
}

fn join<T>(thread: JoinHandle<Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|panic| Err(Error::from_panic("the coordinator", &*panic)))
}
