//! The interface through which a stage spills an operator whose state does not fit in memory.
//!
//! Keys fall into buckets. An operator that has spilled writes its input to disk by bucket. A fresh
//! instance of the same operator then takes one bucket at a time: its stored records, then its
//! input.

use std::sync::Arc;

use super::epoch::Summary;
use super::message::{Emit, Message, Port};
use crate::data::{Change, Counts, Levels, Micros};
use crate::ops::shared::error::OpError;
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::spill::{Disk, SpillWriter};
use crate::ops::shared::state::{BucketWriter, Chunk, Layout, RecordWriter};

/// Spilled input is replayed one kind at a time, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputKind {
    RetractedRight,
    Right,
    RetractedMain,
    Main,
    Partials,
}

impl InputKind {
    pub const ALL: [Self; 5] =
        [Self::RetractedRight, Self::Right, Self::RetractedMain, Self::Main, Self::Partials];

    pub fn of(port: Port, change: Change) -> Self {
        match (port, change) {
            (Port::Right, Change::Retract) => Self::RetractedRight,
            (Port::Right, _) => Self::Right,
            (Port::Main, Change::Retract) => Self::RetractedMain,
            (Port::Main, _) => Self::Main,
        }
    }

    pub fn port(self) -> Port {
        if self <= Self::Right { Port::Right } else { Port::Main }
    }

    /// Unpacks spilled rows of this kind, with the change that they came with.
    pub fn read(self, layout: &Layout, chunk: Chunk) -> Keyed {
        let mut rows = layout.read_chunk(chunk);
        if matches!(self, Self::RetractedRight | Self::RetractedMain) {
            rows.batch.change = Change::Retract;
        }
        rows
    }
}

pub type ByKind<T> = [T; InputKind::ALL.len()];

pub trait Spill {
    /// Estimates, in constant time, the memory that the operator needs now, including room to grow.
    fn footprint(&self) -> usize;

    /// Says whether [`Spill::evict`] is still possible. Only `run` evicts.
    fn can_evict(&self) -> bool {
        true
    }

    /// Spills all input so far, as if the operator had spilled from the start. Only `run` evicts.
    fn evict(&mut self, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError>;

    /// Takes the place of `push`. Rows that need no state are dealt with at once.
    fn spill(
        &mut self,
        message: Message,
        writers: &mut ByKind<SpillWriter>,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError>;

    /// Pushes a chunk of the input that [`Spill::spill`] wrote.
    fn replay(&mut self, kind: InputKind, chunk: Chunk, out: &mut Vec<Emit>)
    -> Result<(), OpError>;

    /// Cuts a checkpoint record into one for each bucket that it touches.
    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError>;

    /// Says whether the epoch has to visit a bucket that has no input and no deadline.
    fn revisits(&self, _bucket: usize, _has_state: bool) -> bool {
        false
    }

    /// Says whether a bucket with this much input has to load the records that start with
    /// `first_byte`.
    fn needs(&self, _first_byte: u8, _input_bytes: ByKind<u64>) -> bool {
        true
    }

    /// Returns a way to process the bucket in slices, if it exceeds `room` and the operator has
    /// one.
    fn slice(
        &self,
        _bucket: &mut dyn BucketContents,
        _room: usize,
        _disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn SlicedOperator>>, OpError> {
        Ok(None)
    }
}

/// Gives the stored records and the spilled input of one bucket, any number of times.
pub trait BucketContents {
    fn stored_bytes(&self) -> u64;

    fn spilled_bytes(&self, kind: InputKind) -> u64;

    fn bytes(&self) -> u64 {
        self.stored_bytes()
            + InputKind::ALL.into_iter().map(|kind| self.spilled_bytes(kind)).sum::<u64>()
    }

    /// Gives the first byte of the newest record, unless the pass has to rewrite the bucket.
    fn last_stored(&self) -> Option<u8>;

    fn each_stored(
        &mut self,
        take: &mut dyn FnMut(&[u8]) -> Result<(), OpError>,
    ) -> Result<(), OpError> {
        self.each_stored_if(&|_| true, take)
    }

    /// May leave out the records whose first byte is not `wanted`.
    fn each_stored_if(
        &mut self,
        wanted: &dyn Fn(u8) -> bool,
        take: &mut dyn FnMut(&[u8]) -> Result<(), OpError>,
    ) -> Result<(), OpError>;

    fn each_spilled(
        &mut self,
        kind: InputKind,
        take: &mut dyn FnMut(Chunk) -> Result<(), OpError>,
    ) -> Result<(), OpError>;
}

/// Refuses rows that have to be in memory together, if they are beyond the operator's room.
pub fn require_room(bytes: u64, room: usize) -> Result<(), OpError> {
    const ALWAYS_ALLOWED: usize = 16 << 20;
    if bytes <= room.max(ALWAYS_ALLOWED) as u64 { Ok(()) } else { Err(OpError::KeyTooLarge) }
}

/// Takes one bucket through an epoch, a slice at a time.
pub trait SlicedOperator {
    /// Does a bounded amount of work. Writes records as `Checkpoint::save` would.
    fn step(
        &mut self,
        out: &mut Vec<Emit>,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<Option<BucketOutcome>, OpError>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StateSize {
    pub levels: Levels,
    pub live_bytes: usize,
}

impl std::ops::AddAssign for StateSize {
    fn add_assign(&mut self, other: Self) {
        self.levels += other.levels;
        self.live_bytes += other.live_bytes;
    }
}

/// An outcome sums up what an epoch did to the part of a bucket that was loaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct BucketOutcome {
    pub before: StateSize,
    pub after: StateSize,
    pub counts: Counts,
    pub next_deadline: Option<Micros>,
}

impl BucketOutcome {
    /// Adds a part of the bucket that has been through the epoch.
    pub fn add(&mut self, before: StateSize, summary: Summary, live_bytes: usize) {
        self.before += before;
        self.after += StateSize { levels: summary.levels, live_bytes };
        self.counts += summary.counts;
        self.next_deadline = self.next_deadline.into_iter().chain(summary.next_deadline).min();
    }
}
