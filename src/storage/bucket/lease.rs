//! A lock in a bucket: an object that its holder keeps rewriting. Another process may take it once
//! that stops, so the holder can lose it at any moment, and no commit depends on it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::objects;
use super::scratch::{self, PROCESS, Scratch};
use super::url::ObjectUrl;
use crate::error::{Error, IoContext, Result};
use crate::storage::{locked, random, spawn};

const RENEWAL: Duration = Duration::from_secs(3);
/// A holder on another machine counts as dead when it has been silent for this long.
const EXPIRY: Duration = Duration::from_secs(10);
/// A killed process on this machine keeps its lock for a moment.
const EXIT_DELAY: Duration = Duration::from_millis(500);

/// This process holds these locks.
static HELD: Mutex<BTreeMap<ObjectUrl, Arc<HeldLease>>> = Mutex::new(BTreeMap::new());

/// These processes have been silent at one lock for long enough, so their other locks need no wait.
static SILENT: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

#[derive(Serialize, Deserialize)]
struct LockRecord {
    process: u64,
    /// A process draws this number each time that it takes a lock.
    #[serde(rename = "tenure")]
    holder: u64,
    /// This time makes each record differ. Clocks differ too, so only `status` compares it with one.
    renewed: i64,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

pub fn is_lock_record(bytes: &[u8]) -> bool {
    serde_json::from_slice::<LockRecord>(bytes).is_ok()
}

/// Gives a lock's record and its ETag. The record is `None` if joinflow did not write it.
fn read(url: &ObjectUrl) -> Result<Option<(Option<LockRecord>, String)>> {
    Ok(objects::get(url)?.map(|(bytes, object)| (serde_json::from_slice(&bytes).ok(), object.etag)))
}

struct HeldLease {
    url: ObjectUrl,
    guarded: PathBuf,
    id: u64,
    is_lost: AtomicBool,
}

impl HeldLease {
    fn record(&self) -> Bytes {
        let record = LockRecord { process: *PROCESS, holder: self.id, renewed: now() };
        serde_json::to_vec(&record).expect("numbers can be written").into()
    }

    fn lost(&self) -> Error {
        self.is_lost.store(true, Relaxed);
        Error::Fenced { path: self.guarded.clone() }
    }

    /// Gives the lock's ETag.
    fn confirm(&self) -> Result<String> {
        match read(&self.url)? {
            Some((Some(record), etag)) if record.holder == self.id => Ok(etag),
            _ => Err(self.lost()),
        }
    }

    fn acquire(&self) -> Result<()> {
        let (start, first) = (Instant::now(), read(&self.url)?.map(|(_, etag)| etag));
        let taken = || Error::Locked { path: self.guarded.clone() };
        let mut has_said = false;
        let free = loop {
            let Some((record, etag)) = read(&self.url)? else { break None };
            let process = record.map(|record| record.process);
            match process.and_then(scratch::is_alive) {
                Some(false) => break Some(etag),
                None if process.is_some_and(|it| locked(&SILENT).contains(&it)) => {
                    break Some(etag);
                }
                Some(true) if start.elapsed() < EXIT_DELAY => {}
                None if first.as_ref() == Some(&etag) && start.elapsed() >= EXPIRY => {
                    locked(&SILENT).extend(process);
                    break Some(etag);
                }
                None if first.as_ref() == Some(&etag) => {
                    if !std::mem::replace(&mut has_said, true) {
                        let guarded = self.guarded.display();
                        tracing::info!(
                            "waiting to see whether the process that has {guarded} lives"
                        );
                    }
                }
                _ => return Err(taken()),
            }
            std::thread::sleep(EXIT_DELAY / 2);
        };
        objects::compare_and_swap(&self.url, free.as_deref(), self.record())?
            .map(drop)
            .ok_or_else(taken)
    }

    /// Some servers take a conditional write and ignore its condition.
    fn require_conditions(&self) -> io::Result<()> {
        let store = objects::store(&self.url)?;
        for etag in [None, Some("\"00000000000000000000000000000000\"")] {
            match store.put_if(self.url.key(), self.record(), etag) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
                Ok(_) => {
                    return Err(io::Error::other(
                        "the server ignores the conditions of a write (If-Match, If-None-Match), \
                         so two processes could both commit; upgrade it, or write to a disk",
                    ));
                }
            }
        }
        Ok(())
    }

    /// A renewal that fails on the network is simply tried again at the next turn.
    fn keep_renewing(&self, stop: &mpsc::Receiver<()>) {
        while stop.recv_timeout(RENEWAL).is_err() && !self.is_lost.load(Relaxed) {
            _ = self
                .confirm()
                .and_then(|etag| objects::compare_and_swap(&self.url, Some(&etag), self.record()));
        }
    }
}

pub struct Lease {
    holder: Arc<HeldLease>,
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    /// The scratch folder shows other processes on this machine that the holder lives.
    _scratch: Scratch,
}

impl Lease {
    /// Errors name `guarded`, the state or the sink that the lock is for.
    pub fn take(url: &ObjectUrl, guarded: &Path) -> Result<Self> {
        let (url, id, _scratch) = (url.clone(), random(), Scratch::default());
        _scratch.folder()?;
        let holder =
            Arc::new(HeldLease { url, guarded: guarded.into(), id, is_lost: false.into() });
        holder.acquire()?;
        locked(&HELD).insert(holder.url.clone(), holder.clone());
        let mut lease = Self { holder: holder.clone(), renewer: None, _scratch };
        holder.require_conditions().context("lock", guarded)?;
        let (stop, stopped) = mpsc::channel();
        lease.renewer = Some((stop, spawn("lease", move || holder.keep_renewing(&stopped))?));
        Ok(lease)
    }

    pub fn confirm(&self) -> Result<()> {
        self.holder.confirm().map(drop)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            _ = stop.send(());
            _ = thread.join();
        }
        locked(&HELD).retain(|_, holder| !Arc::ptr_eq(holder, &self.holder));
        // A lock that is left behind only makes the next process wait.
        _ = self.confirm().and_then(|()| objects::remove([&self.holder.url]));
    }
}

/// Fails if this process took the lock and has lost it.
///
/// A successor takes the lock before it writes. So what was listed *before* this call is not a
/// successor's, and may be removed however much later that happens.
pub fn confirm(lock: &ObjectUrl) -> Result<()> {
    let holder = locked(&HELD).get(lock).cloned();
    holder.map_or(Ok(()), |holder| holder.confirm().map(drop))
}

/// Like [`confirm`], as of the last renewal, and with no request.
pub fn check(lock: &ObjectUrl) -> Result<()> {
    let holder = locked(&HELD).get(lock).cloned();
    holder.filter(|holder| holder.is_lost.load(Relaxed)).map_or(Ok(()), |it| Err(it.lost()))
}

pub fn is_taken(lock: &ObjectUrl) -> bool {
    if locked(&HELD).contains_key(lock) {
        return true;
    }
    let Ok(Some((Some(record), _))) = read(lock) else { return false };
    let is_recent = now().saturating_sub(record.renewed) < EXPIRY.as_micros() as i64;
    scratch::is_alive(record.process).unwrap_or(is_recent)
}
