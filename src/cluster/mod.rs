//! The host on several machines: the same stages, as operators of Timely Dataflow.
//!
//! Process 0 leads. It finds the files, commits and publishes, just as it would alone. It has a `connection`
//! to each follower, for `commands` and a heartbeat. Rows never take that way: for each `generation` of the
//! stages, every pair of processes makes a `link`, and hands it to timely.
//!
//! Timely cannot outlive a failure. So whatever goes wrong ends the generation everywhere, and the next
//! one starts from the last commit. Followers only write files whose names no other try has, and
//! which count for nothing until the leader commits them.

mod assignment;
mod commands;
mod connection;
mod dataflow;
mod follower;
mod generation;
mod handshake;
mod leader;
mod link;
mod listener;
mod registry;

use std::time::Duration;

pub use follower::follow;
pub use leader::lead;

/// A process that has said nothing for this long counts as lost.
const SILENCE_LIMIT: Duration = Duration::from_secs(6);
/// A process that waits for another logs that at this interval.
const REMINDER: Duration = Duration::from_secs(30);
/// A waiting thread notices a request to stop, or a lost process, within this time.
const TICK: Duration = Duration::from_millis(20);
