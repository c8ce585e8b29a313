//! `--rebuild`: finds everything that was read, in the inputs and the archives, in its old order.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::job::{Feed, Job};
use crate::plan::topology::After;
use crate::protocol::Identity;
use crate::protocol::ledger::{Fate, Ledger, ReceiptId};
use crate::protocol::pattern::Selection;
use crate::runtime::intake::Candidate;
use crate::storage::after;
use crate::storage::scan::Scanner;

/// What the old state says was read. Empty if there is none, or it is damaged.
pub struct History {
    ledger: Ledger,
    force: bool,
}

impl History {
    /// Also gives the old state's last commit.
    pub fn load(job: &Job, force: bool) -> Result<(Self, u64)> {
        let state = job.state()?;
        let loaded = state.manifest().and_then(|manifest| {
            manifest.map(|old| Ok((state.ledger(&old)?.0, old.commit))).transpose()
        });
        let (ledger, commit) = match loaded {
            Err(damaged @ Error::Damaged { .. }) => {
                tracing::warn!("the old state cannot say which files it had read: {damaged}");
                Default::default()
            }
            loaded => loaded?.unwrap_or_default(),
        };
        for (key, feed) in
            ledger.links().filter_map(|(key, _)| Some((key, job.feeds.get(&key.source)?)))
        {
            after::put_back(&feed.scanner.path(Path::new(&key.name)))?;
        }
        Ok((Self { ledger, force }, commit))
    }

    /// Adds the archived files to the present ones, and sorts all as they were first read.
    pub fn complete(self, job: &Job, present: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let by_identity: HashMap<(&str, Identity), ReceiptId> = self
            .ledger
            .links()
            .map(|(key, link)| ((key.source.as_str(), link.stamp.identity), link.receipt))
            .collect();
        let mut by_archived: HashMap<(&str, &OsString), ReceiptId> = HashMap::new();
        let mut files = Vec::new();
        for (id, receipt) in self.ledger.receipts() {
            if let (Fate::Archived(name), Some(feed)) =
                (&receipt.fate, job.feeds.get(&receipt.key.source))
            {
                by_archived.insert((&receipt.key.source, name), id);
                files.extend(archived_candidate(
                    job,
                    feed,
                    Path::new(&receipt.key.name),
                    name.into(),
                ));
            }
        }
        let is_listed = |file: &Candidate| {
            file.archived
                .as_ref()
                .is_some_and(|name| by_archived.contains_key(&(&file.key.source, &name.into())))
        };
        files.extend(
            job.feeds
                .values()
                .flat_map(|feed| scan_archive(job, feed))
                .filter(|file| !is_listed(file)),
        );
        files.extend(present);

        let receipt_of = |file: &Candidate| {
            let source = file.key.source.as_str();
            let at_path = match &file.archived {
                Some(name) => by_archived.get(&(source, &name.into())).copied(),
                None => self.ledger.link(&file.key).map(|link| link.receipt),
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
        let exists = |key: &crate::protocol::FileKey| {
            job.feeds
                .get(&key.source)
                .is_some_and(|feed| feed.scanner.path(Path::new(&key.name)).exists())
        };
        found.extend(
            self.ledger.links().filter(|(key, _)| exists(key)).map(|(_, link)| link.receipt),
        );
        let mut gone = self.ledger.receipts().filter(|(id, receipt)| {
            receipt.tally.rows > 0
                && receipt.fate != Fate::Replaced
                && job.feeds.contains_key(&receipt.key.source)
                && !found.contains(id)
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

fn archived_candidate(job: &Job, feed: &Feed, name: &Path, archived: PathBuf) -> Option<Candidate> {
    let path = job.base.join(&archived);
    let stamp = crate::storage::input::stamp_at(&path)?;
    Some(Candidate { path, archived: Some(archived), ..Candidate::new(feed, name, stamp) })
}

/// The files in a source's archive that it would have read, under the names that they had.
fn scan_archive(job: &Job, feed: &Feed) -> Vec<Candidate> {
    let After::Archive(folder) = &feed.source.after else { return Vec::new() };
    let scanner = Scanner::new(
        &job.base.join(folder),
        Selection::new(["."].into_iter(), &[], None),
        Vec::new(),
    );
    let mut found: Vec<(PathBuf, u64, PathBuf)> = Vec::new();
    for (within, _) in scanner.scan(None).files {
        let (original, number) = after::unnumbered(&within);
        let selection = &feed.scanner.selection;
        let names = selection.patterns.iter().flat_map(|pattern| {
            let root = pattern.root();
            let as_file = (root.file_name() == Some(original.as_os_str())).then(|| root.to_owned());
            as_file
                .into_iter()
                .chain(feed.scanner.path(root).is_dir().then(|| root.join(&original)))
        });
        let name = names.into_iter().find(|name| selection.pattern_of(name).is_some());
        found.extend(name.map(|name| (name, number, Path::new(folder).join(within))));
    }
    found.sort();
    found
        .into_iter()
        .filter_map(|(name, _, archived)| archived_candidate(job, feed, &name, archived))
        .collect()
}
