//! A bucket that does not fit in memory, as a single key can make it. Each slice of its left rows
//! goes through the usual kernel, once for each slice of right rows that may hold its keys.
//!
//! A slice loads to the same addresses every time, so its marks can wait on disk as addresses.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::picks::{Picks, Source};
use super::prober::{Pass, Prober};
use super::shards::{Shard, Shards};
use super::slices::Slices;
use super::{Join, JoinSpec, Match, Phase};
use crate::ops::operator::{
    Checkpoint, Emit, Epoch, OpError, Operator, Port, Progress, RecordWriter, Worker,
};
use crate::ops::spill::{Contents, Disk, Outcome, Shelf, Size, Sliced, Spill};
use crate::ops::state::{Ref, Table};

/// A join that holds one slice of one side, with all of the epoch's rows for it.
struct Loaded {
    slice: usize,
    join: Join,
    before: Size,
}

enum Step {
    /// Take up this left slice.
    Left(usize),
    /// The right slices that the left one has yet to meet.
    Meet(Box<Loaded>, VecDeque<usize>, Pass),
    /// With where the right rows came from, if not from the slice in hand.
    Probe(Box<Loaded>, VecDeque<usize>, Box<Prober>, Option<HashMap<Ref, Source>>),
    /// Take up this right slice for the last time.
    Right(usize),
    Sweep(Box<Loaded>),
}

pub struct SlicedJoin {
    spec: Arc<JoinSpec>,
    epoch: Arc<Epoch>,
    shelf: Shelf,
    /// By port.
    sides: [Slices; 2],
    /// By right slice: the lists of its rows that have matched, and whether `once` has used up all.
    marks: Vec<(Vec<Range<u64>>, bool)>,
    right: Option<Loaded>,
    step: Step,
    outcome: Outcome,
}

impl SlicedJoin {
    pub fn new(
        like: &Join,
        bucket: &mut dyn Contents,
        slice_bytes: usize,
        disk: &dyn Disk,
    ) -> Result<Self, OpError> {
        let mut shelf = Shelf::new(disk)?;
        let mut cut = |port| Slices::cut((&like.spec, port), bucket, slice_bytes, &mut shelf);
        let sides = [cut(Port::Main)?, cut(Port::Right)?];
        Ok(Self {
            spec: like.spec.clone(),
            epoch: like.epoch.clone(),
            shelf,
            marks: vec![Default::default(); sides[1].len()],
            sides,
            right: None,
            step: Step::Left(0),
            outcome: Outcome::default(),
        })
    }

    fn load(&self, port: Port, slice: usize) -> Result<Loaded, OpError> {
        let (slices, mut join) =
            (&self.sides[port as usize], Join::new(self.spec.clone(), Worker::ALONE));
        for record in slices.stored(slice, &self.shelf) {
            join.restore(&record?, false)?;
        }
        join.restored();
        let before = Size { levels: join.summary().levels, live_bytes: join.live_bytes() };
        join.begin(&self.epoch);
        join.holds_first = true;
        for parked in slices.parked(slice, &self.shelf) {
            let (lane, chunk) = parked?;
            join.unpark(lane, chunk, &mut Vec::new())?;
        }
        join.withdraw();
        Ok(Loaded { slice, join, before })
    }

    fn take_right(&mut self, slice: usize) -> Result<Loaded, OpError> {
        if let Some(right) = self.right.take().filter(|right| right.slice == slice) {
            return Ok(right);
        }
        let mut right = self.load(Port::Right, slice)?;
        for place in &self.marks[slice].0 {
            let list = self.shelf.get(place)?;
            let rows = list.as_chunks().0.iter().map(|at| Ref::from_le_bytes(*at));
            right.join.returned.push(rows.filter(|&at| right.join.right.rows.mark(at)).collect());
        }
        right.join.take_back();
        Ok(right)
    }

    fn note_marks(&mut self, slice: usize, rows: &[Ref]) -> Result<(), OpError> {
        let list: Vec<u8> = rows.iter().flat_map(|at| at.to_le_bytes()).collect();
        if !list.is_empty() {
            self.marks[slice].0.push(self.shelf.put(&list)?);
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
            let mut picks = Picks::new(&left.join.right.rows);
            for slice in rest.drain(..) {
                let right = self.take_right(slice)?;
                picks.add(&self.spec, &left.join.left, &right.join.right.rows, slice);
            }
            let (rows, sources) = picks.finish();
            (Shard::shared(rows), Some(sources))
        } else {
            while rest.len() > 1 && self.marks[rest[0]].1 {
                rest.pop_front();
            }
            let right = self.take_right(rest.pop_front().expect("a slice is left to meet"))?;
            (self.right.insert(right).join.right.clone(), None)
        };
        let pass = Pass { holds_first: true, has_next: !rest.is_empty(), ..pass };
        let prober =
            Prober::new(self.spec.clone(), self.epoch.clone(), Shards::new(vec![shard]), pass);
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
        right.join.returned.push(marked);
        right.join.take_back();
        self.marks[right.slice].1 =
            self.spec.matching == Match::Once && right.join.right.rows.is_empty();
        self.right = Some(right);
        Ok(())
    }

    fn put_away(
        &mut self,
        mut done: Loaded,
        save: Option<(bool, RecordWriter)>,
    ) -> Result<(), OpError> {
        if let Some((whole, write)) = save {
            done.join.save(whole, write)?;
        }
        let live_bytes = done.join.live_bytes();
        self.outcome.add(done.before, done.join.summary(), live_bytes);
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
            Step::Meet(left, rest, _) if rest.is_empty() || left.join.left.is_empty() => {
                let next = left.slice + 1;
                self.put_away(*left, save)?;
                Step::Left(next)
            }
            Step::Meet(left, rest, pass) => self.meet(left, rest, pass)?,
            Step::Probe(mut left, rest, mut prober, sources) => {
                match prober.step(&mut left.join.left, true, &mut left.join.counts, out)? {
                    Progress::EpochDone => {
                        let (marked, pass) = prober.finish();
                        self.take_back(marked.concat(), sources)?;
                        Step::Meet(left, rest, pass)
                    }
                    _ => Step::Probe(left, rest, prober, sources),
                }
            }
            Step::Right(slice) if slice == self.sides[1].len() => return Ok(Some(self.outcome)),
            Step::Right(slice) => {
                let mut right = self.take_right(slice)?;
                right.join.phase = Phase::Sweeping(Table::FIRST);
                Step::Sweep(Box::new(right))
            }
            Step::Sweep(mut right) => match right.join.step(out)? {
                Progress::EpochDone => {
                    let next = right.slice + 1;
                    self.put_away(*right, save)?;
                    Step::Right(next)
                }
                _ => Step::Sweep(right),
            },
        };
        Ok(None)
    }
}
