//! The positions of a source with `corrections`, whose rows must keep their rank when a file is
//! replaced.
//!
//! Such a position has two words, `[anchor, 0b10 << 62 | label << 42 | origin]`. The anchor and the
//! label are the row's [`Slot`], which ranks it. The origin is the position of the line that the row
//! was read from, which makes the position unique and names the row in messages.

use serde::{Deserialize, Serialize};

const ORIGIN_BITS: u32 = 42;
const TAG: u64 = 0b10;

/// A row's place in the order of its source. Rows that share a slot rank by their origins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub anchor: u64,
    pub label: u64,
}

impl Slot {
    /// Every label is below this.
    pub const LABELS: u64 = 1 << 20;

    /// Gives the slot of a line that is read in its turn, with free slots on both sides.
    #[inline]
    pub fn at(origin: u64) -> Self {
        Self { anchor: origin, label: Self::LABELS / 2 }
    }

    /// Gives a later slot at the same anchor, or the last one there.
    #[inline]
    pub fn advanced(self, steps: u64) -> Self {
        Self { label: (self.label + steps).min(Self::LABELS - 1), ..self }
    }

    #[inline]
    pub fn position(self, origin: u64) -> [u64; 2] {
        [self.anchor, TAG << 62 | self.label << ORIGIN_BITS | origin]
    }

    /// Undoes [`Slot::position`].
    #[inline]
    pub fn split([anchor, word]: [u64; 2]) -> (Self, u64) {
        (Self { anchor, label: (word >> ORIGIN_BITS) % Self::LABELS }, word % (1 << ORIGIN_BITS))
    }

    /// Gives the origin in a word, if that is the second word of such a position.
    #[inline]
    pub(super) fn origin_in(word: u64) -> Option<u64> {
        (word >> 62 == TAG).then_some(word % (1 << ORIGIN_BITS))
    }
}
