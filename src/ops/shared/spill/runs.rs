//! Spills items by bucket, and reads them back. Items gather in memory and go to disk a sorted run
//! at a time. The items that one writer put in a bucket come back in the order of writing.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::{Disk, ReadAhead, TempFile};
use crate::data::{Block, Micros, Specials};
use crate::ops::shared::batching::BATCH_ROWS;
use crate::ops::shared::cells::{self, array};
use crate::ops::shared::keys::{BUCKETS, Keyed, bucket};
use crate::ops::shared::state::{Chunk, HashTable, Layout, Store};

/// A larger run would be sorted outside the cache.
const MAX_RUN_BYTES: usize = 8 << 20;
/// A chunk ends with the item that takes it past this.
const CHUNK_BYTES: usize = 256 << 10;

struct Run {
    start: u64,
    /// These offsets give the start of each bucket in the run, and the end of the last.
    bounds: Vec<u32>,
}

impl Run {
    fn place(&self, buckets: Range<usize>) -> Range<u64> {
        let at = |bucket: usize| self.start + u64::from(self.bounds[bucket]);
        at(buckets.start)..at(buckets.end)
    }
}

/// Any worker may read the runs of a finished [`SpillWriter`].
#[derive(Default)]
pub struct SpilledRuns {
    /// Without a file, the only run is in `kept`.
    file: Option<Box<dyn TempFile>>,
    kept: Vec<u8>,
    runs: Vec<Run>,
    lacks: Vec<Specials>,
}

pub struct SpillWriter {
    disk: Arc<dyn Disk>,
    run_bytes: usize,
    items: Vec<u8>,
    buckets: Vec<u16>,
    spilled: SpilledRuns,
}

impl SpillWriter {
    /// The writer uses a little over half of `room`.
    pub fn new(disk: &Arc<dyn Disk>, room: usize) -> Self {
        Self {
            disk: disk.clone(),
            run_bytes: (room / 4).min(MAX_RUN_BYTES),
            items: Vec::new(),
            buckets: Vec::new(),
            spilled: SpilledRuns::default(),
        }
    }

    #[inline(always)]
    fn add(&mut self, bucket: usize, write: impl FnOnce(&mut Vec<u8>)) {
        Chunk::write_item(&mut self.items, write);
        self.buckets.push(bucket as u16);
    }

    pub fn write(&mut self, bucket: usize, item: &[u8]) -> io::Result<()> {
        self.add(bucket, |out| out.extend_from_slice(item));
        self.write_run_if_full()
    }

    pub fn write_rows(&mut self, layout: &Layout, rows: &Keyed, now: Micros) -> io::Result<()> {
        self.spilled.lacks.resize(layout.columns.len(), Specials::ALL);
        layout.note_lacks(&rows.batch, &mut self.spilled.lacks);
        for (row, &hash) in rows.keys.hashes.iter().enumerate() {
            self.add(bucket(hash), |out| layout.write(out, &rows.batch, &rows.keys, row, now));
        }
        self.write_run_if_full()
    }

    /// Spills all rows of a store. Only `run` does this, so the rows have no time of arrival.
    pub fn write_store(&mut self, store: &Store) -> io::Result<()> {
        let mut batches = store.batches(HashTable::FIRST);
        batches.try_for_each(|rows| self.write_rows(store.layout(), &store.read(&rows), 0))
    }

    fn write_run_if_full(&mut self) -> io::Result<()> {
        if self.items.len() > self.run_bytes { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> io::Result<()> {
        let bounds = self.sort();
        let file = match &mut self.spilled.file {
            Some(file) => file,
            none => none.insert(self.disk.create()?),
        };
        let start = file.append(&self.spilled.kept)?.start;
        self.spilled.runs.push(Run { start, bounds });
        Ok(())
    }

    /// Moves the items to `kept` in a stable sort by bucket, and returns the buckets' bounds.
    fn sort(&mut self) -> Vec<u32> {
        let (items, sorted) = (&self.items, &mut self.spilled.kept);
        let size = |at: usize| 4 + u32::from_le_bytes(array(items, at)) as usize;
        let (mut bounds, mut at) = (vec![0; BUCKETS + 1], 0);
        for &bucket in &self.buckets {
            bounds[usize::from(bucket) + 1] += size(at) as u32;
            at += size(at);
        }
        (1..bounds.len()).for_each(|bucket| bounds[bucket] += bounds[bucket - 1]);
        sorted.resize(items.len(), 0);
        let (mut ends, mut at) = (bounds.clone(), 0);
        for bucket in self.buckets.drain(..) {
            let (end, size) = (&mut ends[usize::from(bucket)], size(at));
            cells::copy_exact(&mut sorted[*end as usize..][..size], &items[at..][..size]);
            (*end, at) = (*end + size as u32, at + size);
        }
        self.items.clear();
        bounds
    }

    /// Finishes the runs, and leaves the writer empty.
    pub fn seal(&mut self) -> io::Result<SpilledRuns> {
        if self.spilled.file.is_some() {
            self.write_run()?;
            self.spilled.kept = Vec::new();
        } else if !self.items.is_empty() {
            let bounds = self.sort();
            self.spilled.runs.push(Run { start: 0, bounds });
        }
        (self.items, self.buckets) = Default::default();
        Ok(std::mem::take(&mut self.spilled))
    }
}

/// Reads buckets from the runs that several workers spilled for one kind of input. Rising order is
/// the fastest.
#[derive(Default)]
pub struct SpillReader {
    /// There is an entry for each run, with its index among its writer's runs.
    runs: Vec<(Arc<SpilledRuns>, usize, ReadAhead)>,
    lacks: Vec<Specials>,
    /// Nothing is read ahead past this bucket, nor further than `window`.
    end: usize,
    window: u64,
    bucket: usize,
    /// Reading goes on at this run, after this many of the bucket's bytes in it.
    next: (usize, u64),
    pending: Vec<u8>,
}

impl SpillReader {
    /// The reader uses up to a quarter of `room`.
    pub fn new(all: &[Arc<SpilledRuns>], buckets: &Range<usize>, room: usize) -> Self {
        let (mut runs, mut lacks) = (Vec::new(), Vec::new());
        for spilled in all {
            lacks.resize(lacks.len().max(spilled.lacks.len()), Specials::ALL);
            lacks.iter_mut().zip(&spilled.lacks).for_each(|(all, &own)| *all = *all & own);
            runs.extend(
                (0..spilled.runs.len()).map(|run| (spilled.clone(), run, ReadAhead::default())),
            );
        }
        let window = (room / 4 / runs.len().max(1)).min(CHUNK_BYTES / 4) as u64;
        Self { runs, lacks, end: buckets.end, window, ..Self::default() }
    }

    pub fn bytes(&self, bucket: usize) -> u64 {
        let places =
            self.runs.iter().map(|(spilled, run, _)| spilled.runs[*run].place(bucket..bucket + 1));
        places.map(|place| place.end - place.start).sum()
    }

    pub fn start(&mut self, bucket: usize) {
        (self.bucket, self.next) = (bucket, (0, 0));
        self.pending.clear();
    }

    pub fn next_chunk(&mut self) -> io::Result<Option<Chunk>> {
        let mut wanted = CHUNK_BYTES;
        loop {
            self.fill(wanted)?;
            match Chunk::places(&self.pending).take(BATCH_ROWS).last() {
                Some(last) => {
                    let mut bytes = Vec::with_capacity(last.end + Block::PADDING);
                    bytes.extend(self.pending.drain(..last.end).as_slice());
                    return Ok(Some(Chunk { bytes, lacks: self.lacks.clone() }));
                }
                None if self.pending.len() < wanted => return Ok(None),
                None => wanted *= 2,
            }
        }
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while self.pending.len() < wanted
            && let Some((spilled, run, ahead)) = self.runs.get_mut(self.next.0)
        {
            let rest = spilled.runs[*run].place(self.bucket..self.end);
            let whole = spilled.runs[*run].place(self.bucket..self.bucket + 1);
            let start = whole.start + self.next.1;
            let end = whole.end.min(start + (wanted - self.pending.len()) as u64);
            match &spilled.file {
                _ if start == end => {}
                None => self.pending.extend_from_slice(&spilled.kept[start as usize..end as usize]),
                Some(file) if end - start >= self.window => {
                    let filled = self.pending.len();
                    self.pending.resize(filled + (end - start) as usize, 0);
                    file.read_at(&mut self.pending[filled..], start)?;
                }
                Some(file) => {
                    let until = rest.end.min(start + self.window);
                    self.pending.extend_from_slice(ahead.read(&**file, start..end, until)?);
                }
            }
            self.next = if end == whole.end {
                (self.next.0 + 1, 0)
            } else {
                (self.next.0, end - whole.start)
            };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_of_any_size_come_back_by_bucket_and_in_order() {
        let (mut rng, disk) = (fastrand::Rng::with_seed(1), Arc::new(()) as Arc<dyn Disk>);
        for room in [0, 40_000, 4 << 20, 1 << 30] {
            let (mut expected, mut all) = (vec![Vec::new(); 5], Vec::new());
            for _worker in 0..2 {
                let mut writer = SpillWriter::new(&disk, room);
                for number in 0..if room == 0 { 30 } else { 8000 } {
                    let len = if number % 3000 == 7 { 600_000 } else { rng.usize(..80) };
                    let (bucket, item) = (rng.usize(..3) * 2, vec![rng.u8(..); len]);
                    writer.write(bucket, &item).unwrap();
                    expected[bucket].push(item);
                }
                all.push(Arc::new(writer.seal().unwrap()));
            }
            let mut reader = SpillReader::new(&all, &(0..5), room);
            for (bucket, expected) in expected.iter().enumerate() {
                let mut found = Vec::new();
                reader.start(bucket);
                while let Some(chunk) = reader.next_chunk().unwrap() {
                    found.extend(chunk.items().map(<[u8]>::to_vec));
                }
                assert!(found == *expected, "bucket {bucket} with room for {room}");
            }
        }
    }
}
