//! Keeps a join of `match = "all"` equal to the SQL result while both inputs gain and lose rows.
//!
//! This is the delta rule. An epoch splits the right rows into those that stay, those that come and
//! those that go. A new left row meets the first two, and a retracted one the first and the last.
//! The stored left rows of the keys whose right side changed meet the last two. So no pair is both
//! inserted and retracted in one epoch, and the ordinary kernel does all the matching.
//!
//! A left row with a partner is needed again only when its key's right side changes, so those rows
//! are stored without an index, and at first only in the log.

mod pass;
mod right;
mod state;

use std::sync::Arc;

use pass::{LeftRows, Origin};
use right::RightSide;

use super::matching::show_unmatched;
use super::queue::ProbeQueue;
use super::spec::{JoinKind, JoinSpec};
use crate::data::{Change, Counts, Levels, Micros, keep};
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, Message, OpError, Operator, Port, Progress, Spill, Summary, Worker,
};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{Duplicates, KeyScan, Lifetime, Ref, Replay, Store, UnindexedRows};

/// The records of the matched left rows have this tag in the state.
const MATCHED: u8 = 2;

enum Phase {
    Building,
    /// The epoch's left rows are probed as they come.
    Probing,
    /// The waiting rows that may have got a partner are probed, and then the matched rows that may
    /// have got or lost one.
    Revisiting(std::vec::IntoIter<Ref>, KeyScan),
    /// The right rows that lost a partner are tested against the left rows that remain.
    Rechecking(KeyScan),
    /// The changes to the right rows without a partner are emitted.
    Reporting,
}

pub struct DeltaJoin {
    spec: Arc<JoinSpec>,
    /// With this spec the kernel only finds out whether a left row has a partner.
    existence: JoinSpec,
    worker: Worker,
    epoch: Arc<Epoch>,
    /// These left rows have no partner.
    waiting: Store,
    matched: UnindexedRows,
    right: RightSide,
    replays: [Replay; 2],
    phase: Phase,
    /// The flags are indexed by port.
    is_closed: [bool; 2],
    queued: ProbeQueue,
    current: Option<LeftRows>,
    counts: Counts,
}

impl DeltaJoin {
    pub fn new(spec: Arc<JoinSpec>, worker: Worker) -> Self {
        let mut existence = JoinSpec { kind: JoinKind::Anti, ..(*spec).clone() };
        (existence.right.has_outlet, existence.right.shows_waiting) = (false, false);
        Self {
            waiting: Store::new(spec.left.layout.clone(), Lifetime::default()),
            matched: UnindexedRows::new(MATCHED, spec.left.layout.clone()),
            right: RightSide::new(&spec),
            spec,
            existence,
            worker,
            epoch: Arc::default(),
            replays: Default::default(),
            phase: Phase::Building,
            is_closed: [false; 2],
            queued: ProbeQueue::default(),
            current: None,
            counts: Counts::default(),
        }
    }

    /// A row without a key never has a partner, so it needs no state. Returns the other rows.
    fn take_keyless(&mut self, message: Message, out: &mut Vec<Emit>) -> (Port, Keyed) {
        let Message::Rows(port, keyed, rows) = message else {
            unreachable!("the plan sends this join only keyed rows");
        };
        let (rows, keyless) = keyed.select(rows).split_off_nulls();
        if let Some(keyless) = keyless {
            let count = if keyless.change == Change::Insert { keyless.rows as u64 } else { 0 };
            match port {
                Port::Main => {
                    self.counts += Counts { rows_in: count, unmatched: count, ..Counts::default() }
                }
                Port::Right if self.spec.tracks_right() => self.counts.unmatched_right += count,
                Port::Right => {}
            }
            show_unmatched(&self.spec, port, keyless, out);
        }
        (port, rows)
    }

    fn take(&mut self, port: Port, rows: Keyed) -> Result<(), OpError> {
        if port == Port::Right {
            return self.right.take(&rows, self.epoch.now);
        }
        if rows.batch.change == Change::Insert {
            self.counts.rows_in += rows.batch.rows as u64;
        }
        self.queued.push(rows);
        Ok(())
    }

    /// Finds the next left rows to probe, or else moves on by one phase.
    fn advance(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let [left_closed, right_closed] = self.is_closed;
        let mut next = None;
        match &mut self.phase {
            Phase::Building if right_closed => {
                out.push(Emit::Built);
                self.phase = Phase::Probing;
            }
            Phase::Probing if let Some(rows) = self.queued.pop() => {
                let is_new = rows.batch.change == Change::Insert;
                next = Some((rows, if is_new { Origin::Inserted } else { Origin::Retracted }));
            }
            Phase::Probing if left_closed => {
                let (waiting, hashes) = self.right.affected(&self.waiting, &self.spec);
                self.phase =
                    Phase::Revisiting(waiting.into_iter(), KeyScan::new(hashes, self.epoch.now));
            }
            Phase::Building | Phase::Probing => return Ok(Progress::NeedsInput),
            Phase::Revisiting(waiting, _) if waiting.len() > 0 => {
                let rows = self.waiting.one_batch(waiting);
                next = Some((self.waiting.read(&rows), Origin::Waiting(rows)));
            }
            Phase::Revisiting(_, scan) | Phase::Rechecking(scan)
                if !scan.is_done() && self.matched.logged.ask() => {}
            Phase::Revisiting(_, scan) => match self.matched.next_rows(scan) {
                Some(rows) => next = Some((rows, Origin::Matched)),
                None => {
                    self.phase =
                        Phase::Rechecking(KeyScan::new(self.right.copy_for_recheck(), Micros::MAX))
                }
            },
            Phase::Rechecking(scan) => match self.matched.next_rows(scan) {
                Some(rows) => next = Some((rows, Origin::Remaining)),
                None => {
                    self.right.list_changes(&self.spec);
                    self.phase = Phase::Reporting;
                }
            },
            Phase::Reporting => match self.right.next_change() {
                Some(rows) => show_unmatched(&self.spec, Port::Right, rows, out),
                None => {
                    self.right.finish();
                    return Ok(Progress::EpochDone);
                }
            },
        }
        self.current = next.map(|(rows, origin)| LeftRows::new(rows, origin, &self.right));
        Ok(Progress::Working)
    }

    /// Stores or removes probed left rows, and emits what follows from having a partner or none.
    fn settle(&mut self, probed: LeftRows, out: &mut Vec<Emit>) -> Result<(), OpError> {
        if self.spec.kind == JoinKind::Semi && !matches!(probed.origin, Origin::Remaining) {
            probed.emit_semi(&self.spec, out);
        }
        let (rows, origin, has_partner) = probed.finish();
        let select = |wanted| keep(0..has_partner.len() as u32, |row| has_partner[row] == wanted);
        let (with, without) = (select(true), select(false));
        match origin {
            Origin::Inserted => {
                self.matched.insert(&rows, &with, self.epoch.now);
                self.change_waiting(&rows, &without, Change::Insert, out)
            }
            Origin::Retracted => {
                self.right.note_lost_partners(&rows.keys, &with, &self.spec);
                self.matched.remove(&rows, &with, self.epoch.now);
                self.waiting.retract(&rows.take(&without));
                self.change_waiting(&rows, &without, Change::Retract, out)
            }
            Origin::Waiting(stored) => {
                with.iter().for_each(|&row| self.waiting.remove(stored[row as usize]));
                self.matched.insert(&rows, &with, self.epoch.now);
                self.change_waiting(&rows, &with, Change::Retract, out)
            }
            Origin::Matched => {
                self.matched.remove(&rows, &without, self.epoch.now);
                self.change_waiting(&rows, &without, Change::Insert, out)
            }
            Origin::Remaining => Ok(()),
        }
    }

    /// The caller removes the rows that stop waiting from the store.
    fn change_waiting(
        &mut self,
        all: &Keyed,
        rows: &[u32],
        change: Change,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        if !rows.is_empty() {
            let rows = all.take(rows);
            if change == Change::Insert {
                self.waiting.insert(&rows, Duplicates::All, self.epoch.now)?;
            }
            show_unmatched(&self.spec, Port::Main, rows.batch.with_change(change), out);
        }
        Ok(())
    }
}

impl Operator for DeltaJoin {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        (self.epoch, self.phase, self.is_closed) = (epoch.clone(), Phase::Building, [false; 2]);
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        let (port, rows) = self.take_keyless(message, out);
        self.take(port, rows)
    }

    fn close(&mut self, port: Port) {
        self.is_closed[port as usize] = true;
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let Some(mut rows) = self.current.take() else { return self.advance(out) };
        match rows.step((&self.spec, &self.existence), &mut self.right, out)? {
            true => self.current = Some(rows),
            false => self.settle(rows, out)?,
        }
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        let right = self.right.rows();
        let levels = Levels {
            waiting: self.waiting.len() as u64,
            waiting_right: if self.spec.tracks_right() { right.unmarked() as u64 } else { 0 },
            stored: right.len() as u64,
        };
        Summary { counts: std::mem::take(&mut self.counts), levels, next_deadline: None }
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(self)
    }

    fn spill(&mut self) -> Option<&mut dyn Spill> {
        Some(self)
    }
}
