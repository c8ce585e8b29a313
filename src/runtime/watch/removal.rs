//! `after` removes an input once every source that reads it has committed it.
//!
//! A process that does not own a file cannot ask whether it is open, and a writer may only have
//! paused. Such a file is removed softly: it is checked for a day, and if it grows in that time it
//! is put back, so that its new end is read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::data::Micros;
use crate::error::Result;
use crate::job::{Job, JobSource};
use crate::plan::topology::After;
use crate::protocol::ledger::{Disposition, Ledger, SoftRemoval};
use crate::protocol::{FileKey, Stamp};
use crate::runtime::intake::Intake;
use crate::storage::disk;
use crate::storage::location::Location;
use crate::storage::sources::{self, RemovalOutcome, RemovalRequest};
use crate::storage::stamp::stamp_at;

/// A file that was removed softly is checked for this long.
const GRACE: Micros = 24 * 3600 * 1_000_000;
/// Checks are this far apart: a fixed pause, and a further one for each file that was removed
/// softly.
const CHECK_PAUSE: [Micros; 2] = [250_000, 200];

pub struct Removals {
    /// These files may have to be removed. The flag is true if a notification said that the file is
    /// closed.
    due: BTreeMap<FileKey, bool>,
    soft: Vec<SoftRemoval>,
    next_check: Micros,
}

/// One file that is to go.
struct Removal {
    file: Location,
    read: Stamp,
    /// Each source that reads the file has one key for it.
    keys: Vec<FileKey>,
    archive_as: Option<Location>,
    marker: Option<Location>,
    /// A marker says that this version of the file is finished.
    is_marked: bool,
    /// The source watches this folder. While the folder is missing, its files only seem to be gone.
    root: Location,
}

impl Removals {
    /// Finds the files that an earlier process may have committed and not yet removed.
    pub fn resume(job: &Job, ledger: &Ledger) -> Result<Self> {
        let removers = job.sources.values().filter(|source| source.config.after != After::Keep);
        let links = removers.flat_map(|source| ledger.links(&source.name));
        let due = links.map(|link| Ok((link?.0, false))).collect::<Result<_>>()?;
        Ok(Self { due, soft: ledger.soft_removals()?, next_check: 0 })
    }

    /// These files are committed, or will be before [`Removals::act`].
    pub fn consider(&mut self, job: &Job, files: impl IntoIterator<Item = (FileKey, bool)>) {
        if job.sources.values().any(|source| source.config.after != After::Keep) {
            self.due
                .extend(files.into_iter().filter(|(key, _)| job.sources.contains_key(&key.source)));
        }
    }

    /// Every link in the ledger must have been committed. What this changes there is a mere record:
    /// after a crash, the same steps find the file gone.
    pub fn act(&mut self, job: &Job, intake: &mut Intake, now: Micros) -> Result<()> {
        self.check_soft(job, &mut intake.ledger, now)?;
        let mut folders = BTreeSet::new();
        let relative = |path: &Path| path.strip_prefix(&job.base).unwrap_or(path).into();
        for (key, is_closed) in std::mem::take(&mut self.due) {
            let Some(removal) = Removal::of(job, &intake.ledger, &key)? else { continue };
            intake.spill_ledger()?;
            let (archived, inode) = match removal.carry_out(is_closed)? {
                RemovalOutcome::Removed(archived) => (archived, None),
                RemovalOutcome::SoftlyRemoved(archived, inode) => (archived, Some(inode)),
                RemovalOutcome::Left => {
                    self.due.insert(key, false);
                    continue;
                }
            };
            let paths = archived.iter().chain([&removal.file]).filter_map(Location::on_disk);
            folders.extend(paths.map(|path| disk::parent(path).to_owned()));
            let disposition = archived
                .as_ref()
                .map_or(Disposition::Deleted, |copy| Disposition::Archived(relative(copy.name())));
            let mut ids = Vec::new();
            for key in &removal.keys {
                ids.push(intake.ledger.last_at(key)?);
                intake.ledger.unlink(key, &disposition)?;
                // What is held there is now another file.
                intake.holds.retry(key);
            }
            if let Some(inode) = inode {
                let (path, is_archived) =
                    (relative(&inode), archived == Some(Location::Disk(inode)));
                let soft = SoftRemoval {
                    keys: removal.keys,
                    path,
                    is_archived,
                    stamp: removal.read,
                    since: now,
                };
                intake.ledger.add_soft_removal(&soft, &ids);
                self.soft.push(soft);
            }
        }
        // A file that came back after a power cut, when its link is gone, would be read again.
        disk::sync_folders(folders)
    }

    /// Puts back the files that were written to after their removal, and lets go of the old ones.
    fn check_soft(&mut self, job: &Job, ledger: &mut Ledger, now: Micros) -> Result<()> {
        if self.soft.is_empty() || now < self.next_check {
            return Ok(());
        }
        self.next_check = now + CHECK_PAUSE[0] + CHECK_PAUSE[1] * self.soft.len() as Micros;
        for soft in std::mem::take(&mut self.soft) {
            let (path, original) = (job.base.join(&soft.path), job.base.join(&soft.keys[0].name));
            let find = |path| stamp_at(path).filter(|it| it.identity.may_be(&soft.stamp.identity));
            // Any other change to an archived file is a correction, which is meant for a rebuild.
            let was_written = |stamp: Stamp| match soft.is_archived {
                true => stamp.size > soft.stamp.size,
                false => (stamp.size, stamp.modified) != (soft.stamp.size, soft.stamp.modified),
            };
            match find(&path) {
                Some(stamp) if was_written(stamp) => {
                    tracing::info!(
                        "{} was written to after it was removed; putting it back",
                        original.display()
                    );
                    sources::files::restore(&path, &original)?;
                    ledger.end_soft_removal(&soft, true)?;
                }
                // An earlier process put the file back, and died before it could note that.
                None if find(&original).is_some() => ledger.end_soft_removal(&soft, true)?,
                _ if now - soft.since < GRACE => self.soft.push(soft),
                found => {
                    if found.is_some() && !soft.is_archived {
                        disk::remove(&path)?;
                    }
                    ledger.end_soft_removal(&soft, false)?;
                }
            }
        }
        Ok(())
    }
}

impl Removal {
    /// Returns `None` if no source wants the file removed, or one has yet to commit it.
    fn of(job: &Job, ledger: &Ledger, key: &FileKey) -> Result<Option<Self>> {
        let Some(link) = ledger.link(key)? else { return Ok(None) };
        let file = job.sources[&key.source].scanner.locate(Path::new(&key.name));
        let name_in = |source: &JobSource| match source.name == key.source {
            true => Some(PathBuf::from(&key.name)),
            false => source.scanner.name_of(&file),
        };
        let readers: Vec<(&JobSource, PathBuf)> =
            job.sources.values().filter_map(|source| Some((source, name_in(source)?))).collect();
        let keys: Vec<FileKey> = readers.iter().map(|(source, name)| source.key(name)).collect();
        for key in &keys {
            if !ledger.is_unchanged(key, &link.stamp)? {
                return Ok(None);
            }
        }
        // Archiving wins over deleting.
        let removers = readers.iter().filter(|(source, _)| source.config.after != After::Keep);
        let remover = removers.max_by_key(|(source, _)| source.config.after != After::Delete);
        let Some((source, name)) = remover else { return Ok(None) };
        let selection = &source.scanner.selection;
        let root = layout_root(source, name);
        let is_there =
            |copy| Location::new(&job.base, Path::new(copy)).len().is_ok_and(|it| it.is_some());
        let receipt = ledger.receipt(link.receipt)?;
        let archive_as = match (&source.config.after, &receipt.disposition) {
            // A link to a file in the archive, or its compressed copy, would be read twice by a rebuild.
            (_, Disposition::Archived(copy)) if is_there(copy) => None,
            (After::Keep | After::Delete, _) => None,
            (After::Archive(folder), _) => {
                let Ok(within) = name.strip_prefix(root) else { return Ok(None) };
                Some(Location::new(&job.base, folder).join(within))
            }
        };
        let marker = selection.marker_of(file.name()).filter(|_| selection.has_marker_per_file());
        let marker = marker.map(Location::given);
        let (read, root) = (link.stamp, source.scanner.locate(root));
        let is_marked = source.scanner.marker(name).is_ok_and(|marker| marker.covers(&read));
        Ok(Some(Self { file, read, keys, archive_as, marker, is_marked, root }))
    }

    fn carry_out(&self, is_closed: bool) -> Result<RemovalOutcome> {
        if self.root.on_disk().is_some_and(|root| !root.exists()) {
            return Ok(RemovalOutcome::Left);
        }
        let (archive_as, marker) = (self.archive_as.as_ref(), self.marker.as_ref());
        let (input, read, is_closed) = (&self.file, &self.read, is_closed || self.is_marked);
        sources::source_at(input).remove(&RemovalRequest {
            input,
            read,
            archive_as,
            marker,
            is_closed,
        })
    }
}

/// Finds the folder that a source lists for one of its files. An archive repeats that folder's layout.
pub fn layout_root<'a>(source: &'a JobSource, name: &'a Path) -> &'a Path {
    let root = source.scanner.selection.pattern_of(name).map(|pattern| pattern.root());
    root.filter(|root| *root != name).or(name.parent()).unwrap_or(name)
}
