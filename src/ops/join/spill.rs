//! A join whose rows go to disk.

use std::sync::Arc;

use super::shards::Shard;
use super::sliced::SlicedJoin;
use super::{Join, Phase};
use crate::data::Change;
use crate::data::codec::Malformed;
use crate::ops::operator::{Emit, OpError, Parcel, Port};
use crate::ops::spill::{BucketWriter, Chunk, Contents, Disk, Lane, Lanes, Lot, Sliced, Spill};
use crate::ops::state::Items;

/// What each worker needs for a right row, to order a key's rows.
const ORDER_BYTES: usize = 24;

pub fn port_of(lane: Lane) -> Port {
    if lane < Lane::Main { Port::Right } else { Port::Main }
}

pub fn side_of(record: &[u8]) -> Result<Port, Malformed> {
    let is_tag = |port: &Port| record.first() == Some(&(*port as u8));
    let port = [Port::Main, Port::Right].into_iter().find(is_tag);
    port.ok_or_else(|| Malformed("a record belongs to neither side of the join".into()))
}

impl Spill for Join {
    fn footprint(&self) -> usize {
        let ordered = if self.spec.picks() { self.right.rows.len() } else { 0 };
        let copies = self.copies.iter().flat_map(|copies| copies.values());
        self.left.table().footprint()
            + self.right.rows.table().footprint()
            + copies.map(|copy| copy.rows.table().footprint()).sum::<usize>()
            + ordered * ORDER_BYTES * self.probers().len()
            + self.early_bytes
            + self.replays.iter().map(|replay| replay.footprint()).sum::<usize>()
    }

    fn can_evict(&self) -> bool {
        matches!(self.phase, Phase::Building | Phase::Built)
    }

    fn evict(&mut self, lots: &mut Lanes<Lot>) -> Result<(), OpError> {
        lots[Lane::Right as usize].park_store(&self.right.rows)?;
        lots[Lane::Main as usize].park_store(&self.left)?;
        self.counts.rows_in -= self.left.len() as u64;
        for rows in std::mem::take(&mut self.early) {
            lots[Lane::Main as usize].park_rows(self.left.layout(), &rows, 0)?;
            self.counts.rows_in -= rows.batch.rows as u64;
        }
        (self.left, self.right) = (self.left.emptied(), Shard::shared(self.right.rows.emptied()));
        self.lent.fill(None);
        Ok(())
    }

    fn park(
        &mut self,
        parcel: Parcel,
        lots: &mut Lanes<Lot>,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        // Any other parcel is from a worker that does not know that the join is cold.
        let Parcel::Rows(port, keyed, rows) = parcel else { return Ok(()) };
        let rows = self.screen(port, keyed.select(rows), out);
        let lane = match (port, rows.batch.change) {
            (Port::Main, _) => Lane::Main,
            (Port::Right, Change::Insert) => Lane::Right,
            (Port::Right, Change::Retract) => Lane::Retracted,
            (Port::Right, Change::Snapshot) => return Ok(()),
        };
        Ok(lots[lane as usize].park_rows(&self.spec.side(port).layout, &rows, self.epoch.now)?)
    }

    fn unpark(&mut self, lane: Lane, chunk: Chunk, _: &mut Vec<Emit>) -> Result<(), OpError> {
        let mut rows = self.spec.side(port_of(lane)).layout.read_chunk(chunk);
        if lane == Lane::Retracted {
            rows.batch.change = Change::Retract;
        }
        self.take(port_of(lane), rows)
    }

    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        Items::of_record(record, &self.spec.side(side_of(record)?).layout)?.split_by_bucket(write)
    }

    fn revisits(&self, _: usize, has_state: bool) -> bool {
        has_state && !self.epoch.withdrawn.is_empty()
    }

    /// Only a new right row concerns the rows that wait.
    fn needs(&self, first_byte: u8, input_bytes: Lanes<u64>) -> bool {
        first_byte == Port::Right as u8 || input_bytes[Lane::Right as usize] > 0
    }

    fn slice(
        &self,
        bucket: &mut dyn Contents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn Sliced>>, OpError> {
        let mut held = bucket.stored_bytes() + bucket.parked_bytes(Lane::Right);
        if self.spec.streaming || self.holds_first {
            held += bucket.parked_bytes(Lane::Main);
        }
        // A slice of each side is in memory at once, and takes up to three times its bytes.
        if held <= room as u64 / 3 {
            return Ok(None);
        }
        Ok(Some(Box::new(SlicedJoin::new(self, bucket, room / 6, &**disk)?)))
    }
}
