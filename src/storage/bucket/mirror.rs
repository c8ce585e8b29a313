//! A state in a bucket, and the local folder in which its logs are read and written as on a disk.
//!
//! The logs' segments are listed beside the manifest, in one object: the *head*. A conditional write
//! of that is the commit.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::scratch::Scratch;
use super::segments::{Segment, Uploads, grow};
use super::store::overlap;
use super::url::ObjectUrl;
use super::{lease, objects};
use crate::error::{Error, IoContext, Result};
use crate::protocol::manifest::{LogRef, Manifest};
use crate::storage::disk::{self, Writer};
use crate::storage::{locked, log, random};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    /// This number makes each write differ, and so its ETag.
    nonce: u64,
    manifest: Option<Vec<u8>>,
    segments: Uploads,
}

#[derive(Default)]
struct Cache {
    /// The head as last read or written, with its ETag.
    head: Option<(Bytes, String)>,
    /// The head is decoded on first use, since a rebuild may replace one that is damaged.
    decoded: OnceCell<Head>,
    /// This process is the one that commits, so the head need not be read again.
    is_owned: bool,
    /// For each log, how much of its local file is known to be committed.
    fetched: BTreeMap<String, u64>,
    /// This process has handed over these segments, or taken them over from others, since the last
    /// commit.
    handed: Uploads,
}

impl Cache {
    fn set_head(&mut self, head: Option<(Bytes, String)>) {
        if self.head != head {
            (self.head, self.decoded) = (head, OnceCell::new());
        }
    }
}

pub struct Mirror {
    state: ObjectUrl,
    scratch: Scratch,
    cache: Mutex<Cache>,
}

/// The right to commit, until it is dropped or another process takes it.
pub struct Ownership(Arc<Mirror>);

impl Drop for Ownership {
    fn drop(&mut self) {
        locked(&self.0.cache).is_owned = false;
    }
}

impl Mirror {
    /// A process has one mirror for each state, so a dashboard reads the logs that its `watch` has.
    pub fn of(state: &ObjectUrl) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<ObjectUrl, Weak<Mirror>>> = Mutex::new(BTreeMap::new());
        let mut all = locked(&ALL);
        all.get(state).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (scratch, cache) = Default::default();
            let new = Arc::new(Self { state: state.clone(), scratch, cache });
            all.insert(state.clone(), Arc::downgrade(&new));
            new
        })
    }

    pub fn folder(&self) -> Result<&Path> {
        self.scratch.folder()
    }

    fn head_url(&self) -> ObjectUrl {
        self.state.join("manifest")
    }

    fn segment_url(&self, (log, Segment { bytes, nonce }): (&str, &Segment)) -> ObjectUrl {
        self.state.join("logs").join(&format!("{log}.{}-{}.{nonce:016x}", bytes.start, bytes.end))
    }

    fn segment_urls(&self, segments: &Uploads) -> BTreeSet<ObjectUrl> {
        segments.all().map(|segment| self.segment_url(segment)).collect()
    }

    fn refresh(&self, cache: &mut Cache) -> Result<()> {
        if !cache.is_owned {
            cache.set_head(
                objects::get(&self.head_url())?.map(|(bytes, object)| (bytes, object.etag)),
            );
        }
        Ok(())
    }

    fn head<'a>(&self, cache: &'a Cache) -> Result<&'a Head> {
        if let Some(head) = cache.decoded.get() {
            return Ok(head);
        }
        let decode = |(bytes, _): &(Bytes, _)| log::decode_value(self.head_url().name(), bytes);
        let head = cache.head.as_ref().map_or(Ok(Head::default()), decode)?;
        Ok(cache.decoded.get_or_init(|| head))
    }

    /// A damaged head has no segments. Only a rebuild goes on with such a head.
    fn committed_segments(&self, cache: &Cache) -> Uploads {
        self.head(cache).map(|head| head.segments.clone()).unwrap_or_default()
    }

    /// Gives `None` if the head no longer has `etag`.
    fn write(&self, head: &Head, etag: Option<&str>) -> Result<Option<(Bytes, String)>> {
        let bytes = Bytes::from(log::single_value(head));
        Ok(objects::compare_and_swap(&self.head_url(), etag, bytes.clone())?
            .map(|etag| (bytes, etag)))
    }

    /// Writes the head again as it is. From then on, no earlier process can commit.
    pub fn own(self: &Arc<Self>) -> Result<Ownership> {
        let cache = &mut *locked(&self.cache);
        loop {
            self.refresh(cache)?;
            let head = match self.head(cache) {
                // No process wrote a damaged head, so none can commit over it. A rebuild may.
                Err(Error::Damaged { .. }) => break,
                head => Head { nonce: random(), ..head?.clone() },
            };
            lease::confirm(&self.state.join("lock"))?;
            if let Some(new) = self.write(&head, cache.head.as_ref().map(|(_, etag)| &**etag))? {
                cache.set_head(Some(new));
                break;
            }
        }
        cache.is_owned = true;
        Ok(Ownership(self.clone()))
    }

    /// Gives the manifest's bytes, or `None` before the first commit.
    pub fn manifest(&self) -> Result<Option<Vec<u8>>> {
        let cache = &mut *locked(&self.cache);
        self.refresh(cache)?;
        Ok(self.head(cache)?.manifest.clone())
    }

    pub fn has_committed(&self, log: &LogRef) -> bool {
        self.head(&locked(&self.cache)).is_ok_and(|head| head.segments.0.contains_key(&log.name))
    }

    /// Brings the local file of a log up to its committed length.
    pub fn fetch(&self, log: &LogRef) -> Result<()> {
        let cache = &mut *locked(&self.cache);
        while cache.fetched.get(&log.name).is_none_or(|&len| len < log.len) {
            let before = cache.head.clone();
            match self.download(&log.name, cache) {
                Err(error) if !disk::is_not_found(&error) => return Err(error),
                _ if cache.fetched.get(&log.name) >= Some(&log.len) => break,
                // A later commit may have merged the segments.
                _ => self.refresh(cache)?,
            }
            if cache.head == before {
                let url = self.state.join("logs").join(&log.name);
                return Err(Error::damaged(url.name(), "a segment of it is missing or cut short"));
            }
        }
        Ok(())
    }

    fn download(&self, log: &str, cache: &mut Cache) -> Result<()> {
        let Some(segments) = self.head(cache)?.segments.0.get(log).cloned() else { return Ok(()) };
        let fetched = cache.fetched.entry(log.to_owned()).or_default();
        let (mut file, from) = (Writer::at(&self.folder()?.join(log), *fetched)?, *fetched);
        let mut wanted = segments.iter().filter(|segment| segment.bytes.end > from);
        let requests = wanted.clone().map(|segment| {
            let url = self.segment_url((log, segment));
            objects::store(&url).map(|store| store.get(url.key()))
        });
        let append = |(bytes, _): (Bytes, _)| {
            let range = &wanted.next().expect("each answer has a request").bytes;
            let is_whole = range.start + bytes.len() as u64 == range.end;
            let skip = fetched.checked_sub(range.start).filter(|_| is_whole);
            file.write_all(&bytes[skip.ok_or(ErrorKind::NotFound)? as usize..])?;
            *fetched = range.end;
            Ok(())
        };
        overlap(requests, append).context("fetch", self.state.join("logs").join(log).name())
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
            let url = self.segment_url((log, segment));
            let mut bytes = vec![0; (segment.bytes.end - segment.bytes.start) as usize];
            disk::read_at(&File::open(folder.join(log))?, &mut bytes, segment.bytes.start)?;
            Ok(objects::store(&url)?.put(url.key(), bytes.into()))
        });
        overlap(requests, Ok).context("write", self.state.join("logs").name())?;
        Ok((uploads, nonce))
    }

    /// Uploads a follower's logs, for the leader to commit.
    pub fn hand_over(&self, logs: &[&LogRef]) -> Result<Uploads> {
        let cache = &mut *locked(&self.cache);
        (cache.handed, _) = self.upload(logs.iter().copied(), std::mem::take(&mut cache.handed))?;
        // The other local files are about to go.
        cache.fetched.clear();
        Ok(cache.handed.clone())
    }

    /// Accepts a follower's uploads for the next commit. Gives false if one new segment is not to be
    /// found, which shows that the follower has another state.
    pub fn take_over(&self, logs: &[&LogRef], uploads: Uploads) -> Result<bool> {
        let committed = self.committed_segments(&locked(&self.cache));
        let new = uploads.all().find(|(log, _)| !committed.0.contains_key(*log));
        let is_here = logs.iter().all(|log| uploads.0.contains_key(&log.name))
            && !matches!(
                new.map(|new| objects::head(&self.segment_url(new))).transpose()?,
                Some(None)
            );
        locked(&self.cache).handed.0.extend(uploads.0);
        Ok(is_here)
    }

    pub fn commit(&self, manifest: &Manifest) -> Result<()> {
        let (old, etag, handed) = {
            let mut cache = locked(&self.cache);
            let old = self.committed_segments(&cache);
            (old, cache.head.clone().map(|(_, etag)| etag), std::mem::take(&mut cache.handed))
        };
        let before = Uploads(old.0.clone().into_iter().chain(handed.0).collect());
        let (segments, nonce) = self.upload(manifest.logs(), before)?;
        let head = Head { nonce, manifest: Some(manifest.encode()), segments };
        let written = self.write(&head, etag.as_deref())?;
        let written = written.ok_or_else(|| Error::Fenced { path: self.state.name().into() })?;
        {
            let mut cache = locked(&self.cache);
            cache.set_head(Some(written));
            cache.fetched.retain(|log, _| head.segments.0.contains_key(log));
            let own = head.segments.all().filter(|(_, segment)| segment.nonce == nonce);
            cache.fetched.extend(own.map(|(log, segment)| (log.to_owned(), segment.bytes.end)));
        }
        let dropped = &self.segment_urls(&old) - &self.segment_urls(&head.segments);
        objects::remove(&dropped)
    }

    /// Removes the segments that crashed and stale processes have left.
    pub fn sweep(&self) -> Result<()> {
        let named = self.head(&locked(&self.cache)).map(|head| self.segment_urls(&head.segments));
        let (folder, Ok(named)) = (self.state.join("logs"), named) else { return Ok(()) };
        let names = objects::list(&folder)?.into_iter().map(|(name, _)| name);
        let is_segment =
            |name: &String| name.split_inclusive(".log").next().is_some_and(log::is_name);
        let urls = names.filter(is_segment).map(|name| folder.join(&name));
        let unused: Vec<_> = urls.filter(|url| !named.contains(url)).collect();
        lease::confirm(&self.state.join("lock"))?;
        objects::remove(&unused)
    }
}
