//! Collects notifications, and sums them up by path.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use crate::storage::notify::{ChangeKind, Hint};

/// What the hints about one path come to.
#[derive(Clone, Copy, Default)]
pub struct CommitSummary {
    /// And not written since.
    pub moved_in: bool,
    /// Whether it was written and has not been closed since, if the hints say.
    pub is_open: Option<bool>,
}

impl CommitSummary {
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
    /// The one that ended the last wait.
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

    /// Each path once, in the order of its first hint, and whether any hints were lost.
    pub fn take(&mut self) -> (Vec<(PathBuf, CommitSummary)>, bool) {
        let (mut paths, mut index_of, mut were_lost) = (Vec::new(), HashMap::new(), false);
        for hint in self.first.take().into_iter().chain(self.inbox.try_iter().flatten()) {
            let Hint::At(path, change) = hint else {
                were_lost = true;
                continue;
            };
            let index = *index_of.entry(path.clone().into_os_string()).or_insert(paths.len());
            if index == paths.len() {
                paths.push((path, CommitSummary::default()));
            }
            paths[index].1.add(change);
        }
        (paths, were_lost)
    }
}
