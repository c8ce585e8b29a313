//! Describes a file on its way through the intake: as a scan lists it, as a candidate for reading,
//! and once it has been examined.
//!
//! A candidate only seems finished. Examining it shows whether it can be read, has to wait, or has
//! a fault.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::format::{Fault, Survey, without_packed_ending};
use crate::job::JobSource;
use crate::protocol::sorted::Unreadable;
use crate::protocol::{FileKey, ReceiptId, Stamp};
use crate::storage::location::Location;
use crate::storage::sources::InputFile;

/// A file as a scan lists it, which takes less memory than a [`Candidate`].
pub type Listed<'a> = (&'a JobSource, PathBuf, Stamp);

/// A file that seems finished.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub key: FileKey,
    pub location: Location,
    /// A scan saw the file with this stamp.
    pub stamp: Stamp,
    /// Whether a writer has the file open, if notifications have told.
    pub has_writer: Option<bool>,
    /// A rebuild reads the file from the archive, where it has this name.
    pub archived: Option<OsString>,
    /// A rebuild reads the file under the name that it once had, which may now be another file's.
    pub is_replayed: bool,
}

impl Candidate {
    pub fn new(source: &JobSource, name: &Path, stamp: Stamp) -> Self {
        let (key, location) = (source.key(name), source.scanner.locate(name));
        Self { key, location, stamp, has_writer: None, archived: None, is_replayed: false }
    }

    /// The files come in the order of their keys.
    pub fn in_order(mut files: Vec<Listed>) -> impl ExactSizeIterator<Item = Self> {
        files.sort_unstable_by(|a, b| {
            (a.1.as_os_str(), &a.0.name).cmp(&(b.1.as_os_str(), &b.0.name))
        });
        files.into_iter().map(|(source, name, stamp)| Self::new(source, &name, stamp))
    }

    pub(super) fn is_packed(&self) -> bool {
        without_packed_ending(&self.key.name.to_string_lossy()).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    /// The file is no longer as the scan saw it, or is gone.
    Changed,
    HasWriter,
}

/// Why a file cannot be read now.
pub enum NotReadable {
    Unfinished(Unfinished),
    Fault(Fault),
    /// The ledger has failed, which ends the admission.
    Ledger(Unreadable),
}

impl From<Unreadable> for NotReadable {
    fn from(cause: Unreadable) -> Self {
        Self::Ledger(cause)
    }
}

impl From<Fault> for NotReadable {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Changed => Self::Unfinished(Unfinished::Changed),
            Fault::Io(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Self::Unfinished(Unfinished::Changed)
            }
            fault => Self::Fault(fault),
        }
    }
}

pub struct Examined {
    pub stamp: Stamp,
    /// A file that stays closed until its rows are read has no input yet.
    pub input: Option<Arc<dyn InputFile>>,
    pub survey: Survey,
    /// The survey's relation is to this receipt.
    pub baseline: Option<ReceiptId>,
    /// Neither the system nor a notification could tell whether a writer has the file open.
    pub may_be_open: bool,
}
