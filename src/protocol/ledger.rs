//! What has been read: a receipt for each file, the paths that lead to it, and its rows' positions.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{FileKey, Identity, Stamp};
use crate::format::{Compression, Extent};

/// A receipt is named by its file's first position.
pub type ReceiptId = u64;

/// What became of a file's lines. But for `filtered` and `rejected`, which count among `rows`, these
/// add up to all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    pub rejected: u64,
    /// By the source's own `where`.
    pub filtered: u64,
    pub header: u64,
    /// Titles above the header, and lines that are blank or hold only delimiters.
    pub skipped: u64,
    /// The second and later lines of rows that have several.
    pub continued: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.rejected += other.rejected;
        self.filtered += other.filtered;
        self.header += other.header;
        self.skipped += other.skipped;
        self.continued += other.continued;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Kept,
    Archived(OsString),
    Deleted,
    /// A later version's rows took the place of its own.
    Replaced,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// Where it was first read.
    pub key: FileKey,
    pub extent: Extent,
    pub tally: Tally,
    /// The last commit that added rows from it.
    pub commit: u64,
    pub fate: Fate,
}

/// A path at which a receipt's content was last seen. Several may lead to one receipt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    pub receipt: ReceiptId,
    pub stamp: Stamp,
}

/// Lines of one file that have consecutive positions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub receipt: ReceiptId,
    pub lines: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Record {
    Receipt(ReceiptId, Receipt),
    Link(FileKey, Option<Link>),
    Stretch(u64, Stretch),
}

/// Finds a position's file and line. Workers share it to name rejected rows.
#[derive(Clone, Default)]
pub struct Origins(Arc<RwLock<Stretches>>);

/// By first position, each with its file's name.
type Stretches = BTreeMap<u64, (Arc<str>, Stretch)>;

impl Origins {
    pub fn locate(&self, position: u64) -> Option<(Arc<str>, u64)> {
        let stretches = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let (start, (file, stretch)) = stretches.range(..=position).next_back()?;
        let line = stretch.lines.start.checked_add(position - start)?;
        stretch.lines.contains(&line).then(|| (file.clone(), line))
    }

    fn all(&self) -> Vec<(u64, Stretch)> {
        let stretches = self.0.read().unwrap_or_else(PoisonError::into_inner);
        stretches.iter().map(|(start, (_, stretch))| (*start, stretch.clone())).collect()
    }
}

/// What a file's content is to be compared with.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    pub receipt: ReceiptId,
    pub at_known_path: bool,
}

#[derive(Default)]
pub struct Ledger {
    receipts: BTreeMap<ReceiptId, Receipt>,
    links: HashMap<FileKey, Link>,
    /// By source and identity: the receipt, and the name under which the file was last seen.
    whereabouts: HashMap<(String, Identity), (ReceiptId, OsString)>,
    origins: Origins,
    changed_receipts: BTreeSet<ReceiptId>,
    changed_links: BTreeSet<FileKey>,
    new_stretches: Vec<(u64, Stretch)>,
}

impl Ledger {
    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    pub fn receipts(&self) -> impl Iterator<Item = (ReceiptId, &Receipt)> {
        self.receipts.iter().map(|(id, receipt)| (*id, receipt))
    }

    pub fn receipt(&self, id: ReceiptId) -> &Receipt {
        &self.receipts[&id]
    }

    pub fn receipt_mut(&mut self, id: ReceiptId) -> &mut Receipt {
        self.changed_receipts.insert(id);
        self.receipts.get_mut(&id).expect("receipts are never removed")
    }

    pub fn links(&self) -> impl Iterator<Item = (&FileKey, &Link)> {
        self.links.iter()
    }

    pub fn link(&self, key: &FileKey) -> Option<&Link> {
        self.links.get(key)
    }

    pub fn set_link(&mut self, key: &FileKey, link: Option<Link>) {
        self.changed_links.insert(key.clone());
        self.apply(Record::Link(key.clone(), link));
    }

    pub fn add_receipt(&mut self, id: ReceiptId, receipt: Receipt) {
        self.changed_receipts.insert(id);
        self.apply(Record::Receipt(id, receipt));
    }

    pub fn add_stretch(&mut self, position: u64, stretch: Stretch) {
        self.new_stretches.push((position, stretch.clone()));
        self.apply(Record::Stretch(position, stretch));
    }

    /// Marks a receipt as replaced, and returns the positions of its rows.
    pub fn withdraw(&mut self, id: ReceiptId) -> Vec<Range<u64>> {
        self.receipt_mut(id).fate = Fate::Replaced;
        let stretches = self.origins.0.read().unwrap_or_else(PoisonError::into_inner);
        let own = stretches.range(id..).filter(|(_, (_, stretch))| stretch.receipt == id);
        own.map(|(&start, (_, stretch))| start..start + (stretch.lines.end - stretch.lines.start))
            .collect()
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Receipt(id, receipt) => _ = self.receipts.insert(id, receipt),
            Record::Link(key, Some(link)) => {
                self.whereabouts.insert(
                    (key.source.clone(), link.stamp.identity),
                    (link.receipt, key.name.clone()),
                );
                self.links.insert(key, link);
            }
            Record::Link(key, None) => {
                if let Some(link) = self.links.remove(&key) {
                    self.whereabouts.remove(&(key.source, link.stamp.identity));
                }
            }
            Record::Stretch(position, stretch) => {
                let file = self
                    .receipts
                    .get(&stretch.receipt)
                    .map(|receipt| receipt.key.name.to_string_lossy());
                let mut stretches = self.origins.0.write().unwrap_or_else(PoisonError::into_inner);
                stretches.insert(position, (file.unwrap_or_default().into(), stretch));
            }
        }
    }

    /// Notes where a file is now. If it is a known file under a new name, and unchanged, the name
    /// becomes a link, and the answer is true: there is nothing to read.
    pub fn recognise(&mut self, key: &FileKey, stamp: &Stamp) -> bool {
        let Some((receipt, name)) = self.whereabouts.get_mut(&(key.source.clone(), stamp.identity))
        else {
            return false;
        };
        let (receipt, last) =
            (*receipt, FileKey { name: std::mem::replace(name, key.name.clone()), ..key.clone() });
        let is_unchanged = self.link(&last).is_some_and(|link| link.stamp.is_same_version(stamp));
        let is_renamed = is_unchanged && !self.links.contains_key(key);
        if is_renamed {
            self.set_link(key, Some(Link { receipt, stamp: *stamp }));
        }
        is_renamed
    }

    /// Another name under which the file that was read at `key` has been seen since.
    pub fn seen_elsewhere(&self, key: &FileKey) -> Option<(&OsStr, Identity)> {
        let identity = self.link(key)?.stamp.identity;
        let (_, name) = self.whereabouts.get(&(key.source.clone(), identity))?;
        (*name != key.name).then_some((name, identity))
    }

    /// The contents that a file may repeat or continue, the likeliest first: its own under another
    /// name, what was at its path, and what it may be the compressed form of.
    pub fn baselines(&self, key: &FileKey, stamp: &Stamp) -> Vec<Baseline> {
        let at_path = self.link(key).map(|link| link.receipt);
        let by_identity =
            self.whereabouts.get(&(key.source.clone(), stamp.identity)).map(|(id, _)| *id);
        let by_identity = by_identity
            .filter(|&id| Some(id) != at_path && self.receipt(id).fate != Fate::Replaced);
        let twins = twin_names(&key.name).into_iter().filter(|_| at_path.is_none());
        let twins =
            twins.filter_map(|name| Some(self.link(&FileKey { name, ..key.clone() })?.receipt));
        let elsewhere = |receipt| Baseline { receipt, at_known_path: false };
        (by_identity.map(elsewhere).into_iter())
            .chain(twins.map(elsewhere))
            .chain(at_path.map(|receipt| Baseline { receipt, at_known_path: true }))
            .collect()
    }

    /// The records of what has changed, but for what concerns the `deferred` receipts.
    pub fn take_changes(&mut self, deferred: &HashSet<ReceiptId>) -> Vec<Record> {
        let receipts = self.changed_receipts.extract_if(.., |id| !deferred.contains(id));
        let mut records: Vec<Record> =
            receipts.map(|id| Record::Receipt(id, self.receipts[&id].clone())).collect();
        let stretches =
            self.new_stretches.extract_if(.., |(_, stretch)| !deferred.contains(&stretch.receipt));
        records.extend(stretches.map(|(position, stretch)| Record::Stretch(position, stretch)));
        let is_due = |key: &FileKey| {
            self.links.get(key).is_none_or(|link| !deferred.contains(&link.receipt))
        };
        let links = self.changed_links.extract_if(.., is_due);
        records.extend(
            links
                .map(|key| (self.links.get(&key).copied(), key))
                .map(|(link, key)| Record::Link(key, link)),
        );
        records
    }

    pub fn has_changes(&self) -> bool {
        !self.changed_receipts.is_empty() || !self.changed_links.is_empty()
    }

    /// About as many as [`Ledger::all_records`] gives.
    pub fn size(&self) -> usize {
        self.receipts.len()
            + self.links.len()
            + self.origins.0.read().map_or(0, |stretches| stretches.len())
    }

    pub fn all_records(&self) -> impl Iterator<Item = Record> {
        (self.receipts().map(|(id, receipt)| Record::Receipt(id, receipt.clone())))
            .chain(
                self.origins
                    .all()
                    .into_iter()
                    .map(|(position, stretch)| Record::Stretch(position, stretch)),
            )
            .chain(self.links().map(|(key, link)| Record::Link(key.clone(), Some(*link))))
    }
}

/// The names that a file had before it was compressed, as by `gzip` or a log rotation, or before it
/// was unpacked.
pub fn twin_names(name: &OsStr) -> Vec<OsString> {
    let path = Path::new(name);
    if Compression::from_path(&name.to_string_lossy()) == Compression::None {
        return ["gz", "zst"].map(|ending| path.with_added_extension(ending).into()).into();
    }
    let plain = path.with_extension("");
    let is_rotated = plain
        .extension()
        .is_some_and(|ending| ending.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let unrotated = is_rotated.then(|| plain.with_extension("").into());
    [plain.into()].into_iter().chain(unrotated).collect()
}
