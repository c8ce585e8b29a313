//! The one interface of every stateful operator. It imports none of them.
//!
//! Operators are synchronous and know no host. In each epoch a stage calls `begin`, pushes messages,
//! closes each port when its senders have ended, and calls `step` until the epoch is done. An operator
//! may rely on the order of one sender's messages, and on no other order.

mod epoch;
mod message;
mod spill;

use std::io;
use std::sync::Arc;

pub use epoch::{Epoch, Progress, Summary};
pub use message::{Emit, Message, Outlet, Payload, Port};
pub use spill::{ByKind, Contents, InputKind, Outcome, Size, Sliced, Spill};

pub use super::shared::error::{OpError, Rejected};
pub use super::shared::state::RecordWriter;
pub use super::shared::worker::Worker;
use crate::data::codec::Malformed;

pub trait Operator {
    fn begin(&mut self, epoch: &Arc<Epoch>);

    /// Takes any message but `End`, which the stage counts.
    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError>;

    /// Every sender has ended the epoch on this port.
    fn close(&mut self, port: Port);

    /// Does a bounded amount of work.
    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError>;

    fn summary(&mut self) -> Summary;

    /// `None` if nothing outlives an epoch.
    fn state(&mut self) -> Option<&mut dyn Checkpoint>;

    /// `None` if it cannot work a bucket at a time.
    fn spill(&mut self) -> Option<&mut dyn Spill> {
        None
    }
}

/// State as a sequence of records. One worker's records make sense without any other's.
pub trait Checkpoint {
    /// About the size of a whole save.
    fn live_bytes(&self) -> usize;

    /// Writes everything, or what the last epoch changed. Called once after every epoch.
    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()>;

    /// Replays a record. With `only_owned`, the records of all workers pass by, and this one picks
    /// out its own keys.
    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed>;

    /// Ends the replay. True if the records are outdated, so that the next save must be whole.
    fn restored(&mut self) -> bool;
}
