//! `--rebuild`: finds everything that was read, in the inputs and the archives, in its old order.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::format::Format;
use crate::job::{Feed, Job};
use crate::plan::topology::After;
use crate::protocol::ledger::{Fate, Link, Receipt, ReceiptId};
use crate::protocol::pattern::{Pattern, Selection};
use crate::protocol::{FileKey, Identity};
use crate::runtime::intake::Candidate;
use crate::storage::input::look_at;
use crate::storage::ledger::LedgerFiles;
use crate::storage::location::Location;
use crate::storage::scan::Scanner;
use crate::storage::{after, archive_names};

/// What the old state says was read. Empty if there is none, or it is damaged.
#[derive(Default)]
pub struct History {
    receipts: Vec<(ReceiptId, Receipt)>,
    links: HashMap<FileKey, Link>,
    force: bool,
    /// The old state's last. Numbers go on from there, so that parts still sort by age.
    pub commit: u64,
}

impl History {
    pub fn load(job: &Job, force: bool) -> Result<Self> {
        let history = match Self::read(job) {
            Err(damaged @ Error::Damaged { .. }) => {
                tracing::warn!("the old state cannot say which files it had read: {damaged}");
                Self::default()
            }
            read => read?,
        };
        for key in history.links.keys() {
            let file = job.feeds[&key.source].scanner.locate(Path::new(&key.name));
            file.on_disk().map_or(Ok(()), after::put_back)?;
        }
        Ok(Self { force, ..history })
    }

    /// What concerns the present sources.
    fn read(job: &Job) -> Result<Self> {
        let Some(old) = job.state()?.manifest()? else { return Ok(Self::default()) };
        let files = LedgerFiles::open_verified(job.state()?, &old.receipts)?;
        let mut receipts: Vec<_> = files.ledger.receipts().collect();
        receipts.retain(|(_, receipt)| job.feeds.contains_key(&receipt.key.source));
        let links = job.feeds.keys().flat_map(|source| files.ledger.links(source)).collect();
        files.check().map(|()| Self { receipts, links, force: false, commit: old.commit })
    }

    /// Adds the archived files to the present ones, and sorts all as they were first read.
    pub fn complete(self, job: &Job, present: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let by_identity: HashMap<(&str, Identity), ReceiptId> = self
            .links
            .iter()
            .map(|(key, link)| ((key.source.as_str(), link.stamp.identity), link.receipt))
            .collect();
        let by_archived: HashMap<(&str, &Path), ReceiptId> = (self.receipts.iter())
            .filter_map(|(id, receipt)| Some(((&*receipt.key.source, archived_as(receipt)?), *id)))
            .collect();
        let listed = |file: &Candidate| {
            by_archived.get(&(&*file.key.source, file.archived.as_deref()?)).copied()
        };
        let recorded = self.receipts.iter().filter_map(|(_, receipt)| {
            let (feed, name) = (job.feeds.get(&receipt.key.source)?, Path::new(&receipt.key.name));
            archived_candidate(job, feed, name, archived_as(receipt)?.into()).transpose()
        });
        let mut files = recorded.collect::<Result<Vec<Candidate>>>()?;
        for feed in job.feeds.values() {
            files
                .extend(scan_archive(job, feed)?.into_iter().filter(|file| listed(file).is_none()));
        }
        files.extend(present);

        let receipt_of = |file: &Candidate| {
            let source = file.key.source.as_str();
            let at_path = match &file.archived {
                Some(_) => listed(file),
                None => self.links.get(&file.key).map(|link| link.receipt),
            };
            at_path.or(by_identity.get(&(source, file.stamp.identity)).copied())
        };
        files.sort_by_cached_key(|file| receipt_of(file).unwrap_or(ReceiptId::MAX));
        if !self.force {
            self.check_none_gone(job, files.iter().filter_map(receipt_of).collect())?;
        }
        Ok(files)
    }

    /// A file that is there but not finished will be read later.
    fn check_none_gone(&self, job: &Job, mut found: HashSet<ReceiptId>) -> Result<()> {
        let exists = |key: &FileKey| {
            job.feeds.get(&key.source).is_some_and(|feed| {
                matches!(look_at(&feed.scanner.locate(Path::new(&key.name))), Ok(Some(_)))
            })
        };
        found
            .extend(self.links.iter().filter(|(key, _)| exists(key)).map(|(_, link)| link.receipt));
        let mut gone = self.receipts.iter().filter(|(id, receipt)| {
            receipt.tally.rows > 0 && receipt.fate != Fate::Replaced && !found.contains(id)
        });
        match gone.next() {
            Some((_, first)) => Err(Error::InputsGone {
                count: 1 + gone.count(),
                example: first.key.name.to_string_lossy().into(),
            }),
            None => Ok(()),
        }
    }
}

fn archived_as(receipt: &Receipt) -> Option<&Path> {
    if let Fate::Archived(name) = &receipt.fate { Some(Path::new(name)) } else { None }
}

fn archived_candidate(
    job: &Job,
    feed: &Feed,
    name: &Path,
    archived: PathBuf,
) -> Result<Option<Candidate>> {
    let location = Location::new(&job.base, &archived);
    let Some(stamp) = look_at(&location)? else { return Ok(None) };
    Ok(Some(Candidate { location, archived: Some(archived), ..Candidate::new(feed, name, stamp) }))
}

/// The files in a source's archive that it would have read, under the names that they had.
fn scan_archive(job: &Job, feed: &Feed) -> Result<Vec<Candidate>> {
    let After::Archive(folder) = &feed.source.after else { return Ok(Vec::new()) };
    let archive = Pattern::literal(folder);
    let scan = Scanner::new(&job.base, Selection::of(archive.clone()), Vec::new()).scan(None);
    scan.failure.map_or(Ok(()), Err)?;
    let selection = &feed.scanner.selection;
    let mut roots = Vec::new();
    for root in selection.patterns.iter().map(Pattern::root) {
        let path = feed.scanner.locate(root);
        // A prefix that `after` has emptied is gone.
        let is_prefix =
            path.in_bucket().is_some() && Format::from_path(&path.to_string()).is_none();
        roots.push((root, is_prefix || path.is_folder()?));
    }
    let mut found: Vec<(PathBuf, u64, PathBuf)> = Vec::new();
    for (archived, _) in scan.files {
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
    let candidate =
        |(name, _, archived): (PathBuf, _, _)| archived_candidate(job, feed, &name, archived);
    found.into_iter().map(candidate).filter_map(Result::transpose).collect()
}
