//! What has been read of a file, and how new content relates to that.
//!
//! The hash is a chain over fixed-size segments, so it can be taken up again near its end.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::dialect::TableLayout;

pub(super) const SEGMENT: u64 = 64 << 10;

/// What has been read of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The length is taken after decompression and decoding, so `a.csv` and `a.csv.gz` agree.
    pub bytes: u64,
    pub hash: u128,
    pub lines: u64,
    /// The chain has this hash after the first segment.
    head: u128,
    /// The chain has this hash at [`Extent::tail_start`].
    before_tail: u128,
    last_byte: Option<u8>,
    /// How the rows so far were read, so that later ones are read alike.
    pub(super) layout: SettledLayout,
}

/// The first two variants are stored as an `Option<Layout>` is, which format 1 had in this type's
/// place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum SettledLayout {
    #[default]
    Nothing,
    Layout(TableLayout),
    WithFooter(TableLayout, Box<AboveFooter>),
}

/// The content above a footer, which is all that stays when rows are added to a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct AboveFooter {
    /// This extent's own `layout` is empty, and is never stored, so that extents cannot nest.
    #[serde(with = "bare")]
    pub extent: Extent,
    /// Whether the footer would not be data even if rows came to follow it.
    pub is_labelled: bool,
}

mod bare {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Extent, SettledLayout};

    pub fn serialize<S: Serializer>(it: &Extent, out: S) -> Result<S::Ok, S::Error> {
        (it.bytes, it.hash, it.lines, it.head, it.before_tail, it.last_byte).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Extent, D::Error> {
        let (bytes, hash, lines, head, before_tail, last_byte) = Deserialize::deserialize(input)?;
        Ok(Extent {
            bytes,
            hash,
            lines,
            head,
            before_tail,
            last_byte,
            layout: SettledLayout::Nothing,
        })
    }
}

impl SettledLayout {
    pub fn layout(&self) -> Option<TableLayout> {
        match self {
            Self::Nothing => None,
            Self::Layout(layout) | Self::WithFooter(layout, _) => Some(*layout),
        }
    }

    pub fn above_footer(&self) -> Option<&AboveFooter> {
        match self {
            Self::WithFooter(_, above) => Some(above),
            _ => None,
        }
    }
}

impl Extent {
    /// Gives the offset at which the last one or two segments begin.
    pub(super) fn tail_start(&self) -> u64 {
        (self.bytes / SEGMENT).saturating_sub(1) * SEGMENT
    }

    pub(super) fn last_byte(&self) -> Option<u8> {
        self.last_byte
    }

    pub fn has_final_newline(&self) -> bool {
        matches!(self.last_byte, Some(b'\n' | b'\r'))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Relation {
    /// Nothing was known of the file.
    New,
    Same,
    /// The known content is a prefix.
    Grew,
    Different,
    /// The known content is a prefix, but its last line had no line end and has been continued.
    CutShort {
        line: u64,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Resume<'a> {
    pub known: Option<&'a Extent>,
    /// Leave an unfinished last record for later.
    pub follow: bool,
    /// Check only the head and the tail of the known content, so that cost follows the new bytes.
    pub appended: bool,
    /// A text is taken to end after this many bytes of its content, as it did before it grew.
    pub until: Option<u64>,
}

impl Resume<'_> {
    pub(super) fn end(&self) -> u64 {
        self.until.unwrap_or(u64::MAX)
    }
}

/// How a text file begins and ends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TextBoundaries {
    /// A hash of the lines up to the first row's end, which a file keeps as it grows.
    pub opening: u64,
    /// The last line has no line end, and neither an archive nor JSON shows that it is whole.
    pub may_be_cut: bool,
}

#[derive(Default)]
pub(super) struct Fingerprint {
    /// The extent's `hash` is the chain over the whole segments.
    extent: Extent,
    /// The next segment is collected here, since hashing it in one call is up to three times as
    /// fast.
    segment: Vec<u8>,
    /// Only a shard has these hashes, since it is hashed apart from what comes before it.
    detached: Option<ShardHashes>,
}

#[derive(Default)]
struct ShardHashes {
    /// The bytes that end a segment which began before the part.
    lead: Vec<u8>,
    lead_len: usize,
    segments: Vec<u128>,
}

impl Fingerprint {
    /// Starts the fingerprint of a shard at `offset`, to be [appended](Fingerprint::append) later.
    pub fn detached(offset: u64) -> Self {
        let aligned = offset.next_multiple_of(SEGMENT);
        let detached =
            ShardHashes { lead_len: (aligned - offset) as usize, ..ShardHashes::default() };
        let extent = Extent { bytes: aligned, ..Extent::default() };
        Self { extent, detached: Some(detached), ..Self::default() }
    }

    /// Appends the shard that starts where this fingerprint ends. The shard must be longer than a
    /// segment.
    pub fn append(&mut self, part: Self) {
        let ShardHashes { lead, segments, .. } = part.detached.unwrap_or_default();
        self.add(&lead);
        for segment in segments {
            self.extent.bytes += SEGMENT;
            self.close_segment(segment);
        }
        (self.extent.bytes, self.extent.last_byte) = (part.extent.bytes, part.extent.last_byte);
        self.segment = part.segment;
    }

    /// Skips to the tail of `known`, if the one segment seen so far is its first.
    pub fn skip_to_tail(&mut self, known: &Extent) -> bool {
        let same_head = self.extent.bytes == SEGMENT && self.extent.head == known.head;
        self.extent.bytes = known.tail_start();
        self.extent.hash = known.before_tail;
        same_head
    }

    pub fn bytes(&self) -> u64 {
        self.extent.bytes
    }

    pub fn add(&mut self, mut bytes: &[u8]) {
        self.extent.last_byte = bytes.last().copied().or(self.extent.last_byte);
        if let Some(ShardHashes { lead, lead_len, .. }) = &mut self.detached {
            let (head, rest) = bytes.split_at(bytes.len().min(*lead_len - lead.len()));
            lead.extend_from_slice(head);
            bytes = rest;
        }
        while !bytes.is_empty() {
            let room = (SEGMENT - self.extent.bytes % SEGMENT) as usize;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            self.extent.bytes += part.len() as u64;
            if part.len() == SEGMENT as usize {
                self.close_segment(XxHash3_128::oneshot(part));
            } else {
                self.segment.extend_from_slice(part);
                if part.len() == room {
                    self.close_segment(XxHash3_128::oneshot(&self.segment));
                }
            }
            bytes = rest;
        }
    }

    fn close_segment(&mut self, segment: u128) {
        self.detached.iter_mut().for_each(|detached| detached.segments.push(segment));
        self.extent.before_tail = self.extent.hash;
        self.extent.hash = self.chained(segment);
        if self.extent.bytes == SEGMENT {
            self.extent.head = self.extent.hash;
        }
        self.segment.clear();
    }

    pub fn hash(&self) -> u128 {
        self.chained(XxHash3_128::oneshot(&self.segment))
    }

    fn chained(&self, segment: u128) -> u128 {
        let links = [self.extent.hash.to_le_bytes(), segment.to_le_bytes()];
        XxHash3_128::oneshot(links.as_flattened())
    }

    pub fn finish(self, lines: u64) -> Extent {
        Extent { hash: self.hash(), lines, ..self.extent }
    }
}
