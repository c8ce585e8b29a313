//! File system notifications, which say where a scan should look. Any of them may be lost, so they
//! only bring forward what a later scan would find anyway.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::stamp::stamp_at;
use crate::protocol::Identity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    MovedIn,
    Written,
    ClosedByWriter,
    Other,
}

#[derive(Debug)]
pub enum Hint {
    /// The path is absolute, with the links in its watched folder's path resolved.
    At(PathBuf, ChangeKind),
    /// Notifications were lost, so any file may have changed.
    Everywhere,
}

pub struct FolderWatcher {
    watcher: RecommendedWatcher,
    /// The folder that each watched path led to, when it was last looked at.
    watched: BTreeMap<PathBuf, (Identity, bool)>,
}

impl FolderWatcher {
    pub fn new(mut send: impl FnMut(Hint) + Send + 'static) -> notify::Result<Self> {
        let handle = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => {
                let change = match event.kind {
                    EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
                    EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Any)) => {
                        ChangeKind::MovedIn
                    }
                    EventKind::Modify(ModifyKind::Data(_)) => ChangeKind::Written,
                    EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                        ChangeKind::ClosedByWriter
                    }
                    _ => ChangeKind::Other,
                };
                event.paths.into_iter().for_each(|path| send(Hint::At(path, change)));
            }
            _ => send(Hint::Everywhere),
        };
        let config =
            Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Ok(Self { watcher: RecommendedWatcher::new(handle, config)?, watched: BTreeMap::new() })
    }

    /// Watches a folder, anew if another has taken its place. Gives true if the watch is new, in which case
    /// the folder may hold files that no hint will tell of.
    pub fn watch(&mut self, folder: &Path, with_subfolders: bool) -> notify::Result<bool> {
        let Some(identity) = stamp_at(folder).map(|stamp| stamp.identity) else { return Ok(false) };
        let is_enough =
            |&(watched, deep): &(Identity, bool)| watched == identity && deep >= with_subfolders;
        if self.watched.get(folder).is_some_and(is_enough) {
            return Ok(false);
        }
        if self.watched.insert(folder.to_owned(), (identity, with_subfolders)).is_some() {
            // The system has dropped the watch itself if the folder was deleted.
            _ = self.watcher.unwatch(folder);
        }
        let mode =
            if with_subfolders { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        self.watcher.watch(folder, mode).map(|()| true)
    }
}
