//! The messages with which the workers of a join lend and release their right rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::codec::{self, Malformed};
use crate::ops::operator::{Emit, Payload};
use crate::ops::shared::state::{Ref, ReplicaUpdate};
use crate::ops::stateful::join::matching::Shard;

pub enum JoinMessage {
    /// An owner lends its right rows, which stay read-only until every prober has answered
    /// `Released`.
    Shard(usize, Arc<Shard>),
    /// The sender no longer reads the shards. It was the first to match these rows of the receiver.
    Released(Vec<Ref>),
    Remote(Remote),
}

/// Processes share no memory, so these messages take the place of lending between them.
#[derive(Serialize, Deserialize)]
pub enum Remote {
    /// In a broadcast, an owner sends the changes to its right rows.
    Changes(usize, ReplicaUpdate),
    /// A worker that probed a replica sends this in place of [`JoinMessage::Released`].
    Released(Vec<Ref>),
    /// With salting, a worker that has many left rows of a key asks for the key's right rows.
    Ask(usize, Vec<u8>),
    /// The owner answers `Ask` with the key and its right rows.
    Loan(Vec<u8>, ReplicaUpdate),
}

impl JoinMessage {
    pub fn decode(mut bytes: &[u8]) -> Result<Self, Malformed> {
        codec::decode(&mut bytes).map(Self::Remote)
    }

    pub fn to(self, worker: usize) -> Emit {
        Emit::Peer(worker, self.into())
    }
}

impl Payload for JoinMessage {
    fn encode(&self, out: &mut Vec<u8>) {
        let Self::Remote(remote) = self else { unreachable!("a shard stays in its process") };
        codec::encode_into(remote, out);
    }
}
