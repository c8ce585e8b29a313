//! What goes into an operator, and what comes out.
//!
//! Rows have one form for all operators. Whatever else an operator's instances tell each other is a
//! [`Payload`] of a type of its own, which stages and hosts carry without looking inside.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::Batch;
use crate::ops::shared::error::Rejected;
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::near_miss::Misses;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Port {
    /// Most operators have only this input. A join takes its left rows here.
    Main = 0,
    Right = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outlet {
    Main = 0,
    Unmatched = 1,
    UnmatchedRight = 2,
    Waiting = 3,
    WaitingRight = 4,
}

impl Outlet {
    pub const ALL: [Self; 5] =
        [Self::Main, Self::Unmatched, Self::UnmatchedRight, Self::Waiting, Self::WaitingRight];

    pub fn unmatched(side: Port) -> Self {
        [Self::Unmatched, Self::UnmatchedRight][side as usize]
    }

    pub fn waiting(side: Port) -> Self {
        [Self::Waiting, Self::WaitingRight][side as usize]
    }

    /// Every outlet but the main one gives rows of this side of a join.
    pub fn side(self) -> Option<Port> {
        match self {
            Self::Main => None,
            Self::Unmatched | Self::Waiting => Some(Port::Main),
            Self::UnmatchedRight | Self::WaitingRight => Some(Port::Right),
        }
    }

    /// A topology writes this after the node's name.
    pub fn suffix(self) -> &'static str {
        ["", ".unmatched", ".unmatched_right", ".waiting", ".waiting_right"][self as usize]
    }
}

/// What one worker sends to an operator on another.
pub enum Message {
    /// The receiver takes the selected rows, or all without a selection. The batch is shared, not
    /// copied.
    Rows(Port, Arc<Keyed>, Option<Vec<u32>>),
    /// These rows have no keys.
    Plain(Batch),
    Own(Box<dyn Payload>),
    /// One sender has sent all that it has for this port in this epoch.
    End(Port),
}

/// A message that only its operator understands.
pub trait Payload: Any + Send {
    /// Returns the bytes that the payload keeps alive in a mailbox. A payload without weight never
    /// waits for credit, so peers can send it to each other without a deadlock.
    fn weight(&self) -> usize {
        0
    }

    /// Counts the rows or partial groups in the payload.
    fn rows(&self) -> usize {
        0
    }

    /// Serializes the payload for another process.
    fn encode(&self, _out: &mut Vec<u8>) {
        unreachable!("this payload shares memory, so it stays in its process")
    }
}

impl<T: Payload> From<T> for Message {
    fn from(payload: T) -> Self {
        Self::Own(Box::new(payload))
    }
}

impl Message {
    pub fn is<T: Payload>(&self) -> bool {
        matches!(self, Self::Own(payload) if (&**payload as &dyn Any).is::<T>())
    }

    /// Takes out the payload. Any other message would be a mistake in the plan.
    pub fn open<T: Payload>(self) -> T {
        let Self::Own(payload) = self else { unreachable!("this operator takes no such rows") };
        *(payload as Box<dyn Any>).downcast().expect("an operator gets only its own payloads")
    }

    /// Returns the bytes that the message keeps alive while it waits in a mailbox.
    pub fn weight(&self) -> usize {
        match self {
            Self::Rows(_, keyed, None) => keyed.weight(),
            Self::Rows(_, keyed, Some(rows)) => keyed.weight() * rows.len() / keyed.batch.rows,
            Self::Plain(batch) => batch.weight(),
            Self::Own(payload) => payload.weight(),
            Self::End(_) => 0,
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Rows(_, keyed, rows) => rows.as_ref().map_or(keyed.batch.rows, Vec::len),
            Self::Plain(batch) => batch.rows,
            Self::Own(payload) => payload.rows(),
            Self::End(_) => 0,
        }
    }

    pub fn port(&self) -> Port {
        match self {
            Self::Rows(port, ..) | Self::End(port) => *port,
            Self::Plain(_) | Self::Own(_) => Port::Main,
        }
    }
}

pub enum Emit {
    Rows(Outlet, Batch),
    Rejected(Rejected),
    /// The message goes to the same operator on the given worker.
    Peer(usize, Message),
    /// A join's right side has closed on this worker, so left rows no longer have to queue.
    Built,
    /// This worker has borrowed the key from another process, and can probe its left rows for the
    /// rest of the epoch.
    Borrowed(Vec<u8>),
    /// Most left rows found no partner, and a sample of their keys shows these likely causes.
    Misses(Box<Misses>),
}
