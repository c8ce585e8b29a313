//! Lists the files that a rebuild can read: those in the sources, and those in their archives.
//!
//! An archived file is listed under the name that it had in its source. Each file comes with the
//! receipt that the old ledger has for its path or its inode. No file's content is read here.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_128;

use super::history::History;
use crate::data::codec;
use crate::error::Result;
use crate::format::Format;
use crate::job::{Job, JobSource};
use crate::plan::topology::After;
use crate::protocol::ledger::{Disposition, Receipt};
use crate::protocol::pattern::{Pattern, Selection};
use crate::protocol::{FileKey, ReceiptId};
use crate::runtime::intake::{Candidate, Listed};
use crate::storage::archive_names;
use crate::storage::location::Location;
use crate::storage::sources::{self, Scanner};

/// A set of keys that keeps only their hashes.
#[derive(Default)]
pub struct KeySet(HashSet<u128>);

impl KeySet {
    pub fn insert(&mut self, key: &FileKey) {
        self.0.insert(digest(key));
    }

    pub fn contains(&self, key: &FileKey) -> bool {
        self.0.contains(&digest(key))
    }
}

fn digest(key: &FileKey) -> u128 {
    XxHash3_128::oneshot(&codec::encode(key))
}

/// Visits the archived files and then the present ones, each with the receipt that is listed for it.
pub fn list(
    job: &Job,
    history: &History,
    mut visit: impl FnMut(Candidate, Option<ReceiptId>) -> Result<()>,
) -> Result<()> {
    let mut listed = KeySet::default();
    for id in history.ids() {
        let Receipt { key, disposition: Disposition::Archived(archived), .. } =
            history.receipt(id)?
        else {
            continue;
        };
        let source = &job.sources[&key.source];
        listed.insert(&archived_key(source, Path::new(&archived)));
        let file = archived_candidate(job, source, Path::new(&key.name), archived.into())?;
        file.map_or(Ok(()), |file| visit(file, Some(id)))?;
    }
    for source in job.sources.values() {
        for (name, _, archived) in scan_archive(job, source, &listed)? {
            let file = archived_candidate(job, source, &name, archived)?;
            file.map_or(Ok(()), |file| visit(file, None))?;
        }
    }
    Candidate::in_order(present(job)?).try_for_each(|file| {
        let mut listed = history.link(&file.key)?.map(|link| link.receipt);
        // Without a time of birth, an inode may be that of a deleted file.
        if listed.is_none() && file.stamp.identity.born != 0 {
            listed = history.by_inode(&file.key, &file.stamp)?;
        }
        let is_followed = job.sources[&file.key.source].config.readiness.follow;
        if let Some(key) = history.old_key(&file.key).filter(|_| listed.is_none() && !is_followed) {
            listed = history.ledger.unpacked(&key)?;
        }
        visit(file, listed.filter(|&id| history.node(id).is_some()))
    })
}

/// Paths that differ only in spelling get the same key.
fn archived_key(source: &JobSource, archived: &Path) -> FileKey {
    source.key(&PathBuf::from_iter(archived.components()))
}

/// Lists the files that are in the sources now.
pub fn present(job: &Job) -> Result<Vec<Listed<'_>>> {
    let mut files = Vec::new();
    for source in job.sources.values() {
        let scan = source.scanner.scan(None);
        scan.failure.map_or(Ok(()), Err)?;
        files.extend(scan.files.into_iter().map(|(name, stamp)| (source, name, stamp)));
    }
    Ok(files)
}

fn archived_candidate(
    job: &Job,
    source: &JobSource,
    name: &Path,
    archived: PathBuf,
) -> Result<Option<Candidate>> {
    let location = Location::new(&job.base, &archived);
    let Some(stamp) = sources::stamp(&location)? else { return Ok(None) };
    Ok(Some(Candidate {
        location,
        archived: Some(archived.into()),
        ..Candidate::new(source, name, stamp)
    }))
}

/// Lists the files in a source's archive that it would have read, except those that are `listed`.
/// Each has the name that it had, its number among those of that name, and its name in the archive.
fn scan_archive(
    job: &Job,
    source: &JobSource,
    listed: &KeySet,
) -> Result<Vec<(PathBuf, u64, PathBuf)>> {
    let After::Archive(folder) = &source.config.after else { return Ok(Vec::new()) };
    let archive = Pattern::literal(folder);
    let scan = Scanner::new(&job.base, Selection::of(archive.clone()), Vec::new()).scan(None);
    scan.failure.map_or(Ok(()), Err)?;
    let selection = &source.scanner.selection;
    let mut roots = Vec::new();
    for root in selection.patterns.iter().map(Pattern::root) {
        let path = source.scanner.locate(root);
        // A prefix that `after` has emptied is gone.
        let is_prefix =
            path.in_bucket().is_some() && Format::from_path(&path.to_string()).is_none();
        roots.push((root, is_prefix || path.is_folder()?));
    }
    let mut found: Vec<(PathBuf, u64, PathBuf)> = Vec::new();
    for (archived, _) in
        scan.files.into_iter().filter(|it| !listed.contains(&archived_key(source, &it.0)))
    {
        let Ok(within) = archived.strip_prefix(archive.root()) else { continue };
        let (original, number) = archive_names::unnumbered(within);
        let mut names = roots.iter().flat_map(|&(root, is_folder)| {
            let as_file = (root.file_name() == Some(original.as_os_str())).then(|| root.to_owned());
            as_file.into_iter().chain(is_folder.then(|| root.join(&original)))
        });
        let name = names.find(|name| selection.pattern_of(name).is_some());
        found.extend(name.map(|name| (name, number, archived)));
    }
    found.sort();
    Ok(found)
}
