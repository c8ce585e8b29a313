//! A state in a bucket, and the local folder in which its logs are read and written as on a disk.
//!
//! The logs' segments are listed beside the manifest, in one object: the *head*. A conditional write
//! of that is the commit.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::scratch::Scratch;
use super::segments::{Segment, Uploads, grow};
use super::{lease, upload};
use crate::error::{Error, IoContext, Result};
use crate::protocol::manifest::{LogRef, Manifest};
use crate::storage::disk::{self, Writer};
use crate::storage::input::InputFile;
use crate::storage::{locked, log, random};

#[derive(Default, Serialize, Deserialize)]
struct Head {
    /// Makes each write differ, and so its ETag.
    nonce: u64,
    manifest: Option<Vec<u8>>,
    segments: Uploads,
}

#[derive(Default)]
struct Known {
    /// The head as last read or written, with its tag.
    head: Option<(Bytes, String)>,
    /// This process is the one that commits, so the head need not be read again.
    is_owned: bool,
    /// By log: how much of the local file is known to be committed.
    fetched: BTreeMap<String, u64>,
    /// Since the last commit: what this process has handed over, or has taken over from others.
    handed: Uploads,
}

pub struct Mirror {
    state: PathBuf,
    scratch: Scratch,
    known: Mutex<Known>,
}

/// The right to commit, until it is dropped or another process takes it.
pub struct Ownership(Arc<Mirror>);

impl Drop for Ownership {
    fn drop(&mut self) {
        locked(&self.0.known).is_owned = false;
    }
}

impl Mirror {
    /// A process has one for each state, so a dashboard reads the logs that its `watch` has.
    pub fn of(state: &Path) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<PathBuf, Weak<Mirror>>> = Mutex::new(BTreeMap::new());
        let mut all = locked(&ALL);
        all.get(state).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (scratch, known) = Default::default();
            let new = Arc::new(Self { state: state.to_owned(), scratch, known });
            all.insert(state.to_owned(), Arc::downgrade(&new));
            new
        })
    }

    pub fn folder(&self) -> Result<&Path> {
        self.scratch.folder()
    }

    fn head_path(&self) -> PathBuf {
        self.state.join("manifest")
    }

    fn segment_path(&self, (log, Segment { bytes, nonce }): (&str, &Segment)) -> PathBuf {
        self.state.join("logs").join(format!("{log}.{}-{}.{nonce:016x}", bytes.start, bytes.end))
    }

    fn segment_paths(&self, segments: &Uploads) -> BTreeSet<PathBuf> {
        segments.all().map(|segment| self.segment_path(segment)).collect()
    }

    fn refresh(&self, known: &mut Known) -> Result<()> {
        if !known.is_owned {
            known.head = super::get(&self.head_path())?.map(|(bytes, object)| (bytes, object.tag));
        }
        Ok(())
    }

    fn head(&self, known: &Known) -> Result<Head> {
        let decode = |(bytes, _): &(Bytes, _)| log::decode_value(&self.head_path(), bytes);
        known.head.as_ref().map_or(Ok(Head::default()), decode)
    }

    /// `None` if the head no longer has `tag`.
    fn write(&self, head: &Head, tag: Option<&str>) -> Result<Option<(Bytes, String)>> {
        let bytes = Bytes::from(log::single_value(head));
        Ok(super::swap(&self.head_path(), tag, bytes.clone())?.map(|tag| (bytes, tag)))
    }

    /// Writes the head again as it is. From then on, no earlier process can commit.
    pub fn own(self: &Arc<Self>) -> Result<Ownership> {
        let known = &mut *locked(&self.known);
        loop {
            self.refresh(known)?;
            let head = match self.head(known) {
                // No process wrote that, so none can commit over it. A rebuild may.
                Err(Error::Damaged { .. }) => break,
                head => Head { nonce: random(), ..head? },
            };
            lease::confirm(&self.state.join("lock"))?;
            if let Some(new) = self.write(&head, known.head.as_ref().map(|(_, tag)| &**tag))? {
                known.head = Some(new);
                break;
            }
        }
        known.is_owned = true;
        Ok(Ownership(self.clone()))
    }

    /// Its bytes.
    pub fn manifest(&self) -> Result<Option<Vec<u8>>> {
        let known = &mut *locked(&self.known);
        self.refresh(known)?;
        Ok(self.head(known)?.manifest)
    }

    /// Brings the local file of a log up to its committed length.
    pub fn fetch(&self, log: &LogRef) -> Result<()> {
        let known = &mut *locked(&self.known);
        while known.fetched.get(&log.name).is_none_or(|&len| len < log.len) {
            let before = known.head.clone();
            match self.download(&log.name, known) {
                Err(error) if !disk::is_not_found(&error) => return Err(error),
                _ if known.fetched.get(&log.name) >= Some(&log.len) => break,
                // A later commit may have merged the segments.
                _ => self.refresh(known)?,
            }
            if known.head == before {
                let path = self.state.join("logs").join(&log.name);
                return Err(Error::damaged(&path, "a segment of it is missing or cut short"));
            }
        }
        Ok(())
    }

    fn download(&self, log: &str, known: &mut Known) -> Result<()> {
        let Some(segments) = self.head(known)?.segments.0.remove(log) else { return Ok(()) };
        let fetched = known.fetched.entry(log.to_owned()).or_default();
        let (mut file, from) = (Writer::at(&self.folder()?.join(log), *fetched)?, *fetched);
        let mut wanted = segments.iter().filter(|segment| segment.bytes.end > from);
        let requests = wanted.clone().map(|segment| {
            super::open(&self.segment_path((log, segment))).map(|(store, key)| store.get(&key))
        });
        let append = |(bytes, _): (Bytes, _)| {
            let range = &wanted.next().expect("each answer has a request").bytes;
            let is_whole = range.start + bytes.len() as u64 == range.end;
            let skip = fetched.checked_sub(range.start).filter(|_| is_whole);
            file.write_all(&bytes[skip.ok_or(ErrorKind::NotFound)? as usize..])?;
            *fetched = range.end;
            Ok(())
        };
        super::overlap(requests, append).context("fetch", &self.state.join("logs").join(log))
    }

    /// Uploads what the logs have gained since they had the segments `before`.
    fn upload<'a>(
        &self,
        logs: impl Iterator<Item = &'a LogRef>,
        mut before: Uploads,
    ) -> Result<(Uploads, u64)> {
        let (nonce, folder) = (random(), self.folder()?);
        let grown = |log: &LogRef| {
            let segments = before.0.remove(&log.name).unwrap_or_default();
            (log.name.clone(), grow(segments, log.len, nonce))
        };
        let uploads = Uploads(logs.map(grown).collect());
        let new = uploads.all().filter(|(_, segment)| segment.nonce == nonce);
        let requests = new.map(|(log, segment)| {
            let (store, key) = super::open(&self.segment_path((log, segment)))?;
            let file = InputFile::open(&folder.join(log))?;
            Ok(store.put(&key, upload::read(&file, segment.bytes.clone())?))
        });
        super::overlap(requests, Ok).context("write", &self.state.join("logs"))?;
        Ok((uploads, nonce))
    }

    pub fn hand_over(&self, logs: &[&LogRef]) -> Result<Uploads> {
        let known = &mut *locked(&self.known);
        (known.handed, _) = self.upload(logs.iter().copied(), std::mem::take(&mut known.handed))?;
        // The other local files are about to go.
        known.fetched.clear();
        Ok(known.handed.clone())
    }

    /// Looks for the end of one log that is new, which shows whether both have one state.
    pub fn take_over(&self, logs: &[&LogRef], uploads: Uploads) -> Result<bool> {
        let committed = self.head(&locked(&self.known)).unwrap_or_default().segments;
        let new = uploads.all().find(|(log, _)| !committed.0.contains_key(*log));
        let is_here = logs.iter().all(|log| uploads.0.contains_key(&log.name))
            && new.map(|new| disk::len(&self.segment_path(new))).transpose()? != Some(None);
        locked(&self.known).handed.0.extend(uploads.0);
        Ok(is_here)
    }

    pub fn commit(&self, manifest: &Manifest) -> Result<()> {
        let (old, tag, handed) = {
            let mut known = locked(&self.known);
            // Only a rebuild gets here with a head that is damaged.
            let old = self.head(&known).unwrap_or_default().segments;
            (old, known.head.clone().map(|(_, tag)| tag), std::mem::take(&mut known.handed))
        };
        let before = Uploads(old.0.clone().into_iter().chain(handed.0).collect());
        let (segments, nonce) = self.upload(manifest.logs(), before)?;
        let head = Head { nonce, manifest: Some(manifest.encode()), segments };
        let written = self.write(&head, tag.as_deref())?;
        let written = written.ok_or_else(|| Error::Fenced { path: self.state.clone() })?;
        {
            let mut known = locked(&self.known);
            known.head = Some(written);
            known.fetched.retain(|log, _| head.segments.0.contains_key(log));
            let own = head.segments.all().filter(|(_, segment)| segment.nonce == nonce);
            known.fetched.extend(own.map(|(log, segment)| (log.to_owned(), segment.bytes.end)));
        }
        let dropped = &self.segment_paths(&old) - &self.segment_paths(&head.segments);
        super::remove(&Vec::from_iter(dropped))
    }

    /// Removes the segments that crashed and stale processes have left.
    pub fn sweep(&self) -> Result<()> {
        let Ok(head) = self.head(&locked(&self.known)) else { return Ok(()) };
        let (folder, named) = (self.state.join("logs"), self.segment_paths(&head.segments));
        let names = super::list(&folder)?.into_iter().map(|(name, _)| name);
        let is_segment =
            |name: &String| name.split_inclusive(".log").next().is_some_and(log::is_name);
        let paths = names.filter(is_segment).map(|name| folder.join(name));
        let unused: Vec<_> = paths.filter(|path| !named.contains(path)).collect();
        lease::confirm(&self.state.join("lock"))?;
        super::remove(&unused)
    }
}
