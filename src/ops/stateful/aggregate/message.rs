//! What a combiner sends to the reducers, besides the rows that it passes on untouched.

use super::groups::{Partials, numbers};
use super::spec::AggregateSpec;
use crate::data::codec::Malformed;
use crate::ops::operator::Payload;
use crate::ops::shared::state::Chunk;

pub enum CombinerMessage {
    Partials(Partials),
    /// An aggregate with very many groups gets packed rows, in a job of one process.
    Packed(PackedRows),
}

/// The rows all belong to one part, and have the layout of the aggregate's input.
pub struct PackedRows {
    pub part: usize,
    pub rows: usize,
    pub chunk: Chunk,
}

impl CombinerMessage {
    pub fn decode(spec: &AggregateSpec, mut bytes: &[u8]) -> Result<Self, Malformed> {
        Partials::load(spec, &mut bytes).map(Self::Partials)
    }
}

impl Payload for CombinerMessage {
    fn weight(&self) -> usize {
        match self {
            Self::Partials(partials) => partials.weight(),
            Self::Packed(packed) => packed.chunk.bytes.capacity(),
        }
    }

    fn rows(&self) -> usize {
        match self {
            Self::Partials(partials) => partials.keys.len(),
            Self::Packed(packed) => packed.rows,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let Self::Partials(partials) = self else { unreachable!("a cluster packs no rows") };
        partials.save(&numbers(0, partials.keys.len()), out);
    }
}
