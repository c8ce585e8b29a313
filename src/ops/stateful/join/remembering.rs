//! A `latest` or `asof` join whose left input is a table.
//!
//! A left row's partner depends on when the row came, so it cannot be worked out again. This operator
//! therefore wraps the ordinary join, stores the partner of each row that it emits, and takes the row
//! back as it was emitted.

use std::io;
use std::sync::Arc;

use super::distribution::Route;
use super::matching::show_unmatched;
use super::operator::Join;
use super::slicing::LeftSlices;
use super::spec::JoinSpec;
use crate::data::codec::Malformed;
use crate::data::{Batch, Change, Column, Scalar, Type, keep};
use crate::ops::operator::{
    BucketContents, ByKind, Checkpoint, Emit, Epoch, InputKind, Message, OpError, Operator, Outlet,
    Port, Progress, RecordWriter, SlicedOperator, Spill, Summary, Worker,
};
use crate::ops::shared::batching::{self, Oversized};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::spill::{Disk, SpillWriter};
use crate::ops::shared::state::{
    BucketWriter, Chunk, Duplicates, Layout, Lifetime, NONE, Replay, Store, StoredColumn,
    split_by_bucket, untagged,
};
use crate::ops::stateless::project::Keying;

/// These outlets' rows are remembered.
const OUTLETS: [Outlet; 2] = [Outlet::Main, Outlet::Unmatched];
/// The records of the ordinary join have the tags below this one.
const FIRST_TAG: usize = 2;

pub struct RememberingJoin {
    join: Join,
    spec: Arc<JoinSpec>,
    /// This gives an emitted row its key again.
    keying: Keying,
    node: usize,
    worker: Worker,
    epoch: Arc<Epoch>,
    /// Each of [`OUTLETS`] has its rows here, under the left row's position. For a pair, the cells
    /// are the right row's, followed by its position.
    emitted: [Store; 2],
    replays: [Replay; 2],
}

impl RememberingJoin {
    pub fn new(spec: Arc<JoinSpec>, keying: Keying, node: usize, worker: Worker) -> Self {
        Self {
            join: Join::new(spec.clone(), Route::Owner, worker),
            emitted: Self::layouts(&spec).map(|layout| Store::new(layout, Lifetime::default())),
            replays: Default::default(),
            epoch: Arc::default(),
            spec,
            keying,
            node,
            worker,
        }
    }

    /// Gives the layouts in which the rows of the main and of the `unmatched` outlet are remembered.
    pub fn layouts(spec: &JoinSpec) -> [Layout; 2] {
        let (right, width) = (&spec.right.layout, spec.right.in_pairs.len());
        let word =
            |word| StoredColumn { id: format!("#{word}"), ty: Type::Integer, index: width + word };
        let cells = right.columns.iter().filter(|column| column.index < width).cloned();
        let alone = Layout { width: 0, columns: Vec::new(), ..spec.left.layout.clone() };
        let paired = Layout {
            width: width + right.position_words,
            columns: cells.chain((0..right.position_words).map(word)).collect(),
            ..alone
        };
        [paired, alone]
    }

    /// Makes left rows again as they were emitted, given the columns that are remembered of them.
    pub fn as_emitted(spec: &JoinSpec, mut rows: Batch, mut cells: Vec<Column>) -> Batch {
        let words = cells.split_off(cells.len().min(spec.right.in_pairs.len()));
        rows.columns.truncate(spec.left.in_pairs.len());
        rows.columns.extend(cells);
        for words in words.iter().filter_map(i64::values) {
            rows.positions.push(Arc::new(words.iter().flatten().map(|&it| it as u64).collect()));
        }
        rows
    }

    /// Runs `work` on the ordinary join, and remembers the rows that it emits.
    fn observe<T>(
        &mut self,
        out: &mut Vec<Emit>,
        work: impl FnOnce(&mut Join, &mut Vec<Emit>) -> Result<T, OpError>,
    ) -> Result<T, OpError> {
        let start = out.len();
        let result = work(&mut self.join, out)?;
        for emit in &out[start..] {
            if let Emit::Rows(outlet, batch) = emit
                && let Some(outlet) = OUTLETS.iter().position(|own| own == outlet)
            {
                self.remember(outlet, batch)?;
            }
        }
        Ok(result)
    }

    fn remember(&mut self, outlet: usize, emitted: &Batch) -> Result<(), OpError> {
        let mut rows = match self.keying.apply(emitted, &mut Vec::new()) {
            Ok(rows) => rows,
            Err(Oversized) => {
                return batching::halves(emitted)
                    .iter()
                    .try_for_each(|it| self.remember(outlet, it));
            }
        };
        let partner = rows.batch.positions.split_off(self.spec.left.layout.position_words);
        let as_column = |words: &Vec<u64>| words.iter().map(|&word| Some(word as i64)).collect();
        rows.batch.columns = emitted.columns[self.spec.left.in_pairs.len()..].to_vec();
        rows.batch.columns.extend(partner.iter().map(|words| -> Column { as_column(words) }));
        // A row without a key never has a partner, so it needs no memory.
        let rows = rows.split_off_nulls().0;
        self.emitted[outlet].insert(&rows, Duplicates::All, self.epoch.now).map(drop)
    }

    /// Takes back what left rows without a key gave, and returns the others.
    fn retract_keyless(&self, rows: Keyed, out: &mut Vec<Emit>) -> Keyed {
        let (rows, keyless) = rows.split_off_nulls();
        keyless.into_iter().for_each(|rows| show_unmatched(&self.spec, Port::Main, rows, out));
        rows
    }

    fn retract(&mut self, rows: &Keyed, out: &mut Vec<Emit>) {
        self.join.state.left.retract(rows);
        for (store, outlet) in self.emitted.iter_mut().zip(OUTLETS) {
            let mut found = store.retract(rows);
            let mut lefts = keep(0..found.len() as u32, |row| found[row] != NONE).into_iter();
            found.retain(|&at| at != NONE);
            let mut found = found.into_iter();
            while let some @ [_, ..] = &store.one_batch(&mut found)[..] {
                let left = rows.batch.take(&Vec::from_iter(lefts.by_ref().take(some.len())));
                let batch = Self::as_emitted(&self.spec, left, store.read(some).batch.columns);
                out.push(Emit::Rows(outlet, batch));
            }
        }
    }
}

/// Separates retractions of left rows from all other messages.
fn retraction(message: Message) -> Result<Keyed, Message> {
    match message {
        Message::Rows(Port::Main, keyed, rows) if keyed.batch.change == Change::Retract => {
            Ok(keyed.select(rows))
        }
        other => Err(other),
    }
}

impl Operator for RememberingJoin {
    fn begin(&mut self, epoch: &Arc<Epoch>) {
        self.epoch = epoch.clone();
        self.join.begin(epoch);
        for (_, ranges) in epoch.correctable.iter().filter(|(node, _)| *node == self.node) {
            let is_final = |position| {
                let next = ranges.partition_point(|range| range.end <= position);
                ranges.get(next).is_none_or(|range| !range.contains(&position))
            };
            self.emitted.iter_mut().for_each(|store| store.remove_where(is_final));
        }
    }

    fn push(&mut self, message: Message, out: &mut Vec<Emit>) -> Result<(), OpError> {
        match retraction(message) {
            Ok(rows) => {
                let rows = self.retract_keyless(rows, out);
                self.retract(&rows, out);
                Ok(())
            }
            Err(other) => self.join.push(other, out),
        }
    }

    fn close(&mut self, port: Port) {
        self.join.close(port);
    }

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        self.observe(out, Join::step)
    }

    fn summary(&mut self) -> Summary {
        self.join.summary()
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(self)
    }

    fn spill(&mut self) -> Option<&mut dyn Spill> {
        Some(self)
    }
}

impl Checkpoint for RememberingJoin {
    fn live_bytes(&self) -> usize {
        self.join.state.live_bytes() + self.emitted.iter().map(Store::live_bytes).sum::<usize>()
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        self.join.state.save(whole, write)?;
        let mut stores = (FIRST_TAG as u8..).zip(&mut self.emitted);
        stores.try_for_each(|(tag, store)| store.save(tag, whole, write))
    }

    fn restore(&mut self, record: &[u8], only_owned: bool) -> Result<(), Malformed> {
        let (tag, rest) = untagged(record, FIRST_TAG + OUTLETS.len())?;
        match tag.checked_sub(FIRST_TAG) {
            Some(own) => self.replays[own].apply(
                &mut self.emitted[own],
                rest,
                only_owned.then_some(self.worker),
            ),
            None => self.join.state.restore(record, only_owned),
        }
    }

    fn restored(&mut self) -> bool {
        let [pairs, alone] = std::mem::take(&mut self.replays);
        self.join.state.restored()
            | pairs.finish(&mut self.emitted[0])
            | alone.finish(&mut self.emitted[1])
    }
}

impl Spill for RememberingJoin {
    fn footprint(&self) -> usize {
        let own = self
            .emitted
            .iter()
            .map(Store::footprint)
            .chain(self.replays.iter().map(Replay::footprint));
        self.join.footprint() + own.sum::<usize>()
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
        match retraction(message) {
            Ok(rows) => {
                let rows = self.retract_keyless(rows, out);
                let writer = &mut writers[InputKind::RetractedMain as usize];
                Ok(writer.write_rows(&self.spec.left.layout, &rows, self.epoch.now)?)
            }
            Err(other) => Spill::spill(&mut self.join, other, writers, out),
        }
    }

    fn replay(
        &mut self,
        kind: InputKind,
        chunk: Chunk,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        if kind != InputKind::RetractedMain {
            return self.join.replay(kind, chunk, out);
        }
        self.retract(&kind.read(&self.spec.left.layout, chunk), out);
        Ok(())
    }

    fn split(&self, record: &[u8], write: BucketWriter) -> Result<(), OpError> {
        match untagged(record, FIRST_TAG + OUTLETS.len())?.0.checked_sub(FIRST_TAG) {
            Some(own) => split_by_bucket(record, self.emitted[own].layout(), write),
            None => self.join.split(record, write),
        }
    }

    fn needs(&self, first_byte: u8, input_bytes: ByKind<u64>) -> bool {
        input_bytes[InputKind::RetractedMain as usize] > 0
            || usize::from(first_byte) < FIRST_TAG && self.join.needs(first_byte, input_bytes)
    }

    fn slice(
        &self,
        bucket: &mut dyn BucketContents,
        room: usize,
        disk: &Arc<dyn Disk>,
    ) -> Result<Option<Box<dyn SlicedOperator>>, OpError> {
        let (spec, keying, node) = (self.spec.clone(), self.keying.clone(), self.node);
        let new = move || Self::new(spec.clone(), keying.clone(), node, Worker::ALONE);
        LeftSlices::of((&self.spec, &self.epoch), new, (bucket, room), &**disk)
    }
}
