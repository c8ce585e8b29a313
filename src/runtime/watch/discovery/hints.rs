//! Collects file system notifications, and merges those about the same path.
//!
//! Notifications are only hints: they say where to look, and a scan makes up for any that are lost.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use crate::storage::folder_watcher::{ChangeKind, Hint};

/// The net effect of all hints about one path.
#[derive(Clone, Copy, Default)]
pub struct PathChange {
    /// The file was moved in, and has not been written since.
    pub moved_in: bool,
    /// Whether the file was written and has not been closed since, if the hints say.
    pub is_open: Option<bool>,
}

impl PathChange {
    fn add(&mut self, change: ChangeKind) {
        match change {
            ChangeKind::MovedIn => *self = Self { moved_in: true, is_open: Some(false) },
            // Only Linux will tell when the writer has gone.
            ChangeKind::Written => {
                *self = Self { moved_in: false, is_open: cfg!(target_os = "linux").then_some(true) }
            }
            ChangeKind::ClosedByWriter => self.is_open = Some(false),
            ChangeKind::Other => {}
        }
    }
}

pub struct Hints {
    /// `None` only ends a wait.
    inbox: mpsc::Receiver<Option<Hint>>,
    /// This hint ended the last wait, and has not been taken yet.
    first: Option<Hint>,
}

impl Hints {
    pub fn new(inbox: mpsc::Receiver<Option<Hint>>) -> Self {
        Self { inbox, first: None }
    }

    pub fn wait(&mut self, pause: Duration) {
        if self.first.is_none() {
            self.first = self.inbox.recv_timeout(pause).ok().flatten();
        }
    }

    /// Returns each path once, in the order of its first hint, and whether any hints were lost.
    pub fn take(&mut self) -> (Vec<(PathBuf, PathChange)>, bool) {
        let (mut paths, mut index_of, mut were_lost) = (Vec::new(), HashMap::new(), false);
        for hint in self.first.take().into_iter().chain(self.inbox.try_iter().flatten()) {
            let Hint::At(path, change) = hint else {
                were_lost = true;
                continue;
            };
            let index = *index_of.entry(path.clone().into_os_string()).or_insert(paths.len());
            if index == paths.len() {
                paths.push((path, PathChange::default()));
            }
            paths[index].1.add(change);
        }
        (paths, were_lost)
    }
}
