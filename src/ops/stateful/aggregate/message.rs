//! What a combiner sends to the reducers, besides the rows that it passes on untouched.

use super::groups::{Partials, numbers};
use super::row_format::PackedRows;
use super::spec::AggregateSpec;
use crate::data::codec::Malformed;
use crate::ops::operator::Payload;

pub enum CombinerMessage {
    Partials(Partials),
    /// An aggregate with very many groups gets packed rows, in a job of one process.
    /// The rows all belong to the part with this number.
    Packed(usize, PackedRows),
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
            Self::Packed(_, packed) => packed.bytes.capacity(),
        }
    }

    fn rows(&self) -> usize {
        match self {
            Self::Partials(partials) => partials.keys.len(),
            Self::Packed(_, packed) => packed.rows,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let Self::Partials(partials) = self else { unreachable!("a cluster packs no rows") };
        partials.save(&numbers(0, partials.keys.len()), out);
    }
}
