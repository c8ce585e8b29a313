//! The ledger records what has been read: a receipt for each file, the paths that lead to it, and
//! the positions of its rows.
//!
//! Entries are looked up on demand and never loaded as a whole, so neither a start nor an arrival
//! pays for the files before it.

mod content;
mod deliveries;
mod entries;
mod keys;
mod newest;
mod origins;
mod receipt;
mod retained;
mod temporary;
mod versions;

use std::ffi::OsString;
use std::ops::Range;

pub use entries::{Entries, Result};
use keys::Kind;
pub use origins::Origins;
use receipt::InodeEntry;
pub use receipt::{Disposition, LineCounts, Link, PositionRange, Receipt, Scope, SoftRemoval};
pub use retained::RetainedIndex;
pub use versions::Withdrawal;

pub use super::ReceiptId;
use super::history::Commit;
use super::{FileKey, Identity, Stamp};
use crate::data::codec::Malformed;
use crate::format::without_packed_ending;

/// A clone is the same ledger, for another thread to read.
#[derive(Clone, Default)]
pub struct Ledger(Origins);

impl Ledger {
    pub fn origins(&self) -> &Origins {
        &self.0
    }

    pub fn entries(&self) -> &Entries {
        &self.0.entries
    }

    /// Lists the receipts in the order of their first positions.
    pub fn receipts(&self) -> impl Iterator<Item = Result<(ReceiptId, Receipt)>> + use<> {
        self.receipts_from(0)
    }

    pub fn receipts_from(
        &self,
        first: ReceiptId,
    ) -> impl Iterator<Item = Result<(ReceiptId, Receipt)>> + use<> {
        let is_receipt = |key: &[u8]| key.first() == Some(&(Kind::Receipt as u8));
        let all = self.entries().range(keys::receipt(first), is_receipt);
        all.map(|entry| entry.map(|(key, receipt)| (keys::position(&key), receipt)))
    }

    /// Looks for a receipt that may be of another ledger.
    pub fn find_receipt(&self, id: ReceiptId) -> Result<Option<Receipt>> {
        self.entries().get(&keys::receipt(id))
    }

    pub fn receipt(&self, id: ReceiptId) -> Result<Receipt> {
        self.find_receipt(id)?.ok_or_else(|| Malformed(format!("receipt {id} is missing")).into())
    }

    pub fn set_receipt(&mut self, id: ReceiptId, receipt: &Receipt) {
        self.entries().put(keys::receipt(id), receipt, id);
    }

    pub fn update(&mut self, id: ReceiptId, change: impl FnOnce(&mut Receipt)) -> Result<()> {
        let mut receipt = self.receipt(id)?;
        change(&mut receipt);
        self.set_receipt(id, &receipt);
        Ok(())
    }

    pub fn links(&self, source: &str) -> impl Iterator<Item = Result<(FileKey, Link)>> {
        let all = self.entries().with_prefix(Kind::Link.of_source(source));
        let key = |name| FileKey { name, source: source.to_owned() };
        all.map(move |entry| entry.map(|(_, (link, name))| (key(name), link)))
    }

    pub fn link(&self, key: &FileKey) -> Result<Option<Link>> {
        self.entries().get(&keys::link(key))
    }

    /// Whether the file at this path is unchanged since it was last examined.
    pub fn is_unchanged(&self, key: &FileKey, stamp: &Stamp) -> Result<bool> {
        Ok(self.link(key)?.is_some_and(|link| link.stamp == *stamp))
    }

    pub fn set_link(&mut self, key: &FileKey, receipt: ReceiptId, stamp: Stamp) -> Result<()> {
        // The name is repeated, since not every system can make one from a key's bytes.
        self.entries().put(
            keys::link(key),
            &(Link { receipt, stamp, unused: None }, &key.name),
            receipt,
        );
        let mut known = self.inode_entry(&key.source, stamp.identity)?.unwrap_or_default();
        known.receipt = receipt.max(known.receipt);
        known.add(&key.name);
        self.set_inode_entry(&key.source, stamp.identity, &known);
        self.add_alias(receipt, &key.name)
    }

    /// The file has been removed, and a receipt that is `Kept` takes this disposition.
    pub fn unlink(&mut self, key: &FileKey, disposition: &Disposition) -> Result<()> {
        let Some(link) = self.link(key)? else { return Ok(()) };
        if self.receipt(link.receipt)?.disposition == Disposition::Kept {
            self.update(link.receipt, |receipt| receipt.disposition = disposition.clone())?;
        }
        self.forget_path(key, &link)?;
        self.set_cleared(key, link.receipt);
        Ok(())
    }

    /// Drops all that is known of a path, whose file has moved on.
    pub fn forget_path(&mut self, key: &FileKey, link: &Link) -> Result<()> {
        self.entries().remove(keys::link(key));
        self.entries().remove(keys::cleared(key));
        self.forget_if_unlinked(key, link.stamp.identity)
    }

    /// Lists the paths that lead to a receipt now.
    pub fn links_to(&self, source: &str, id: ReceiptId) -> Result<Vec<(FileKey, Link)>> {
        let mut links = Vec::new();
        for name in self.names_of(id)? {
            let key = FileKey { name, source: source.to_owned() };
            links
                .extend(self.link(&key)?.filter(|link| link.receipt == id).map(|link| (key, link)));
        }
        Ok(links)
    }

    fn forget_if_unlinked(&mut self, key: &FileKey, file: Identity) -> Result<()> {
        if self.links_of(key, file)?.is_empty() {
            self.entries().remove(keys::inode_entry(&key.source, file));
        }
        Ok(())
    }

    /// Notes that a receipt's file was at this path until it was removed.
    pub fn set_cleared(&mut self, key: &FileKey, receipt: ReceiptId) {
        self.entries().put(keys::cleared(key), &receipt, receipt);
    }

    /// The receipt of the last file that was read at a path, whether or not it is still there.
    pub fn last_at(&self, key: &FileKey) -> Result<Option<ReceiptId>> {
        match self.link(key)? {
            Some(link) => Ok(Some(link.receipt)),
            None => self.entries().get(&keys::cleared(key)),
        }
    }

    /// Records which lines have the positions from `first` on. A range that directly follows its
    /// file's last range is merged with it, so a log that grows alone needs only one entry.
    pub fn add_position_range(&mut self, mut first: u64, mut range: PositionRange) -> Result<()> {
        let id = range.receipt;
        if first != id {
            let last = self.receipt(id)?.last_range;
            match self.entries().get::<PositionRange>(&keys::position_range(last))? {
                Some(old)
                    if (old.positions(last).end, old.lines.end) == (first, range.lines.start) =>
                {
                    (first, range.lines.start) = (last, old.lines.start)
                }
                _ => self.update(id, |receipt| receipt.last_range = first)?,
            }
        }
        self.entries().put(keys::position_range(first), &range, id);
        Ok(())
    }

    /// Lists the lines that were read under a receipt, each range with its first position.
    fn position_ranges(
        &self,
        id: ReceiptId,
    ) -> Result<impl Iterator<Item = Result<(u64, PositionRange)>>> {
        let last = keys::position_range(self.receipt(id)?.last_range);
        let all = self.entries().range(keys::position_range(id), move |key| *key <= *last);
        let own = move |(key, range): (Vec<u8>, PositionRange)| {
            (range.receipt == id).then(|| (keys::position(&key), range))
        };
        Ok(all.filter_map(move |entry| entry.map(own).transpose()))
    }

    /// Whether a receipt's first lines were read, which they were not if the file was ignored. A log
    /// that was first seen empty has those lines at a later position than its receipt's.
    pub fn was_read(&self, id: ReceiptId) -> Result<bool> {
        let first = self.position_ranges(id)?.next().transpose()?;
        Ok(first.is_some_and(|(_, range)| range.lines.start == 1))
    }

    /// For a compressed file such as `a.csv.gz`, finds the receipt that was first read as `a.csv`.
    pub fn unpacked(&self, key: &FileKey) -> Result<Option<ReceiptId>> {
        let Some(name) = key.name.to_str().and_then(without_packed_ending) else { return Ok(None) };
        let Some(link) = self.link_beside(key, name.into())? else { return Ok(None) };
        let receipt = self.receipt(link.receipt)?;
        Ok((receipt.key.name == name && receipt.disposition == Disposition::Kept)
            .then_some(link.receipt))
    }

    /// Lists the positions of a receipt's rows.
    pub fn positions(&self, id: ReceiptId) -> Result<Vec<Range<u64>>> {
        let ranges = self.position_ranges(id)?;
        ranges.map(|entry| entry.map(|(first, range)| range.positions(first))).collect()
    }

    fn inode_entry(&self, source: &str, file: Identity) -> Result<Option<InodeEntry>> {
        self.entries().get(&keys::inode_entry(source, file))
    }

    fn set_inode_entry(&mut self, source: &str, file: Identity, known: &InodeEntry) {
        self.entries().put(keys::inode_entry(source, file), known, known.receipt);
    }

    /// Lists the names under which a source has seen a file.
    pub fn names(&self, source: &str, file: Identity) -> Result<Vec<OsString>> {
        Ok(self.inode_entry(source, file)?.unwrap_or_default().names)
    }

    /// Finds the receipt under which a source last read a file, whatever its name was.
    pub fn receipt_of(&self, source: &str, file: Identity) -> Result<Option<ReceiptId>> {
        Ok(self.inode_entry(source, file)?.map(|known| known.receipt))
    }

    /// Finds the link at another name of the same source.
    pub fn link_beside(&self, key: &FileKey, name: OsString) -> Result<Option<Link>> {
        self.link(&FileKey { name, source: key.source.clone() })
    }

    fn links_of(&self, key: &FileKey, file: Identity) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        for name in self.names(&key.source, file)? {
            links.extend(self.link_beside(key, name)?.filter(|link| link.stamp.identity == file));
        }
        Ok(links)
    }

    /// Notes where a file is now. If it is a known file under a new name, and unchanged, gives
    /// the receipt that it was read under.
    pub fn recognise(&mut self, key: &FileKey, stamp: &Stamp) -> Result<Option<ReceiptId>> {
        let Some(mut known) = self.inode_entry(&key.source, stamp.identity)? else {
            return Ok(None);
        };
        if known.add(&key.name) {
            self.set_inode_entry(&key.source, stamp.identity, &known);
        }
        if self.link(key)?.is_some() {
            return Ok(None);
        }
        let mut links = self.links_of(key, stamp.identity)?.into_iter();
        Ok(links.find(|link| link.stamp.is_same_version(stamp)).map(|link| link.receipt))
    }

    /// Lists the history, from the earliest commit on.
    pub fn commits(&self) -> impl Iterator<Item = Result<Commit>> {
        self.entries().with_prefix(Kind::Commit.prefix()).map(|entry| Ok(entry?.1))
    }

    pub fn add_commit(&mut self, number: u64, commit: &Commit) {
        self.entries().put(keys::commit(number), commit, None);
    }

    pub fn soft_removals(&self) -> Result<Vec<SoftRemoval>> {
        self.entries().with_prefix(Kind::SoftRemoval.prefix()).map(|entry| Ok(entry?.1)).collect()
    }

    /// The file stays known by its inode, so that only its new end is read if it has to come back.
    /// `receipts` has one entry for each of the removal's keys.
    pub fn add_soft_removal(&mut self, removal: &SoftRemoval, receipts: &[Option<ReceiptId>]) {
        let inode = removal.stamp.identity;
        for (key, receipt) in removal.keys.iter().zip(receipts) {
            if let &Some(receipt) = receipt {
                self.set_inode_entry(
                    &key.source,
                    inode,
                    &InodeEntry { receipt, names: Vec::new() },
                );
            }
        }
        self.entries().put(keys::soft_removal(&removal.keys[0].source, inode), removal, None);
    }

    /// A file that `has_returned` to its source counts as never removed.
    pub fn end_soft_removal(&mut self, removal: &SoftRemoval, has_returned: bool) -> Result<()> {
        let inode = removal.stamp.identity;
        for key in &removal.keys {
            match self.receipt_of(&key.source, inode)? {
                Some(id) if has_returned => {
                    self.update(id, |receipt| receipt.disposition = Disposition::Kept)?
                }
                _ => self.forget_if_unlinked(key, inode)?,
            }
        }
        self.entries().remove(keys::soft_removal(&removal.keys[0].source, inode));
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        self.entries().has_changes_below(&Kind::InodeEntry.prefix())
    }
}
