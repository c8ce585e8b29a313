//! The rows that one worker stores for a join: the right rows of its keys, and left rows that may still
//! find a partner. This is all that a checkpoint holds, with each record tagged by its side.

use std::io;
use std::sync::Arc;

use super::shard::Shard;
use super::unmatched::{self, UnmatchedCause, show_unmatched};
use crate::data::codec::Malformed;
use crate::data::{Batch, Change, Counts, Levels};
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, InputKind, OpError, Port, RecordWriter, Summary, Worker,
};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{Chunk, Duplicates, Ref, Replay, Store};
use crate::ops::stateful::join::spec::{JoinSpec, Match};

pub struct JoinState {
    pub spec: Arc<JoinSpec>,
    pub epoch: Arc<Epoch>,
    pub left: Store,
    pub right: Arc<Shard>,
    pub counts: Counts,
    worker: Worker,
    replays: [Replay; 2],
}

pub fn side_of(record: &[u8]) -> Result<Port, Malformed> {
    let is_tag = |port: &Port| record.first() == Some(&(*port as u8));
    let port = [Port::Main, Port::Right].into_iter().find(is_tag);
    port.ok_or_else(|| Malformed("a record belongs to neither side of the join".into()))
}

impl JoinState {
    pub fn new(spec: Arc<JoinSpec>, worker: Worker) -> Self {
        Self {
            left: Store::new(spec.left.layout.clone(), spec.left_lifetime()),
            right: Shard::shared(Store::new(spec.right.layout.clone(), spec.right_lifetime())),
            spec,
            epoch: Arc::default(),
            counts: Counts::default(),
            worker,
            replays: Default::default(),
        }
    }

    pub fn footprint(&self) -> usize {
        let replays: usize = self.replays.iter().map(Replay::footprint).sum();
        self.left.footprint() + self.right.rows.footprint() + replays
    }

    /// Treats the rows without a key as unmatched, and returns the others.
    pub fn take_keyless(&mut self, port: Port, rows: Keyed, out: &mut Vec<Emit>) -> Keyed {
        let (rows, keyless) = rows.split_off_nulls();
        match keyless {
            Some(keyless) if keyless.change == Change::Retract => {
                show_unmatched(&self.spec, port, keyless, out)
            }
            Some(keyless) if port == Port::Main => {
                self.counts.rows_in += keyless.rows as u64;
                self.emit_unmatched(port, keyless, UnmatchedCause::NullKey, out);
            }
            Some(keyless) if self.spec.tracks_right() => {
                self.emit_unmatched(port, keyless, UnmatchedCause::NullKey, out)
            }
            _ => {}
        }
        rows
    }

    /// Stores rows that have keys, or removes them if they are retractions.
    pub fn store(&mut self, port: Port, rows: &Keyed) -> Result<(), OpError> {
        match (port, rows.batch.change) {
            (Port::Right, Change::Retract) => _ = Shard::rows_mut(&mut self.right).retract(rows),
            (Port::Right, _) => {
                let right = Shard::rows_mut(&mut self.right);
                let before = right.len() + rows.batch.rows;
                right.insert(rows, self.spec.right_duplicates(), self.epoch.now)?;
                self.counts.replaced += (before - right.len()) as u64;
            }
            (Port::Main, _) => {
                self.counts.rows_in += rows.batch.rows as u64;
                self.left.insert(rows, Duplicates::All, self.epoch.now)?;
            }
        }
        Ok(())
    }

    pub fn read_spilled(&self, kind: InputKind, chunk: Chunk) -> Keyed {
        kind.read(&self.spec.side(kind.port()).layout, chunk)
    }

    fn emit_unmatched(
        &mut self,
        side: Port,
        rows: Batch,
        cause: UnmatchedCause,
        out: &mut Vec<Emit>,
    ) {
        unmatched::emit_unmatched(&self.spec, side, rows, cause, &mut self.counts, out);
    }

    /// Removes the right rows whose file was replaced.
    pub fn withdraw(&mut self) {
        if !self.epoch.withdrawn.is_empty() {
            let is_withdrawn =
                |position| self.epoch.withdrawn.iter().any(|range| range.contains(&position));
            Shard::rows_mut(&mut self.right).remove_where(is_withdrawn);
        }
    }

    /// Records right rows that a prober has marked. A `once` join removes them, since they are used
    /// up.
    pub fn note_marked(&mut self, rows: &[Ref]) {
        let right = Shard::rows_mut(&mut self.right);
        for &at in rows {
            right.note_marked(at);
            if self.spec.matching == Match::Once {
                right.remove(at);
            }
        }
    }

    /// Deals with one batch of the right rows that will never match. Returns where to go on, or `None`
    /// at the end. Only `run` needs `from`, since `watch` removes the rows as they expire.
    pub fn sweep(&mut self, from: Ref, out: &mut Vec<Emit>) -> Option<Ref> {
        let right = Shard::rows_mut(&mut self.right);
        let rows = if self.spec.streaming {
            right.expire(self.epoch.horizon)
        } else if self.spec.tracks_right() {
            right.one_batch(right.table().live_from(from).filter(|&at| !right.is_marked(at)))
        } else {
            Vec::new()
        };
        let next = right.table().after(*rows.last()?);
        if self.spec.tracks_right() {
            let batch = right.read(&rows).batch;
            self.emit_unmatched(Port::Right, batch, UnmatchedCause::NoPartner, out);
        }
        Some(next)
    }

    pub fn summary(&mut self) -> Summary {
        let right = Shard::rows_mut(&mut self.right);
        let waits = self.spec.streaming && self.spec.tracks_right();
        Summary {
            counts: std::mem::take(&mut self.counts),
            levels: Levels {
                waiting: self.left.unmarked() as u64,
                waiting_right: if waits { right.unmarked() as u64 } else { 0 },
                stored: right.len() as u64,
            },
            next_deadline: self.left.next_deadline().into_iter().chain(right.next_deadline()).min(),
        }
    }
}

impl Checkpoint for JoinState {
    fn live_bytes(&self) -> usize {
        self.left.live_bytes() + self.right.rows.live_bytes()
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        self.left.save(Port::Main as u8, whole, write)?;
        Shard::rows_mut(&mut self.right).save(Port::Right as u8, whole, write)
    }

    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        let owner = only_owned.then_some(self.worker);
        let port = side_of(record)?;
        let store =
            if port == Port::Right { Shard::rows_mut(&mut self.right) } else { &mut self.left };
        self.replays[port as usize].apply(store, &record[1..], owner)
    }

    fn restored(&mut self) -> bool {
        let [left, right] = std::mem::take(&mut self.replays);
        left.finish(&mut self.left) | right.finish(Shard::rows_mut(&mut self.right))
    }
}
