//! The right rows of a delta join, parted by what the current epoch does to them.
//!
//! Where the join shows right rows without a partner, a row is marked while it has one.

use std::sync::Arc;

use foldhash::HashSet;

use crate::data::{Batch, Change, Micros};
use crate::ops::operator::OpError;
use crate::ops::shared::keys::{Keyed, Keys};
use crate::ops::shared::state::{Duplicates, HashTable, Lifetime, NONE, Ref, Store};
use crate::ops::stateful::join::matching::Shard;
use crate::ops::stateful::join::spec::JoinSpec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Between epochs, all rows are here.
    Staying,
    Coming,
    Going,
    /// These are unmarked copies of the staying rows whose key lost a left row.
    Rechecked,
}

pub struct RightSide {
    parts: [Arc<Shard>; 4],
    /// These staying rows are the newest of the keys that lost a left row with a partner.
    keys_that_lost_rows: HashSet<Ref>,
    /// Each rechecked row is a copy of the staying row at this address.
    originals: Vec<Ref>,
    /// These rows have yet to be reported as having no partner any longer, or none now.
    changes: Vec<(Part, Change, std::vec::IntoIter<Ref>)>,
}

impl RightSide {
    pub fn new(spec: &JoinSpec) -> Self {
        let empty = |_| Shard::shared(Store::new(spec.right.layout.clone(), Lifetime::default()));
        Self {
            parts: std::array::from_fn(empty),
            keys_that_lost_rows: HashSet::default(),
            originals: Vec::new(),
            changes: Vec::new(),
        }
    }

    pub fn part(&self, part: Part) -> &Arc<Shard> {
        &self.parts[part as usize]
    }

    pub fn rows(&self) -> &Store {
        &self.part(Part::Staying).rows
    }

    pub fn rows_mut(&mut self) -> &mut Store {
        Shard::rows_mut(&mut self.parts[Part::Staying as usize])
    }

    pub fn footprint(&self) -> usize {
        self.parts.iter().map(|part| part.rows.footprint()).sum()
    }

    pub fn take(&mut self, rows: &Keyed, now: Micros) -> Result<(), OpError> {
        let [staying, coming, going, _] = self.parts.each_mut().map(Shard::rows_mut);
        if rows.batch.change == Change::Insert {
            return coming.insert(rows, Duplicates::All, now).map(drop);
        }
        for at in staying.retract(rows).into_iter().filter(|&at| at != NONE) {
            going.copy(staying, at);
        }
        Ok(())
    }

    pub fn note_marked(&mut self, part: Part, rows: Vec<Ref>) {
        let store = Shard::rows_mut(&mut self.parts[part as usize]);
        rows.into_iter().for_each(|at| store.note_marked(at));
    }

    /// Returns the rows of earlier epochs in `waiting` whose key has new right rows, and the hashes
    /// of the changed keys that had right rows. Only those keys can have matched left rows.
    pub fn affected(&self, waiting: &Store, spec: &JoinSpec) -> (Vec<Ref>, Vec<u64>) {
        let [staying, coming, going, _] = self.parts.each_ref().map(|part| &part.rows);
        let (mut released, mut hashes, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        hashes.extend(going.table().live_from(HashTable::FIRST).map(|at| going.hash(at)));
        if staying.is_empty() && waiting.fresh_from() == HashTable::FIRST {
            return (released, hashes);
        }
        // One more partner changes nothing for a row of a plain semi or anti join.
        let concerns_matched = spec.meets_every_partner() || spec.condition.is_some();
        for keys in coming.batches(HashTable::FIRST).map(|rows| coming.read_keys(&rows)) {
            let known = HashTable::lookup(&[staying.table()], &keys).into_iter().zip(&keys.hashes);
            hashes.extend(
                known.filter(|(hit, _)| concerns_matched && hit.at != NONE).map(|(_, hash)| hash),
            );
            let heads = HashTable::lookup(&[waiting.table()], &keys).into_iter().map(|hit| hit.at);
            let heads = Vec::from_iter(heads.filter(|&head| head != NONE && seen.insert(head)));
            waiting.table().walk_chains(&heads, |_, at| {
                released.extend((at < waiting.fresh_from()).then_some(at))
            });
        }
        released.sort_unstable();
        (released, hashes)
    }

    /// Notes that these left rows, which had partners, were retracted.
    pub fn note_lost_partners(&mut self, keys: &Keys, rows: &[u32], spec: &JoinSpec) {
        if spec.tracks_right() {
            let heads = HashTable::lookup(&[self.rows().table()], &keys.take(rows));
            self.keys_that_lost_rows
                .extend(heads.into_iter().map(|hit| hit.at).filter(|&at| at != NONE));
        }
    }

    /// Fills the rechecked part, and returns the hashes of its keys.
    pub fn copy_for_recheck(&mut self) -> Vec<u64> {
        let [staying, _, _, rechecked] = self.parts.each_mut().map(Shard::rows_mut);
        for &head in &self.keys_that_lost_rows {
            for at in
                staying.table().chain(head, HashTable::FIRST).filter(|&at| staying.is_marked(at))
            {
                let copy = rechecked.copy(staying, at);
                rechecked.unmark(copy);
                self.originals.push(at);
            }
        }
        self.keys_that_lost_rows.drain().map(|head| staying.hash(head)).collect()
    }

    /// Lists the rows that have got their first partner or lost their last, or that come or go
    /// without one. Every left row must have been probed.
    pub fn list_changes(&mut self, spec: &JoinSpec) {
        if !spec.tracks_right() {
            return;
        }
        let [staying, coming, going, rechecked] = self.parts.each_mut().map(Shard::rows_mut);
        let unmarked = |store: &Store| {
            Vec::from_iter(
                store.table().live_from(HashTable::FIRST).filter(|&at| !store.is_marked(at)),
            )
        };
        let paired = staying.remarked().to_vec();
        let copies = rechecked.table().live_from(HashTable::FIRST).zip(self.originals.drain(..));
        let alone = Vec::from_iter(
            copies.filter(|(copy, _)| !rechecked.is_marked(*copy)).map(|(_, at)| at),
        );
        alone.iter().for_each(|&at| staying.unmark(at));
        self.changes = vec![
            (Part::Staying, Change::Insert, alone.into_iter()),
            (Part::Coming, Change::Insert, unmarked(coming).into_iter()),
            (Part::Staying, Change::Retract, paired.into_iter()),
            (Part::Going, Change::Retract, unmarked(going).into_iter()),
        ];
    }

    pub fn next_change(&mut self) -> Option<Batch> {
        self.changes.retain(|(.., rows)| rows.len() > 0);
        let (part, change, rows) = self.changes.last_mut()?;
        let store = &self.parts[*part as usize].rows;
        Some(store.read(&store.one_batch(rows)).batch.with_change(*change))
    }

    /// Ends the epoch: the rows that came now stay.
    pub fn finish(&mut self) {
        self.parts.iter().for_each(|part| part.forget_pairs());
        let [staying, others @ ..] = self.parts.each_mut().map(Shard::rows_mut);
        let [coming, ..] = others.map(|store| std::mem::replace(store, staying.emptied()));
        if staying.table().end() == HashTable::FIRST {
            *staying = coming;
        } else {
            coming.table().live_from(HashTable::FIRST).for_each(|at| _ = staying.copy(&coming, at));
        }
    }
}
