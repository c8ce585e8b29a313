//! The keys of the ledger's entries. Those of files that are read one after another lie close together.

use super::ReceiptId;
use crate::data::codec;
use crate::protocol::{FileKey, Identity};

/// Leads a key.
#[derive(Clone, Copy)]
pub enum Kind {
    Receipt,
    Link,
    /// A change of this kind or a later one is worth no commit of its own.
    Whereabouts,
    Stretch,
    /// A path that `after` has cleared, and the last receipt that it led to.
    Cleared,
}

impl Kind {
    pub fn prefix(self) -> Vec<u8> {
        vec![self as u8]
    }

    pub fn of_source(self, source: &str) -> Vec<u8> {
        codec::encode(&(self as u8, source))
    }

    fn of_path(self, file: &FileKey) -> Vec<u8> {
        let mut key = self.of_source(&file.source);
        key.extend(file.name.as_encoded_bytes());
        key
    }

    fn of_position(self, position: u64) -> Vec<u8> {
        [&[self as u8][..], &position.to_be_bytes()].concat()
    }
}

pub fn receipt(id: ReceiptId) -> Vec<u8> {
    Kind::Receipt.of_position(id)
}

pub fn stretch(first: u64) -> Vec<u8> {
    Kind::Stretch.of_position(first)
}

/// Of a receipt's or a stretch's key.
pub fn position(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub fn link(file: &FileKey) -> Vec<u8> {
    Kind::Link.of_path(file)
}

pub fn cleared(file: &FileKey) -> Vec<u8> {
    Kind::Cleared.of_path(file)
}

pub fn whereabouts(source: &str, file: Identity) -> Vec<u8> {
    let mut key = Kind::Whereabouts.of_source(source);
    key.extend([file.device, file.born as u64, file.inode].map(u64::to_be_bytes).as_flattened());
    key
}
