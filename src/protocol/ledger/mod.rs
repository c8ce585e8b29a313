//! The ledger records what has been read: a receipt for each file, the paths that lead to it, and
//! the positions of its rows.
//!
//! Entries are looked up on demand and never loaded as a whole, so neither a start nor an arrival
//! pays for the files before it.

mod content;
mod entries;
mod keys;
mod origins;
mod receipt;
mod retained;
mod temporary;

use std::ffi::OsString;
use std::ops::Range;

pub use entries::Entries;
use keys::Kind;
pub use origins::Origins;
use receipt::InodeEntry;
pub use receipt::{Disposition, LineCounts, Link, PositionRange, Receipt, Scope, SoftRemoval};
pub use retained::RetainedIndex;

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
    pub fn receipts(&self) -> impl Iterator<Item = (ReceiptId, Receipt)> {
        self.receipts_from(0)
    }

    pub fn receipts_from(&self, first: ReceiptId) -> impl Iterator<Item = (ReceiptId, Receipt)> {
        let is_receipt = |key: &[u8]| key.first() == Some(&(Kind::Receipt as u8));
        let all = self.entries().range(keys::receipt(first), is_receipt);
        all.map(|(key, receipt)| (keys::position(&key), receipt))
    }

    pub fn receipt(&self, id: ReceiptId) -> Receipt {
        let found = self.entries().get(&keys::receipt(id));
        let found = found.ok_or_else(|| Malformed(format!("receipt {id} is missing")));
        self.entries().or_fault(found).unwrap_or_default()
    }

    pub fn set_receipt(&mut self, id: ReceiptId, receipt: &Receipt) {
        self.entries().put(keys::receipt(id), receipt, id);
    }

    pub fn update(&mut self, id: ReceiptId, change: impl FnOnce(&mut Receipt)) {
        let mut receipt = self.receipt(id);
        change(&mut receipt);
        self.set_receipt(id, &receipt);
    }

    pub fn links(&self, source: &str) -> impl Iterator<Item = (FileKey, Link)> {
        let all = self.entries().with_prefix(Kind::Link.of_source(source));
        all.map(|(_, (link, name))| (FileKey { name, source: source.to_owned() }, link))
    }

    pub fn link(&self, key: &FileKey) -> Option<Link> {
        self.entries().get(&keys::link(key))
    }

    /// Whether the file at this path is unchanged since it was last examined.
    pub fn is_unchanged(&self, key: &FileKey, stamp: &Stamp) -> bool {
        self.link(key).is_some_and(|link| link.stamp == *stamp)
    }

    pub fn set_link(&mut self, key: &FileKey, receipt: ReceiptId, stamp: Stamp) {
        // The name is repeated, since not every system can make one from a key's bytes.
        self.entries().put(
            keys::link(key),
            &(Link { receipt, stamp, unused: None }, &key.name),
            receipt,
        );
        let mut known = self.inode_entry(&key.source, stamp.identity).unwrap_or_default();
        known.receipt = receipt.max(known.receipt);
        known.add(&key.name);
        self.set_inode_entry(&key.source, stamp.identity, &known);
        self.add_alias(receipt, &key.name);
    }

    /// `after` has removed the file, so whatever comes to its path is another one.
    pub fn unlink(&mut self, key: &FileKey, disposition: &Disposition) {
        let Some(link) = self.link(key) else { return };
        if self.receipt(link.receipt).disposition == Disposition::Kept {
            self.update(link.receipt, |receipt| receipt.disposition = disposition.clone());
        }
        self.entries().remove(keys::link(key));
        self.set_cleared(key, link.receipt);
        if self.links_of(key, link.stamp.identity).next().is_none() {
            self.entries().remove(keys::inode_entry(&key.source, link.stamp.identity));
        }
    }

    /// Notes that a receipt's file was at this path until `after` removed it.
    pub fn set_cleared(&mut self, key: &FileKey, receipt: ReceiptId) {
        self.entries().put(keys::cleared(key), &receipt, receipt);
    }

    /// The receipt of the last file that was read at a path, whether or not it is still there.
    pub fn last_at(&self, key: &FileKey) -> Option<ReceiptId> {
        self.link(key).map(|link| link.receipt).or_else(|| self.entries().get(&keys::cleared(key)))
    }

    /// Records which lines have the positions from `first` on. A range that directly follows its
    /// file's last range is merged with it, so a log that grows alone needs only one entry.
    pub fn add_position_range(&mut self, mut first: u64, mut range: PositionRange) {
        let id = range.receipt;
        if first != id {
            let last = self.receipt(id).last_range;
            match self.entries().get::<PositionRange>(&keys::position_range(last)) {
                Some(old)
                    if (old.positions(last).end, old.lines.end) == (first, range.lines.start) =>
                {
                    (first, range.lines.start) = (last, old.lines.start)
                }
                _ => self.update(id, |receipt| receipt.last_range = first),
            }
        }
        self.entries().put(keys::position_range(first), &range, id);
    }

    /// Lists the lines that were read under a receipt, each range with its first position.
    fn position_ranges(&self, id: ReceiptId) -> impl Iterator<Item = (u64, PositionRange)> {
        let last = keys::position_range(self.receipt(id).last_range);
        let all = self.entries().range(keys::position_range(id), move |key| *key <= *last);
        let all = all.map(|(key, range): (_, PositionRange)| (keys::position(&key), range));
        all.filter(move |(_, range)| range.receipt == id)
    }

    /// Whether a receipt's first lines were read, which they were not if the file was ignored. A log
    /// that was first seen empty has those lines at a later position than its receipt's.
    pub fn was_read(&self, id: ReceiptId) -> bool {
        self.position_ranges(id).next().is_some_and(|(_, range)| range.lines.start == 1)
    }

    /// For a compressed file such as `a.csv.gz`, finds the receipt that was first read as `a.csv`.
    pub fn unpacked(&self, key: &FileKey) -> Option<ReceiptId> {
        let name = without_packed_ending(key.name.to_str()?)?;
        let id = self.link_beside(key, name.into())?.receipt;
        let receipt = self.receipt(id);
        (receipt.key.name == name && receipt.disposition == Disposition::Kept).then_some(id)
    }

    /// Marks a receipt as replaced, and returns the positions of its rows.
    pub fn withdraw(&mut self, id: ReceiptId) -> Vec<Range<u64>> {
        self.update(id, |receipt| receipt.disposition = Disposition::Replaced);
        self.position_ranges(id).map(|(first, range)| range.positions(first)).collect()
    }

    fn inode_entry(&self, source: &str, file: Identity) -> Option<InodeEntry> {
        self.entries().get(&keys::inode_entry(source, file))
    }

    fn set_inode_entry(&mut self, source: &str, file: Identity, known: &InodeEntry) {
        self.entries().put(keys::inode_entry(source, file), known, known.receipt);
    }

    /// Lists the names under which a source has seen a file.
    pub fn names(&self, source: &str, file: Identity) -> Vec<OsString> {
        self.inode_entry(source, file).unwrap_or_default().names
    }

    /// Finds the receipt under which a source last read a file, whatever its name was.
    pub fn receipt_of(&self, source: &str, file: Identity) -> Option<ReceiptId> {
        self.inode_entry(source, file).map(|known| known.receipt)
    }

    /// Finds the link at another name of the same source.
    fn link_beside(&self, key: &FileKey, name: OsString) -> Option<Link> {
        self.link(&FileKey { name, source: key.source.clone() })
    }

    fn links_of(&self, key: &FileKey, file: Identity) -> impl Iterator<Item = Link> {
        let names = self.names(&key.source, file).into_iter();
        let links = names.filter_map(|name| self.link_beside(key, name));
        links.filter(move |link| link.stamp.identity == file)
    }

    /// Notes where a file is now. If it is a known file under a new name, and unchanged, gives
    /// the receipt that it was read under.
    pub fn recognise(&mut self, key: &FileKey, stamp: &Stamp) -> Option<ReceiptId> {
        let mut known = self.inode_entry(&key.source, stamp.identity)?;
        if known.add(&key.name) {
            self.set_inode_entry(&key.source, stamp.identity, &known);
        }
        let unchanged =
            self.links_of(key, stamp.identity).find(|link| link.stamp.is_same_version(stamp));
        unchanged.filter(|_| self.link(key).is_none()).map(|link| link.receipt)
    }

    /// Lists the history, from the earliest commit on.
    pub fn commits(&self) -> impl Iterator<Item = Commit> {
        self.entries().with_prefix(Kind::Commit.prefix()).map(|(_, commit)| commit)
    }

    pub fn add_commit(&mut self, number: u64, commit: &Commit) {
        self.entries().put(keys::commit(number), commit, None);
    }

    pub fn soft_removals(&self) -> impl Iterator<Item = SoftRemoval> {
        self.entries().with_prefix(Kind::SoftRemoval.prefix()).map(|(_, removal)| removal)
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
    pub fn end_soft_removal(&mut self, removal: &SoftRemoval, has_returned: bool) {
        let inode = removal.stamp.identity;
        for key in &removal.keys {
            match self.receipt_of(&key.source, inode) {
                Some(id) if has_returned => {
                    self.update(id, |receipt| receipt.disposition = Disposition::Kept)
                }
                _ if self.links_of(key, inode).next().is_some() => {}
                _ => self.entries().remove(keys::inode_entry(&key.source, inode)),
            }
        }
        self.entries().remove(keys::soft_removal(&removal.keys[0].source, inode));
    }

    pub fn has_changes(&self) -> bool {
        self.entries().has_changes_below(&Kind::InodeEntry.prefix())
    }
}
