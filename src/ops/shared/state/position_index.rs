//! An index of a store's rows by their position, which a store builds only once it needs one.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;

use super::Ref;

#[derive(Debug, Default)]
pub struct PositionIndex {
    /// This maps the hash of a position to the newest row that has it.
    pub rows: HashMap<u64, Ref>,
    /// The rows before this address are in the index.
    pub end: Ref,
}

impl PositionIndex {
    pub fn footprint(&self) -> usize {
        2 * self.rows.capacity() * size_of::<(u64, Ref)>()
    }

    pub fn hash(&self, position: impl Iterator<Item = u64>) -> u64 {
        let mut hasher = self.rows.hasher().build_hasher();
        position.for_each(|word| word.hash(&mut hasher));
        hasher.finish()
    }
}
