//! Takes files in, runs epochs on a host, and commits what they did.

mod clock;
mod epoch;
mod executor;
mod intake;
#[cfg(test)]
mod interleavings;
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
    /// For `watch`, the totals of its state.
    pub status: Status,
    /// The rows that this call rejected.
    pub rejected: u64,
    /// The commonest reasons for that.
    pub causes: Vec<RejectCause>,
    /// For `run`, the joins in which most rows found no partner.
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
