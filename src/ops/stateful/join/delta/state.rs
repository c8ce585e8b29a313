//! Saves, restores and spills the rows of a delta join.
//!
//! The waiting left rows and the right rows have the tags of any join's two sides, so `pending` and
//! `why` read them alike. The matched left rows have a third tag.

use std::io;
use std::sync::Arc;

use super::{DeltaJoin, MATCHED};
use crate::data::codec::Malformed;
use crate::ops::operator::{
    BucketContents, ByKind, Checkpoint, Emit, InputKind, Message, OpError, Port, RecordWriter,
    SlicedOperator, Spill, Worker,
};
use crate::ops::shared::spill::{Disk, SpillWriter};
use crate::ops::shared::state::{
    BucketWriter, Chunk, LoggedRows, Replay, split_by_bucket, untagged,
};

use crate::ops::stateful::join::slicing::LeftSlices;

const WAITING: u8 = Port::Main as u8;
const RIGHT: u8 = Port::Right as u8;
const TAGS: usize = 3;

impl Checkpoint for DeltaJoin {
    fn live_bytes(&self) -> usize {
        self.waiting.live_bytes() + self.right.rows().live_bytes() + self.matched.live_bytes()
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        self.waiting.save(WAITING, whole, write)?;
        self.right.rows_mut().save(RIGHT, whole, write)?;
        self.matched.save(whole, write)
    }

    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        let ((tag, record), owner) = (untagged(record, TAGS)?, only_owned.then_some(self.worker));
        match tag as u8 {
            WAITING => self.replays[tag].apply(&mut self.waiting, record, owner),
            RIGHT => self.replays[tag].apply(self.right.rows_mut(), record, owner),
            _ => self.matched.restore(record, owner),
        }
    }

    fn logged(&mut self) -> Option<&mut LoggedRows> {
        Some(&mut self.matched.logged)
    }

    fn restored(&mut self) -> bool {
        let [waiting, right] = std::mem::take(&mut self.replays);
        waiting.finish(&mut self.waiting)
            | right.finish(self.right.rows_mut())
            | self.matched.restored()
    }
}

impl Spill for DeltaJoin {
    fn footprint(&self) -> usize {
        let replays: usize = self.replays.iter().map(Replay::footprint).sum();
        let left = self.waiting.footprint() + self.matched.footprint() + self.queued.footprint();
        left + self.right.footprint() + replays
    }

    fn evict(&mut self, _: &mut ByKind<SpillWriter>) -> Result<(), OpError> {
        unreachable!("only `watch` has tables, and it never evicts")
    }

    fn spill(
        &mut self,
        message: Message,
        writers: &mut ByKind<SpillWriter>,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        let (port, rows) = self.take_keyless(message, out);
        let writer = &mut writers[InputKind::of(port, rows.batch.change) as usize];
        Ok(writer.write_rows(&self.spec.side(port).layout, &rows, self.epoch.now)?)
    }

    fn replay(&mut self, kind: InputKind, chunk: Chunk, _: &mut Vec<Emit>) -> Result<(), OpError> {
        self.take(kind.port(), kind.read(&self.spec.side(kind.port()).layout, chunk))
    }

    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        let port = if untagged(record, TAGS)?.0 as u8 == RIGHT { Port::Right } else { Port::Main };
        split_by_bucket(record, &self.spec.side(port).layout, write)
    }

    fn needs(&self, first_byte: u8, input_bytes: ByKind<u64>) -> bool {
        let has = |kind: InputKind| input_bytes[kind as usize] > 0;
        match first_byte {
            WAITING => has(InputKind::Right) || has(InputKind::RetractedMain),
            MATCHED => {
                has(InputKind::Right)
                    || has(InputKind::RetractedRight)
                    || has(InputKind::RetractedMain) && self.spec.tracks_right()
            }
            _ => true,
        }
    }

    fn slice(
        &self,
        bucket: &mut dyn BucketContents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn SlicedOperator>>, OpError> {
        let (spec, worker) = (self.spec.clone(), Worker::ALONE);
        LeftSlices::of(
            (&self.spec, &self.epoch),
            move || Self::new(spec.clone(), worker),
            (bucket, room),
            &**disk,
        )
    }
}
