//! The rows that one worker stores for a join: the right rows of its keys, and left rows that may still
//! find a partner. This is all that a checkpoint holds, with each record tagged by its side.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::order::Orders;
use super::shard::Shard;
use super::unmatched::{self, UnmatchedCause, show_unmatched};
use crate::data::codec::Malformed;
use crate::data::{Batch, Change, Counts, LOOKAHEAD, Levels};
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, InputKind, OpError, Port, RecordWriter, Summary, Worker,
};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{Chunk, LoggedRows, Ref, Replay, Store, untagged};
use crate::ops::stateful::join::spec::{JoinSpec, Match};

pub struct JoinState {
    pub spec: Arc<JoinSpec>,
    pub epoch: Arc<Epoch>,
    pub left: Store,
    /// These further left rows have all matched.
    pub matched: LoggedRows,
    /// The sorted runs of earlier epochs are indexed by port.
    pub orders: [Orders; 2],
    pub right: Arc<Shard>,
    pub counts: Counts,
    worker: Worker,
    replays: [Replay; 2],
    /// The state has not been through an epoch yet.
    is_loaded: bool,
}

pub fn side_of(record: &[u8]) -> Result<Port, Malformed> {
    untagged(record, 2).map(|(tag, _)| [Port::Main, Port::Right][tag])
}

impl JoinState {
    pub fn new(spec: Arc<JoinSpec>, worker: Worker) -> Self {
        Self {
            left: Store::new(spec.left.layout.clone(), spec.left_lifetime()),
            right: Shard::shared(Store::new(spec.right.layout.clone(), spec.right_lifetime())),
            matched: LoggedRows::new(Port::Main as u8, spec.left.layout.clone()),
            orders: Default::default(),
            spec,
            epoch: Arc::default(),
            counts: Counts::default(),
            worker,
            replays: Default::default(),
            is_loaded: true,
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
                self.left.append(rows, self.epoch.now)?;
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

    /// A spilled join withdraws rows only from the buckets that have input, so a state that has just
    /// been loaded may have rows that earlier epochs withdrew.
    pub fn begin(&mut self, epoch: &Arc<Epoch>) {
        self.epoch = epoch.clone();
        if std::mem::take(&mut self.is_loaded) {
            self.remove_right(&epoch.unpurged);
        }
    }

    /// Removes the right rows whose file this epoch replaces.
    pub fn withdraw(&mut self) {
        self.remove_right(&self.epoch.clone().withdrawn);
    }

    fn remove_right(&mut self, ranges: &[Range<u64>]) {
        if !ranges.is_empty() {
            let is_withdrawn = |position| ranges.iter().any(|range| range.contains(&position));
            Shard::rows_mut(&mut self.right).remove_where(is_withdrawn);
        }
    }

    /// Records right rows that a prober has marked. A `once` join removes them, since they are used
    /// up.
    pub fn note_marked(&mut self, rows: &[Ref]) {
        let right = Shard::rows_mut(&mut self.right);
        for (index, &at) in rows.iter().enumerate() {
            right.note_marked(at);
            if self.spec.matching == Match::Once {
                if let Some(&later) = rows.get(index + LOOKAHEAD) {
                    right.table().prefetch_record(later);
                    right.prefetch_mark(later);
                }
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
        self.left.live_bytes() + self.matched.bytes() + self.right.rows.live_bytes()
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

    fn logged(&mut self) -> Option<&mut LoggedRows> {
        self.spec.keeps_matched_for_ever().then_some(&mut self.matched)
    }

    fn load(&mut self, record: &[u8]) -> Result<(), Malformed> {
        Replay::default().apply(&mut self.left, &record[1..], None)?;
        self.left.forget_changes();
        Ok(())
    }

    fn restored(&mut self) -> bool {
        let [left, right] = std::mem::take(&mut self.replays);
        left.finish(&mut self.left) | right.finish(Shard::rows_mut(&mut self.right))
    }
}
