//! Takes one spilled bucket through an epoch. A fresh operator restores the bucket's stored
//! records, is given its spilled input, and saves the result.

use std::io;
use std::sync::Arc;

use super::state::SpilledState;
use crate::ops::operator::{
    BucketContents, BucketOutcome, ByKind, Emit, Epoch, InputKind, OpError, Operator, Port,
    Progress, RecordWriter, SlicedOperator, Spill, StateSize,
};
use crate::ops::shared::spill::SpillReader;
use crate::ops::shared::state::Chunk;
use crate::stage::Control;

pub struct BucketInput<'a> {
    number: usize,
    /// Without this flag, only the records that the bucket's input needs are loaded.
    loads_all: bool,
    spiller: &'a dyn Spill,
    stored: Option<&'a mut SpilledState>,
    spilled: &'a mut ByKind<SpillReader>,
    control: &'a Control,
}

impl<'a> BucketInput<'a> {
    pub fn new(
        number: usize,
        loads_all: bool,
        spiller: &'a dyn Spill,
        stored: Option<&'a mut SpilledState>,
        spilled: &'a mut ByKind<SpillReader>,
        control: &'a Control,
    ) -> Self {
        Self { number, loads_all, spiller, stored, spilled, control }
    }

    /// Returns a test that tells by a record's first byte whether it is loaded.
    fn filter(&self) -> impl Fn(u8) -> bool + use<'a> {
        let input = InputKind::ALL.map(|kind| self.spilled_bytes(kind));
        let (loads_all, spiller) = (self.loads_all, self.spiller);
        move |first| loads_all || spiller.needs(first, input)
    }

    /// Calls `work` with a writer for the bucket's records, or with `None` in `run`.
    fn saving<T>(&mut self, work: impl FnOnce(Option<(bool, RecordWriter)>) -> T) -> T {
        let Some(stored) = &mut self.stored else { return work(None) };
        let whole = stored.is_moving(self.number);
        work(Some((whole, &mut |record| {
            stored.append(self.number, record).map_err(io::Error::other)
        })))
    }

    pub fn finish(&mut self, outcome: &BucketOutcome) {
        let filter = self.filter();
        if let Some(stored) = &mut self.stored {
            stored.update(self.number, outcome, &filter);
        }
    }
}

impl BucketContents for BucketInput<'_> {
    fn stored_bytes(&self) -> u64 {
        self.stored.as_ref().map_or(0, |stored| stored.bytes(self.number, &self.filter()))
    }

    fn spilled_bytes(&self, kind: InputKind) -> u64 {
        self.spilled[kind as usize].bytes(self.number)
    }

    fn last_stored(&self) -> Option<u8> {
        self.stored.as_ref()?.last_kept(self.number)
    }

    fn each_stored_if(
        &mut self,
        wanted: &dyn Fn(u8) -> bool,
        take: &mut dyn FnMut(&[u8]) -> Result<(), OpError>,
    ) -> Result<(), OpError> {
        let filter = self.filter();
        let Some(stored) = &mut self.stored else { return Ok(()) };
        stored.each_record(self.number, &|first| filter(first) && wanted(first), &mut |record| {
            self.control.check()?;
            take(record)
        })
    }

    fn each_spilled(
        &mut self,
        kind: InputKind,
        take: &mut dyn FnMut(Chunk) -> Result<(), OpError>,
    ) -> Result<(), OpError> {
        let reader = &mut self.spilled[kind as usize];
        reader.start(self.number);
        while let Some(chunk) = reader.next_chunk()? {
            self.control.check()?;
            take(chunk)?;
        }
        Ok(())
    }
}

pub enum BucketPass {
    Whole { operator: Box<dyn Operator>, has_right: bool, before: StateSize, kind: usize },
    Sliced(Box<dyn SlicedOperator>),
}

fn live_bytes(operator: &mut dyn Operator) -> usize {
    operator.state().map_or(0, |state| state.live_bytes())
}

impl BucketPass {
    pub fn whole(
        mut operator: Box<dyn Operator>,
        has_right: bool,
        bucket: &mut BucketInput,
        epoch: &Arc<Epoch>,
    ) -> Result<Self, OpError> {
        if let Some(state) = operator.state() {
            bucket.each_stored(&mut |record| Ok(state.restore(record, false)?))?;
            state.restored();
        }
        let before =
            StateSize { levels: operator.summary().levels, live_bytes: live_bytes(&mut *operator) };
        operator.begin(epoch);
        bucket.spilled.iter_mut().for_each(|kind| kind.start(bucket.number));
        Ok(Self::Whole { operator, has_right, before, kind: 0 })
    }

    /// Works until there is something in `out`, or the bucket is done.
    pub fn step(
        &mut self,
        bucket: &mut BucketInput,
        out: &mut Vec<Emit>,
    ) -> Result<Option<BucketOutcome>, OpError> {
        let (operator, has_right, before, kind) = match self {
            Self::Sliced(sliced) => return bucket.saving(|save| sliced.step(out, save)),
            Self::Whole { operator, has_right, before, kind } => {
                (&mut **operator, *has_right, *before, kind)
            }
        };
        while out.is_empty() {
            match operator.step_alone(out)? {
                Progress::Working => {}
                Progress::NeedsInput => match bucket.spilled[*kind].next_chunk()? {
                    Some(chunk) => {
                        bucket.control.check()?;
                        spill(operator).replay(InputKind::ALL[*kind], chunk, out)?;
                    }
                    None => {
                        match InputKind::ALL[*kind] {
                            InputKind::Right if has_right => operator.close(Port::Right),
                            InputKind::Partials => operator.close(Port::Main),
                            _ => {}
                        }
                        *kind += 1;
                    }
                },
                Progress::EpochDone => {
                    bucket.saving(|save| match save.zip(operator.state()) {
                        Some(((whole, write), state)) => state.save(whole, write),
                        None => Ok(()),
                    })?;
                    let mut outcome = BucketOutcome::default();
                    outcome.add(before, operator.summary(), live_bytes(operator));
                    return Ok(Some(outcome));
                }
            }
        }
        Ok(None)
    }
}

pub fn spill(operator: &mut dyn Operator) -> &mut dyn Spill {
    operator.spill().expect("only an operator that can spill is asked to")
}
