//! Stores rows that are seldom needed again, by the bucket of their key and without an index.
//!
//! Adding a row appends it to its bucket, and removing one appends a note of that, so neither reads
//! what is stored. Only a search for some keys goes through their buckets. The records in a
//! checkpoint have the same form as those of a [`Store`](super::Store).

use std::io;

use foldhash::HashMap;

use super::checkpoint::ColumnMapping;
use super::record::{Header, RawRow, Record, RecordWriter, check_cells};
use super::{Chunk, Layout, LoggedRows, columnar};
use crate::data::codec::{self, Malformed};
use crate::data::{Block, Micros, Specials};
use crate::ops::shared::batching::{BATCH_BYTES, BATCH_ROWS};
use crate::ops::shared::cells::{self, array};
use crate::ops::shared::keys::{self, BUCKETS, Keyed, bucket};
use crate::ops::shared::worker::Worker;

pub struct UnindexedRows {
    tag: u8,
    layout: Layout,
    lacks: Vec<Specials>,
    /// These rows must be loaded before a search.
    pub logged: LoggedRows,
    /// Each bucket in use has its place in `buckets` here, plus one.
    places: Box<[u16; BUCKETS]>,
    buckets: Vec<Bucket>,
    bytes: usize,
    /// These removals came since the last save.
    unsaved_removals: Vec<u8>,
    /// The records had other columns, or came from several workers.
    is_rearranged: bool,
}

/// A bucket's blocks grow to this size. A single vector would be copied to fresh pages as it grew.
const BLOCK_BYTES: usize = 32 << 10;

struct RowBlock {
    /// Each row is an item, as in a [`Chunk`].
    rows: Vec<u8>,
    /// The rows before this offset are in the log.
    saved: usize,
}

#[derive(Default)]
struct Bucket {
    blocks: Vec<RowBlock>,
    count: usize,
    bytes: usize,
    /// A removal has a position, a time and a key's hash. It cancels the row at that position which
    /// arrived before that time, so the order within an epoch does not matter.
    removals: Vec<u8>,
}

impl Bucket {
    /// Returns the row's size, and the block that has it.
    #[inline]
    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> (usize, &mut RowBlock) {
        const ROOM: usize = 192;
        if self.blocks.last().is_none_or(|block| block.rows.capacity() - block.rows.len() < ROOM) {
            let rows =
                Vec::with_capacity(self.bytes.next_power_of_two().clamp(4 * ROOM, BLOCK_BYTES));
            self.blocks.push(RowBlock { rows, saved: 0 });
        }
        let block = self.blocks.last_mut().expect("a block has just been made");
        let before = block.rows.len();
        Chunk::write_item(&mut block.rows, write);
        (self.count, self.bytes) = (self.count + 1, self.bytes + block.rows.len() - before);
        (block.rows.len() - before, block)
    }
}

impl RowBlock {
    /// Keeps the rows that pass `test`, and returns how many did not.
    fn retain(&mut self, test: impl Fn(&[u8]) -> bool) -> usize {
        let (mut at, mut end, mut dropped, saved) = (0, 0, 0, std::mem::take(&mut self.saved));
        while let Some(row) = Chunk::places(&self.rows[at..]).take(1).last() {
            if test(&self.rows[at + row.start..]) {
                self.rows.copy_within(at..at + row.end, end);
                end += row.end;
                self.saved = if at < saved { end } else { self.saved };
            } else {
                dropped += 1;
            }
            at += row.end;
        }
        self.rows.truncate(end);
        self.rows.shrink_to(2 * end);
        dropped
    }
}

/// A search for the rows of some keys. It may also give a row whose key only has the same hash.
pub struct KeyScan {
    /// The hashes are sorted by bucket, and taken from the end.
    hashes: Vec<u64>,
    /// Only rows that arrived before this time are wanted.
    before: Micros,
    /// The search has come to this block of its current bucket, and to this offset in it.
    block: usize,
    offset: usize,
}

impl KeyScan {
    pub fn new(mut hashes: Vec<u64>, before: Micros) -> Self {
        hashes.sort_unstable_by_key(|&hash| (bucket(hash), hash));
        hashes.dedup();
        Self { hashes, before, block: 0, offset: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.hashes.is_empty()
    }
}

impl UnindexedRows {
    /// The layout must have a time of arrival. The records get this tag.
    pub fn new(tag: u8, layout: Layout) -> Self {
        Self {
            tag,
            logged: LoggedRows::new(tag, layout.clone()),
            lacks: vec![Specials::ALL; layout.columns.len()],
            layout,
            places: Box::new([0; BUCKETS]),
            buckets: Vec::new(),
            bytes: 0,
            unsaved_removals: Vec::new(),
            is_rearranged: false,
        }
    }

    fn id_len(&self) -> usize {
        8 * self.layout.words()
    }

    /// Returns the index of a hash's bucket, which is made if need be.
    #[inline]
    fn place(&mut self, hash: u64) -> usize {
        let place = &mut self.places[bucket(hash)];
        if *place == 0 {
            self.buckets.push(Bucket::default());
            *place = self.buckets.len() as u16;
        }
        usize::from(*place) - 1
    }

    /// Each bucket's last block has room to grow.
    pub fn footprint(&self) -> usize {
        self.bytes
            + self.bytes.min(self.buckets.len() * BLOCK_BYTES)
            + 2 * self.unsaved_removals.len()
    }

    pub fn live_bytes(&self) -> usize {
        let (mut rows, mut bytes, mut removals) = (self.logged.rows(), self.logged.bytes(), 0);
        for bucket in &self.buckets {
            (rows, bytes) = (rows + bucket.count, bytes + bucket.bytes);
            removals += bucket.removals.len() / (self.id_len() + 8);
        }
        bytes.div_ceil(rows.max(1)) * rows.saturating_sub(removals)
    }

    pub fn insert(&mut self, all @ Keyed { batch, keys }: &Keyed, rows: &[u32], now: Micros) {
        if self.logged.add(all, rows, now) {
            return;
        }
        self.layout.note_lacks(batch, &mut self.lacks);
        for row in rows.iter().map(|&row| row as usize) {
            let place = self.place(keys.hashes[row]);
            self.bytes +=
                self.buckets[place].push(|out| self.layout.write(out, batch, keys, row, now)).0;
        }
    }

    /// The rows must have been inserted in earlier epochs.
    pub fn remove(&mut self, Keyed { batch, keys }: &Keyed, rows: &[u32], now: Micros) {
        let mut removal = Vec::new();
        for row in rows.iter().map(|&row| row as usize) {
            removal.clear();
            let position = batch.position(row);
            let words = position.chain([now as u64, keys.hashes[row]]);
            words.for_each(|word| removal.extend(word.to_le_bytes()));
            self.add_removal(&removal, keys.hashes[row]);
            self.unsaved_removals.extend(&removal);
        }
    }

    fn add_removal(&mut self, removal: &[u8], hash: u64) {
        let place = self.place(hash);
        self.buckets[place].removals.extend(removal);
        self.bytes += removal.len();
    }

    /// Drops a bucket's cancelled rows.
    fn apply_removals(&mut self, place: usize) {
        let (id_len, bucket) = (self.id_len(), &mut self.buckets[place]);
        let removals = std::mem::take(&mut bucket.removals);
        if removals.is_empty() {
            return;
        }
        let split = |id| split_id(id, id_len);
        let mut removed_at: HashMap<&[u8], Micros> = HashMap::default();
        for (position, time) in removals.chunks(id_len + 8).map(split) {
            removed_at.entry(position).and_modify(|last| *last = time.max(*last)).or_insert(time);
        }
        let is_live = |row: &[u8]| {
            let (position, arrival) = split_id(row, id_len);
            removed_at.get(position).is_none_or(|&time| arrival >= time)
        };
        bucket.count -= bucket.blocks.iter_mut().map(|block| block.retain(is_live)).sum::<usize>();
        bucket.blocks.retain(|block| !block.rows.is_empty());
        let left = bucket.blocks.iter().map(|block| block.rows.len()).sum();
        self.bytes -= std::mem::replace(&mut bucket.bytes, left) - left + removals.len();
    }

    /// Returns the next batch of a search. A row that is added or removed during the search may be
    /// given or not.
    pub fn next_rows(&mut self, scan: &mut KeyScan) -> Option<Keyed> {
        let (id_len, mut bytes, mut rows) = (self.id_len(), Vec::new(), 0);
        'batch: while let Some(&last) = scan.hashes.last() {
            let first = scan.hashes.partition_point(|&hash| bucket(hash) < bucket(last));
            if let Some(place) = usize::from(self.places[bucket(last)]).checked_sub(1) {
                if (scan.block, scan.offset) == (0, 0) {
                    self.apply_removals(place);
                }
                let wanted = &scan.hashes[first..];
                for block in &self.buckets[place].blocks[scan.block..] {
                    let rest = &block.rows[scan.offset..];
                    for row in Chunk::places(rest) {
                        let body = &rest[row.clone()];
                        let hash = keys::hash(cells::split(&body[id_len..]).0);
                        if wanted.binary_search(&hash).is_err()
                            || split_id(body, id_len).1 >= scan.before
                        {
                            continue;
                        }
                        Chunk::write_item(&mut bytes, |out| out.extend(body));
                        rows += 1;
                        if rows == BATCH_ROWS || bytes.len() >= BATCH_BYTES {
                            scan.offset += row.end;
                            break 'batch;
                        }
                    }
                    (scan.block, scan.offset) = (scan.block + 1, 0);
                }
            }
            scan.hashes.truncate(first);
            scan.block = 0;
        }
        bytes.reserve(Block::PADDING);
        (rows > 0).then(|| self.layout.read_chunk(Chunk { bytes, lacks: self.lacks.clone() }))
    }

    pub fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        let (tag, removal_len) = (self.tag, self.id_len() + 8);
        let header =
            Header::Rows { columns: self.layout.columns.clone(), lacks: self.lacks.clone() };
        let mut record = codec::encode(&(tag, header));
        let lead_len = record.len();
        for place in 0..self.buckets.len() {
            let Bucket { removals, count, .. } = &self.buckets[place];
            // A removal may be for a row that is only in the log.
            if whole || self.logged.rows() == 0 && removals.len() / removal_len > count / 4 {
                self.apply_removals(place);
            }
            // Rows are added at the end, so all blocks before a saved one are saved too.
            let blocks = self.buckets[place].blocks.iter_mut().rev();
            for block in blocks.take_while(|block| whole || block.saved < block.rows.len()) {
                record.extend_from_slice(&block.rows[if whole { 0 } else { block.saved }..]);
                block.saved = block.rows.len();
                if record.len() >= BATCH_BYTES {
                    write(&record)?;
                    record.truncate(lead_len);
                }
            }
        }
        if record.len() > lead_len {
            write(&record)?;
        }
        let (removals, lead) =
            (std::mem::take(&mut self.unsaved_removals), codec::encode(&(tag, Header::Removed)));
        let mut records =
            removals.chunks(BATCH_BYTES.next_multiple_of(removal_len)).filter(|_| !whole);
        records.try_for_each(|removals| write(&[&lead, removals].concat()))
    }

    /// `record` starts after its tag. With `owner`, rows of other workers' keys are left out.
    pub fn restore(&mut self, record: &[u8], owner: Option<Worker>) -> Result<(), Malformed> {
        let (id_len, is_owned) = (self.id_len(), |hash| owner.is_none_or(|it| it.owns(hash)));
        let record = columnar::as_rows(record)?;
        let Record { header, entries } = Record::decode(&record, id_len)?;
        let (Header::Rows { columns, lacks } | Header::MarkedRows { columns, lacks }) = header
        else {
            let removals = entries.ids().filter(|id| is_owned(id.hash));
            removals.for_each(|id| self.add_removal(id.bytes, id.hash));
            return Ok(());
        };
        let mapping = ColumnMapping::new(&columns, &self.layout);
        mapping.narrow_lacks(&lacks, &mut self.lacks);
        self.is_rearranged |= !mapping.is_identity() || owner.is_some();
        for row in entries.rows() {
            let RawRow { body, key, .. } = row?;
            check_cells(body, id_len, &columns)?;
            let hash = keys::hash(key);
            if is_owned(hash) {
                let (body, place) = (mapping.apply(body, id_len), self.place(hash));
                let (bytes, block) = self.buckets[place].push(|out| out.extend_from_slice(&body));
                (self.bytes, block.saved) = (self.bytes + bytes, block.rows.len());
            }
        }
        Ok(())
    }

    /// Returns true if the records no longer describe the rows, so that the next save must be whole.
    pub fn restored(&mut self) -> bool {
        std::mem::take(&mut self.is_rearranged)
    }
}

/// Splits the id at the start of `bytes` into its position and its time.
fn split_id(bytes: &[u8], id_len: usize) -> (&[u8], Micros) {
    (&bytes[..id_len - 8], Micros::from_le_bytes(array(bytes, id_len - 8)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use super::*;
    use crate::data::Batch;
    use crate::ops::shared::keys::Keys;

    fn keyed(rows: &[(u64, u8)]) -> Keyed {
        let positions = vec![Arc::new(rows.iter().map(|row| row.0).collect())];
        let keys = Keys::from_text(rows.iter().map(|row| Some([row.1])).collect());
        Keyed { batch: Batch { rows: rows.len(), positions, ..Batch::default() }, keys }
    }

    #[test]
    fn searches_and_logs_agree_with_a_map_of_the_live_rows() {
        let layout =
            Layout { width: 0, columns: Vec::new(), position_words: 1, has_arrival_time: true };
        let (mut rng, mut model, mut log) =
            (fastrand::Rng::with_seed(1), BTreeMap::new(), Vec::new());
        let mut rows = UnindexedRows::new(0, layout.clone());
        for now in 1..40 {
            let share = rng.u8(..);
            let gone = Vec::from_iter(model.extract_if(.., |_, _| rng.u8(..) < share));
            let mut new = Vec::from_iter(
                (0..9000).filter(|at| !model.contains_key(at)).map(|at| (at, rng.u8(..2))),
            );
            new.truncate(rng.usize(..6000));
            model.extend(new.iter().copied());
            rows.insert(&keyed(&new), &Vec::from_iter(0..new.len() as u32), now);
            rows.remove(&keyed(&gone), &Vec::from_iter(0..gone.len() as u32), now);

            let (key, mut found) = (rng.u8(..2), Vec::new());
            let mut scan = KeyScan::new(vec![keys::hash(&[key])], Micros::MAX);
            while let Some(some) = rows.next_rows(&mut scan) {
                found.extend(some.batch.positions[0].iter().copied());
            }
            found.sort_unstable();
            assert_eq!(
                found,
                Vec::from_iter(model.iter().filter(|row| *row.1 == key).map(|row| *row.0))
            );

            let whole = rng.u8(..8) == 0;
            log.retain(|_| !whole);
            let mut write = |record: &[u8]| {
                log.push(record[1..].to_vec());
                Ok(())
            };
            rows.save(whole, &mut write).unwrap();
            if rng.u8(..4) == 0 {
                rows = UnindexedRows::new(0, layout.clone());
                log.iter().for_each(|record| rows.restore(record, None).unwrap());
            }
        }
    }
}
