//! Runs a block nested-loop join over the slices of one bucket. Each slice of left rows goes
//! through the usual kernel, once for each slice of right rows that may have its keys.
//!
//! A slice loads to the same addresses every time, so its marks can be stored on disk as addresses.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::candidates::{CandidateRef, Candidates};
use super::slices::Slices;
use crate::ops::operator::{
    BucketContents, BucketOutcome, Checkpoint, Emit, Epoch, OpError, Port, Progress, RecordWriter,
    SlicedOperator, StateSize, Worker,
};
use crate::ops::shared::spill::{Disk, TempFile};
use crate::ops::shared::state::{HashTable, Ref};
use crate::ops::stateful::join::matching::{JoinState, ProbePass, Prober, Shard, Shards};
use crate::ops::stateful::join::spec::{JoinSpec, Match};

/// The state of one slice of one side, with all of the epoch's rows for it.
struct LoadedSlice {
    slice: usize,
    state: JoinState,
    before: StateSize,
}

enum SliceStep {
    /// The left slice with this number is loaded next.
    Left(usize),
    /// The left slice has yet to meet these right slices.
    Meet(Box<LoadedSlice>, VecDeque<usize>, ProbePass),
    /// The map gives each right row's source, if the rows are candidates from several slices.
    Probe(Box<LoadedSlice>, VecDeque<usize>, Box<Prober>, Option<HashMap<Ref, CandidateRef>>),
    /// The right slice with this number is loaded for the last time, to be swept and saved.
    Right(usize),
    Sweep(Box<LoadedSlice>, Ref),
}

pub struct SlicedJoin {
    spec: Arc<JoinSpec>,
    epoch: Arc<Epoch>,
    file: Box<dyn TempFile>,
    /// The sides are indexed by port.
    sides: [Slices; 2],
    /// Each right slice has the file ranges that list its matched rows, and a flag that `once` has
    /// used up all its rows.
    marks: Vec<(Vec<Range<u64>>, bool)>,
    right: Option<LoadedSlice>,
    step: SliceStep,
    outcome: BucketOutcome,
}

impl SlicedJoin {
    pub fn new(
        like: &JoinState,
        bucket: &mut dyn BucketContents,
        slice_bytes: usize,
        disk: &dyn Disk,
    ) -> Result<Self, OpError> {
        let mut file = disk.create()?;
        let mut cut = |port| Slices::cut((&like.spec, port), bucket, slice_bytes, &mut *file);
        let sides = [cut(Port::Main)?, cut(Port::Right)?];
        Ok(Self {
            spec: like.spec.clone(),
            epoch: like.epoch.clone(),
            file,
            marks: vec![Default::default(); sides[1].len()],
            sides,
            right: None,
            step: SliceStep::Left(0),
            outcome: BucketOutcome::default(),
        })
    }

    fn load(&self, port: Port, slice: usize) -> Result<LoadedSlice, OpError> {
        let (slices, mut state) =
            (&self.sides[port as usize], JoinState::new(self.spec.clone(), Worker::ALONE));
        for record in slices.stored(slice, &*self.file) {
            state.restore(&record?, false)?;
        }
        state.restored();
        let before = StateSize { levels: state.summary().levels, live_bytes: state.live_bytes() };
        state.begin(&self.epoch);
        for spilled in slices.spilled(slice, &*self.file) {
            let (kind, chunk) = spilled?;
            state.store(port, &state.read_spilled(kind, chunk))?;
        }
        state.withdraw();
        Ok(LoadedSlice { slice, state, before })
    }

    fn take_right(&mut self, slice: usize) -> Result<LoadedSlice, OpError> {
        if let Some(right) = self.right.take().filter(|right| right.slice == slice) {
            return Ok(right);
        }
        let mut right = self.load(Port::Right, slice)?;
        for place in &self.marks[slice].0 {
            let list = self.file.read_range(place)?;
            let rows = list.as_chunks().0.iter().map(|at| Ref::from_le_bytes(*at));
            let rows: Vec<Ref> = rows.filter(|&at| right.state.right.rows.mark(at)).collect();
            right.state.note_marked(&rows);
        }
        Ok(right)
    }

    fn note_marks(&mut self, slice: usize, rows: &[Ref]) -> Result<(), OpError> {
        let list: Vec<u8> = rows.iter().flat_map(|at| at.to_le_bytes()).collect();
        if !list.is_empty() {
            self.marks[slice].0.push(self.file.append(&list)?);
        }
        Ok(())
    }

    fn meet(
        &mut self,
        left: Box<LoadedSlice>,
        mut rest: VecDeque<usize>,
        pass: ProbePass,
    ) -> Result<SliceStep, OpError> {
        let (shard, sources) = if self.spec.picks() && rest.len() > 1 {
            let mut candidates = Candidates::new(&left.state.right.rows);
            for slice in rest.drain(..) {
                let right = self.take_right(slice)?;
                candidates.add(&self.spec, &left.state.left, &right.state.right.rows, slice);
            }
            let (rows, sources) = candidates.finish();
            (Shard::shared(rows), Some(sources))
        } else {
            while rest.len() > 1 && self.marks[rest[0]].1 {
                rest.pop_front();
            }
            let right = self.take_right(rest.pop_front().expect("a slice is left to meet"))?;
            (self.right.insert(right).state.right.clone(), None)
        };
        let pass = ProbePass { stores_first: true, has_next: !rest.is_empty(), ..pass };
        let prober = Prober::new(&left.state, Shards::new(vec![shard]), pass);
        Ok(SliceStep::Probe(left, rest, Box::new(prober), sources))
    }

    /// Hands the marks of a pass to the slices that own their rows.
    fn take_back(
        &mut self,
        marked: Vec<Ref>,
        sources: Option<HashMap<Ref, CandidateRef>>,
    ) -> Result<(), OpError> {
        if let Some(sources) = sources {
            let mut rows: Vec<CandidateRef> = marked.iter().map(|at| sources[at]).collect();
            rows.sort_unstable();
            return rows.chunk_by(|a, b| a.0 == b.0).try_for_each(|same| {
                self.note_marks(same[0].0, &Vec::from_iter(same.iter().map(|row| row.1)))
            });
        }
        let mut right = self.right.take().expect("the slice that was probed is in hand");
        self.note_marks(right.slice, &marked)?;
        right.state.note_marked(&marked);
        self.marks[right.slice].1 =
            self.spec.matching == Match::Once && right.state.right.rows.is_empty();
        self.right = Some(right);
        Ok(())
    }

    fn finish(
        &mut self,
        mut done: LoadedSlice,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<(), OpError> {
        if let Some((whole, write)) = save {
            done.state.save(whole, write)?;
        }
        let live_bytes = done.state.live_bytes();
        self.outcome.add(done.before, done.state.summary(), live_bytes);
        Ok(())
    }
}

impl SlicedOperator for SlicedJoin {
    fn step(
        &mut self,
        out: &mut Vec<Emit>,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<Option<BucketOutcome>, OpError> {
        self.step = match std::mem::replace(&mut self.step, SliceStep::Left(0)) {
            SliceStep::Left(slice) if slice == self.sides[0].len() => SliceStep::Right(0),
            SliceStep::Left(slice) => {
                let rest = self.sides[0].overlap(slice, &self.sides[1]).collect();
                SliceStep::Meet(Box::new(self.load(Port::Main, slice)?), rest, ProbePass::default())
            }
            SliceStep::Meet(left, rest, _) if rest.is_empty() || left.state.left.is_empty() => {
                let next = left.slice + 1;
                self.finish(*left, save)?;
                SliceStep::Left(next)
            }
            SliceStep::Meet(left, rest, pass) => self.meet(left, rest, pass)?,
            SliceStep::Probe(mut left, rest, mut prober, sources) => {
                match prober.step(&mut left.state, true, out)? {
                    Progress::EpochDone => {
                        let (marked, pass) = prober.finish();
                        self.take_back(marked.concat(), sources)?;
                        SliceStep::Meet(left, rest, pass)
                    }
                    _ => SliceStep::Probe(left, rest, prober, sources),
                }
            }
            SliceStep::Right(slice) if slice == self.sides[1].len() => {
                return Ok(Some(self.outcome));
            }
            SliceStep::Right(slice) => {
                SliceStep::Sweep(Box::new(self.take_right(slice)?), HashTable::FIRST)
            }
            SliceStep::Sweep(mut right, from) => match right.state.sweep(from, out) {
                Some(next) => SliceStep::Sweep(right, next),
                None => {
                    let next = right.slice + 1;
                    self.finish(*right, save)?;
                    SliceStep::Right(next)
                }
            },
        };
        Ok(None)
    }
}
