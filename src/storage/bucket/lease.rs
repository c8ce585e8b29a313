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

use super::scratch::{self, PROCESS, Scratch};
use crate::error::{Error, IoContext, Result};
use crate::storage::{locked, random};

const RENEWAL: Duration = Duration::from_secs(3);
/// A holder on another machine counts as dead when it has been silent for this long.
const SILENCE: Duration = Duration::from_secs(10);
/// A killed process on this machine keeps its lock for a moment.
const DYING: Duration = Duration::from_millis(500);

/// By the lock's path.
static HELD: Mutex<BTreeMap<PathBuf, Arc<Tenure>>> = Mutex::new(BTreeMap::new());

/// The processes that have been waited out at one lock, and need not be at their others.
static SILENT: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

#[derive(Serialize, Deserialize)]
struct Note {
    process: u64,
    tenure: u64,
    /// Makes each note differ. Clocks differ too, so only `status` compares it with one.
    renewed: i64,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

pub fn is_note(bytes: &[u8]) -> bool {
    serde_json::from_slice::<Note>(bytes).is_ok()
}

/// With its tag. The note is `None` if it is not one of ours.
fn read(path: &Path) -> Result<Option<(Option<Note>, String)>> {
    Ok(super::get(path)?.map(|(bytes, object)| (serde_json::from_slice(&bytes).ok(), object.tag)))
}

struct Tenure {
    path: PathBuf,
    guarded: PathBuf,
    id: u64,
    is_lost: AtomicBool,
}

impl Tenure {
    fn note(&self) -> Bytes {
        let note = Note { process: *PROCESS, tenure: self.id, renewed: now() };
        serde_json::to_vec(&note).expect("numbers can be written").into()
    }

    fn lost(&self) -> Error {
        self.is_lost.store(true, Relaxed);
        Error::Fenced { path: self.guarded.clone() }
    }

    /// Gives the lock's tag.
    fn confirm(&self) -> Result<String> {
        match read(&self.path)? {
            Some((Some(note), tag)) if note.tenure == self.id => Ok(tag),
            _ => Err(self.lost()),
        }
    }

    fn acquire(&self) -> Result<()> {
        let (start, first) = (Instant::now(), read(&self.path)?.map(|(_, tag)| tag));
        let taken = || Error::Locked { path: self.guarded.clone() };
        let mut has_said = false;
        let free = loop {
            let Some((note, tag)) = read(&self.path)? else { break None };
            let holder = note.map(|note| note.process);
            match holder.and_then(scratch::is_alive) {
                Some(false) => break Some(tag),
                None if holder.is_some_and(|it| locked(&SILENT).contains(&it)) => break Some(tag),
                Some(true) if start.elapsed() < DYING => {}
                None if first.as_ref() == Some(&tag) && start.elapsed() >= SILENCE => {
                    locked(&SILENT).extend(holder);
                    break Some(tag);
                }
                None if first.as_ref() == Some(&tag) => {
                    if !std::mem::replace(&mut has_said, true) {
                        let guarded = self.guarded.display();
                        tracing::info!(
                            "waiting to see whether the process that has {guarded} lives"
                        );
                    }
                }
                _ => return Err(taken()),
            }
            std::thread::sleep(DYING / 2);
        };
        super::swap(&self.path, free.as_deref(), self.note())?.map(drop).ok_or_else(taken)
    }

    /// Some servers take a conditional write and ignore its condition.
    fn require_conditions(&self) -> io::Result<()> {
        let (store, key) = super::open(&self.path)?;
        for tag in [None, Some("\"00000000000000000000000000000000\"")] {
            match store.put_if(&key, self.note(), tag) {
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

    /// A failure of the network is left for the next time.
    fn keep_renewing(&self, stop: &mpsc::Receiver<()>) {
        while stop.recv_timeout(RENEWAL).is_err() && !self.is_lost.load(Relaxed) {
            _ = self.confirm().and_then(|tag| super::swap(&self.path, Some(&tag), self.note()));
        }
    }
}

pub struct Lease {
    tenure: Arc<Tenure>,
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    /// Shows other processes on this machine that the holder lives.
    _scratch: Scratch,
}

impl Lease {
    /// `guarded` is what errors name.
    pub fn take(path: &Path, guarded: &Path) -> Result<Self> {
        let (path, id, _scratch) = (path.to_owned(), random(), Scratch::default());
        _scratch.folder()?;
        let tenure = Arc::new(Tenure { path, guarded: guarded.into(), id, is_lost: false.into() });
        tenure.acquire()?;
        locked(&HELD).insert(tenure.path.clone(), tenure.clone());
        let mut lease = Self { tenure: tenure.clone(), renewer: None, _scratch };
        tenure.require_conditions().context("lock", guarded)?;
        let ((stop, stopped), thread) = (mpsc::channel(), std::thread::Builder::new());
        let thread = thread.name("lease".into()).spawn(move || tenure.keep_renewing(&stopped));
        lease.renewer = Some((stop, thread.context("start a thread for", guarded)?));
        Ok(lease)
    }

    pub fn confirm(&self) -> Result<()> {
        self.tenure.confirm().map(drop)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            _ = stop.send(());
            _ = thread.join();
        }
        locked(&HELD).retain(|_, tenure| !Arc::ptr_eq(tenure, &self.tenure));
        // One that is left behind only makes the next process wait.
        _ = self.confirm().and_then(|()| super::remove(std::slice::from_ref(&self.tenure.path)));
    }
}

/// Fails if this process took the lock and has lost it.
///
/// A successor takes the lock before it writes. So what was listed *before* this call is not a
/// successor's, and may be removed however much later that happens.
pub fn confirm(lock: &Path) -> Result<()> {
    let tenure = locked(&HELD).get(lock).cloned();
    tenure.map_or(Ok(()), |tenure| tenure.confirm().map(drop))
}

/// Like [`confirm`], as of the last renewal, and with no request.
pub fn check(lock: &Path) -> Result<()> {
    let tenure = locked(&HELD).get(lock).cloned();
    tenure.filter(|tenure| tenure.is_lost.load(Relaxed)).map_or(Ok(()), |it| Err(it.lost()))
}

pub fn is_taken(lock: &Path) -> bool {
    if locked(&HELD).contains_key(lock) {
        return true;
    }
    let Ok(Some((Some(note), _))) = read(lock) else { return false };
    let is_recent = now().saturating_sub(note.renewed) < SILENCE.as_micros() as i64;
    scratch::is_alive(note.process).unwrap_or(is_recent)
}
