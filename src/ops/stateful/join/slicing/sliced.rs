//! Runs a block nested-loop join over the slices of one bucket. Each slice of left rows goes
//! through the usual kernel, once for each slice of right rows that may have its keys.
//!
//! A slice loads to the same addresses every time, so its marks can be stored on disk as addresses.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::candidates::{Candidates, Source};
use super::slices::Slices;
use crate::ops::operator::{
    Checkpoint, Contents, Emit, Epoch, OpError, Outcome, Port, Progress, RecordWriter, Size,
    Sliced, Worker,
};
use crate::ops::shared::spill::{Disk, TempFile};
use crate::ops::shared::state::{HashTable, Ref};
use crate::ops::stateful::join::matching::{JoinState, Pass, Prober, Shard, Shards};
use crate::ops::stateful::join::spec::{JoinSpec, Match};

/// The state of one slice of one side, with all of the epoch's rows for it.
struct Loaded {
    slice: usize,
    state: JoinState,
    before: Size,
}

enum Step {
    /// The left slice with this number is loaded next.
    Left(usize),
    /// The left slice has yet to meet these right slices.
    Meet(Box<Loaded>, VecDeque<usize>, Pass),
    /// The map gives each right row's source, if the rows are candidates from several slices.
    Probe(Box<Loaded>, VecDeque<usize>, Box<Prober>, Option<HashMap<Ref, Source>>),
    /// The right slice with this number is loaded for the last time, to be swept and saved.
    Right(usize),
    Sweep(Box<Loaded>, Ref),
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
    right: Option<Loaded>,
    step: Step,
    outcome: Outcome,
}

impl SlicedJoin {
    pub fn new(
        like: &JoinState,
        bucket: &mut dyn Contents,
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
            step: Step::Left(0),
            outcome: Outcome::default(),
        })
    }

    fn load(&self, port: Port, slice: usize) -> Result<Loaded, OpError> {
        let (slices, mut state) =
            (&self.sides[port as usize], JoinState::new(self.spec.clone(), Worker::ALONE));
        for record in slices.stored(slice, &*self.file) {
            state.restore(&record?, false)?;
        }
        state.restored();
        let before = Size { levels: state.summary().levels, live_bytes: state.live_bytes() };
        state.epoch = self.epoch.clone();
        for spilled in slices.spilled(slice, &*self.file) {
            let (kind, chunk) = spilled?;
            state.store(port, &state.read_spilled(kind, chunk))?;
        }
        state.withdraw();
        Ok(Loaded { slice, state, before })
    }

    fn take_right(&mut self, slice: usize) -> Result<Loaded, OpError> {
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
        left: Box<Loaded>,
        mut rest: VecDeque<usize>,
        pass: Pass,
    ) -> Result<Step, OpError> {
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
        let pass = Pass { stores_first: true, has_next: !rest.is_empty(), ..pass };
        let prober = Prober::new(&left.state, Shards::new(vec![shard]), pass);
        Ok(Step::Probe(left, rest, Box::new(prober), sources))
    }

    /// Hands the marks of a pass to the slices that own their rows.
    fn take_back(
        &mut self,
        marked: Vec<Ref>,
        sources: Option<HashMap<Ref, Source>>,
    ) -> Result<(), OpError> {
        if let Some(sources) = sources {
            let mut rows: Vec<Source> = marked.iter().map(|at| sources[at]).collect();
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
        mut done: Loaded,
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

impl Sliced for SlicedJoin {
    fn step(
        &mut self,
        out: &mut Vec<Emit>,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<Option<Outcome>, OpError> {
        self.step = match std::mem::replace(&mut self.step, Step::Left(0)) {
            Step::Left(slice) if slice == self.sides[0].len() => Step::Right(0),
            Step::Left(slice) => {
                let rest = self.sides[0].overlap(slice, &self.sides[1]).collect();
                Step::Meet(Box::new(self.load(Port::Main, slice)?), rest, Pass::default())
            }
            Step::Meet(left, rest, _) if rest.is_empty() || left.state.left.is_empty() => {
                let next = left.slice + 1;
                self.finish(*left, save)?;
                Step::Left(next)
            }
            Step::Meet(left, rest, pass) => self.meet(left, rest, pass)?,
            Step::Probe(mut left, rest, mut prober, sources) => {
                match prober.step(&mut left.state.left, true, &mut left.state.counts, out)? {
                    Progress::EpochDone => {
                        let (marked, pass) = prober.finish();
                        self.take_back(marked.concat(), sources)?;
                        Step::Meet(left, rest, pass)
                    }
                    _ => Step::Probe(left, rest, prober, sources),
                }
            }
            Step::Right(slice) if slice == self.sides[1].len() => return Ok(Some(self.outcome)),
            Step::Right(slice) => Step::Sweep(Box::new(self.take_right(slice)?), HashTable::FIRST),
            Step::Sweep(mut right, from) => match right.state.sweep(from, out) {
                Some(next) => Step::Sweep(right, next),
                None => {
                    let next = right.slice + 1;
                    self.finish(*right, save)?;
                    Step::Right(next)
                }
            },
        };
        Ok(None)
    }
}
