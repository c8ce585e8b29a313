//! Saves, restores and spills the rows that a [`Recompute`] stores. Each record is tagged with its
//! port.

use std::io;
use std::sync::Arc;

use super::Recompute;
use crate::data::codec::Malformed;
use crate::ops::operator::{
    BucketContents, ByKind, Checkpoint, Emit, InputKind, Message, OpError, Port, RecordWriter,
    SlicedOperator, Spill, require_room,
};
use crate::ops::shared::spill::{Disk, SpillWriter};
use crate::ops::shared::state::{BucketWriter, Chunk, Replay, Store, split_by_bucket, untagged};

impl Checkpoint for Recompute {
    fn live_bytes(&self) -> usize {
        self.stores.iter().map(Store::live_bytes).sum()
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        (0..).zip(&mut self.stores).try_for_each(|(tag, store)| store.save(tag, whole, write))
    }

    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        let (port, record) = untagged(record, self.stores.len())?;
        self.replays[port].apply(&mut self.stores[port], record, only_owned.then_some(self.worker))
    }

    fn restored(&mut self) -> bool {
        let replays = self.replays.iter_mut().map(std::mem::take).zip(&mut self.stores);
        replays.fold(false, |is_outdated, (replay, store)| replay.finish(store) | is_outdated)
    }
}

impl Spill for Recompute {
    fn footprint(&self) -> usize {
        let replays: usize = self.replays.iter().map(Replay::footprint).sum();
        self.stores.iter().map(Store::footprint).sum::<usize>() + replays
    }

    fn can_evict(&self) -> bool {
        self.open_ports > 0
    }

    fn evict(&mut self, writers: &mut ByKind<SpillWriter>) -> Result<(), OpError> {
        self.counts.rows_in -= self.stores[Port::Main as usize].len() as u64;
        for (store, kind) in self.stores.iter_mut().zip([InputKind::Main, InputKind::Right]) {
            writers[kind as usize].write_store(store)?;
            *store = store.emptied();
        }
        Ok(())
    }

    fn spill(
        &mut self,
        message: Message,
        writers: &mut ByKind<SpillWriter>,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        let (port, rows) = self.take_keyless(message, out)?;
        let writer = &mut writers[InputKind::of(port, rows.batch.change) as usize];
        Ok(writer.write_rows(&self.spec.layouts[port as usize], &rows, self.epoch.now)?)
    }

    fn replay(&mut self, kind: InputKind, chunk: Chunk, _: &mut Vec<Emit>) -> Result<(), OpError> {
        self.store(kind.port(), &kind.read(&self.spec.layouts[kind.port() as usize], chunk))
    }

    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        let port = untagged(record, self.stores.len())?.0;
        split_by_bucket(record, &self.spec.layouts[port], write)
    }

    fn slice(
        &self,
        bucket: &mut dyn BucketContents,
        room: usize,
        _: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn SlicedOperator>>, OpError> {
        require_room(bucket.bytes(), room).map(|()| None)
    }
}
