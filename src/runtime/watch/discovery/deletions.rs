//! Finds the files that were deleted from a source with `on_delete = "withdraw"`.
//!
//! A path that is found empty is only a suspect. Its file counts as deleted once `settle` has passed, a
//! later scan has covered the source, and that scan's files have been taken in. A file that was moved
//! has turned up by then. Nothing counts as deleted from a folder that has vanished, cannot be listed,
//! or is not the folder in which the file was seen.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use crate::data::Micros;
use crate::error::Result;
use crate::job::{Job, JobSource};
use crate::protocol::arrival::OnDelete;
use crate::protocol::ledger::{Ledger, Link};
use crate::protocol::{FileKey, Identity};
use crate::runtime::intake::Intake;
use crate::runtime::watch::removal::layout_root;
use crate::storage::sources::{self, Scan};
use crate::storage::stamp::stamp_at;

/// Maps each suspect to the time from which a scan can confirm it.
#[derive(Default)]
pub struct Deletions(BTreeMap<FileKey, Micros>);

/// Lists the paths that lead to a receipt, and that a scan of the whole source has not found.
pub fn missing(source: &JobSource, ledger: &Ledger, scan: &Scan) -> Result<Vec<FileKey>> {
    if source.config.on_delete == OnDelete::Keep || scan.failure.is_some() {
        return Ok(Vec::new());
    }
    let found: HashSet<&OsStr> = scan.files.iter().map(|(name, _)| name.as_os_str()).collect();
    let mut missing = Vec::new();
    for entry in ledger.links(&source.name) {
        let (key, _) = entry?;
        if !found.contains(&*key.name)
            && source.scanner.selection.pattern_of(Path::new(&key.name)).is_some()
        {
            missing.push(key);
        }
    }
    Ok(missing)
}

fn identity_of(source: &JobSource, folder: &Path) -> Option<Identity> {
    Some(stamp_at(source.scanner.locate(folder).on_disk()?)?.identity)
}

/// Whether the file that a link leads to was deleted. `folders` are those in which files were seen.
pub fn is_deleted(
    source: &JobSource,
    (key, link): (&FileKey, &Link),
    folders: &BTreeMap<FileKey, Identity>,
) -> Result<bool> {
    let name = Path::new(&key.name);
    let (root, file) = (layout_root(source, name), source.scanner.locate(name));
    let is_same = |seen: &Identity| identity_of(source, root).is_some_and(|now| now.may_be(seen));
    Ok(folders.get(&source.key(root)).is_none_or(is_same)
        && sources::source_at(&file).is_deleted(
            &file,
            &source.scanner.locate(root),
            &link.stamp,
        )?)
}

/// Notes which folders a source lists. Another folder in the place of one, such as a mount point
/// without its file system, is accepted once it has files. Unless one of those is known, the files of
/// the old folder have vanished with it, and keep their rows.
pub fn note_folders(source: &JobSource, intake: &mut Intake) -> Result<()> {
    if source.config.on_delete == OnDelete::Keep {
        return Ok(());
    }
    for root in source.scanner.selection.patterns.iter().map(|pattern| pattern.root()) {
        let is_folder = source.scanner.locate(root).on_disk().is_some_and(Path::is_dir);
        let folder = if is_folder { root } else { root.parent().unwrap_or(root) };
        let Some(now) = identity_of(source, folder) else { continue };
        if intake.folders.entry(source.key(folder)).or_insert(now).may_be(&now) {
            continue;
        }
        let is_within = |name: &Path| layout_root(source, name) == folder;
        let mut scan = source.scanner.scan(None);
        scan.files.retain(|(name, _)| is_within(name));
        if scan.files.is_empty() {
            continue;
        }
        let mut has_known = false;
        for (name, _) in &scan.files {
            has_known = has_known || intake.ledger.last_at(&source.key(name))?.is_some();
        }
        for key in missing(source, &intake.ledger, &scan)? {
            if !has_known && is_within(Path::new(&key.name)) {
                intake.ledger.unlink(&key, &Default::default())?;
            }
        }
        intake.folders.insert(source.key(folder), now);
    }
    Ok(())
}

impl Deletions {
    pub fn suspect(&mut self, job: &Job, key: FileKey, due: Micros, intake: &Intake) -> Result<()> {
        if !self.0.contains_key(&key) && Self::seems_deleted(job, &key, intake)? {
            self.0.insert(key, due);
        }
        Ok(())
    }

    /// A file that was renamed and is held under its new name is still there.
    fn seems_deleted(job: &Job, key: &FileKey, intake: &Intake) -> Result<bool> {
        let Some(link) = intake.ledger.link(key)? else { return Ok(false) };
        let mut held = intake.holds.files().values().map(|held| held.stamp.identity);
        Ok(is_deleted(&job.sources[&key.source], (key, &link), &intake.folders)?
            && !held.any(|it| it.born != 0 && it == link.stamp.identity))
    }

    pub fn next_due(&self) -> Option<Micros> {
        self.0.values().copied().min()
    }

    /// Takes the suspects that were due by `horizon`, and returns those that are still missing.
    pub fn confirm(&mut self, job: &Job, horizon: Micros, intake: &Intake) -> Result<Vec<FileKey>> {
        let mut deleted = Vec::new();
        for (key, _) in self.0.extract_if(.., |_, due| *due <= horizon) {
            if Self::seems_deleted(job, &key, intake)? {
                deleted.push(key);
            }
        }
        Ok(deleted)
    }
}
