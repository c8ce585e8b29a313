//! Spills an aggregate. Input rows and partial aggregates are written by bucket, and each bucket is
//! later aggregated on its own.

use std::sync::Arc;

use super::groups::{Groups, Partials, numbers};
use super::message::CombinerMessage;
use super::parts::Parts;
use super::record::Record;
use super::sliced::SlicedSets;
use super::{Aggregate, Phase};
use crate::ops::accumulate::Call;
use crate::ops::operator::{
    BucketContents, ByKind, Emit, InputKind, Message, OpError, SlicedOperator, Spill, require_room,
};
use crate::ops::shared::keys::bucket;
use crate::ops::shared::spill::{Disk, SpillWriter};
use crate::ops::shared::state::{BucketWriter, Chunk};

/// Up to this many groups are spilled at once, so that each bucket gets several.
const EVICTED_GROUPS: usize = 1 << 16;
const EVICTED_BYTES: usize = 4 << 20;

/// Calls `take` with each bucket, and the indexes of the hashes that fall in it.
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

fn spill_partials(partials: &Partials, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError> {
    let mut item = Vec::new();
    by_bucket(&partials.keys.hashes, |bucket, groups| {
        item.clear();
        partials.save(groups, &mut item);
        Ok(writers[InputKind::Partials as usize].write(bucket, &item)?)
    })
}

fn spill_groups(groups: &Groups, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError> {
    let all = numbers(0, groups.numbered());
    // Groups are copied before they are written, so large ones have to go a few at a time.
    let at_once = EVICTED_GROUPS.min(all.len().div_ceil(4 + groups.bytes() / EVICTED_BYTES)).max(1);
    all.chunks(at_once).try_for_each(|some| spill_partials(&groups.partials(some), writers))
}

impl Spill for Aggregate {
    fn footprint(&self) -> usize {
        let parts = self.parts.as_ref().map_or(0, Parts::footprint);
        self.totals.footprint() + self.fresh.footprint() + parts + self.idle.footprint()
    }

    fn can_evict(&self) -> bool {
        matches!(self.phase, Phase::Open) && self.totals.numbered() == 0
    }

    fn evict(&mut self, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError> {
        self.close_parts();
        spill_groups(&std::mem::replace(&mut self.fresh, Groups::new(&self.spec)), writers)?;
        while let Some(part) = self.next_part()? {
            spill_groups(&part, writers)?;
        }
        self.parts = None;
        Ok(())
    }

    fn spill(
        &mut self,
        message: Message,
        writers: &mut ByKind<SpillWriter>,
        _: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        match message {
            Message::Rows(port, keyed, rows) => {
                let writer = &mut writers[InputKind::of(port, keyed.batch.change) as usize];
                Ok(writer.write_rows(&self.spec.input, &keyed.select(rows), 0)?)
            }
            message => match message.open() {
                CombinerMessage::Packed(_, rows) => {
                    let (layout, writer) =
                        (&self.spec.input, &mut writers[InputKind::Main as usize]);
                    Ok(writer.write_rows(layout, &rows.unpack(), 0)?)
                }
                CombinerMessage::Partials(partials) => spill_partials(&partials, writers),
            },
        }
    }

    fn replay(&mut self, kind: InputKind, chunk: Chunk, _: &mut Vec<Emit>) -> Result<(), OpError> {
        if kind != InputKind::Partials {
            return self.fresh.add(&kind.read(&self.spec.input, chunk));
        }
        chunk
            .items()
            .try_for_each(|mut item| self.add_partials(&Partials::load(&self.spec, &mut item)?))
    }

    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        let record = Record::decode(&self.spec, record)?;
        by_bucket(&record.keys().hashes, |bucket, groups| write(bucket, &record.encode(groups)))
    }

    fn revisits(&self, number: usize, has_state: bool) -> bool {
        match has_state {
            true => self.epoch.refresh[self.spec.node],
            false => self.grand_total().is_some_and(|keys| bucket(keys.hashes[0]) == number),
        }
    }

    fn slice(
        &self,
        bucket: &mut dyn BucketContents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn SlicedOperator>>, OpError> {
        if self.spec.retracts {
            return require_room(bucket.bytes(), room).map(|()| None);
        }
        // In a set, a short value takes up to ten times its bytes. `watch` slices smaller sets too,
        // so that later epochs need not load them.
        let is_small = !self.spec.streaming && bucket.bytes() <= room as u64 / 10;
        if is_small || !self.spec.calls.iter().any(Call::has_sets) {
            return Ok(None);
        }
        Ok(Some(Box::new(SlicedSets::new(self, bucket, room, disk)?)))
    }
}
