//! What the workers of a join tell each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::codec::{self, Malformed};
use crate::ops::operator::{Emit, Payload};
use crate::ops::shared::state::{Ref, ReplicaUpdate};
use crate::ops::stateful::join::matching::Shard;

pub enum JoinMessage {
    /// An owner's right rows, which are read-only until every worker has answered `Released`.
    Shard(usize, Arc<Shard>),
    /// The sender no longer reads the shards. It was the first to match these rows of the receiver.
    Released(Vec<Ref>),
    Remote(Remote),
}

/// What takes the place of lending between processes, which share no memory.
#[derive(Serialize, Deserialize)]
pub enum Remote {
    /// For a broadcast: what has changed in this owner's right rows.
    Changes(usize, ReplicaUpdate),
    /// Like [`JoinMessage::Released`], from a worker that probed a replica.
    Released(Vec<Ref>),
    /// For salting: this worker has many left rows of this key, and would probe them itself.
    Ask(usize, Vec<u8>),
    /// The answer: that key, and its right rows.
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
