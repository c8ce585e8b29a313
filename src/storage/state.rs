//! The state folder: a lock, the manifest, the logs that it names, and users' requests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::disk::{self, Lock, Writer};
use super::log;
use crate::data::codec;
use crate::error::{Error, Result};
use crate::protocol::decision::Resolution;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::Token;
use crate::protocol::{FileKey, Stamp};

/// What `resolve` leaves for `watch`. It holds for one version of the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub key: FileKey,
    pub stamp: Stamp,
    pub resolution: Resolution,
}

#[derive(Clone, Debug)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn manifest_path(&self) -> PathBuf {
        self.0.join("manifest")
    }

    fn requests_path(&self) -> PathBuf {
        self.0.join("requests")
    }

    pub fn lock(&self) -> Result<Lock> {
        disk::create_folders(&self.0)?;
        Lock::take(&self.0.join("lock"), &self.0)
    }

    pub fn is_locked(&self) -> bool {
        Lock::is_taken(&self.0.join("lock"))
    }

    /// `None` before the first commit.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        read_value(&self.manifest_path())
    }

    /// The commit point: syncs the logs that were written, then replaces the manifest.
    pub fn commit(
        &self,
        manifest: &Manifest,
        written: Vec<Writer>,
        has_new_logs: bool,
    ) -> Result<()> {
        for log in written {
            log.sync()?;
        }
        if has_new_logs {
            disk::sync_folder(&self.0)?;
        }
        disk::replace(&self.manifest_path(), &log::single(&codec::encode(manifest)))
    }

    /// A process may have died between renaming its manifest into place and syncing that.
    pub fn make_durable(&self) -> Result<()> {
        disk::sync_folder(&self.0)
    }

    /// Removes the logs that a manifest does not name, but for one that is being written.
    pub fn sweep(&self, manifest: &Manifest, unfinished: Option<&str>) -> Result<()> {
        let named: BTreeSet<&str> =
            manifest.logs().map(|log| log.name.as_str()).chain(unfinished).collect();
        let is_unused = |name: &String| is_log_name(name) && !named.contains(name.as_str());
        let names = disk::list(&self.0)?.into_iter().map(|(name, _)| name);
        names.filter(is_unused).try_for_each(|name| disk::remove(&self.0.join(name)))
    }

    pub fn add_request(&self, request: &Request) -> Result<()> {
        disk::create_folders(&self.requests_path())?;
        disk::replace(&self.request_path(&request.key), &log::single(&codec::encode(request)))
    }

    pub fn has_request(&self, key: &FileKey) -> bool {
        self.request_path(key).exists()
    }

    fn request_path(&self, key: &FileKey) -> PathBuf {
        let hash = twox_hash::XxHash3_64::oneshot(&codec::encode(key));
        self.requests_path().join(format!("{hash:016x}"))
    }

    /// The requests about files that `committed` still holds. The others have been acted on, or are
    /// of no use, and are removed.
    pub fn open_requests(&self, committed: &Manifest) -> Result<Vec<Request>> {
        let is_open = |request: &Request| {
            let held = committed.held.get(&request.key);
            held.is_some_and(|held| held.has_changed && held.stamp.is_same_version(&request.stamp))
        };
        let (folder, mut open) = (self.requests_path(), Vec::new());
        for (name, _) in disk::list(&folder)?.iter().filter(|(name, _)| !name.contains('.')) {
            match read_value(&folder.join(name)) {
                Ok(Some(request)) if is_open(&request) => open.push(request),
                Ok(_) | Err(Error::Damaged { .. }) => disk::remove(&folder.join(name))?,
                Err(error) => return Err(error),
            }
        }
        Ok(open)
    }
}

/// No two logs share a token, a first commit and an owner.
pub fn log_name(token: Token, commit: u64, owner: &str) -> String {
    format!("{token}-{commit}-{owner}.log")
}

fn is_log_name(name: &str) -> bool {
    name.ends_with(".log") && name.split('-').next().and_then(Token::parse).is_some()
}

fn read_value<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let decode = |bytes: Vec<u8>| {
        codec::decode(&mut &bytes[..]).map_err(|cause| Error::damaged(path, cause))
    };
    log::read_single(path)?.map(decode).transpose()
}
