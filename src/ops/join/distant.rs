//! A join's dealings with other processes, whose tables it cannot be lent.
//!
//! In a broadcast, each worker keeps a copy of its counterparts' right rows, and lends those as it does
//! its own. Otherwise left rows go to their key's process, and only hot keys are borrowed.

use std::sync::{Arc, PoisonError};

use foldhash::HashMap;

use super::shards::Shard;
use super::{Join, Match};
use crate::ops::operator::{Distant, Emit, OpError, Parcel};
use crate::ops::state::{Extract, Ref};

/// What lasts one epoch.
#[derive(Default)]
pub struct Dealings {
    /// What each prober of a copy said when it let go.
    pub returned: Vec<Vec<Ref>>,
    /// These wait until the join is probing, when none of its neighbours can go cold any more.
    asked: Vec<(usize, Vec<u8>)>,
    offered: Vec<(Vec<u8>, Extract)>,
    /// In order, so that a row keeps its address when more are added.
    borrowed: Vec<(Vec<u8>, Extract)>,
}

/// By owner.
pub type Copies = HashMap<usize, Arc<Shard>>;

impl Join {
    /// The workers that probe its right rows, or a copy of them.
    pub(super) fn probers(&self) -> std::ops::Range<usize> {
        if self.copies.is_some() { 0..self.worker.count } else { self.worker.neighbours() }
    }

    pub(super) fn send_changes(&mut self, out: &mut Vec<Emit>) {
        let (worker, right) = (self.worker, super::own(&mut self.right));
        for extract in right.extract_changes() {
            for process in (0..worker.processes).filter(|&other| other != worker.process()) {
                let changes = Distant::Changes(worker.index, extract.clone());
                out.push(Emit::Peer(worker.counterpart(process), Parcel::Distant(changes)));
            }
        }
    }

    pub(super) fn receive(&mut self, parcel: Distant, out: &mut Vec<Emit>) -> Result<(), OpError> {
        match parcel {
            Distant::Changes(owner, extract) => {
                let copies = self.copies.as_mut().expect("all processes have one plan");
                let empty = || Shard::shared(self.right.rows.emptied());
                let copy = copies.entry(owner).or_insert_with(empty);
                if super::own(copy).take_extract(&extract)? {
                    copy.pairs.lock().unwrap_or_else(PoisonError::into_inner).clear();
                    let lend = |worker| Emit::Peer(worker, Parcel::Shard(owner, copy.clone()));
                    out.extend(self.worker.neighbours().map(lend));
                }
            }
            Distant::Probed(marked) => self.dealings.returned.push(marked),
            Distant::Ask(worker, key) => self.dealings.asked.push((worker, key)),
            Distant::Loan(key, rows) => self.dealings.offered.push((key, rows)),
        }
        Ok(())
    }

    /// Answers requests and takes up loans. If there is a new one, gives all the borrowed rows.
    pub(super) fn trade(&mut self, out: &mut Vec<Emit>) -> Result<Option<Arc<Shard>>, OpError> {
        let Dealings { asked, offered, borrowed, .. } = &mut self.dealings;
        // A borrower can neither mark a right row nor hold a left one.
        let is_done_at_once = !self.spec.streaming
            || self.spec.matching == Match::Latest && self.spec.condition.is_none();
        for (worker, key) in
            asked.drain(..).filter(|_| is_done_at_once && !self.spec.tracks_right())
        {
            let loan = self.right.rows.extract_key(&key).map(|rows| Distant::Loan(key, rows));
            out.extend(loan.map(|loan| Emit::Peer(worker, Parcel::Distant(loan))));
        }
        let before = borrowed.len();
        for (key, rows) in offered.drain(..) {
            if borrowed.iter().all(|(known, _)| *known != key) {
                out.push(Emit::Borrowed(key.clone()));
                borrowed.push((key, rows));
            }
        }
        if borrowed.len() == before {
            return Ok(None);
        }
        let mut store = self.right.rows.emptied();
        borrowed.iter().try_for_each(|(_, rows)| store.take_extract(rows).map(drop))?;
        Ok(Some(Shard::shared(store)))
    }
}
