//! Defines the rules by which files arrive and commits are made, and the records that a state
//! stores.
//!
//! This layer has only data and pure functions. Time is an argument, and storage is reached through
//! traits, so the rules can be tested without a clock or a disk.

pub mod address;
pub mod alerts;
pub mod arrival;
pub mod decision;
pub mod deliveries;
pub mod history;
pub mod ledger;
mod log_ref;
pub mod manifest;
pub mod mirror;
pub mod newline;
pub mod open_parts;
pub mod outputs;
pub mod pattern;
pub mod query;
pub mod renames;
pub mod retained;
pub mod rotation;
pub mod sorted;
pub mod stored_table;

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
    /// The time of birth tells a new file from a deleted one whose inode it was given. The value is
    /// 0 where the file system records none.
    pub born: i64,
}

impl Identity {
    /// Compares all but the device, whose number a remount may change.
    pub fn may_be(&self, other: &Self) -> bool {
        (self.inode, self.born) == (other.inode, other.born)
    }
}

/// A file's content counts as unchanged while its stamp is. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub identity: Identity,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    /// Compares all but `changed`, which a rename or a new link updates.
    pub fn is_same_version(&self, other: &Self) -> bool {
        Self { changed: other.changed, ..*self } == *other
    }

    /// Compares only the fields on which two machines that share a file system can agree.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let identity = Identity { inode: self.identity.inode, ..other.identity };
        // In a bucket there is no device, and `born` stands for the ETag.
        let is_object = self.identity.device == 0;
        if is_object { self == other } else { Self { identity, ..*self } == *other }
    }
}
