//! What timely carries from one worker to another: an envelope within a process, and its bytes
//! between processes.

use std::io::Write;

use timely::Accountable;
use timely::bytes::arc::Bytes;
use timely::communication::Push;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{self, ContainerBytes, Stamp};

use crate::data::Block;
use crate::ops::operator::{Message, Port};
use crate::stage::StageId;

/// A message, with its receiver and sender.
pub struct Envelope {
    pub stage: StageId,
    pub from: usize,
    /// The message counts this many bytes against its sender's credit.
    pub weight: usize,
    pub content: EnvelopeBody,
}

pub enum EnvelopeBody {
    Message(Message),
    /// The sender has room for this many more bytes.
    Credit(usize),
    /// The sender's share of this join has its right side.
    Built,
    /// A worker puts this mark in its own inbox where a frontier passed, and never sends it.
    Closed(Port),
}

/// A packet carries the index of the worker that it is for.
#[derive(Default)]
pub enum Packet {
    #[default]
    Empty,
    Envelope(usize, Box<Envelope>),
    Bytes(usize, Vec<u8>),
}

impl Accountable for Packet {
    fn record_count(&self) -> i64 {
        i64::from(!matches!(self, Self::Empty))
    }
}

impl Packet {
    fn bytes(&self) -> &[u8] {
        let Self::Bytes(_, bytes) = self else {
            unreachable!("the context packs what leaves its process")
        };
        bytes
    }
}

/// timely keeps messages aligned to eight bytes. The padding does no harm, since a packed envelope
/// says where it ends.
impl ContainerBytes for Packet {
    fn from_bytes(bytes: Bytes) -> Self {
        let mut own = Vec::with_capacity(bytes.len() + Block::PADDING);
        own.extend_from_slice(&bytes);
        Self::Bytes(0, own)
    }

    fn length_in_bytes(&self) -> usize {
        self.bytes().len().next_multiple_of(8)
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        let padding = &[0; 8][..self.length_in_bytes() - self.bytes().len()];
        let written = writer.write_all(self.bytes()).and_then(|()| writer.write_all(padding));
        written.expect("timely has made room for it");
    }
}

pub struct ByAddress;

impl Distributor<Packet> for ByAddress {
    fn partition<T: Clone, P: Push<channels::Message<T, Packet>>>(
        &mut self,
        packet: &mut Packet,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        if let Packet::Envelope(worker, _) | Packet::Bytes(worker, _) = *packet {
            channels::Message::push_at(packet, stamp.clone(), &mut pushers[worker]);
        }
    }

    fn flush<T: Clone, P: Push<channels::Message<T, Packet>>>(
        &mut self,
        _: &Stamp<T>,
        _: &mut [P],
    ) {
    }
}
