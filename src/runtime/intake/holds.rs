//! The files that are held, and which of them deserve another look.

use std::collections::{BTreeMap, HashSet};

use crate::protocol::decision::Resolution;
use crate::protocol::manifest::Held;
use crate::protocol::{FileKey, Stamp};
use crate::storage::state::Request;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// It stays until the file or the topology changes.
    Content,
    /// It may pass by itself, so each scan tries again.
    Unreadable,
    /// `resolve` can settle it.
    Changed,
}

pub struct Holds {
    files: BTreeMap<FileKey, Held>,
    /// To be examined again although they have not changed.
    retry: HashSet<FileKey>,
    unreadable: HashSet<FileKey>,
    /// Those whose present reason has been logged. `None` if nothing is logged.
    logged: Option<HashSet<FileKey>>,
    answers: Vec<Request>,
}

impl Holds {
    /// All are tried again, since the topology may have been edited.
    pub fn new(files: BTreeMap<FileKey, Held>, logs: bool) -> Self {
        let (retry, logged) = (files.keys().cloned().collect(), logs.then(HashSet::new));
        Self { files, retry, unreadable: HashSet::new(), logged, answers: Vec::new() }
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
        match cause {
            Cause::Unreadable => self.unreadable.insert(key.clone()),
            _ => self.unreadable.remove(key),
        };
        let has_changed = cause == Cause::Changed;
        self.files.insert(key.clone(), Held { stamp, reason, has_changed });
    }

    pub fn release(&mut self, key: &FileKey) {
        if self.files.remove(key).is_some() {
            let sets = [&mut self.retry, &mut self.unreadable].into_iter().chain(&mut self.logged);
            sets.for_each(|set| _ = set.remove(key));
        }
    }

    pub fn retry(&mut self, key: &FileKey) {
        self.retry.extend(self.files.contains_key(key).then(|| key.clone()));
    }

    pub fn retry_all(&mut self) {
        self.retry.extend(self.files.keys().cloned());
    }

    pub fn retry_unreadable(&mut self, source: &str) {
        self.retry.extend(self.unreadable.iter().filter(|key| key.source == source).cloned());
    }

    /// Takes all the answers that stand now. Returns the files whose answer is new.
    pub fn answer(&mut self, answers: Vec<Request>) -> Vec<FileKey> {
        let new = answers.iter().filter(|answer| !self.answers.contains(answer));
        let keys: Vec<FileKey> = new.map(|answer| answer.key.clone()).collect();
        keys.iter().for_each(|key| self.retry(key));
        self.answers = answers;
        keys
    }

    pub fn resolution(&self, key: &FileKey, stamp: &Stamp) -> Option<Resolution> {
        let applies = |answer: &&Request| answer.key == *key && answer.stamp.is_same_version(stamp);
        self.answers.iter().find(applies).map(|answer| answer.resolution)
    }
}
