//! The distinct operator, which passes on the earliest row of each key. Positions decide which row
//! that is, so keyed rows are emitted only once the epoch's input has ended.

use std::io;
use std::sync::Arc;

use crate::data::codec::Malformed;
use crate::data::{Counts, Levels, Micros};
use crate::ops::operator::{
    ByKind, Checkpoint, Emit, Epoch, InputKind, Message, OpError, Operator, Outlet, Port, Progress,
    RecordWriter, Spill, Summary, Worker,
};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::spill::SpillWriter;
use crate::ops::shared::state::{
    BucketWriter, Chunk, Duplicates, HashTable, Layout, Lifetime, NONE, Ref, Replay, Store,
    split_by_bucket,
};

#[derive(Debug)]
pub struct DistinctSpec {
    pub layout: Layout,
    pub keep: Option<Micros>,
}

pub struct Distinct {
    worker: Worker,
    epoch: Arc<Epoch>,
    /// Each key that is new in this epoch has its earliest row so far here.
    fresh: Store,
    /// These keys have been emitted already. Only `watch` stores them.
    seen: Store,
    /// Once the input has closed, this is the first fresh row that has not been emitted.
    cursor: Option<Ref>,
    counts: Counts,
    replay: Replay,
}

impl Distinct {
    pub fn new(spec: &DistinctSpec, worker: Worker) -> Self {
        let keys_only = Layout { columns: Vec::new(), ..spec.layout.clone() };
        Self {
            worker,
            epoch: Arc::default(),
            fresh: Store::new(spec.layout.clone(), Lifetime::default()),
            seen: Store::new(keys_only, Lifetime { wait: None, keep: spec.keep }),
            cursor: None,
            counts: Counts::default(),
            replay: Replay::default(),
        }
    }

    /// Passes on the rows without a key, and returns the others.
    fn take_keyless(&mut self, message: Message, out: &mut Vec<Emit>) -> Keyed {
        let Message::Rows(_, keyed, rows) = message else {
            unreachable!("the plan sends a distinct only keyed rows");
        };
        let (rows, keyless) = keyed.select(rows).split_off_nulls();
        if let Some(keyless) = keyless {
            self.counts.rows_in += keyless.rows as u64;
            self.counts.emitted += keyless.rows as u64;
            out.push(Emit::Rows(Outlet::Main, keyless));
        }
        rows
    }

    fn take(&mut self, rows: Keyed) -> Result<(), OpError> {
        self.counts.rows_in += rows.batch.rows as u64;
        self.fresh.insert(&self.unseen(rows), Duplicates::Earliest, self.epoch.now).map(drop)
    }

    fn unseen(&self, rows: Keyed) -> Keyed {
        if self.seen.is_empty() {
            return rows;
        }
        let table = self.seen.table();
        let hits = HashTable::lookup(&[table], &rows.keys);
        let is_new =
            |&row: &u32| hits[row as usize].at == NONE || table.is_dead(hits[row as usize].at);
        rows.take(&(0..hits.len() as u32).filter(is_new).collect::<Vec<_>>())
    }
}

impl Operator for Distinct {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        self.epoch = epoch.clone();
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        let rows = self.take_keyless(message, out);
        self.take(rows)
    }

    fn close(&mut self, _: Port) {
        self.cursor = Some(HashTable::FIRST);
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let Some(cursor) = self.cursor.take() else { return Ok(Progress::NeedsInput) };
        let rows = self.fresh.one_batch(self.fresh.table().live_from(cursor));
        let Some(&last) = rows.last() else {
            self.fresh = self.fresh.emptied();
            while !self.seen.expire(self.epoch.horizon).is_empty() {}
            return Ok(Progress::EpochDone);
        };
        self.cursor = Some(self.fresh.table().after(last));
        let rows = self.fresh.read(&rows);
        if self.seen.layout().has_arrival_time {
            self.seen.insert(&rows, Duplicates::Latest, self.epoch.now)?;
        }
        self.counts.emitted += rows.batch.rows as u64;
        out.push(Emit::Rows(Outlet::Main, rows.batch));
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        let counts = std::mem::take(&mut self.counts);
        Summary {
            counts: Counts { filtered: counts.rows_in - counts.emitted, ..counts },
            levels: Levels { stored: self.seen.len() as u64, ..Levels::default() },
            next_deadline: self.seen.next_deadline(),
        }
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(self)
    }

    fn spill(&mut self) -> Option<&mut dyn Spill> {
        Some(self)
    }
}

impl Spill for Distinct {
    fn footprint(&self) -> usize {
        self.fresh.table().footprint() + self.seen.table().footprint() + self.replay.footprint()
    }

    fn can_evict(&self) -> bool {
        self.cursor.is_none()
    }

    fn evict(&mut self, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError> {
        self.counts.rows_in -= self.fresh.len() as u64;
        writers[InputKind::Main as usize].write_store(&self.fresh)?;
        self.fresh = self.fresh.emptied();
        Ok(())
    }

    fn spill(
        &mut self,
        message: Message,
        writers: &mut ByKind<SpillWriter>,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        let rows = self.take_keyless(message, out);
        Ok(writers[InputKind::Main as usize].write_rows(
            self.fresh.layout(),
            &rows,
            self.epoch.now,
        )?)
    }

    fn replay(&mut self, _: InputKind, chunk: Chunk, _: &mut Vec<Emit>) -> Result<(), OpError> {
        self.take(self.fresh.layout().read_chunk(chunk))
    }

    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        split_by_bucket(record, self.seen.layout(), write)
    }
}

impl Checkpoint for Distinct {
    fn live_bytes(&self) -> usize {
        self.seen.live_bytes()
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        self.seen.save(0, whole, write)
    }

    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        let untagged = record.get(1..).unwrap_or_default();
        self.replay.apply(&mut self.seen, untagged, only_owned.then_some(self.worker))
    }

    fn restored(&mut self) -> bool {
        std::mem::take(&mut self.replay).finish(&mut self.seen)
    }
}
