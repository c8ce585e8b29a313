//! Pairs the rows of two selections: a retraction with the row that it takes back, or a row that goes with
//! an equal one that comes.
//!
//! A Bloom filter passes over most rows that have no partner. The rest meet in a hash join, which takes one
//! bucket at a time, so that any number of rows fits the budget.

use std::ops::Range;

use foldhash::HashMap;
use twox_hash::{XxHash3_64, XxHash3_128};

use super::segments::Store;
use super::selection::{RowSet, Selection};
use crate::error::Result;
use crate::protocol::stored_table::{Bounds, RowHead};
use crate::stage::table::rows::{self, Row};
use crate::stage::table::spool::{Chunk, Chunker};

/// A wanted row takes about this many bytes in the table of its bucket.
const ENTRY_BYTES: u64 = 72;
const FILTER_BITS_PER_ROW: u64 = 32;
/// Equal rows all fall into one bucket. Past this many they stay unpaired, which costs only needless changes.
const MOST_REPEATS: usize = 1 << 18;

/// What two rows must share to make a pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PairedBy {
    /// Only the runs whose bounds can include a wanted position are read.
    Position,
    /// The wanted row is to take this part of its partner's head.
    Cells(Takes),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Position,
    Identity,
}

impl Takes {
    fn range(self, head: RowHead) -> Range<usize> {
        match self {
            Self::Position => rows::position_range(head),
            Self::Identity => rows::identity_range(head),
        }
    }
}

/// Each list has an entry for each run of its selection.
pub struct Pairs {
    pub wanted: Vec<RowSet>,
    pub partners: Vec<RowSet>,
    pub patches: Vec<Patches>,
}

/// What the paired rows of one run take from their partners, where that differs from what they have.
#[derive(Default)]
pub struct Patches {
    range: Range<usize>,
    /// Each entry is a row's number, with the new bytes as its cells.
    chunks: Vec<Chunk<usize>>,
}

const PATCH: RowHead = RowHead { position_words: 1, has_identity: false };
/// An entry's words are a key, a run's number and a row's number. Its cells are what a pair hands over.
const ENTRY: RowHead = RowHead { position_words: 4, has_identity: false };

impl Patches {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Gives a function that patches some of the run's rows, given the number of the first.
    pub fn load(&self, store: &Store, head: RowHead) -> Result<impl Fn(&mut [u8], u64)> {
        let (mut starts, mut all) = (HashMap::default(), Vec::new());
        for chunk in &self.chunks {
            for patch in rows::split(&store.spool.read(chunk)?, PATCH) {
                starts.insert(patch.word(0), all.len());
                all.extend_from_slice(patch.cells());
            }
        }
        Ok(move |mut bytes: &mut [u8], first: u64| {
            for number in first.. {
                let Some(len) = rows::split(bytes, head).next().map(|row| row.bytes.len()) else {
                    return;
                };
                let row;
                (row, bytes) = bytes.split_at_mut(len);
                if let Some(&start) = starts.get(&number) {
                    row[self.range.clone()].copy_from_slice(&all[start..][..self.range.len()]);
                }
            }
        })
    }
}

/// A key is long enough never to stand for two different positions, or two different sets of cells.
type Key = [u64; 2];
/// Entries are grouped by their bucket, and by whether they are candidates. The wanted ones come first.
type Group = (u64, bool);

struct Pairing<'a> {
    store: &'a Store<'a>,
    by: PairedBy,
    buckets: u64,
}

/// Finds a partner for each `wanted` row, if `among` has one left.
pub fn pair(store: &Store, wanted: &Selection, among: &Selection, by: PairedBy) -> Result<Pairs> {
    let sets = |selection: &Selection| vec![RowSet::default(); selection.runs.len()];
    let patches = wanted.runs.iter().map(|_| Patches::default()).collect();
    let mut pairs = Pairs { wanted: sets(wanted), partners: sets(among), patches };
    let (count, room) = (wanted.rows(), store.working_bytes());
    if count == 0 || among.rows() == 0 {
        return Ok(pairs);
    }
    let pairing = Pairing { store, by, buckets: (count * ENTRY_BYTES).div_ceil(room) };
    let mut chunks = pairing.entries(wanted, among, (count * FILTER_BITS_PER_ROW).min(room * 4))?;
    chunks.sort_by_key(|chunk| chunk.key);
    let mut patches = Chunker::new(store.spool, PATCH);
    for bucket in chunks.chunk_by(|a, b| a.key.0 == b.key.0) {
        pairing.join(bucket, &mut pairs, &mut patches)?;
    }
    if let PairedBy::Cells(takes) = by {
        for chunk in patches.finish()? {
            let of_run = &mut pairs.patches[chunk.key];
            of_run.range = takes.range(wanted.head);
            of_run.chunks.push(chunk);
        }
    }
    Ok(pairs)
}

impl Pairing<'_> {
    fn key(&self, row: Row) -> Key {
        let bytes = if self.by == PairedBy::Position { row.position_bytes() } else { row.cells() };
        let hash = XxHash3_128::oneshot(bytes);
        [hash as u64, (hash >> 64) as u64]
    }

    fn add(
        &self,
        entries: &mut Chunker<Group>,
        (key, is_candidate): (Key, bool),
        (run, number): (usize, u64),
        row: Row,
    ) -> Result<()> {
        let handed = match self.by {
            PairedBy::Position => &[],
            PairedBy::Cells(takes) => &row.bytes[takes.range(row.head)],
        };
        let words = [key[0], key[1], run as u64, number];
        let pack = |out: &mut Vec<u8>, ()| rows::pack_bytes(out, words, handed);
        entries.add((key[0] % self.buckets, is_candidate), [()], pack)
    }

    fn entries(
        &self,
        wanted: &Selection,
        among: &Selection,
        filter_bits: u64,
    ) -> Result<Vec<Chunk<Group>>> {
        let (store, mut filter) = (self.store, RowSet::default());
        let mut is_reached = vec![self.by != PairedBy::Position; among.runs.len()];
        let mut entries = Chunker::new(store.spool, ENTRY);
        for run in 0..wanted.runs.len() {
            wanted.scan(store, run, |rows| {
                if self.by == PairedBy::Position {
                    note_reached(rows, among, &mut is_reached);
                }
                rows.iter().try_for_each(|&(row, number)| {
                    let key = self.key(row);
                    filter.insert(key[1] % filter_bits);
                    self.add(&mut entries, (key, false), (run, number), row)
                })
            })?;
        }
        let mut chunks = entries.finish()?;
        let reached = (0..among.runs.len()).filter(|&run| is_reached[run]);
        let candidates = store.in_parallel(reached, |run| {
            let mut entries = Chunker::new(store.spool, ENTRY);
            among.scan(store, run, |rows| {
                for &(row, number) in rows {
                    let key = self.key(row);
                    if filter.contains(key[1] % filter_bits) {
                        self.add(&mut entries, (key, true), (run, number), row)?;
                    }
                }
                Ok(())
            })?;
            entries.finish()
        })?;
        chunks.extend(candidates.into_iter().flatten());
        Ok(chunks)
    }

    fn join(
        &self,
        bucket: &[Chunk<Group>],
        pairs: &mut Pairs,
        patches: &mut Chunker<usize>,
    ) -> Result<()> {
        /// The rows of one key make a list.
        struct Wanted {
            run: u32,
            number: u32,
            hash_of_own: u64,
            next: Option<u32>,
        }
        let (mut heads, mut wanted) = (HashMap::<Key, Option<u32>>::default(), Vec::new());
        for chunk in bucket {
            for entry in rows::split(&self.store.spool.read(chunk)?, ENTRY) {
                let (key, hash) =
                    ([entry.word(0), entry.word(1)], XxHash3_64::oneshot(entry.cells()));
                let (run, number, repeats) =
                    (entry.word(2), entry.word(3), wanted.len() - heads.len());
                if !chunk.key.1 {
                    let head = heads.entry(key).or_default();
                    if head.is_none() || repeats < MOST_REPEATS {
                        let next = head.replace(wanted.len() as u32);
                        let (run, number) = (run as u32, number as u32);
                        wanted.push(Wanted { run, number, hash_of_own: hash, next });
                    }
                } else if let Some(head) = heads.get_mut(&key)
                    && let Some(found) = head.map(|at| &wanted[at as usize])
                {
                    *head = found.next;
                    pairs.wanted[found.run as usize].insert(found.number.into());
                    pairs.partners[run as usize].insert(number);
                    if found.hash_of_own != hash {
                        let pack = |out: &mut Vec<u8>, number| {
                            rows::pack_bytes(out, [number], entry.cells())
                        };
                        patches.add(found.run as usize, [found.number.into()], pack)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Marks the runs that may have a row at one of these rows' positions.
fn note_reached(rows: &[(Row, u64)], among: &Selection, is_reached: &mut [bool]) {
    let (mut bounds, mut first_words) = (Bounds::default(), Vec::new());
    for (row, _) in rows {
        bounds.include(row.position());
        first_words.push(row.position().next().unwrap_or(0));
    }
    first_words.sort_unstable();
    for ((run, _), is_reached) in among.runs.iter().zip(is_reached).filter(|(_, it)| !**it) {
        let (least, greatest) = run.bounds().0.first().copied().unwrap_or_default();
        let next = || first_words.get(first_words.partition_point(|&word| word < least));
        *is_reached = bounds.overlaps(run.bounds()) && next().is_some_and(|&it| it <= greatest);
    }
}
