//! What has been read: a receipt for each file, the paths that lead to it, and its rows' positions.
//!
//! It is looked up, never loaded, so neither a start nor an arrival pays for the files before it.

mod entries;
mod keys;
mod origins;
mod receipt;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::Path;

pub use entries::Entries;
use keys::Kind;
pub use origins::Origins;
use receipt::Whereabouts;
pub use receipt::{Fate, Link, Receipt, ReceiptId, Stretch, Tally};

use super::{FileKey, Identity, Stamp};
use crate::data::codec::Malformed;
use crate::format::Compression;

/// What a file's content is to be compared with.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    pub receipt: ReceiptId,
    pub at_known_path: bool,
}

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

    /// Earliest first.
    pub fn receipts(&self) -> impl Iterator<Item = (ReceiptId, Receipt)> {
        let all = self.entries().with_prefix(Kind::Receipt.prefix());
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

    /// Whether the file at this path is just as it was when it was last looked into.
    pub fn is_unchanged(&self, key: &FileKey, stamp: &Stamp) -> bool {
        self.link(key).is_some_and(|link| link.stamp == *stamp)
    }

    pub fn set_link(&mut self, key: &FileKey, receipt: ReceiptId, stamp: Stamp) {
        let previous = (self.link(key))
            .and_then(|old| if old.receipt == receipt { old.previous } else { Some(old.receipt) });
        // The name is repeated, since not every system can make one from a key's bytes.
        self.entries().put(
            keys::link(key),
            &(Link { receipt, stamp, previous }, &key.name),
            receipt,
        );
        let mut known = self.whereabouts(&key.source, stamp.identity).unwrap_or_default();
        known.receipt = receipt.max(known.receipt);
        known.add(&key.name);
        self.set_whereabouts(&key.source, stamp.identity, &known);
    }

    /// `after` has removed the file, so whatever comes to its path is another one.
    pub fn unlink(&mut self, key: &FileKey, fate: &Fate) {
        let Some(link) = self.link(key) else { return };
        if self.receipt(link.receipt).fate == Fate::Kept {
            self.update(link.receipt, |receipt| receipt.fate = fate.clone());
        }
        self.entries().remove(keys::link(key));
        self.set_cleared(key, link.receipt);
        if self.links_of(key, link.stamp.identity).next().is_none() {
            self.entries().remove(keys::whereabouts(&key.source, link.stamp.identity));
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

    /// The receipt that has a stretch starting at this position.
    pub fn receipt_at(&self, position: u64) -> Option<ReceiptId> {
        self.entries().get(&keys::stretch(position)).map(|stretch: Stretch| stretch.receipt)
    }

    /// One that goes on where its file's last ended, with nothing in between, lengthens that.
    pub fn add_stretch(&mut self, mut first: u64, mut stretch: Stretch) {
        let id = stretch.receipt;
        if first != id {
            let last = self.receipt(id).last_stretch;
            match self.entries().get::<Stretch>(&keys::stretch(last)) {
                Some(old)
                    if (old.positions(last).end, old.lines.end) == (first, stretch.lines.start) =>
                {
                    (first, stretch.lines.start) = (last, old.lines.start)
                }
                _ => self.update(id, |receipt| receipt.last_stretch = first),
            }
        }
        self.entries().put(keys::stretch(first), &stretch, id);
    }

    /// Marks a receipt as replaced, and returns the positions of its rows.
    pub fn withdraw(&mut self, id: ReceiptId) -> Vec<Range<u64>> {
        self.update(id, |receipt| receipt.fate = Fate::Replaced);
        let last = keys::stretch(self.receipt(id).last_stretch);
        let stretches = self.entries().range::<Stretch>(keys::stretch(id), |key| *key <= *last);
        let own = stretches.filter(|(_, stretch)| stretch.receipt == id);
        own.map(|(key, stretch)| stretch.positions(keys::position(&key))).collect()
    }

    fn whereabouts(&self, source: &str, file: Identity) -> Option<Whereabouts> {
        self.entries().get(&keys::whereabouts(source, file))
    }

    fn set_whereabouts(&mut self, source: &str, file: Identity, known: &Whereabouts) {
        self.entries().put(keys::whereabouts(source, file), known, known.receipt);
    }

    /// The names under which a source has seen a file.
    pub fn names(&self, source: &str, file: Identity) -> Vec<OsString> {
        self.whereabouts(source, file).unwrap_or_default().names
    }

    /// What a source last read from a file, under any name.
    pub fn receipt_of(&self, source: &str, file: Identity) -> Option<ReceiptId> {
        self.whereabouts(source, file).map(|known| known.receipt)
    }

    /// The link at another name of the same source.
    fn link_beside(&self, key: &FileKey, name: OsString) -> Option<Link> {
        self.link(&FileKey { name, source: key.source.clone() })
    }

    fn links_of(&self, key: &FileKey, file: Identity) -> impl Iterator<Item = Link> {
        let names = self.names(&key.source, file).into_iter();
        let links = names.filter_map(|name| self.link_beside(key, name));
        links.filter(move |link| link.stamp.identity == file)
    }

    /// Notes where a file is now. If it is a known file under a new name, and unchanged, the name
    /// becomes a link, and the answer is true: there is nothing to read.
    pub fn recognise(&mut self, key: &FileKey, stamp: &Stamp) -> bool {
        let Some(mut known) = self.whereabouts(&key.source, stamp.identity) else { return false };
        if known.add(&key.name) {
            self.set_whereabouts(&key.source, stamp.identity, &known);
        }
        let unchanged =
            self.links_of(key, stamp.identity).find(|link| link.stamp.is_same_version(stamp));
        let renamed = unchanged.filter(|_| self.link(key).is_none()).map(|link| link.receipt);
        renamed.inspect(|&receipt| self.set_link(key, receipt, *stamp)).is_some()
    }

    /// The contents that a file may repeat or continue: its own under another name, what was at its
    /// path, and what it may be the compressed or the unpacked form of. The longest comes first, so
    /// that the first which the file starts with leaves nothing to be read twice.
    ///
    /// `stamp_now` looks at another name of the source.
    pub fn baselines(
        &self,
        key: &FileKey,
        stamp: &Stamp,
        stamp_now: impl Fn(&OsStr) -> Option<Stamp>,
    ) -> Vec<Baseline> {
        let at_path = self.link(key).map(|link| link.receipt);
        let own = self.receipt_of(&key.source, stamp.identity);
        let twins =
            twin_names(&key.name).into_iter().filter_map(|name| self.link_beside(key, name));
        let twins = twins.flat_map(|link| [Some(link.receipt), link.previous]);
        // A file that is still in its own folder was copied, not packed away.
        let packed_away = twin_names_above(&key.name).into_iter().filter_map(|name| {
            let link = self.link_beside(key, name.clone())?;
            let is_there = stamp_now(&name).is_some_and(|now| now.is_same_version(&link.stamp));
            Some([(!is_there).then_some(link.receipt), link.previous])
        });
        let twins = twins.chain(packed_away.flatten()).flatten();
        let twins = twins.filter(|&id| self.receipt(id).extent.bytes > 0);
        // Replaced rows are read again when they come back, but not when they are packed away.
        let counts = |&id: &ReceiptId| {
            self.receipt(id).fate != Fate::Replaced
                || is_compressed(&key.name) && at_path.is_none_or(|at_path| at_path == id)
        };
        let mut seen = BTreeSet::new();
        let mut receipts: Vec<ReceiptId> = own.into_iter().chain(at_path).chain(twins).collect();
        receipts.retain(|id| counts(id) && seen.insert(*id));
        receipts.sort_by_key(|&id| Reverse(self.receipt(id).extent.bytes));
        let baseline = |receipt| Baseline { receipt, at_known_path: Some(receipt) == at_path };
        receipts.into_iter().map(baseline).collect()
    }

    pub fn has_changes(&self) -> bool {
        self.entries().has_changes_below(&Kind::Whereabouts.prefix())
    }
}

fn is_compressed(name: &OsStr) -> bool {
    Compression::from_path(&name.to_string_lossy()) != Compression::None
}

/// The names that a file had before it was compressed, as by `gzip` or a log rotation, or before it
/// was unpacked.
pub fn twin_names(name: &OsStr) -> Vec<OsString> {
    let path = Path::new(name);
    if !is_compressed(name) {
        return ["gz", "zst"].map(|ending| path.with_added_extension(ending).into()).into();
    }
    let plain = path.with_extension("");
    // A rotation adds a number or a date, as in `a.log.1` or `a.log-20260101`.
    let is_stamp = |letter: char| letter.is_ascii_digit() || ".-_".contains(letter);
    let unrotated = plain.to_str().and_then(|plain| {
        let stamp = &plain[plain.trim_end_matches(is_stamp).len()..];
        Some(plain[..plain.len() - stamp.len() + stamp.find(['.', '-', '_'])?].into())
    });
    [plain.into()].into_iter().chain(unrotated).collect()
}

/// The names that a compressed file had, if it was also moved into a subfolder.
fn twin_names_above(name: &OsStr) -> Vec<OsString> {
    let path = Path::new(name);
    let Some(file) = path.file_name().filter(|_| is_compressed(name)) else { return Vec::new() };
    path.ancestors().skip(2).flat_map(|folder| twin_names(folder.join(file).as_os_str())).collect()
}
