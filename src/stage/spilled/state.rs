//! The state of a reducer that has spilled: logs whose records each belong to one bucket, and an index of them.
//!
//! Compaction moves the buckets, in order and a few in each epoch, to a new log. Until it is done,
//! each of the two logs counts for its own range of buckets.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::data::{Levels, Micros};
use crate::error::{Error, Result};
use crate::ops::operator::{BucketOutcome, OpError, Spill, StateSize, Worker};
use crate::ops::shared::spill::{SpillReader, SpillWriter};
use crate::protocol::manifest::LogRef;
use crate::stage::{Report, Restore};
use crate::storage::log::{self, Log};

/// An epoch with little else to do compacts up to this much, so that it delays no new file for
/// long.
const STEP_BYTES: u64 = 8 << 20;
const SLACK_BYTES: u64 = 256 << 10;
/// A record costs about as much to fetch as this many of its bytes.
const SEEK_BYTES: u64 = 2 << 10;

/// Tells by a record's first byte whether it is wanted.
pub type RecordFilter<'a> = &'a dyn Fn(u8) -> bool;

#[derive(Clone, Copy)]
struct RecordRef {
    offset: u64,
    len: u32,
    first_byte: u8,
}

impl RecordRef {
    fn new(offset: u64, record: &[u8]) -> Self {
        Self { offset, len: record.len() as u32, first_byte: record.first().copied().unwrap_or(0) }
    }
}

#[derive(Default)]
struct BucketState {
    records: Vec<RecordRef>,
    bytes: u64,
    /// The bucket's records were all written in one pass, so compaction would gain nothing.
    is_compact: bool,
    /// The size is unknown until the bucket has been loaded once.
    size: Option<StateSize>,
    deadline: Option<Micros>,
}

/// An epoch has to load this much anyway, which raises how much it may compact.
#[derive(Default)]
pub struct PlannedLoad {
    pub bytes: u64,
    /// This many bytes belong to rows that the epoch may release or expire. If that is most of the
    /// state, the epoch rewrites the remaining rows instead of logging the removals.
    pub may_leave: u64,
}

pub struct SpilledState {
    folder: PathBuf,
    range: Range<usize>,
    buckets: Vec<BucketState>,
    /// Each log is listed with the range of buckets that it covers.
    logs: Vec<(Range<usize>, Log)>,
    /// Until the first epoch, this has the records of logs with another layout, split by bucket.
    inherited: Option<SpillReader>,
    room: u64,
    /// In this epoch, the buckets in `moving` go to the first log, a new log gets `name`, and
    /// `appended` lists the current bucket's new records.
    moving: Range<usize>,
    name: String,
    appended: Vec<RecordRef>,
}

impl SpilledState {
    /// Opens the saved logs, and verifies every record.
    pub fn open(
        (folder, saved): &Restore,
        worker: Worker,
        spiller: &dyn Spill,
        mut writer: SpillWriter,
        room: usize,
    ) -> Result<Self, OpError> {
        let range = worker.buckets();
        let mut buckets: Vec<BucketState> = range.clone().map(|_| BucketState::default()).collect();
        let logs: Vec<&LogRef> =
            saved.logs.iter().flatten().filter(|log| log.may_have(&range)).collect();
        let is_own = logs
            .iter()
            .all(|log| log.buckets.as_ref() == Some(&range) && saved.may_continue(worker));
        for log in &logs {
            let blame = |error| match error {
                OpError::Malformed(cause) => Error::damaged(&folder.path().join(&log.name), cause),
                error => Error::in_node(&log.name, error),
            };
            let mut keep = |bucket: usize, record: &[u8]| match range.contains(&bucket) {
                true => Ok(writer.write(bucket, record)?),
                false => Ok(()),
            };
            log::scan(folder.fetch(log)?, log, |record| match record.bucket {
                Some(bucket) if is_own => {
                    buckets[bucket - range.start].add(RecordRef::new(record.offset, record.bytes));
                    Ok(())
                }
                Some(bucket) => keep(bucket, record.bytes).map_err(blame),
                None => spiller.split(record.bytes, &mut keep).map_err(blame),
            })?;
        }
        let own = logs.first().filter(|_| is_own).map(|&log| log.clone());
        let inherited = SpillReader::new(&[Arc::new(writer.seal()?)], &range, room / 2);
        Ok(Self {
            folder: folder.local()?.to_owned(),
            buckets,
            logs: vec![(range.clone(), Log::new(folder.local()?, own))],
            range,
            inherited: (!is_own).then_some(inherited),
            room: room as u64,
            moving: 0..0,
            name: String::new(),
            appended: Vec::new(),
        })
    }

    fn bucket(&self, number: usize) -> &BucketState {
        &self.buckets[number - self.range.start]
    }

    pub fn has_state(&self, bucket: usize) -> bool {
        !self.bucket(bucket).records.is_empty()
            || self.inherited.as_ref().is_some_and(|all| all.bytes(bucket) > 0)
    }

    /// Says whether the bucket has state whose size and deadline are not known yet.
    pub fn is_unread(&self, bucket: usize) -> bool {
        self.bucket(bucket).size.is_none() && self.has_state(bucket)
    }

    pub fn is_due(&self, bucket: usize, horizon: Micros) -> bool {
        self.bucket(bucket).deadline.is_some_and(|deadline| deadline <= horizon)
    }

    pub fn is_moving(&self, bucket: usize) -> bool {
        self.moving.contains(&bucket)
    }

    /// Gives the first byte of a bucket's newest record, unless the epoch moves the bucket.
    pub fn last_kept(&self, bucket: usize) -> Option<u8> {
        let last = self.bucket(bucket).records.last().filter(|_| !self.is_moving(bucket))?;
        Some(last.first_byte)
    }

    pub fn bytes(&self, bucket: usize, filter: RecordFilter) -> u64 {
        let wanted = self.bucket(bucket).records.iter().filter(|place| filter(place.first_byte));
        let own: u64 = wanted.map(|place| u64::from(place.len)).sum();
        own + self.inherited.as_ref().map_or(0, |all| all.bytes(bucket))
    }

    /// Estimates the bytes that loading the whole state would take, including rows that were
    /// removed.
    pub fn bytes_to_load(&self) -> u64 {
        self.logged_bytes().max(self.size().live_bytes as u64)
    }

    fn logged_bytes(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.bytes).sum()
    }

    fn size(&self) -> StateSize {
        let mut all = StateSize::default();
        self.buckets.iter().filter_map(|bucket| bucket.size).for_each(|size| all += size);
        all
    }

    /// Whether compacting would save more than it costs.
    fn is_bloated(&self) -> bool {
        let waste = |bucket: &BucketState| {
            let live = bucket.size.map_or(bucket.bytes, |size| size.live_bytes as u64);
            bucket.bytes.saturating_sub(live)
                + bucket.records.len().saturating_sub(8) as u64 * SEEK_BYTES
        };
        let wasted: u64 = self.buckets.iter().filter(|bucket| !bucket.is_compact).map(waste).sum();
        wasted > self.size().live_bytes as u64 + SLACK_BYTES.min(self.room)
    }

    /// Starts an epoch. Returns the buckets that it moves.
    pub fn begin(&mut self, name: String, must_compact: bool, load: PlannedLoad) -> Range<usize> {
        let all = self.logged_bytes();
        let moves_all = must_compact || self.inherited.is_some() || 2 * load.may_leave > all;
        if moves_all || self.logs.len() == 1 && self.is_bloated() {
            self.logs.insert(0, (self.range.start..self.range.start, Log::new(&self.folder, None)));
        }
        let from = self.logs[0].0.end;
        let mut allowed = load.bytes + STEP_BYTES.min(self.room.max(all / 4));
        let fits = |&bucket: &usize| {
            let had_room = moves_all || allowed > 0;
            allowed = allowed.saturating_sub(self.bucket(bucket).bytes);
            had_room
        };
        let count = (from..self.range.end).take_while(fits).count();
        (self.moving, self.name) = (from..from + count, name);
        self.moving.clone()
    }

    pub fn each_record(
        &mut self,
        bucket: usize,
        filter: RecordFilter,
        take: &mut dyn FnMut(&[u8]) -> Result<(), OpError>,
    ) -> Result<(), OpError> {
        if let Some(inherited) = &mut self.inherited {
            inherited.start(bucket);
            while let Some(chunk) = inherited.next_chunk()? {
                chunk.items().try_for_each(&mut *take)?;
            }
        }
        let log = log_of(&mut self.logs, bucket);
        let records = &self.buckets[bucket - self.range.start].records;
        for place in records.iter().filter(|place| filter(place.first_byte)) {
            take(&log.read(Some(bucket), place.offset, place.len as usize)?)?;
        }
        Ok(())
    }

    pub fn append(&mut self, bucket: usize, record: &[u8]) -> Result<()> {
        let log = if self.is_moving(bucket) {
            &mut self.logs[0].1
        } else {
            log_of(&mut self.logs, bucket)
        };
        let offset = log.append_of(Some(bucket), &self.name, record)?;
        self.appended.push(RecordRef::new(offset, record));
        Ok(())
    }

    /// Ends a bucket's pass. The pass loaded only the records that `filter` accepts.
    pub fn update(&mut self, number: usize, outcome: &BucketOutcome, filter: RecordFilter) {
        let is_moved = self.is_moving(number);
        let bucket = &mut self.buckets[number - self.range.start];
        let BucketOutcome { before, mut after, mut next_deadline, .. } = *outcome;
        if let Some(old) =
            bucket.size.filter(|_| bucket.records.iter().any(|place| !filter(place.first_byte)))
        {
            let (all, part) = (old.levels, before.levels);
            let levels = Levels {
                waiting: all.waiting - part.waiting,
                waiting_right: all.waiting_right - part.waiting_right,
                stored: all.stored - part.stored,
            };
            after +=
                StateSize { levels, live_bytes: old.live_bytes.saturating_sub(before.live_bytes) };
            next_deadline = next_deadline.into_iter().chain(bucket.deadline).min();
        }
        if is_moved {
            *bucket = BucketState::default();
        }
        self.appended.drain(..).for_each(|place| bucket.add(place));
        bucket.is_compact |= is_moved;
        (bucket.size, bucket.deadline) = (Some(after), next_deadline);
    }

    /// Ends the epoch.
    pub fn seal(&mut self) -> Report {
        let moved_until = std::mem::take(&mut self.moving).end;
        self.inherited = None;
        self.logs[0].0.end = moved_until;
        self.logs[1..].iter_mut().for_each(|(range, _)| range.start = range.start.max(moved_until));
        self.logs.retain(|(range, _)| !range.is_empty());
        let mut report = Report {
            levels: self.size().levels,
            next_deadline: self.buckets.iter().filter_map(|bucket| bucket.deadline).min(),
            needs_compaction: self.logs.len() > 1 || self.is_bloated(),
            ..Report::default()
        };
        for (range, log) in &mut self.logs {
            let (log, written) = log.seal();
            report.logs.extend(log.map(|log| LogRef { buckets: Some(range.clone()), ..log }));
            report.written.extend(written);
        }
        report
    }
}

impl BucketState {
    fn add(&mut self, place: RecordRef) {
        self.bytes += u64::from(place.len);
        self.records.push(place);
        self.is_compact = false;
    }
}

fn log_of(logs: &mut [(Range<usize>, Log)], bucket: usize) -> &mut Log {
    let found = logs.iter_mut().find(|(range, _)| range.contains(&bucket));
    &mut found.expect("the logs cover all of the buckets").1
}
