//! Finds the rows that an epoch's retractions take back.
//!
//! Only the runs whose positions can include a retracted one are read, and a Bloom filter passes over
//! most of their rows. The rest meet the retractions in a hash join, which takes one bucket at a time, so
//! that any number of retractions fits the budget.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use twox_hash::XxHash3_128;

use super::segments::{Run, Store};
use crate::error::Result;
use crate::protocol::stored_table::Bounds;
use crate::stage::table::rows::{self, Row};
use crate::stage::table::spool::{Chunk, Chunker};

/// A retraction takes about this many bytes in the table of its bucket.
const ENTRY_BYTES: u64 = 56;
const FILTER_BITS_PER_ROW: u64 = 32;

/// Some rows of a run, by their numbers in it.
#[derive(Clone, Default)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    fn insert(&mut self, row: u64) {
        let word = (row / 64) as usize;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (row % 64);
    }

    fn contains(&self, row: u64) -> bool {
        self.0.get((row / 64) as usize).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn count(&self, rows: Range<u64>) -> u64 {
        rows.filter(|&row| self.contains(row)).count() as u64
    }

    /// Gives those of the packed rows that are in the set, or with `are_in` false, those that are not.
    /// `next` is the number of the first row, and is moved past the last.
    pub fn pick<'a>(
        &self,
        (bytes, words): (&'a [u8], usize),
        are_in: bool,
        next: &mut u64,
    ) -> Cow<'a, [u8]> {
        let first = *next;
        *next += rows::split(bytes, words).count() as u64;
        if !are_in && (self.0.is_empty() || self.count(first..*next) == 0) {
            return Cow::Borrowed(bytes);
        }
        let mut picked = Vec::new();
        for (row, number) in rows::split(bytes, words).zip(first..) {
            if self.contains(number) == are_in {
                picked.extend_from_slice(row.bytes);
            }
        }
        Cow::Owned(picked)
    }
}

/// The sides of the join, in the order in which a bucket reads them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Wanted,
    SameCells,
    AnyCells,
}

/// An entry is a packed row without cells, whose words are a key, a run's number and a row's number.
const ENTRY_WORDS: usize = 4;

/// A key stands for a position, and is long enough never to stand for two.
type Key = [u64; 2];
/// Entries are grouped by their bucket and their side.
type Group = (u64, Side);

fn key_of(row: Row) -> Key {
    let hash = XxHash3_128::oneshot(row.position_bytes());
    [hash as u64, (hash >> 64) as u64]
}

/// Looks for each row of `wanted`, by its position: first in `same_cells`, where its cells must be equal
/// too, and otherwise in `any_cells`. Gives the rows that were found in each run of those two. All
/// positions have this many `words`.
pub fn find(
    store: &Store,
    words: usize,
    wanted: &[Run],
    [same_cells, any_cells]: [&[Run]; 2],
) -> Result<[Vec<RowSet>; 2]> {
    let (count, budget) = (wanted.iter().map(|run| run.rows()).sum::<u64>(), &store.work.budget);
    let room = (budget.row_group_bytes() * budget.workers) as u64;
    let buckets = (count * ENTRY_BYTES).div_ceil(room);
    let filter_bits = (count * FILTER_BITS_PER_ROW).min(room * 4);
    let add = |entries: &mut Chunker<Group>, side, key: Key, hash, [run, row]: [u64; 2]| {
        let pack = |out: &mut Vec<u8>, ()| rows::pack_head(out, [key[0], key[1], run, row], hash);
        entries.add((key[0] % buckets, side), [()], pack)
    };

    let targets = [same_cells, any_cells].concat();
    let (mut filter, mut is_reached) = (RowSet::default(), vec![false; targets.len()]);
    let mut entries = Chunker::new(store.spool, ENTRY_WORDS);
    for run in wanted {
        run.scan(store, |bytes| {
            note_reached(rows::split(bytes, words), &targets, &mut is_reached);
            rows::split(bytes, words).try_for_each(|row| {
                let key = key_of(row);
                filter.insert(key[1] % filter_bits);
                add(&mut entries, Side::Wanted, key, row.hash(), [0, 0])
            })
        })?;
    }
    let mut chunks = entries.finish()?;
    let candidates = store.in_parallel((0..targets.len()).filter(|&at| is_reached[at]), |at| {
        let side = if at < same_cells.len() { Side::SameCells } else { Side::AnyCells };
        let (mut entries, mut numbers) = (Chunker::new(store.spool, ENTRY_WORDS), 0..);
        targets[at].scan(store, |bytes| {
            for (row, number) in rows::split(bytes, words).zip(&mut numbers) {
                let key = key_of(row);
                if filter.contains(key[1] % filter_bits) {
                    add(&mut entries, side, key, row.hash(), [at as u64, number])?;
                }
            }
            Ok(())
        })?;
        entries.finish()
    })?;
    drop(filter);
    chunks.extend(candidates.into_iter().flatten());

    let mut found = vec![RowSet::default(); targets.len()];
    chunks.sort_by_key(|chunk| chunk.key);
    for bucket in chunks.chunk_by(|a, b| a.key.0 == b.key.0) {
        join(store, bucket, &mut found)?;
    }
    let in_any_cells = found.split_off(same_cells.len());
    Ok([found, in_any_cells])
}

/// Marks the targets that may have a row at one of these rows' positions.
fn note_reached<'a>(rows: impl Iterator<Item = Row<'a>>, targets: &[Run], is_reached: &mut [bool]) {
    let (mut bounds, mut first_words) = (Bounds::default(), Vec::new());
    for row in rows {
        bounds.include(row.position());
        first_words.push(row.position().next().unwrap_or(0));
    }
    first_words.sort_unstable();
    for (target, is_reached) in targets.iter().zip(is_reached).filter(|(_, it)| !**it) {
        let (least, greatest) = target.bounds().0.first().copied().unwrap_or_default();
        let next = || first_words.get(first_words.partition_point(|&word| word < least));
        *is_reached = bounds.overlaps(target.bounds()) && next().is_some_and(|&it| it <= greatest);
    }
}

fn join(store: &Store, bucket: &[Chunk<Group>], found: &mut [RowSet]) -> Result<()> {
    let mut wanted: HashMap<Key, u64> = HashMap::default();
    for chunk in bucket {
        for entry in rows::split(&store.spool.read(chunk)?, ENTRY_WORDS) {
            let key = [entry.word(0), entry.word(1)];
            let is_found = match chunk.key.1 {
                Side::Wanted => {
                    wanted.insert(key, entry.hash());
                    false
                }
                Side::SameCells if wanted.get(&key) != Some(&entry.hash()) => false,
                Side::SameCells | Side::AnyCells => wanted.remove(&key).is_some(),
            };
            if is_found {
                found[entry.word(2) as usize].insert(entry.word(3));
            }
        }
    }
    Ok(())
}
