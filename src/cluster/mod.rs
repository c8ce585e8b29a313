//! The host on several machines: the same stages, as operators of Timely Dataflow.
//!
//! Process 0 leads. It finds the files, commits and publishes, just as it would alone. It has a `line`
//! to each follower, for `orders` and a pulse. Rows never take that way: for each `generation` of the
//! stages, every pair of processes makes a `link`, and hands it to timely.
//!
//! Timely cannot outlive a failure. So whatever goes wrong ends the generation everywhere, and the next
//! one starts from the last commit. Followers only write files whose names no other try has, and
//! which count for nothing until the leader commits them.

mod dataflow;
mod door;
mod follower;
mod generation;
mod handshake;
mod leader;
mod line;
mod link;
mod orders;
mod shares;

use std::path::Path;
use std::time::Duration;

pub use follower::follow;
pub use leader::lead;

use crate::error::{IoContext, Result};

/// A process that has said nothing for this long counts as lost.
const SILENCE: Duration = Duration::from_secs(6);
/// How soon a request to stop, or a loss, is noticed by one who waits.
const TICK: Duration = Duration::from_millis(20);

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.into()).spawn(work);
    started.map(drop).context("start a thread for", Path::new("the cluster"))
}
