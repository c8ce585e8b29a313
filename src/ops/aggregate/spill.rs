//! An aggregate whose groups go to disk.

use std::sync::Arc;

use super::sets::SlicedSets;
use super::{Aggregate, Folded, Groups, PackedRows, Parts, Phase, Record, numbers};
use crate::data::codec::{self, Malformed};
use crate::ops::accumulate::Call;
use crate::ops::keys::{self, bucket};
use crate::ops::operator::{Emit, OpError, Parcel};
use crate::ops::spill::{BucketWriter, Chunk, Contents, Disk, Lane, Lanes, Lot, Sliced, Spill};

/// How many groups are parked at once: enough for each bucket to get several.
const EVICTED_GROUPS: usize = 1 << 16;
const EVICTED_BYTES: usize = 4 << 20;

/// Calls `take` with each bucket and the numbers of its hashes.
fn by_bucket(
    hashes: &[u64],
    mut take: impl FnMut(usize, &[u32]) -> Result<(), OpError>,
) -> Result<(), OpError> {
    let bucket_of = |number: &u32| bucket(hashes[*number as usize]);
    let mut all = numbers(0, hashes.len());
    all.sort_by_cached_key(bucket_of);
    all.chunk_by(|a, b| bucket_of(a) == bucket_of(b))
        .try_for_each(|same| take(bucket_of(&same[0]), same))
}

fn park_partials(folded: &Folded, lots: &mut Lanes<Lot>) -> Result<(), OpError> {
    let mut item = Vec::new();
    by_bucket(&folded.keys.hashes, |bucket, groups| {
        item.clear();
        folded.save(groups, &mut item);
        Ok(lots[Lane::Partials as usize].park(bucket, &item)?)
    })
}

fn park_groups(groups: &Groups, lots: &mut Lanes<Lot>) -> Result<(), OpError> {
    let all = numbers(0, groups.numbered());
    // They are copied, so that large groups have to go a few at a time.
    let at_once = EVICTED_GROUPS.min(all.len().div_ceil(4 + groups.bytes() / EVICTED_BYTES)).max(1);
    all.chunks(at_once).try_for_each(|some| park_partials(&groups.fold(some), lots))
}

impl Spill for Aggregate {
    fn footprint(&self) -> usize {
        let parts = self.parts.as_ref().map_or(0, Parts::footprint);
        self.totals.footprint() + self.fresh.footprint() + parts + self.idle.footprint()
    }

    fn can_evict(&self) -> bool {
        matches!(self.phase, Phase::Open) && self.totals.numbered() == 0
    }

    fn evict(&mut self, lots: &mut Lanes<Lot>) -> Result<(), OpError> {
        self.close_parts();
        park_groups(&std::mem::replace(&mut self.fresh, Groups::new(&self.spec)), lots)?;
        while let Some(part) = self.next_part()? {
            park_groups(&part, lots)?;
        }
        self.parts = None;
        Ok(())
    }

    fn park(
        &mut self,
        parcel: Parcel,
        lots: &mut Lanes<Lot>,
        _: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        match parcel {
            Parcel::Rows(_, keyed, rows) => {
                Ok(lots[Lane::Main as usize].park_rows(&self.spec.input, &keyed.select(rows), 0)?)
            }
            Parcel::Packed(PackedRows { chunk, .. }) => {
                let layout = &self.spec.input;
                Ok(lots[Lane::Main as usize].park_rows(layout, &layout.read_chunk(chunk), 0)?)
            }
            Parcel::Partials(folded) => park_partials(&folded, lots),
            _ => unreachable!("the plan sends an aggregate only rows and partials"),
        }
    }

    fn unpark(&mut self, lane: Lane, chunk: Chunk, _: &mut Vec<Emit>) -> Result<(), OpError> {
        if lane == Lane::Main {
            return self.fresh.add(&self.spec.input.read_chunk(chunk));
        }
        chunk
            .items()
            .try_for_each(|mut item| self.add_partials(&Folded::load(&self.spec, &mut item)?))
    }

    fn split(&self, mut record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        fn some<T: Clone>(all: &[T], numbers: &[u32]) -> Vec<T> {
            numbers.iter().map(|&number| all[number as usize].clone()).collect()
        }
        match codec::decode(&mut record)? {
            Record::Merge(seen) => {
                let folded = Folded::load(&self.spec, &mut record)?;
                if seen.len() != folded.keys.len() {
                    return Err(
                        Malformed("its groups and their times differ in number".into()).into()
                    );
                }
                by_bucket(&folded.keys.hashes, |bucket, groups| {
                    let mut part = codec::encode(&Record::Merge(some(&seen, groups)));
                    folded.save(groups, &mut part);
                    write(bucket, &part)
                })
            }
            Record::Forget(all) => {
                let hashes: Vec<u64> = all.iter().map(|key| keys::hash(key)).collect();
                by_bucket(&hashes, |bucket, keys| {
                    write(bucket, &codec::encode(&Record::Forget(some(&all, keys))))
                })
            }
        }
    }

    fn revisits(&self, number: usize, has_state: bool) -> bool {
        match has_state {
            true => self.epoch.refresh[self.spec.node],
            false => self.grand_total().is_some_and(|keys| bucket(keys.hashes[0]) == number),
        }
    }

    fn slice(
        &self,
        bucket: &mut dyn Contents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn Sliced>>, OpError> {
        let parked: u64 = Lane::ALL.into_iter().map(|lane| bucket.parked_bytes(lane)).sum();
        // In a set, a short value takes up to ten times its bytes.
        if bucket.stored_bytes() + parked <= room as u64 / 10
            || !self.spec.calls.iter().any(Call::has_sets)
        {
            return Ok(None);
        }
        Ok(Some(Box::new(SlicedSets::new(self, bucket, room, disk)?)))
    }
}
