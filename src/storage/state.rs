//! The state folder: a lock, the manifest, the logs that it names, and users' requests.
//!
//! Replacing the manifest is the one commit point. All that a manifest names is durable before that, so
//! a crash leaves the state as of some commit.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bucket::lease;
use super::bucket::mirror::Mirror;
pub use super::bucket::segments::Uploads;
use super::disk::{self, Writer};
use super::location::Location;
use super::lock::Lock;
use super::log;
use crate::data::codec;
use crate::error::{Error, Result};
use crate::protocol::decision::Resolution;
use crate::protocol::manifest::{LogRef, Manifest};
use crate::protocol::{FileKey, Stamp};

/// What `resolve` leaves for `watch`. It holds for one version of the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub key: FileKey,
    pub stamp: Stamp,
    pub resolution: Resolution,
}

#[derive(Clone)]
pub struct StateFolder {
    location: Location,
    /// A state in a bucket has its logs on this machine too.
    mirror: Option<Arc<Mirror>>,
}

impl StateFolder {
    pub fn new(location: Location) -> Self {
        Self { mirror: location.in_bucket().map(Mirror::of), location }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The state's path or URL, for messages.
    pub fn path(&self) -> &Path {
        self.location.name()
    }

    /// Whether each look at the state costs a request.
    pub fn is_remote(&self) -> bool {
        self.mirror.is_some()
    }

    /// The folder on this machine in which logs are written.
    pub fn local(&self) -> Result<&Path> {
        self.mirror.as_ref().map_or(Ok(self.path()), |mirror| mirror.folder())
    }

    /// Gives the local folder, once it has this log.
    pub fn fetch(&self, log: &LogRef) -> Result<&Path> {
        self.mirror.iter().try_for_each(|mirror| mirror.fetch(log))?;
        self.local()
    }

    /// Does the same for a log that this process may have written without a commit, as a rebuild does.
    pub fn fetch_own(&self, log: &LogRef) -> Result<&Path> {
        match &self.mirror {
            Some(mirror) if mirror.has_committed(log) => self.fetch(log),
            _ => self.local(),
        }
    }

    fn manifest_file(&self) -> Location {
        self.location.join("manifest")
    }

    pub fn requests_folder(&self) -> Location {
        self.location.join("requests")
    }

    /// Whether joinflow writes, replaces or removes an entry of this name in a state's folder.
    pub fn is_reserved(name: &str) -> bool {
        ["lock", "requests", "stdout"].contains(&name)
            || ["manifest", "absent", "outages", "alerts"].contains(&name.trim_end_matches(".new"))
    }

    /// The entries of the folder that joinflow has not written. The lock is the first thing that it
    /// makes, so a reserved name is someone else's unless the lock, or a manifest, is joinflow's.
    pub fn foreign_names(&self) -> Result<Vec<String>> {
        let names: Vec<String> = self.location.list()?.into_iter().map(|(name, _)| name).collect();
        let is = |name: &str, is_own: fn(&[u8]) -> bool| {
            let file = self.location.join(name);
            let is_file =
                names.iter().any(|it| it == name) && !file.on_disk().is_some_and(Path::is_dir);
            Ok::<_, Error>(is_file && file.read()?.is_some_and(|bytes| is_own(&bytes)))
        };
        let is_log = |name: &String| log::is_name(name) || name == "logs" && self.is_remote();
        let is_state =
            names.iter().any(is_log) || is("manifest", |bytes| bytes.starts_with(b"joinflow"))?;
        let has_lock = is("lock", |bytes| bytes.is_empty() || lease::is_lock_record(bytes))?;
        let is_own = |name: &String| match name.as_str() {
            "manifest" | "requests" => is_state,
            name if Self::is_reserved(name) => is_state || has_lock,
            _ => is_log(name) || name.starts_with("callback-") || name.starts_with("sink-"),
        };
        Ok(names.iter().filter(|name| !is_own(name)).cloned().collect())
    }

    pub fn lock(&self) -> Result<Lock> {
        self.location.create_folders()?;
        let lock = Lock::take(&self.location.join("lock"), self.path())?;
        Ok(lock.and(self.mirror.as_ref().map(Mirror::own).transpose()?))
    }

    pub fn is_locked(&self) -> bool {
        Lock::is_taken(&self.location.join("lock"))
    }

    /// Fails if this process is known to have lost the lock, as it can in a bucket.
    pub fn check_lock(&self) -> Result<()> {
        self.location.join("lock").in_bucket().map_or(Ok(()), lease::check)
    }

    /// Gives `None` before the first commit.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let file = self.manifest_file();
        let record = match &self.mirror {
            Some(mirror) => mirror.manifest()?,
            None => {
                file.read()?.map(|bytes| log::single_record(file.name(), &bytes)).transpose()?
            }
        };
        let decode = |record: Vec<u8>| Manifest::decode(&record);
        record.map(decode).transpose().map_err(|cause| Error::damaged(file.name(), cause))
    }

    /// The commit point: makes the logs that were written durable, then replaces the manifest.
    pub fn commit(
        &self,
        manifest: &Manifest,
        written: Vec<Writer>,
        has_new_logs: bool,
    ) -> Result<()> {
        if let Some(mirror) = &self.mirror {
            return mirror.commit(manifest);
        }
        self.sync(written, has_new_logs)?;
        self.manifest_file().replace(log::single(&manifest.encode()))
    }

    /// Opens the present manifest, so that the system frees its blocks when the result is dropped,
    /// and not during the rename that replaces it. Only Unix is sure to allow that rename.
    pub fn pin_manifest(&self) -> Option<std::fs::File> {
        std::fs::File::open(self.manifest_file().on_disk().filter(|_| cfg!(unix))?).ok()
    }

    fn sync(&self, written: Vec<Writer>, has_new_logs: bool) -> Result<()> {
        for log in written {
            log.sync()?;
        }
        if has_new_logs {
            disk::sync_folder(self.path())?;
        }
        Ok(())
    }

    /// Makes a follower's logs durable, for the leader of its cluster to commit.
    pub fn hand_over(&self, logs: &[&LogRef], written: Vec<Writer>) -> Result<Uploads> {
        let Some(mirror) = &self.mirror else {
            let may_have_new_logs = !written.is_empty();
            return self.sync(written, may_have_new_logs).map(|()| Uploads::default());
        };
        let uploads = mirror.hand_over(logs)?;
        self.sweep_local(&logs.iter().map(|log| log.name.as_str()).collect())?;
        Ok(uploads)
    }

    /// Accepts a follower's logs for the next commit. Gives false if they are not in this state.
    pub fn take_over(&self, logs: &[&LogRef], uploads: Uploads) -> Result<bool> {
        if let Some(mirror) = &self.mirror {
            return mirror.take_over(logs, uploads);
        }
        let is_here = |log: &&LogRef| Ok(self.location.join(&log.name).len()?.is_some());
        logs.iter().map(is_here).find(|found| !matches!(found, Ok(true))).unwrap_or(Ok(true))
    }

    /// Mends what a process that died has left: a manifest that was renamed into place but not synced,
    /// or segments that no commit names.
    pub fn recover(&self) -> Result<()> {
        self.mirror.as_ref().map_or_else(|| disk::sync_folder(self.path()), |mirror| mirror.sweep())
    }

    /// Removes the logs that a manifest does not name, but for one that is being written.
    pub fn sweep(&self, manifest: &Manifest, unfinished: Option<&str>) -> Result<()> {
        self.sweep_local(&manifest.logs().map(|log| log.name.as_str()).chain(unfinished).collect())
    }

    fn sweep_local(&self, named: &BTreeSet<&str>) -> Result<()> {
        let is_unused = |name: &String| log::is_name(name) && !named.contains(name.as_str());
        let folder = self.local()?;
        let names = disk::list(folder)?.into_iter().map(|(name, _)| name);
        names.filter(is_unused).try_for_each(|name| disk::remove(&folder.join(name)))
    }

    /// Records the addresses of the processes that a cluster waits for, so that `status` can show them.
    pub fn note_absent(&self, addresses: &[String]) -> Result<()> {
        match addresses {
            [] => self.location.join("absent").remove(),
            _ => self.location.join("absent").replace(log::single_value(&addresses)),
        }
    }

    pub fn absent(&self) -> Result<Vec<String>> {
        Ok(self.location.join("absent").read_value()?.unwrap_or_default())
    }

    pub fn add_request(&self, request: &Request) -> Result<()> {
        self.requests_folder().create_folders()?;
        self.request_file(&request.key).replace(log::single_value(request))
    }

    pub fn has_request(&self, key: &FileKey) -> bool {
        matches!(self.request_file(key).len(), Ok(Some(_)))
    }

    fn request_file(&self, key: &FileKey) -> Location {
        let hash = twox_hash::XxHash3_64::oneshot(&codec::encode(key));
        self.requests_folder().join(format!("{hash:016x}"))
    }

    /// The requests about files that `committed` still holds. The others have been acted on, or are
    /// of no use, and are removed.
    pub fn open_requests(&self, committed: &Manifest) -> Result<Vec<Request>> {
        self.requests(committed, Location::remove)
    }

    /// Gives the same requests and removes none, so it is safe beside a running `watch`.
    pub fn peek_requests(&self, committed: &Manifest) -> Result<Vec<Request>> {
        self.requests(committed, |_| Ok(()))
    }

    fn requests(
        &self,
        committed: &Manifest,
        on_stale: impl Fn(&Location) -> Result<()>,
    ) -> Result<Vec<Request>> {
        let is_open = |request: &Request| {
            let held = committed.held.get(&request.key);
            held.is_some_and(|held| held.can_resolve && held.stamp.is_same_version(&request.stamp))
        };
        let is_request = |name: &str| name.len() == 16 && u64::from_str_radix(name, 16).is_ok();
        let (folder, mut open) = (self.requests_folder(), Vec::new());
        for (name, _) in folder.list()?.iter().filter(|(name, _)| is_request(name)) {
            match folder.join(name).read_value() {
                Ok(Some(request)) if is_open(&request) => open.push(request),
                Ok(_) | Err(Error::Damaged { .. }) => on_stale(&folder.join(name))?,
                Err(error) => return Err(error),
            }
        }
        Ok(open)
    }
}
