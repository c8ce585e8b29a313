//! Reads what the old state had taken in, under the names that the sources have now.
//!
//! Receipts are looked up in the old ledger, so memory keeps only the source of each.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Error, Result};
use crate::job::{Job, JobSource};
use crate::protocol::arrival::{OnChange, OnDelete};
use crate::protocol::decision::{Resolution, Reversal};
use crate::protocol::history::Commit;
use crate::protocol::ledger::{Ledger, Link, Receipt, Scope, Withdrawal};
use crate::protocol::manifest::Manifest;
use crate::protocol::{FileKey, ReceiptId, Stamp};
use crate::runtime::clock::system_time;
use crate::runtime::watch::discovery::deletions;
use crate::runtime::watch::migration::approximate_history;
use crate::storage::ledger::LedgerFiles;
use crate::storage::sources;
use crate::storage::state::{Request, StateFolder};

/// The history is empty if there is no state, or if the state is damaged.
#[derive(Default)]
pub struct History {
    pub manifest: Manifest,
    pub ledger: Ledger,
    /// The receipts of the present sources are listed earliest first, each with its source's node.
    receipts: Vec<(ReceiptId, usize)>,
    has_state: bool,
    /// Maps a source's present name to the name that it has in the old ledger.
    old_names: BTreeMap<String, String>,
    /// `joinflow resolve` has given these answers, and `watch` has yet to act on them.
    pub answers: BTreeMap<FileKey, Request>,
    /// These receipts are in force, and are to be withdrawn. `watch` has not done so, or cannot.
    pub to_withdraw: BTreeMap<ReceiptId, Withdrawal>,
}

impl History {
    pub fn load(job: &Job, state: &StateFolder) -> Result<Self> {
        match Self::read(job, state) {
            Err(damaged @ Error::Damaged { .. }) => {
                tracing::warn!(
                    "the old state cannot say what it had read, so all files count as new: {damaged}"
                );
                Ok(Self::default())
            }
            read => read,
        }
    }

    fn read(job: &Job, state: &StateFolder) -> Result<Self> {
        let Some(manifest) = state.manifest()? else { return Ok(Self::default()) };
        let ledger = LedgerFiles::open_verified(state, &manifest.receipts)?.ledger;
        let (mut latest, mut count) = (BTreeMap::new(), 0);
        for entry in ledger.receipts() {
            let key = entry?.1.key;
            latest.insert(key.source.clone(), key);
            count += 1;
        }
        let (old_names, receipts) = (old_names(job, &ledger, &latest)?, Vec::with_capacity(count));
        // A rebuild takes a changed file as a correction anyway.
        let answers = state.peek_requests(&manifest)?.into_iter();
        let answers = answers.filter(|it| it.resolution != Resolution::Replace);
        let (answers, mut to_withdraw) =
            (answers.map(|it| (it.key.clone(), it)).collect(), BTreeMap::new());
        for request in state.withdrawals(|_| true)? {
            to_withdraw.extend(
                request.target(&ledger)?.map(|id| (id, Withdrawal::Requested(request.seen))),
            );
        }
        let mut history =
            Self { manifest, ledger, receipts, has_state: true, old_names, answers, to_withdraw };
        for entry in history.ledger.receipts() {
            let (id, receipt) = entry?;
            let node = history.new_name(&receipt.key.source).map(|name| job.sources[name].node);
            history.receipts.extend(node.map(|node| (id, node)));
        }
        // A state that is damaged must show that now, while its history can still count as lost.
        history.ledger.commits().try_for_each(|commit| commit.map(drop))?;
        Ok(history)
    }

    /// Says whether a receipt is withdrawn, or is to be.
    pub fn withdrawal(&self, id: ReceiptId) -> Result<Option<Withdrawal>> {
        Ok(self.to_withdraw.get(&id).copied().or(self.ledger.version(id)?.withdrawal))
    }

    /// Whether `watch` would withdraw a receipt whose file is nowhere to be found, because that file
    /// was deleted, or because another was moved over it.
    pub fn is_deleted(&self, job: &Job, id: ReceiptId) -> Result<bool> {
        let source = &job.sources[&self.receipt(id)?.key.source];
        let now = system_time() + self.manifest.clock_offset;
        if source.config.corrections.is_none()
            || source.reversal(job, &self.ledger, id, now)? != Reversal::Possible
        {
            return Ok(false);
        }
        let links = self.ledger.links_to(&self.ledger.receipt(id)?.key.source, id)?;
        for (key, link) in &links {
            let is_gone = match sources::stamp(&source.scanner.locate(Path::new(&key.name)))? {
                Some(now) => {
                    source.config.on_change.is_none_or(|it| it == OnChange::Replace)
                        && !now.is_same_version(&link.stamp)
                        && !self.is_answered(key, &now)
                }
                None => {
                    source.config.on_delete == OnDelete::Withdraw
                        && deletions::is_deleted(source, (key, link), &self.manifest.folders)?
                }
            };
            if !is_gone {
                return Ok(false);
            }
        }
        Ok(!links.is_empty())
    }

    /// Whether there is no state to say what was read.
    pub fn is_lost(&self) -> bool {
        !self.has_state
    }

    /// Whether the user has said what this version of a file is, so that it is no correction.
    pub fn is_answered(&self, key: &FileKey, stamp: &Stamp) -> bool {
        self.answers.get(key).is_some_and(|answer| answer.stamp.is_same_version(stamp))
    }

    /// Finds the receipt that has had this content, in the source and the partition of `key`.
    pub fn with_content(&self, job: &Job, key: &FileKey, hash: u128) -> Result<Option<ReceiptId>> {
        Ok(self.scope(job, key).map_or(Ok(None), |scope| self.ledger.with_content(&scope, hash))?)
    }

    pub fn scope(&self, job: &Job, key: &FileKey) -> Option<Scope<'_>> {
        let partitions = job.sources[&key.source].partitions(Path::new(&key.name));
        Some(Scope { source: self.old_name(&key.source)?, partitions })
    }

    /// Finds the receipt that was last read from a file's inode, if the old state knew its source.
    pub fn by_inode(&self, key: &FileKey, stamp: &Stamp) -> Result<Option<ReceiptId>> {
        let source = self.old_name(&key.source);
        Ok(source.map_or(Ok(None), |source| self.ledger.receipt_of(source, stamp.identity))?)
    }

    /// The commits have only the readings of the present sources.
    pub fn commits(&self) -> Result<Vec<Commit>> {
        let mut commits: Vec<Commit> = self.ledger.commits().collect::<Result<_, _>>()?;
        if let Some(first) = self.manifest.unindexed {
            let receipts: Vec<_> = self.ledger.receipts_from(first).collect::<Result<_, _>>()?;
            commits.push(approximate_history(receipts, self.manifest.now));
        }
        commits.iter_mut().for_each(|it| it.readings.retain(|it| self.node(it.receipt).is_some()));
        Ok(commits)
    }

    /// Returns the node of a receipt's source, if that source is still there.
    pub fn node(&self, id: ReceiptId) -> Option<usize> {
        let index = self.receipts.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        Some(self.receipts[index].1)
    }

    /// Lists the receipts of the present sources, earliest first.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ReceiptId> + ExactSizeIterator {
        self.receipts.iter().map(|(id, _)| *id)
    }

    /// Returns a receipt of a present source, under the name that the source has now.
    pub fn receipt(&self, id: ReceiptId) -> Result<Receipt> {
        let mut receipt = self.ledger.receipt(id)?;
        if let Some(name) = self.new_name(&receipt.key.source) {
            receipt.key.source.clone_from(name);
        }
        Ok(receipt)
    }

    fn new_name(&self, source: &str) -> Option<&String> {
        self.old_names.iter().find(|(_, old)| *old == source).map(|(name, _)| name)
    }

    /// Returns the name that a source has in the old ledger, if it has read any file.
    pub fn old_name(&self, source: &str) -> Option<&str> {
        self.old_names.get(source).map(String::as_str)
    }

    pub fn old_key(&self, key: &FileKey) -> Option<FileKey> {
        Some(FileKey { name: key.name.clone(), source: self.old_name(&key.source)?.to_owned() })
    }

    pub fn link(&self, key: &FileKey) -> Result<Option<Link>> {
        Ok(self.old_key(key).map_or(Ok(None), |key| self.ledger.link(&key))?)
    }
}

/// A new source that reads the files of one that has gone is that source, renamed. `latest` has the
/// last file of each old source.
fn old_names(
    job: &Job,
    ledger: &Ledger,
    latest: &BTreeMap<String, FileKey>,
) -> Result<BTreeMap<String, String>> {
    let (kept, gone): (Vec<&FileKey>, _) =
        latest.values().partition(|key| job.sources.contains_key(&key.source));
    let mut names: BTreeMap<_, _> =
        kept.iter().map(|key| (key.source.clone(), key.source.clone())).collect();
    for key in gone {
        for source in job.sources.values() {
            if !names.contains_key(&source.name) && reads_files_of(source, ledger, key)? {
                names.insert(source.name.clone(), key.source.clone());
                break;
            }
        }
    }
    Ok(names)
}

/// Whether a source would read the `last` file of another, or finds any file that the other has read.
fn reads_files_of(source: &JobSource, ledger: &Ledger, last: &FileKey) -> Result<bool> {
    if source.scanner.selection.pattern_of(Path::new(&last.name)).is_some() {
        return Ok(true);
    }
    for (_, stamp) in source.scanner.scan(None).files {
        if ledger.receipt_of(&last.source, stamp.identity)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
