//! What an operator offers in order to work on more than fits in memory.
//!
//! Keys fall into buckets. An operator that has spilled writes its input to disk by bucket. A fresh
//! instance of the same operator then takes one bucket at a time: its stored records, then its input.

use std::sync::Arc;

use super::epoch::Summary;
use super::message::{Emit, Message};
use crate::data::{Counts, Levels, Micros};
use crate::ops::shared::error::OpError;
use crate::ops::shared::spill::{Disk, SpillWriter};
use crate::ops::shared::state::{BucketWriter, Chunk, RecordWriter};

/// A kind of spilled input. The kinds are replayed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputKind {
    /// Right rows that are taken back. They always stem from an earlier epoch.
    Retracted,
    Right,
    Main,
    Partials,
}

impl InputKind {
    pub const ALL: [Self; 4] = [Self::Retracted, Self::Right, Self::Main, Self::Partials];
}

/// One of something for each [`InputKind`].
pub type ByKind<T> = [T; InputKind::ALL.len()];

pub trait Spill {
    /// The memory that it may take at its present size, growing included. In constant time.
    fn footprint(&self) -> usize;

    /// In `run`: whether [`Spill::evict`] is still possible.
    fn can_evict(&self) -> bool {
        true
    }

    /// In `run`: spills all that it has been given, as if it had spilled from the start.
    fn evict(&mut self, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError>;

    /// Takes the place of `push`. Rows that need no state are dealt with at once.
    fn spill(
        &mut self,
        message: Message,
        writers: &mut ByKind<SpillWriter>,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError>;

    /// Pushes what [`Spill::spill`] spilled.
    fn replay(&mut self, kind: InputKind, chunk: Chunk, out: &mut Vec<Emit>)
    -> Result<(), OpError>;

    /// Cuts a checkpoint record into one for each bucket that it touches.
    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError>;

    /// Whether the epoch concerns a bucket even if that has no input and no deadline.
    fn revisits(&self, _bucket: usize, _has_state: bool) -> bool {
        false
    }

    /// Whether records with this first byte matter to a bucket that has only such input.
    fn needs(&self, _first_byte: u8, _input_bytes: ByKind<u64>) -> bool {
        true
    }

    /// A way through a bucket that is itself too large for `room`, if it is and if there is one.
    fn slice(
        &self,
        _bucket: &mut dyn Contents,
        _room: usize,
        _disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn Sliced>>, OpError> {
        Ok(None)
    }
}

/// All there is of one bucket. It can be read any number of times.
pub trait Contents {
    fn stored_bytes(&self) -> u64;

    fn spilled_bytes(&self, kind: InputKind) -> u64;

    fn each_stored(
        &mut self,
        take: &mut dyn FnMut(&[u8]) -> Result<(), OpError>,
    ) -> Result<(), OpError>;

    fn each_spilled(
        &mut self,
        kind: InputKind,
        take: &mut dyn FnMut(Chunk) -> Result<(), OpError>,
    ) -> Result<(), OpError>;
}

/// One bucket's epoch, a slice at a time.
pub trait Sliced {
    /// Does a bounded amount of work. Writes records as `Checkpoint::save` would.
    fn step(
        &mut self,
        out: &mut Vec<Emit>,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<Option<Outcome>, OpError>;
}

/// How much state there is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub levels: Levels,
    pub live_bytes: usize,
}

impl std::ops::AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.levels += other.levels;
        self.live_bytes += other.live_bytes;
    }
}

/// What an epoch did to the part of a bucket that was loaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub before: Size,
    pub after: Size,
    pub counts: Counts,
    pub next_deadline: Option<Micros>,
}

impl Outcome {
    /// Adds a part of the bucket that has been through the epoch.
    pub fn add(&mut self, before: Size, summary: Summary, live_bytes: usize) {
        self.before += before;
        self.after += Size { levels: summary.levels, live_bytes };
        self.counts += summary.counts;
        self.next_deadline = self.next_deadline.into_iter().chain(summary.next_deadline).min();
    }
}
