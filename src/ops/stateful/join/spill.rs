//! Spills a join. Both sides are written by bucket, and each bucket is later joined on its own, as
//! in a Grace hash join.

use std::sync::Arc;

use super::distribution::Route;
use super::matching::{JoinState, Orders, Shard, side_of};
use super::operator::{Join, Phase};
use super::slicing::{LeftSlices, SlicedJoin};

use crate::ops::operator::{
    BucketContents, ByKind, Emit, InputKind, Message, OpError, Port, SlicedOperator, Spill, Worker,
    require_room,
};
use crate::ops::shared::spill::{Disk, SpillWriter};
use crate::ops::shared::state::{BucketWriter, Chunk, split_by_bucket};

/// Each prober needs this much for each right row, to sort a key's rows.
const ORDER_BYTES: usize = 24;

impl Spill for Join {
    fn footprint(&self) -> usize {
        let ordered = if self.state.spec.picks() { self.state.right.rows.len() } else { 0 };
        let [left, right] = self.state.orders.each_ref().map(Orders::footprint);
        let orders = left + right.max(ordered * ORDER_BYTES * self.lending.probers().len());
        self.state.footprint() + self.lending.footprint() + orders + self.queued.footprint()
    }

    fn can_evict(&self) -> bool {
        matches!(self.phase, Phase::Building | Phase::Built)
    }

    fn evict(&mut self, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError> {
        let JoinState { left, right, counts, .. } = &mut self.state;
        writers[InputKind::Right as usize].write_store(&right.rows)?;
        writers[InputKind::Main as usize].write_store(left)?;
        counts.rows_in -= left.len() as u64;
        while let Some(rows) = self.queued.pop() {
            writers[InputKind::Main as usize].write_rows(left.layout(), &rows, 0)?;
            counts.rows_in -= rows.batch.rows as u64;
        }
        (*left, *right) = (left.emptied(), Shard::shared(right.rows.emptied()));
        self.lending.abandon();
        Ok(())
    }

    fn spill(
        &mut self,
        message: Message,
        writers: &mut ByKind<SpillWriter>,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        // Any other message is from a worker that does not know that the join has spilled.
        let Message::Rows(port, keyed, rows) = message else { return Ok(()) };
        let rows = self.state.take_keyless(port, keyed.select(rows), out);
        let kind = InputKind::of(port, rows.batch.change);
        Ok(writers[kind as usize].write_rows(
            &self.state.spec.side(port).layout,
            &rows,
            self.state.epoch.now,
        )?)
    }

    fn replay(&mut self, kind: InputKind, chunk: Chunk, _: &mut Vec<Emit>) -> Result<(), OpError> {
        self.take(kind.port(), self.state.read_spilled(kind, chunk))
    }

    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        split_by_bucket(record, &self.state.spec.side(side_of(record)?).layout, write)
    }

    /// Stored left rows need loading only if the bucket has new right rows.
    fn needs(&self, first_byte: u8, input_bytes: ByKind<u64>) -> bool {
        first_byte == Port::Right as u8 || input_bytes[InputKind::Right as usize] > 0
    }

    fn slice(
        &self,
        bucket: &mut dyn BucketContents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn SlicedOperator>>, OpError> {
        let mut stored = bucket.stored_bytes() + bucket.spilled_bytes(InputKind::Right);
        if self.state.spec.streaming || self.stores_first() {
            stored += bucket.spilled_bytes(InputKind::Main);
        }
        // A slice of each side is in memory at once, and takes up to three times its bytes.
        if stored <= room as u64 / 3 {
            return Ok(None);
        }
        // The best pair of a key may lie in any two of its slices.
        if !self.state.spec.prefer.is_empty() {
            return require_room(stored, room).map(|()| None);
        }
        // Only the operator itself can tell which rows have stopped waiting.
        let spec = self.state.spec.clone();
        if spec.streaming && (spec.left.shows_waiting || spec.right.shows_waiting) {
            let new = move || Self::new(spec.clone(), Route::Owner, Worker::ALONE);
            return LeftSlices::of(
                (&self.state.spec, &self.state.epoch),
                new,
                (bucket, room),
                &**disk,
            );
        }
        Ok(Some(Box::new(SlicedJoin::new(&self.state, bucket, room / 6, &**disk)?)))
    }
}
