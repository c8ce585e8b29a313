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
    /// The only input, or a join's left.
    Main = 0,
    Right = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outlet {
    Main = 0,
    Unmatched = 1,
    UnmatchedRight = 2,
}

/// What one worker sends to an operator on another.
pub enum Message {
    /// All the rows, or a selection of them: the batch is shared, not copied.
    Rows(Port, Arc<Keyed>, Option<Vec<u32>>),
    /// Rows without keys.
    Plain(Batch),
    Own(Box<dyn Payload>),
    /// One sender has no more for this port in this epoch.
    End(Port),
}

/// A message that only its operator understands.
pub trait Payload: Any + Send {
    /// The bytes that it keeps alive in a mailbox. A payload without weight never waits for room there,
    /// so peers can send it to each other without a deadlock.
    fn weight(&self) -> usize {
        0
    }

    /// The rows or partial groups that it brings.
    fn rows(&self) -> usize {
        0
    }

    /// Appends its bytes, for another process.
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

    /// The bytes that it keeps alive while it waits in a mailbox.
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
    /// For the same operator on the given worker.
    Peer(usize, Message),
    /// Left rows no longer have to queue here.
    Built,
    /// For the rest of the epoch, this worker can probe left rows of this key of another process.
    Borrowed(Vec<u8>),
    /// Most left rows found no partner. This is what a sample of them shows.
    Misses(Box<Misses>),
}
