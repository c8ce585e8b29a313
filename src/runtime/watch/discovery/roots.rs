//! Keeps notifications coming from the sources' folders, as those vanish, return or are replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use crate::job::{Job, JobSource};
use crate::protocol::pattern::Pattern;
use crate::storage::disk;
use crate::storage::folder_watcher::{FolderWatcher, Hint};
use crate::storage::location::Location;

/// Where one of a source's patterns starts.
#[derive(Clone, Default)]
struct Root {
    /// Notifications use this spelling of the path.
    resolved: PathBuf,
    is_missing: bool,
}

pub struct Roots {
    watcher: Option<FolderWatcher>,
    /// Each source has one root for each of its patterns.
    roots: BTreeMap<String, Vec<Root>>,
}

impl Roots {
    /// Without a `sender`, no notifications are requested.
    pub fn new(job: &Job, sender: Option<mpsc::Sender<Option<Hint>>>) -> Self {
        let wants_hints = job.sources.values().any(|source| source.config.poll.is_none());
        let watcher = sender.filter(|_| wants_hints).and_then(|sender| {
            let made = FolderWatcher::new(move |hint| _ = sender.send(Some(hint)));
            made.inspect_err(|error| tracing::warn!("no notifications ({error}); only scanning"))
                .ok()
        });
        Self { watcher, roots: BTreeMap::new() }
    }

    /// Watches the source's folders. Returns true if the source may have files that no hint will
    /// report.
    pub fn check(&mut self, source: &JobSource) -> bool {
        if source.config.database.is_some() {
            return false;
        }
        let patterns = &source.scanner.selection.patterns;
        let roots = self.roots.entry(source.name.clone()).or_default();
        roots.resize(patterns.len(), Root::default());
        let mut needs_scan = false;
        for (pattern, root) in patterns.iter().zip(roots) {
            let Location::Disk(path) = source.scanner.locate(pattern.root()) else { continue };
            root.report_presence(&source.name, &path);
            if let Some(watcher) = self.watcher.as_mut().filter(|_| source.config.poll.is_none()) {
                needs_scan |= root.watch(watcher, pattern, &path);
            }
        }
        needs_scan
    }

    /// Watches the state's requests, so that a withdrawal ends a wait at once. Without that, it is seen
    /// at the next check of the roots.
    pub fn watch_requests(&mut self, job: &Job) {
        if let (Some(watcher), Ok(state)) = (&mut self.watcher, job.state())
            && job.sources.values().any(|source| source.config.corrections.is_some())
            && let Location::Disk(folder) = state.requests_folder()
        {
            _ = watcher.watch(&disk::resolved(&folder), false);
        }
    }

    /// Returns the names that a source has for the path in a hint.
    pub fn names(&self, source: &JobSource, path: &Path) -> BTreeSet<PathBuf> {
        let name_under = |(pattern, root): (&Pattern, &Root)| {
            let rest = path.strip_prefix(&root.resolved).ok()?;
            Some(rest.iter().fold(pattern.root().to_owned(), |name, part| name.join(part)))
        };
        let roots = self.roots.get(&source.name).into_iter().flatten();
        source.scanner.selection.patterns.iter().zip(roots).filter_map(name_under).collect()
    }
}

impl Root {
    fn report_presence(&mut self, source: &str, path: &Path) {
        let was_missing = std::mem::replace(&mut self.is_missing, !path.exists());
        match (was_missing, self.is_missing) {
            (false, true) => {
                tracing::warn!(source, "{} does not exist; waiting for it", path.display())
            }
            (true, false) => tracing::info!(source, "{} exists now", path.display()),
            _ => {}
        }
    }

    /// Watches the root, or the folder around it if it is no folder. Returns true if the watch is
    /// new or has failed, since both call for a scan.
    fn watch(&mut self, watcher: &mut FolderWatcher, pattern: &Pattern, path: &Path) -> bool {
        let is_folder = path.is_dir();
        let folder = disk::resolved(if is_folder { path } else { disk::parent(path) });
        self.resolved = folder.clone();
        self.resolved.extend(path.file_name().filter(|_| !is_folder));
        watcher.watch(&folder, is_folder && pattern.is_deep()).unwrap_or_else(|error| {
            let folder = folder.display();
            tracing::warn!("no notifications from {folder} ({error}); only scanning it");
            true
        })
    }
}
