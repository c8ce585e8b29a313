//! Tracks the files that are held, and decides when each is examined again.
//!
//! A held file is not read again until it changes or its [`Cause`] may have passed, so a bad file
//! costs little on each scan.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::data::Micros;
use crate::protocol::decision::Resolution;
use crate::protocol::manifest::Held;
use crate::protocol::{FileKey, Stamp};
use crate::runtime::clock::system_time;
use crate::storage::location::Location;
use crate::storage::sources;
use crate::storage::state::Request;

/// Says what has to happen before a held file is examined again, if the file itself does not
/// change.
#[derive(Clone, PartialEq, Eq)]
pub enum Cause {
    /// The topology has to change.
    Content,
    /// The fault may pass by itself, so each scan tries again.
    Unreadable,
    /// The user has to resolve the change, or the old content has to turn up elsewhere.
    Changed,
    /// The user has to resolve the duplicate, or its original has to leave one of these paths.
    Duplicate(Vec<(Location, Option<Stamp>)>),
    /// The user has to vouch for the last line, or the system's clock has to reach this time.
    CutShort(Option<Micros>),
}

pub struct Holds {
    files: BTreeMap<FileKey, Held>,
    /// These files are examined again although they have not changed.
    retry: HashSet<FileKey>,
    causes: HashMap<FileKey, Cause>,
    /// Maps the path of an original to the files that were held as its duplicates.
    duplicates: HashMap<Location, Vec<FileKey>>,
    /// The present reason of these files has been logged. `run` logs none, and has no set.
    logged: Option<HashSet<FileKey>>,
    answers: HashMap<FileKey, Request>,
}

impl Holds {
    /// All files are tried again, since the topology may have been edited.
    pub fn new(files: BTreeMap<FileKey, Held>, logs: bool) -> Self {
        let (retry, logged) = (files.keys().cloned().collect(), logs.then(HashSet::new));
        Self {
            files,
            retry,
            causes: HashMap::new(),
            duplicates: HashMap::new(),
            logged,
            answers: HashMap::new(),
        }
    }

    pub fn files(&self) -> &BTreeMap<FileKey, Held> {
        &self.files
    }

    pub fn still_holds(&self, key: &FileKey, stamp: &Stamp) -> bool {
        self.files.get(key).is_some_and(|held| held.stamp == *stamp) && !self.retry.contains(key)
    }

    pub fn hold(&mut self, key: &FileKey, stamp: Stamp, reason: String, cause: Cause) {
        let is_new = self.files.get(key).is_none_or(|held| held.reason != reason);
        if self.logged.as_mut().is_some_and(|logged| logged.insert(key.clone()) || is_new) {
            tracing::warn!(source = key.source, "holding {}: {reason}", key.name.display());
        }
        self.retry.remove(key);
        let can_resolve = !matches!(cause, Cause::Content | Cause::Unreadable);
        if let Cause::Duplicate(originals) = &cause {
            for (original, _) in originals {
                self.duplicates.entry(original.clone()).or_default().push(key.clone());
            }
        }
        self.causes.insert(key.clone(), cause);
        self.files.insert(key.clone(), Held { stamp, reason, can_resolve });
    }

    pub fn release(&mut self, key: &FileKey) {
        if self.files.remove(key).is_some() {
            self.causes.remove(key);
            let sets = [&mut self.retry].into_iter().chain(&mut self.logged);
            sets.for_each(|set| _ = set.remove(key));
        }
    }

    pub fn retry(&mut self, key: &FileKey) {
        self.retry.extend(self.files.contains_key(key).then(|| key.clone()));
    }

    pub fn retry_all(&mut self) {
        self.retry.extend(self.files.keys().cloned());
    }

    /// Marks a file for another try if it is held because it changed. Returns true if the mark is
    /// new.
    pub fn retry_if_changed(&mut self, key: &FileKey) -> bool {
        self.causes.get(key) == Some(&Cause::Changed) && self.retry.insert(key.clone())
    }

    /// Marks a file that was held for a possible writer, now that a notification has reported on
    /// it.
    pub fn retry_if_open(&mut self, key: &FileKey) {
        if matches!(self.causes.get(key), Some(Cause::CutShort(Some(_)))) {
            self.retry(key);
        }
    }

    /// Marks and returns the files that are held as duplicates of a path that has changed.
    pub fn retry_duplicates_of(&mut self, original: &Location) -> Vec<FileKey> {
        let keys = self.duplicates.remove(original).unwrap_or_default();
        keys.iter().for_each(|key| self.retry(key));
        keys
    }

    /// Marks the files of a source whose cause may have passed since its last scan.
    pub fn retry_due(&mut self, source: &str) {
        let is_due = |cause: &Cause| match cause {
            Cause::Unreadable => true,
            Cause::Duplicate(paths) => {
                paths.iter().any(|(path, seen)| sources::stamp(path).ok().flatten() != *seen)
            }
            Cause::CutShort(until) => until.is_some_and(|until| until <= system_time()),
            Cause::Content | Cause::Changed => false,
        };
        let due = self.causes.iter().filter(|(key, cause)| key.source == source && is_due(cause));
        self.retry.extend(due.map(|(key, _)| key.clone()));
    }

    /// Takes all the answers that stand now. Returns the files whose answer is new.
    pub fn answer(&mut self, answers: Vec<Request>) -> Vec<FileKey> {
        let new = answers.iter().filter(|answer| self.answers.get(&answer.key) != Some(answer));
        let keys: Vec<FileKey> = new.map(|answer| answer.key.clone()).collect();
        keys.iter().for_each(|key| self.retry(key));
        self.answers = answers.into_iter().map(|answer| (answer.key.clone(), answer)).collect();
        keys
    }

    pub fn resolution(&self, key: &FileKey, stamp: &Stamp) -> Option<Resolution> {
        self.answers.get(key).filter(|it| it.stamp.is_same_version(stamp)).map(|it| it.resolution)
    }
}
