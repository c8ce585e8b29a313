//! What a state records of the rows that a source with `corrections` retains, and when rows that no
//! longer count have to leave the disk.
//!
//! The rows lie in *chunks*, one for each batch that was read, in a few logs called *segments*. The
//! manifest names only the segments. The ledger says where each file's chunks are, so the manifest
//! does not grow with the number of files. States store these types by position.

use serde::{Deserialize, Serialize};

use super::log_ref::LogRef;
use crate::data::{Micros, Slot};

/// Logs below this size are rewritten in the commit that withdraws rows.
const SMALL_LOGS: u64 = 16 << 20;
/// Larger logs wait this long, so that files which change often do not rewrite them often.
const PURGE_DELAY: Micros = 600_000_000;

/// Says how long logs of this size may go on holding rows that no longer count.
pub fn purge_delay(log_bytes: u64) -> Micros {
    if log_bytes < SMALL_LOGS { 0 } else { PURGE_DELAY }
}

/// The retained rows of one source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Retained {
    /// The numbers rise, and new chunks go to the last segment.
    pub segments: Vec<Segment>,
    pub next_number: u64,
    /// The oldest file whose rows are retained was read at this time.
    pub oldest: Option<Micros>,
}

impl Retained {
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.log.len).sum()
    }

    /// Whether some segment holds rows that no longer count.
    pub fn has_dead_rows(&self) -> bool {
        self.segments.iter().any(|segment| segment.dead_chunks > 0)
    }

    /// Gives the time at which an epoch should let rows expire. It is a little after the oldest file
    /// is due, so that one epoch serves many files.
    pub fn next_expiry(&self, keep: Micros) -> Option<Micros> {
        Some(self.oldest?.saturating_add(keep).saturating_add((keep / 64).min(PURGE_DELAY)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub number: u64,
    pub log: LogRef,
    pub live_chunks: u64,
    pub dead_chunks: u64,
}

/// Where a chunk lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRef {
    pub segment: u64,
    pub offset: u64,
    pub len: usize,
}

/// Identifies a chunk, and leads its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkId {
    pub rank: u64,
    /// The chunk's first row was last read at this position, so a file's chunks sort as its lines do.
    pub first_line: u64,
}

/// What is known of a file whose rows are retained, or were until they expired.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RetainedFile {
    /// The version in force was first read at this time.
    pub since: Micros,
    /// No row of the file has a later slot.
    pub last_slot: Slot,
    pub has_expired: bool,
}
