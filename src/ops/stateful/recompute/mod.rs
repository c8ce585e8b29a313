//! Keeps the result of any function of a key's rows current, as Differential Dataflow's `reduce`
//! does.
//!
//! The operator stores its input by key. At the end of an epoch it runs the function on the old and
//! on the new rows of each key that changed, and emits the difference. So the function knows nothing
//! of retractions, checkpoints or workers, and a change costs as much as its keys' rows.

mod state;

use std::sync::Arc;

use foldhash::HashSet;

use crate::data::{Batch, Change, Counts, Failures, Levels};
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, KeyFunction, KeyRows, Message, OpError, Operator, Outlet, Port,
    Progress, Rejected, Spill, Summary, Worker,
};
use crate::ops::shared::batching::{self, BATCH_BYTES, BATCH_ROWS};
use crate::ops::shared::difference::difference;
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{
    Duplicates, HashTable, Layout, Lifetime, NONE, Ref, Replay, Store,
};

/// The cells of one batch are addressed with 32 bits.
const MAX_KEY_BYTES: usize = 1 << 31;

#[derive(Debug)]
pub struct RecomputeSpec {
    /// Each port has its own layout. A function with two is a join.
    pub layouts: Vec<Layout>,
    pub function: Box<dyn KeyFunction>,
    /// More epochs may follow.
    pub streaming: bool,
    /// Input rows that are not in the output can never return to it, and so are not kept. This holds
    /// if the input is a stream, and the function picks its best rows.
    pub keeps_only_output: bool,
}

pub struct Recompute {
    spec: Arc<RecomputeSpec>,
    worker: Worker,
    epoch: Arc<Epoch>,
    /// Each port has a store. A join's rows are marked while they have a partner.
    stores: Vec<Store>,
    replays: Vec<Replay>,
    open_ports: usize,
    /// The right side has closed, and the stage has not been told yet.
    is_built: bool,
    /// This exists from the end of the input to the end of the epoch.
    changed: Option<ChangedKeys>,
    counts: Counts,
}

struct ChangedKeys {
    /// Each key that is left to do is listed once, as the port and the address of one of its rows.
    keys: std::vec::IntoIter<(usize, Ref)>,
    /// Each port's rows that this epoch took back.
    retracted: Vec<HashSet<Ref>>,
}

/// One version of the rows of some keys on one port.
#[derive(Clone, Default)]
struct Version {
    rows: Vec<Ref>,
    ends: Vec<usize>,
}

/// What the function gave.
#[derive(Default)]
struct Output {
    by_outlet: [Vec<Batch>; Outlet::ALL.len()],
    rejected: Vec<Rejected>,
}

impl Recompute {
    pub fn new(spec: Arc<RecomputeSpec>, worker: Worker) -> Self {
        let store = |layout: &_| Store::new(Clone::clone(layout), Lifetime::default());
        Self {
            stores: spec.layouts.iter().map(store).collect(),
            replays: spec.layouts.iter().map(|_| Replay::default()).collect(),
            spec,
            worker,
            epoch: Arc::default(),
            open_ports: 0,
            is_built: false,
            changed: None,
            counts: Counts::default(),
        }
    }

    fn is_join(&self) -> bool {
        self.stores.len() == 2
    }

    /// A row whose key is null stands alone, so its output follows from it without any state.
    /// Returns the other rows.
    fn take_keyless(
        &mut self,
        message: Message,
        out: &mut Vec<Emit>,
    ) -> Result<(Port, Keyed), OpError> {
        let Message::Rows(port, keyed, rows) = message else {
            unreachable!("the plan sends this operator only keyed rows");
        };
        let all = keyed.select(rows);
        let is_null = |row: &u32| all.keys.is_null(*row as usize);
        let (keyless, keyed): (Vec<u32>, Vec<u32>) = (0..all.batch.rows as u32).partition(is_null);
        if keyless.is_empty() {
            return Ok((port, all));
        }
        let input = |(own, store): (usize, &Store)| match own == port as usize {
            true => {
                let mut rows = all.take(&keyless);
                rows.batch.change = Change::Insert;
                KeyRows { rows, ends: (1..=keyless.len()).collect() }
            }
            false => KeyRows { rows: store.read(&[]), ends: vec![0; keyless.len()] },
        };
        let output = self.apply(&Vec::from_iter(self.stores.iter().enumerate().map(input)))?;
        match all.batch.change {
            Change::Insert => {
                self.counts.rows_in += if port == Port::Main { keyless.len() as u64 } else { 0 };
                self.emit(Output::default(), output, out)
            }
            _ => self.emit(output, Output::default(), out),
        }
        Ok((port, all.take(&keyed)))
    }

    fn store(&mut self, port: Port, rows: &Keyed) -> Result<(), OpError> {
        let store = &mut self.stores[port as usize];
        if rows.batch.change == Change::Retract {
            store.retract(rows);
            return Ok(());
        }
        self.counts.rows_in += if port == Port::Main { rows.batch.rows as u64 } else { 0 };
        store.insert(rows, Duplicates::All, self.epoch.now).map(drop)
    }

    /// Lists each changed key by its newest row on the first port that has the key.
    fn changed_keys(&self) -> ChangedKeys {
        let (mut keys, mut seen) = (Vec::new(), HashSet::default());
        let tables = Vec::from_iter(self.stores.iter().map(Store::table));
        for store in &self.stores {
            let fresh = store.table().live_from(store.fresh_from());
            let mut changed = store.removed().iter().copied().chain(fresh);
            while let rows @ [_, ..] = &store.one_batch(&mut changed)[..] {
                let own = store.read_keys(rows);
                let heads = Vec::from_iter(tables.iter().map(|it| HashTable::lookup(&[it], &own)));
                let head = |row: usize| {
                    heads.iter().map(|hits| hits[row].at).enumerate().find(|(_, at)| *at != NONE)
                };
                keys.extend((0..rows.len()).filter_map(head).filter(|&head| seen.insert(head)));
            }
        }
        let retracted = self.stores.iter().map(|store| store.removed().iter().copied().collect());
        ChangedKeys { keys: keys.into_iter(), retracted: retracted.collect() }
    }

    /// Gathers the old and the new rows of as many keys as fill a batch, by port.
    fn next_versions(&self, changed: &mut ChangedKeys) -> Result<[Vec<Version>; 2], OpError> {
        let mut versions = [0, 1].map(|_| vec![Version::default(); self.stores.len()]);
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some((port, at)) = changed.keys.next()
        {
            let key = self.stores[port].table().key_and_rest(at).0;
            let hash = self.stores[port].hash(at);
            for (port, store) in self.stores.iter().enumerate() {
                let ([old, new], table) =
                    (versions.each_mut().map(|it| &mut it[port]), store.table());
                for at in table.whole_chain(table.find(hash, key, key.len()).head) {
                    let is_live = !table.is_dead(at);
                    let was_live = at < store.fresh_from()
                        && (is_live || changed.retracted[port].contains(&at));
                    old.rows.extend(was_live.then_some(at));
                    new.rows.extend(is_live.then_some(at));
                    rows += 1;
                    bytes += table.size(at);
                }
                for Version { rows, ends } in [old, new] {
                    store.sort_by_position(&mut rows[ends.last().copied().unwrap_or(0)..]);
                    ends.push(rows.len());
                }
            }
        }
        if bytes > MAX_KEY_BYTES { Err(OpError::KeyTooLarge) } else { Ok(versions) }
    }

    fn evaluate(&self, versions: &[Version]) -> Result<Output, OpError> {
        if versions.iter().all(|version| version.rows.is_empty()) {
            return Ok(Output::default());
        }
        let read = |(store, Version { rows, ends }): (&Store, &Version)| {
            // A key that lost all its rows, or had none, is not shown to a function of one input.
            let mut ends = ends.clone();
            if !self.is_join() {
                ends.dedup();
                ends.retain(|&end| end > 0);
            }
            KeyRows { rows: store.read(rows), ends }
        };
        self.apply(&Vec::from_iter(self.stores.iter().zip(versions).map(read)))
    }

    fn apply(&self, inputs: &[KeyRows]) -> Result<Output, OpError> {
        let (mut emits, mut output) = (Vec::new(), Output::default());
        self.spec.function.apply(inputs, &mut emits)?;
        for emit in emits {
            match emit {
                Emit::Rows(outlet, batch) => output.by_outlet[outlet as usize].push(batch),
                Emit::Rejected(rejected) => output.rejected.push(rejected),
                _ => {}
            }
        }
        Ok(output)
    }

    fn emit(&mut self, old: Output, new: Output, out: &mut Vec<Emit>) {
        let outlets = Outlet::ALL.into_iter().zip(old.by_outlet.into_iter().zip(new.by_outlet));
        for (outlet, (old, new)) in outlets {
            for batch in difference(old, new).into_iter().flatten().filter(|it| it.rows > 0) {
                if !self.is_join() && batch.change == Change::Insert {
                    self.counts.emitted += batch.rows as u64;
                }
                out.extend(batching::cut(batch).map(|batch| Emit::Rows(outlet, batch)));
            }
        }
        // A row is rejected once, however often its key is computed again.
        let failed = |Rejected(batch, failures): &Rejected| {
            Vec::from_iter(failures.rows().map(|row| Position::from_iter(batch.position(row))))
        };
        let known: HashSet<_> = old.rejected.iter().flat_map(failed).collect();
        for Rejected(batch, all) in new.rejected {
            let mut failures = Failures::default();
            for (row, reason) in all.into_rows() {
                if !known.contains(&Position::from_iter(batch.position(row as usize))) {
                    failures.push(row as usize, reason);
                }
            }
            out.push(Emit::Rejected(Rejected(batch, failures)));
        }
    }

    /// Brings the stores up to date with the output of these rows.
    fn note_output(&mut self, versions: &[Version], output: &Output) {
        let outlets = match self.is_join() {
            true => &[Outlet::Unmatched, Outlet::UnmatchedRight][..],
            false if self.spec.keeps_only_output => &[Outlet::Main],
            false => &[],
        };
        for ((store, version), &outlet) in self.stores.iter_mut().zip(versions).zip(outlets) {
            let batches = output.by_outlet[outlet as usize].iter();
            let shown: HashSet<_> = batches
                .flat_map(|it| (0..it.rows).map(|row| Position::from_iter(it.position(row))))
                .collect();
            for &at in &version.rows {
                match (outlet, shown.contains(&store.position(at).collect::<Position>())) {
                    (Outlet::Main, true) => {}
                    (Outlet::Main, false) => store.remove(at),
                    (_, true) => store.unmark(at),
                    (_, false) => store.mark_own(at),
                }
            }
        }
    }
}

type Position = smallvec::SmallVec<[u64; 4]>;

impl Operator for Recompute {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        (self.epoch, self.open_ports) = (epoch.clone(), self.stores.len());
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        let (port, rows) = self.take_keyless(message, out)?;
        self.store(port, &rows)
    }

    fn close(&mut self, port: Port) {
        self.open_ports -= 1;
        self.is_built |= port == Port::Right;
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        out.extend(std::mem::take(&mut self.is_built).then_some(Emit::Built));
        if self.open_ports > 0 {
            return Ok(Progress::NeedsInput);
        }
        let mut changed = self.changed.take().unwrap_or_else(|| self.changed_keys());
        if changed.keys.len() == 0 {
            return Ok(Progress::EpochDone);
        }
        let [old, new] = self.next_versions(&mut changed)?;
        let (before, after) = (self.evaluate(&old)?, self.evaluate(&new)?);
        if self.spec.streaming {
            self.note_output(&new, &after);
        }
        self.emit(before, after, out);
        self.changed = Some(changed);
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        let mut counts = std::mem::take(&mut self.counts);
        let levels = match &self.stores[..] {
            [left, right] => Levels {
                waiting: left.unmarked() as u64,
                waiting_right: right.unmarked() as u64,
                stored: right.len() as u64,
            },
            stores => {
                counts.filtered = counts.rows_in.saturating_sub(counts.emitted);
                Levels { stored: stores[0].len() as u64, ..Levels::default() }
            }
        };
        Summary { counts, levels, next_deadline: None }
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(self)
    }

    fn spill(&mut self) -> Option<&mut dyn Spill> {
        Some(self)
    }
}
