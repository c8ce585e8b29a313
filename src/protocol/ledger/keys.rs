//! Encodes the keys of the ledger's entries.
//!
//! A key starts with its [`Kind`], and positions are big-endian, so the entries of files that are
//! read one after another lie close together. States store these bytes, so the encoding must not
//! change.

use twox_hash::XxHash3_128;

use super::receipt::Scope;
use crate::data::{Micros, codec};
use crate::protocol::retained::ChunkId;
use crate::protocol::{FileKey, Identity, ReceiptId};

/// The first byte of a key says what its entry holds. States store that byte, so a new kind goes
/// last.
#[derive(Clone, Copy)]
pub enum Kind {
    Receipt,
    Link,
    /// A change of this kind or a later one is worth no commit of its own.
    InodeEntry,
    PositionRange,
    /// The entry maps a path that `after` has cleared to the last receipt that it led to.
    Cleared,
    /// The entry maps a hash of content that was read to its receipt.
    Content,
    /// The entry maps a hash of a file's first lines to the latest receipts that begin with them.
    Opening,
    /// The entry maps a receipt to the names, other than its first, that it was found under.
    Aliases,
    /// The entry maps a commit's number to what a rebuild needs to repeat it.
    Commit,
    /// The entry describes a file that `after` has removed, and that may still have a writer.
    SoftRemoval,
    /// The entry maps a file's rank to what is known of its retained rows.
    RetainedFile,
    /// The entry says where one chunk of a file's retained rows lies.
    RetainedChunk,
    /// The entry puts a file whose rows are retained in its source's queue of expiry.
    Expiry,
    /// The entry says which version of its file a receipt is, and whether it was taken back.
    Version,
    /// The entry says when a receipt's file was read.
    ReadRecord,
    /// The entry says when a value of a source's `per` was last seen.
    LastSeen,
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

    fn of_inode(self, source: &str, file: Identity) -> Vec<u8> {
        let mut key = self.of_source(source);
        key.extend(
            [file.device, file.born as u64, file.inode].map(u64::to_be_bytes).as_flattened(),
        );
        key
    }

    fn of_position(self, position: u64) -> Vec<u8> {
        [&[self as u8][..], &position.to_be_bytes()].concat()
    }
}

pub fn receipt(id: ReceiptId) -> Vec<u8> {
    Kind::Receipt.of_position(id)
}

pub fn position_range(first: u64) -> Vec<u8> {
    Kind::PositionRange.of_position(first)
}

/// Extracts the position from the key of a receipt or of a position range.
pub fn position(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub fn link(file: &FileKey) -> Vec<u8> {
    Kind::Link.of_path(file)
}

pub fn cleared(file: &FileKey) -> Vec<u8> {
    Kind::Cleared.of_path(file)
}

pub fn aliases(id: ReceiptId) -> Vec<u8> {
    Kind::Aliases.of_position(id)
}

pub fn version(id: ReceiptId) -> Vec<u8> {
    Kind::Version.of_position(id)
}

pub fn read_record(id: ReceiptId) -> Vec<u8> {
    Kind::ReadRecord.of_position(id)
}

pub fn last_seen(source: &str, value: &str) -> Vec<u8> {
    [&Kind::LastSeen.of_source(source)[..], value.as_bytes()].concat()
}

pub fn commit(number: u64) -> Vec<u8> {
    Kind::Commit.of_position(number)
}

pub fn retained_file(rank: ReceiptId) -> Vec<u8> {
    Kind::RetainedFile.of_position(rank)
}

pub fn chunks_of(rank: ReceiptId) -> Vec<u8> {
    Kind::RetainedChunk.of_position(rank)
}

pub fn chunk(id: ChunkId) -> Vec<u8> {
    [&chunks_of(id.rank)[..], &id.first_line.to_be_bytes()].concat()
}

pub fn expiry(source: &str, since: Micros, rank: ReceiptId) -> Vec<u8> {
    [&Kind::Expiry.of_source(source)[..], &since.to_be_bytes(), &rank.to_be_bytes()].concat()
}

/// Equal content in another source or in another Hive partition gives other rows, and so another key.
pub fn hashed(kind: Kind, scope: &Scope, hash: u128) -> Vec<u8> {
    let partitions: Vec<_> = scope.partitions.iter().map(|it| (&it.key, &it.value)).collect();
    let hash = XxHash3_128::oneshot(&codec::encode(&(scope.source, partitions, hash)));
    [&[kind as u8][..], &hash.to_be_bytes()].concat()
}

pub fn soft_removal(source: &str, file: Identity) -> Vec<u8> {
    Kind::SoftRemoval.of_inode(source, file)
}

pub fn inode_entry(source: &str, file: Identity) -> Vec<u8> {
    Kind::InodeEntry.of_inode(source, file)
}
