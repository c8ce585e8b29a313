//! Takes a bucket through an epoch one slice of its left rows at a time, each against all of its right
//! rows. This works for any join operator whose right rows do not depend on the left ones.
//!
//! All that is stored or comes for one left row is in one slice, since slices go by key and position.

use std::sync::Arc;

use super::slices::Slices;
use crate::ops::operator::{
    BucketContents, BucketOutcome, Emit, Epoch, OpError, Operator, Port, Progress, RecordWriter,
    SlicedOperator, StateSize, Summary, require_room,
};
use crate::ops::shared::spill::{Disk, TempFile};
use crate::ops::stateful::join::spec::JoinSpec;

pub struct LeftSlices {
    new_operator: Box<dyn Fn() -> Box<dyn Operator>>,
    epoch: Arc<Epoch>,
    file: Box<dyn TempFile>,
    left: Slices,
    /// The right side has only one slice.
    right: Slices,
    /// This many left slices have been begun.
    begun: usize,
    current: Option<(Box<dyn Operator>, StateSize)>,
    outcome: BucketOutcome,
}

impl LeftSlices {
    /// Returns `None` if the bucket can be taken whole.
    pub fn of<O: Operator + 'static>(
        (spec, epoch): (&JoinSpec, &Arc<Epoch>),
        new_operator: impl Fn() -> O + 'static,
        (bucket, room): (&mut dyn BucketContents, usize),
        disk: &dyn Disk,
    ) -> Result<Option<Box<dyn SlicedOperator>>, OpError> {
        if spec.tracks_right() || bucket.bytes() <= room as u64 / 3 {
            return require_room(bucket.bytes(), room).map(|()| None);
        }
        let mut file = disk.create()?;
        let right = Slices::cut((spec, Port::Right), bucket, usize::MAX, &mut *file)?;
        require_room(right.bytes(), room)?;
        Ok(Some(Box::new(Self {
            new_operator: Box::new(move || Box::new(new_operator())),
            epoch: epoch.clone(),
            left: Slices::cut((spec, Port::Main), bucket, room / 6, &mut *file)?,
            right,
            file,
            begun: 0,
            current: None,
            outcome: BucketOutcome::default(),
        })))
    }

    /// The right rows pass through every slice, so only the last one counts and saves them.
    fn is_last(&self) -> bool {
        self.begun == self.left.len()
    }

    fn measure(&self, operator: &mut dyn Operator) -> (Summary, usize) {
        let mut summary = operator.summary();
        if !self.is_last() {
            (summary.levels.stored, summary.counts.replaced) = (0, 0);
        }
        (summary, operator.state().map_or(0, |state| state.live_bytes()))
    }

    fn begin_slice(
        &mut self,
        out: &mut Vec<Emit>,
    ) -> Result<(Box<dyn Operator>, StateSize), OpError> {
        let (mut operator, sides) =
            ((self.new_operator)(), [(&self.right, 0), (&self.left, self.begun)]);
        self.begun += 1;
        let state = operator.state().expect("a join has state");
        for record in sides.iter().flat_map(|(side, slice)| side.stored(*slice, &*self.file)) {
            state.restore(&record?, false)?;
        }
        state.restored();
        let (Summary { levels, .. }, live_bytes) = self.measure(&mut *operator);
        operator.begin(&self.epoch);
        for spilled in sides.iter().flat_map(|(side, slice)| side.spilled(*slice, &*self.file)) {
            let (kind, chunk) = spilled?;
            operator.spill().expect("a join can spill").replay(kind, chunk, out)?;
        }
        [Port::Right, Port::Main].into_iter().for_each(|port| operator.close(port));
        Ok((operator, StateSize { levels, live_bytes }))
    }
}

impl SlicedOperator for LeftSlices {
    fn step(
        &mut self,
        out: &mut Vec<Emit>,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<Option<BucketOutcome>, OpError> {
        let (mut operator, before) =
            self.current.take().map_or_else(|| self.begin_slice(out), Ok)?;
        if operator.step_alone(out)? != Progress::EpochDone {
            self.current = Some((operator, before));
            return Ok(None);
        }
        if let Some(((whole, write), state)) = save.zip(operator.state()) {
            let is_saved = |record: &[u8]| self.is_last() || record[0] != Port::Right as u8;
            state
                .save(whole, &mut |record| if is_saved(record) { write(record) } else { Ok(()) })?;
        }
        let (summary, live_bytes) = self.measure(&mut *operator);
        self.outcome.add(before, summary, live_bytes);
        Ok(self.is_last().then_some(self.outcome))
    }
}
