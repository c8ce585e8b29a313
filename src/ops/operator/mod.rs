//! The one interface of every stateful operator. It imports none of them.
//!
//! Operators are synchronous and know no host. In each epoch a stage calls `begin`, pushes messages,
//! closes each port when its senders have ended, and calls `step` until the epoch is done. An operator
//! may rely on the order of one sender's messages, and on no other order.

mod epoch;
mod key_function;
mod message;
mod spill;

use std::io;
use std::sync::Arc;

pub use epoch::{Epoch, Progress, Summary};
pub use key_function::{KeyFunction, KeyRows};
pub use message::{Emit, Message, Outlet, Payload, Port};
pub use spill::{
    BucketContents, BucketOutcome, ByKind, InputKind, SlicedOperator, Spill, StateSize,
    require_room,
};

pub use super::shared::error::{OpError, Rejected};
pub use super::shared::state::{LoggedRows, RecordWriter};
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

    /// Steps an instance that has no peers, and so takes its own messages.
    fn step_alone(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let mut emits = Vec::new();
        let progress = self.step(&mut emits)?;
        for emit in emits {
            match emit {
                Emit::Peer(_, message) => self.push(message, out)?,
                Emit::Built => {}
                emit => out.push(emit),
            }
        }
        Ok(progress)
    }

    fn summary(&mut self) -> Summary;

    /// Returns `None` if no state outlives an epoch.
    fn state(&mut self) -> Option<&mut dyn Checkpoint>;

    /// Returns `None` if the operator cannot be spilled a bucket at a time.
    fn spill(&mut self) -> Option<&mut dyn Spill> {
        None
    }
}

/// State is saved as a sequence of records. One worker's records make sense without any other's.
pub trait Checkpoint {
    /// Estimates the size of a full checkpoint.
    fn live_bytes(&self) -> usize;

    /// Writes the whole state, or only the last epoch's changes. A stage calls this once after
    /// every epoch.
    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()>;

    /// Replays a record. With `only_owned`, the operator is given the records of all workers, and
    /// keeps the keys that it owns.
    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed>;

    /// Ends the replay. Returns true if the records are outdated, so that the next save must be
    /// whole.
    fn restored(&mut self) -> bool;

    /// Gives the rows that the operator is willing to keep only in its log.
    fn logged(&mut self) -> Option<&mut LoggedRows> {
        None
    }

    /// Takes a record of those rows back into memory, as rows that are saved already.
    fn load(&mut self, record: &[u8]) -> Result<(), Malformed> {
        self.restore(record, false)
    }
}
