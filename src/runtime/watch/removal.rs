//! `after`: removes an input once every source that reads it has committed it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::job::{Feed, Job};
use crate::plan::topology::After;
use crate::protocol::FileKey;
use crate::protocol::ledger::{Fate, Ledger};
use crate::storage::after::{self, Outcome};

#[derive(Default)]
pub struct Removals(BTreeSet<FileKey>);

impl Removals {
    /// These files are committed, or will be before [`Removals::act`].
    pub fn consider<'a>(&mut self, job: &Job, keys: impl IntoIterator<Item = &'a FileKey>) {
        if job.feeds.values().any(|feed| feed.source.after != After::Keep) {
            self.0.extend(
                keys.into_iter().filter(|key| job.feeds.contains_key(&key.source)).cloned(),
            );
        }
    }

    /// Every link in the ledger must have been committed. What this changes there is a mere record:
    /// after a crash, the same steps find the file gone.
    pub fn act(&mut self, job: &Job, ledger: &mut Ledger) -> Result<()> {
        for key in std::mem::take(&mut self.0) {
            let Some(read) = ledger.link(&key).map(|link| link.stamp) else { continue };
            let path = job.feeds[&key.source].scanner.path(Path::new(&key.name));
            let name_in = |feed: &Feed| {
                if feed.name == key.source {
                    Some(PathBuf::from(&key.name))
                } else {
                    feed.scanner.name_of(&path)
                }
            };
            let readers: Vec<(&Feed, PathBuf)> =
                job.feeds.values().filter_map(|feed| Some((feed, name_in(feed)?))).collect();
            let has_committed = |(feed, name): &(&Feed, PathBuf)| {
                ledger.link(&feed.key(name)).is_some_and(|link| link.stamp == read)
            };
            let removers = readers.iter().filter(|(feed, _)| feed.source.after != After::Keep);
            let Some((remover, name)) =
                removers.max_by_key(|(feed, _)| feed.source.after != After::Delete)
            else {
                continue;
            };
            if !readers.iter().all(has_committed) {
                continue;
            }
            // A link, or a compressed copy, of a file that is in the archive would be read twice by a rebuild.
            let is_archived = |key: &FileKey| {
                ledger.link(key).is_some_and(|link| {
                    matches!(ledger.receipt(link.receipt).fate, Fate::Archived(_))
                })
            };
            let archived = archive_name(remover, name)
                .filter(|_| !is_archived(&key))
                .map(|name| job.base.join(name));
            let selection = &remover.scanner.selection;
            let marker = selection.marker_of(&path).filter(|_| selection.has_marker_per_file());
            let Outcome::Removed(archived) =
                after::remove(&path, &read, archived.as_deref(), marker.as_deref())?
            else {
                self.0.insert(key);
                continue;
            };
            let fate = archived.map_or(Fate::Deleted, |path| {
                Fate::Archived(path.strip_prefix(&job.base).unwrap_or(&path).into())
            });
            for key in readers.iter().map(|(feed, name)| feed.key(name)) {
                if let Some(link) = ledger
                    .link(&key)
                    .copied()
                    .filter(|link| ledger.receipt(link.receipt).fate == Fate::Kept)
                {
                    ledger.receipt_mut(link.receipt).fate = fate.clone();
                }
                ledger.set_link(&key, None);
            }
        }
        Ok(())
    }
}

/// The folder whose layout a source's archive repeats, for one of its files.
pub fn archived_root<'a>(pattern_root: &'a Path, name: &Path) -> &'a Path {
    if name == pattern_root { pattern_root.parent().unwrap_or(pattern_root) } else { pattern_root }
}

/// Where a file goes, relative to the topology.
fn archive_name(feed: &Feed, name: &Path) -> Option<PathBuf> {
    let After::Archive(folder) = &feed.source.after else { return None };
    let within = feed
        .scanner
        .selection
        .pattern_of(name)
        .and_then(|pattern| name.strip_prefix(archived_root(pattern.root(), name)).ok());
    Some(Path::new(folder).join(within.or(name.file_name().map(Path::new))?))
}
