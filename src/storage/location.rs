//! Where a file or a folder lies: on a disk, or in a bucket.
//!
//! A topology's text becomes a [`Location`] in one place, [`Location::new`]. What makes sense on both
//! kinds of storage is a method here. Anything else has to match on the kind, so an `s3://` address
//! cannot reach the file system by mistake.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bucket::download::Download;
use super::bucket::{ObjectUrl, objects};
use super::{disk, log};
use crate::error::{IoContext, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "OsString", into = "OsString")]
pub enum Location {
    Disk(PathBuf),
    Bucket(ObjectUrl),
}

impl From<OsString> for Location {
    fn from(name: OsString) -> Self {
        Self::given(name)
    }
}

impl From<Location> for OsString {
    fn from(location: Location) -> Self {
        location.name().into()
    }
}

impl Location {
    /// Where a name leads that is written in a topology in the folder `base`.
    pub fn new(base: &Path, name: impl AsRef<Path>) -> Self {
        ObjectUrl::parse(name.as_ref()).map_or_else(|| Self::Disk(base.join(name)), Self::Bucket)
    }

    /// Where a name leads that was given on a command line.
    pub fn given(name: impl AsRef<Path>) -> Self {
        Self::new(Path::new(""), name)
    }

    /// The path or the URL, for messages, receipts and patterns. It is not for opening.
    pub fn name(&self) -> &Path {
        match self {
            Self::Disk(path) => path,
            Self::Bucket(url) => url.name(),
        }
    }

    pub fn on_disk(&self) -> Option<&Path> {
        if let Self::Disk(path) = self { Some(path) } else { None }
    }

    pub fn in_bucket(&self) -> Option<&ObjectUrl> {
        if let Self::Bucket(url) = self { Some(url) } else { None }
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.join(name)),
            Self::Bucket(url) => Self::Bucket(url.join(&name.as_ref().to_string_lossy())),
        }
    }

    pub fn parent(&self) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(disk::parent(path).to_owned()),
            Self::Bucket(url) => Self::Bucket(url.parent()),
        }
    }

    /// The neighbour whose name `rename` makes of this one's.
    pub fn sibling(&self, rename: impl FnOnce(&str) -> String) -> Self {
        let name = rename(&self.name().file_name().unwrap_or_default().to_string_lossy());
        Self::given(self.name().with_file_name(name))
    }

    /// Whether this is `folder`, or lies below it. Neither is resolved first.
    pub fn starts_with(&self, folder: &Self) -> bool {
        self.name().starts_with(folder.name())
    }

    /// Gives the same place with every link resolved, so that two spellings of it are equal.
    pub fn resolved(&self) -> Self {
        self.on_disk().map_or_else(|| self.clone(), |path| Self::Disk(disk::resolved(path)))
    }

    /// A file's length, if the file exists.
    pub fn len(&self) -> Result<Option<u64>> {
        match self {
            Self::Disk(path) => disk::len(path),
            Self::Bucket(url) => Ok(objects::head(url)?.map(|object| object.size)),
        }
    }

    /// A prefix is a folder while anything lies below it.
    pub fn is_folder(&self) -> Result<bool> {
        match self {
            Self::Disk(path) => Ok(path.is_dir()),
            Self::Bucket(url) => objects::is_folder(url),
        }
    }

    /// The names in a folder, each with whether it is a folder. A missing folder has none.
    pub fn list(&self) -> Result<Vec<(String, bool)>> {
        match self {
            Self::Disk(path) => disk::list(path),
            Self::Bucket(url) => objects::list(url),
        }
    }

    /// A file's content, if the file exists.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Disk(path) => disk::read(path),
            Self::Bucket(url) => Ok(objects::get(url)?.map(|(bytes, _)| bytes.into())),
        }
    }

    /// Opens a file that joinflow has written, to read it from start to end.
    pub fn reader(&self) -> Result<Box<dyn Read>> {
        let opened = match self {
            Self::Disk(path) => File::open(path).map(|file| Box::new(file) as Box<dyn Read>),
            Self::Bucket(url) => Download::open(url).map(|it| Box::new(it.into_reader()) as _),
        };
        opened.context("read", self.name())
    }

    /// The value in a file that [`log::single_value`] made, if the file exists.
    pub fn read_value<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.read()?.map(|bytes| log::decode_value(self.name(), &bytes)).transpose()
    }

    /// Puts `bytes` in the place of a file, whole or not at all, and durably.
    pub fn replace(&self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Disk(path) => disk::replace(path, &bytes),
            Self::Bucket(url) => objects::put(url, bytes),
        }
    }

    /// A file that is already gone is no error.
    pub fn remove(&self) -> Result<()> {
        match self {
            Self::Disk(path) => disk::remove(path),
            Self::Bucket(url) => objects::remove([url]),
        }
    }

    /// Gives the folders that were new, outermost first. A bucket needs none.
    pub fn create_folders(&self) -> Result<Vec<PathBuf>> {
        self.on_disk().map_or(Ok(Vec::new()), disk::create_folders)
    }

    /// Makes the names in a folder durable. In a bucket they are from the start.
    #[cfg_attr(test, track_caller)]
    pub fn sync_folder(&self) -> Result<()> {
        let Self::Disk(path) = self else { return Ok(()) };
        disk::sync_folder(path)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().display().fmt(f)
    }
}
