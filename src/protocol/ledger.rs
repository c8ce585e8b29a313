//! What has been read: a receipt for each file, the paths that lead to it, and its rows' positions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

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
    /// What was at the path before, which may yet turn up compressed.
    previous: Option<ReceiptId>,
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
    fn read(&self) -> RwLockReadGuard<'_, Stretches> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn locate(&self, position: u64) -> Option<(Arc<str>, u64)> {
        let stretches = self.read();
        let (start, (file, stretch)) = stretches.range(..=position).next_back()?;
        let line = stretch.lines.start.checked_add(position - start)?;
        stretch.lines.contains(&line).then(|| (file.clone(), line))
    }

    fn all(&self) -> Vec<(u64, Stretch)> {
        let stretches = self.read();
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
    /// By source and identity: the latest receipt, and each name that the file was seen under.
    whereabouts: HashMap<(String, Identity), (ReceiptId, Vec<OsString>)>,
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

    pub fn set_link(&mut self, key: &FileKey, receipt: ReceiptId, stamp: Stamp) {
        let previous = (self.link(key))
            .and_then(|old| if old.receipt == receipt { old.previous } else { Some(old.receipt) });
        self.changed_links.insert(key.clone());
        self.apply(Record::Link(key.clone(), Some(Link { receipt, stamp, previous })));
    }

    /// `after` has removed the file, so whatever comes to its path is another one.
    pub fn unlink(&mut self, key: &FileKey, fate: &Fate) {
        let receipt = self.link(key).map(|link| link.receipt);
        if let Some(id) = receipt.filter(|&id| self.receipt(id).fate == Fate::Kept) {
            self.receipt_mut(id).fate = fate.clone();
        }
        self.changed_links.insert(key.clone());
        self.apply(Record::Link(key.clone(), None));
    }

    /// The receipt that has a stretch starting at this position.
    pub fn receipt_at(&self, position: u64) -> Option<ReceiptId> {
        self.origins.read().get(&position).map(|(_, stretch)| stretch.receipt)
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
        let stretches = self.origins.read();
        let own = stretches.range(id..).filter(|(_, (_, stretch))| stretch.receipt == id);
        own.map(|(&start, (_, stretch))| start..start + (stretch.lines.end - stretch.lines.start))
            .collect()
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Receipt(id, receipt) => _ = self.receipts.insert(id, receipt),
            Record::Link(key, Some(link)) => {
                let known = self.whereabouts.entry((key.source.clone(), link.stamp.identity));
                let (receipt, names) = known.or_default();
                *receipt = link.receipt.max(*receipt);
                names.extend((!names.contains(&key.name)).then(|| key.name.clone()));
                self.links.insert(key, link);
            }
            Record::Link(key, None) => {
                let identity = self.links.remove(&key).map(|link| link.stamp.identity);
                if let Some(last) = identity.filter(|&file| self.links_of(&key, file).count() == 0)
                {
                    self.whereabouts.remove(&(key.source, last));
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

    /// The names under which a source has seen a file.
    pub fn names(&self, source: &str, file: Identity) -> &[OsString] {
        self.whereabouts.get(&(source.to_owned(), file)).map_or(&[], |(_, names)| names)
    }

    /// The link at another name of the same source.
    fn link_beside(&self, key: &FileKey, name: OsString) -> Option<&Link> {
        self.link(&FileKey { name, source: key.source.clone() })
    }

    fn links_of(&self, key: &FileKey, file: Identity) -> impl Iterator<Item = &Link> {
        let names = self.names(&key.source, file).iter();
        let links = names.filter_map(|name| self.link_beside(key, name.clone()));
        links.filter(move |link| link.stamp.identity == file)
    }

    /// Notes where a file is now. If it is a known file under a new name, and unchanged, the name
    /// becomes a link, and the answer is true: there is nothing to read.
    pub fn recognise(&mut self, key: &FileKey, stamp: &Stamp) -> bool {
        if let Some((_, names)) = self.whereabouts.get_mut(&(key.source.clone(), stamp.identity)) {
            names.extend((!names.contains(&key.name)).then(|| key.name.clone()));
        }
        let unchanged =
            self.links_of(key, stamp.identity).find(|link| link.stamp.is_same_version(stamp));
        let renamed = unchanged.filter(|_| self.link(key).is_none()).map(|link| link.receipt);
        renamed.inspect(|&receipt| self.set_link(key, receipt, *stamp)).is_some()
    }

    /// The contents that a file may repeat or continue: its own under another name, what was at its
    /// path, and what it may be the compressed or the unpacked form of. The longest comes first, so
    /// that the first which the file starts with leaves nothing to be read twice.
    pub fn baselines(&self, key: &FileKey, stamp: &Stamp) -> Vec<Baseline> {
        let at_path = self.link(key).map(|link| link.receipt);
        let own = self.whereabouts.get(&(key.source.clone(), stamp.identity)).map(|(id, _)| *id);
        let twins =
            twin_names(&key.name).into_iter().filter_map(|name| self.link_beside(key, name));
        let twins = twins.flat_map(|link| [Some(link.receipt), link.previous]).flatten();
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
        self.receipts.len() + self.links.len() + self.origins.read().len()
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
    let is_rotated = plain
        .extension()
        .is_some_and(|ending| ending.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let unrotated = is_rotated.then(|| plain.with_extension("").into());
    [plain.into()].into_iter().chain(unrotated).collect()
}
