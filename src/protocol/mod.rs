//! The rules of arrival and of commit, as data and pure functions. Time is an argument.

pub mod address;
pub mod arrival;
pub mod decision;
pub mod history;
pub mod ledger;
pub mod manifest;
pub mod newline;
pub mod outputs;
pub mod pattern;
pub mod renames;
pub mod rotation;
pub mod sorted;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// A receipt is named by its file's first position.
pub type ReceiptId = u64;

/// A file as one source knows it. The name is its path as the topology would write it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileKey {
    pub name: OsString,
    pub source: String,
}

/// Which file this is, whatever its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub device: u64,
    pub inode: u64,
    /// Tells a new file from a deleted one whose inode it was given. 0 where it is not recorded.
    pub born: i64,
}

impl Identity {
    /// The same but for the device, whose number a remount may change.
    pub fn may_be(&self, other: &Self) -> bool {
        (self.inode, self.born) == (other.inode, other.born)
    }
}

/// While this stays the same, so does a file's content. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub identity: Identity,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    /// The same but for `changed`, which a rename or a new link moves.
    pub fn is_same_version(&self, other: &Self) -> bool {
        Self { changed: other.changed, ..*self } == *other
    }

    /// The same, as far as two machines that share a file system can agree.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let identity = Identity { inode: self.identity.inode, ..other.identity };
        // In a bucket there is no device, and `born` stands for the ETag.
        let is_object = self.identity.device == 0;
        if is_object { self == other } else { Self { identity, ..*self } == *other }
    }
}
