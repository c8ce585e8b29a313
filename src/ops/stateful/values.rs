//! The operator of literal rows. It has no input. The first worker emits the rows in the node's first
//! epoch, and the state only records that this has happened.

use std::io;
use std::sync::Arc;

use crate::data::codec::Malformed;
use crate::data::{Batch, Counts, NO_POSITION};
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, Message, OpError, Operator, Outlet, Port, Progress, RecordWriter,
    Summary, Worker,
};
use crate::ops::shared::batching;

pub struct Values {
    /// The rows are `None` once they have been emitted, and at every other worker.
    rows: Option<Batch>,
    is_first_worker: bool,
    is_saved: bool,
    counts: Counts,
}

impl Values {
    pub fn new(rows: &Batch, worker: Worker) -> Self {
        // No input line has these positions, so no file's withdrawal can reach the rows.
        let positions = vec![Arc::new(Vec::from_iter(NO_POSITION - rows.rows as u64..NO_POSITION))];
        let is_first_worker = worker.index == 0;
        let rows = is_first_worker.then(|| Batch { positions, ..rows.clone() });
        Self { rows, is_first_worker, is_saved: false, counts: Counts::default() }
    }
}

impl Operator for Values {
    fn begin(&mut self, _: &Arc<Epoch>) {}

    /// A host may send an empty batch, to have the operator stepped.
    fn push(&mut self, _: Message, _: &mut Vec<Emit>) -> Result<(), OpError> {
        Ok(())
    }

    fn close(&mut self, _: Port) {}

    fn step(&mut self, out: &mut Vec<Emit>) -> Result<Progress, OpError> {
        let Some(rows) = self.rows.take() else { return Ok(Progress::EpochDone) };
        (self.counts.rows_in, self.counts.emitted) = (rows.rows as u64, rows.rows as u64);
        out.extend(batching::cut(rows).map(|batch| Emit::Rows(Outlet::Main, batch)));
        Ok(Progress::Working)
    }

    fn summary(&mut self) -> Summary {
        Summary { counts: std::mem::take(&mut self.counts), ..Summary::default() }
    }

    fn state(&mut self) -> Option<&mut dyn Checkpoint> {
        Some(self)
    }
}

impl Checkpoint for Values {
    fn live_bytes(&self) -> usize {
        1
    }

    fn save(&mut self, whole: bool, write: RecordWriter) -> io::Result<()> {
        let is_new = !std::mem::replace(&mut self.is_saved, true);
        if self.is_first_worker && (whole || is_new) { write(&[0]) } else { Ok(()) }
    }

    fn restore(&mut self, _: &[u8], only_owned: bool) -> Result<(), Malformed> {
        // A record from the log of another set of workers has to be written again.
        (self.rows, self.is_saved) = (None, !only_owned);
        Ok(())
    }

    fn restored(&mut self) -> bool {
        false
    }
}
