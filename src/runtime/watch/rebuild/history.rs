//! What the old state says was read, seen from the topology as it is now.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Error, Result};
use crate::job::Job;
use crate::protocol::history::Commit;
use crate::protocol::ledger::{Ledger, Link, Receipt};
use crate::protocol::manifest::Manifest;
use crate::protocol::{FileKey, ReceiptId};
use crate::runtime::watch::migration::approximate_history;
use crate::storage::ledger::LedgerFiles;
use crate::storage::state::StateFolder;

/// The history is empty if there is no state, or if the state is damaged.
#[derive(Default)]
pub struct History {
    pub manifest: Manifest,
    pub ledger: Ledger,
    /// The receipts of the present sources, under the names that those have now.
    pub receipts: BTreeMap<ReceiptId, Receipt>,
    pub commits: Vec<Commit>,
    /// By a source's present name: the name that it has in the ledger.
    old_names: BTreeMap<String, String>,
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
        let files = LedgerFiles::open_verified(state, &manifest.receipts)?;
        let ledger = files.ledger.clone();
        let mut commits: Vec<Commit> = ledger.commits().collect();
        if let Some(first) = manifest.unindexed {
            commits.push(approximate_history(
                &Vec::from_iter(ledger.receipts_from(first)),
                manifest.now,
            ));
        }
        let mut receipts: BTreeMap<ReceiptId, Receipt> = ledger.receipts().collect();
        let old_names = old_names(job, &receipts);
        receipts.retain(|_, receipt| {
            let renamed = old_names.iter().find(|(_, old)| **old == receipt.key.source);
            renamed.map(|(name, _)| receipt.key.source.clone_from(name)).is_some()
        });
        files.check().map(|()| Self { manifest, ledger, receipts, commits, old_names })
    }

    /// The name in the old ledger of a source that has read files.
    pub fn old_name(&self, source: &str) -> Option<&str> {
        self.old_names.get(source).map(String::as_str)
    }

    pub fn old_key(&self, key: &FileKey) -> Option<FileKey> {
        Some(FileKey { name: key.name.clone(), source: self.old_name(&key.source)?.to_owned() })
    }

    pub fn link(&self, key: &FileKey) -> Option<Link> {
        self.ledger.link(&self.old_key(key)?)
    }
}

/// A new source that reads the files of one that has gone is that source, renamed.
fn old_names(job: &Job, receipts: &BTreeMap<ReceiptId, Receipt>) -> BTreeMap<String, String> {
    let latest: BTreeMap<&String, &FileKey> =
        receipts.values().map(|it| (&it.key.source, &it.key)).collect();
    let (kept, gone): (Vec<&FileKey>, _) =
        latest.values().partition(|key| job.feeds.contains_key(&key.source));
    let mut names: BTreeMap<_, _> =
        kept.iter().map(|key| (key.source.clone(), key.source.clone())).collect();
    for key in gone {
        let mut new = job.feeds.values().filter(|feed| !names.contains_key(&feed.name));
        let heir =
            new.find(|feed| feed.scanner.selection.pattern_of(Path::new(&key.name)).is_some());
        names.extend(heir.map(|feed| (feed.name.clone(), key.source.clone())));
    }
    names
}
