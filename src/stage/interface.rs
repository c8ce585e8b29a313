//! How a host drives a stage.
//!
//! A host begins an epoch, and then steps the stage for as long as it says `Working`. When it needs
//! input, the host gives it one message and steps it again. Each step's outbox must be delivered in
//! order before the next step, which is what bounds the rows in flight.

use std::sync::Arc;

use super::address::StageId;
use super::report::Report;
use super::work::Work;
use crate::error::Result;
use crate::format::Chunk;
use crate::ops::operator::{Message, Port, Progress};

pub trait Stage {
    fn begin(&mut self, work: &Arc<Work>);

    fn accept(&mut self, message: Message) -> Result<()>;

    /// Says that every sender has ended. A host calls this if it tracks that itself, and passes no
    /// `End` on to reducers.
    fn close(&mut self, _port: Port) {}

    /// Does a bounded amount of work.
    fn step(&mut self) -> Result<Step>;

    /// Takes an [`Outgoing::Borrowed`] from a join on the same worker, at any time.
    fn note_borrowed(&mut self, _join: usize, _key: &[u8]) {}
}

pub struct Step {
    pub outbox: Vec<Outgoing>,
    pub progress: Progress,
}

impl Step {
    /// Whether the stage has more to do without further input.
    pub fn has_more(&self) -> bool {
        self.progress == Progress::Working
    }
}

pub enum Outgoing {
    Message {
        to: StageId,
        worker: usize,
        message: Message,
    },
    Print(Chunk),
    /// This worker's share of a join has all of its right rows.
    Built {
        join: usize,
    },
    /// This worker's share of a join can now probe a key of another process. The stages that feed it
    /// may keep that key's rows here, and a host that does not tell them only loses that saving.
    Borrowed {
        join: usize,
        key: Vec<u8>,
    },
    /// A mapper or a reducer has finished the epoch.
    Done(Box<Report>),
}

/// Returns a function that sends a message to the node's reducer on a given worker.
pub(super) fn sender(outbox: &mut Vec<Outgoing>, node: usize) -> impl FnMut(usize, Message) {
    move |worker, message| {
        outbox.push(Outgoing::Message { to: StageId::Reducer(node), worker, message })
    }
}
