//! `after`: removes an input once every source that reads it has committed it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::job::{Feed, Job};
use crate::plan::topology::After;
use crate::protocol::address::{is_in_bucket, locate};
use crate::protocol::ledger::{Fate, Ledger};
use crate::protocol::{FileKey, Stamp};
use crate::runtime::intake::Intake;
use crate::storage::after::{self, Outcome};
use crate::storage::disk;
use crate::storage::ledger::LedgerFiles;

/// The files that may have to be removed.
#[derive(Default)]
pub struct Removals(BTreeSet<FileKey>);

/// One file that is to go.
struct Removal {
    path: PathBuf,
    read: Stamp,
    /// The file as each source that reads it knows it.
    keys: Vec<FileKey>,
    archive_as: Option<PathBuf>,
    marker: Option<PathBuf>,
    /// The folder that the source watches. While that is away, its files only seem to be gone.
    root: PathBuf,
}

impl Removals {
    /// What an earlier process may have left to remove.
    pub fn resume(job: &Job, ledger: &Ledger) -> Self {
        let removers = job.feeds.values().filter(|feed| feed.source.after != After::Keep);
        Self(removers.flat_map(|feed| ledger.links(&feed.name)).map(|(key, _)| key).collect())
    }

    /// These files are committed, or will be before [`Removals::act`].
    pub fn consider<'a>(&mut self, job: &Job, keys: impl IntoIterator<Item = &'a FileKey>) {
        if job.feeds.values().any(|feed| feed.source.after != After::Keep) {
            let is_current = |key: &&FileKey| job.feeds.contains_key(&key.source);
            self.0.extend(keys.into_iter().filter(is_current).cloned());
        }
    }

    /// Every link in the ledger must have been committed. What this changes there is a mere record:
    /// after a crash, the same steps find the file gone.
    pub fn act(&mut self, job: &Job, intake: &mut Intake, receipts: &LedgerFiles) -> Result<()> {
        let mut folders = BTreeSet::new();
        for key in std::mem::take(&mut self.0) {
            let Some(removal) = Removal::of(job, &intake.ledger, &key) else { continue };
            receipts.check()?;
            let Outcome::Removed(archived) = removal.carry_out()? else {
                self.0.insert(key);
                continue;
            };
            let paths = archived.iter().chain([&removal.path]);
            folders.extend(paths.map(|path| disk::parent(path).to_owned()));
            let fate = archived.map_or(Fate::Deleted, |path| {
                Fate::Archived(path.strip_prefix(&job.base).unwrap_or(&path).into())
            });
            for key in &removal.keys {
                intake.ledger.unlink(key, &fate);
                // What is held there is now another file.
                intake.holds.retry(key);
            }
        }
        // A file that came back after a power cut, when its link is gone, would be read again.
        disk::sync_folders(folders)
    }
}

impl Removal {
    /// `None` if no source wants the file removed, or one has yet to commit it.
    fn of(job: &Job, ledger: &Ledger, key: &FileKey) -> Option<Self> {
        let link = ledger.link(key)?;
        let path = job.feeds[&key.source].scanner.path(Path::new(&key.name));
        let name_in = |feed: &Feed| match feed.name == key.source {
            true => Some(PathBuf::from(&key.name)),
            false => feed.scanner.name_of(&path),
        };
        let readers: Vec<(&Feed, PathBuf)> =
            job.feeds.values().filter_map(|feed| Some((feed, name_in(feed)?))).collect();
        let keys: Vec<FileKey> = readers.iter().map(|(feed, name)| feed.key(name)).collect();
        let is_committed = |key| ledger.link(key).is_some_and(|other| other.stamp == link.stamp);
        // Archiving wins over deleting.
        let removers = readers.iter().filter(|(feed, _)| feed.source.after != After::Keep);
        let (feed, name) = removers.max_by_key(|(feed, _)| feed.source.after != After::Delete)?;
        let selection = &feed.scanner.selection;
        let root = layout_root(feed, name);
        let archive_as = match (&feed.source.after, &ledger.receipt(link.receipt).fate) {
            // A link to a file in the archive, or its compressed copy, would be read twice by a rebuild.
            (_, Fate::Archived(_)) | (After::Keep | After::Delete, _) => None,
            (After::Archive(folder), _) => {
                Some(locate(&job.base, folder).join(name.strip_prefix(root).ok()?))
            }
        };
        let marker = selection.marker_of(&path).filter(|_| selection.has_marker_per_file());
        let (read, root) = (link.stamp, feed.scanner.path(root));
        keys.iter().all(is_committed).then_some(Self { path, read, keys, archive_as, marker, root })
    }

    fn carry_out(&self) -> Result<Outcome> {
        if !is_in_bucket(&self.root) && !self.root.exists() {
            return Ok(Outcome::Left);
        }
        after::remove(&self.path, &self.read, self.archive_as.as_deref(), self.marker.as_deref())
    }
}

/// The folder whose layout a source's archive repeats, for one of its files.
fn layout_root<'a>(feed: &'a Feed, name: &'a Path) -> &'a Path {
    let root = feed.scanner.selection.pattern_of(name).map(|pattern| pattern.root());
    root.filter(|root| *root != name).or(name.parent()).unwrap_or(name)
}
