//! One worker's share of a node whose state is on disk.
//!
//! An epoch parks all of its input, then visits the buckets that it concerns, one at a time. A join's
//! left rows may arrive at any worker, so its workers hand each other what they have parked.

mod stored;
mod visit;

use std::ops::Range;
use std::sync::Arc;

use stored::{Load, Stored};
use visit::{Bucket, Visit};

use super::reducer::new_operator;
use super::{Report, Restore, Work};
use crate::data::Counts;
use crate::ops::operator::{Emit, OpError, Operator, Parcel, Port, Progress, Worker};
use crate::ops::spill::{Budget, Lane, Lanes, Lot, Outcome, Parked, Retriever, Spill};
use crate::plan::{Mode, Op, Plan};

pub struct Cold {
    plan: Arc<Plan>,
    node: usize,
    worker: Worker,
    budget: Budget,
    room: usize,
    is_join: bool,
    /// Rows may reach a worker that does not own their bucket, and all the workers are cold.
    shares_input: bool,
    buckets: Range<usize>,
    /// `None` in `run`.
    stored: Option<Stored>,
    round: Option<Round>,
}

/// What lasts one epoch.
struct Round {
    work: Arc<Work>,
    phase: Phase,
    /// By port.
    closed: [bool; 2],
    lots: Lanes<Lot>,
    /// By worker, in any order.
    gathered: Vec<Lanes<Arc<Parked>>>,
    parked: Lanes<Retriever>,
    parked_bytes: u64,
    /// The buckets to come, last first, each with whether all of its records are to be loaded.
    due: Vec<(usize, bool)>,
    outcome: Outcome,
}

enum Phase {
    ParkingRight,
    /// With the lanes that are sealed.
    Parking(Vec<Parked>),
    Gathering,
    Visiting(Option<Box<Visit>>),
}

fn spill(operator: &mut dyn Operator) -> &mut dyn Spill {
    operator.spill().expect("only an operator that can spill goes cold")
}

impl Cold {
    pub fn new(
        plan: &Arc<Plan>,
        node: usize,
        worker: Worker,
        budget: &Budget,
        room: usize,
    ) -> Self {
        let is_join = matches!(plan.ops[node], Op::Join { .. });
        let is_placed =
            matches!(&plan.ops[node], Op::Aggregate { spec, .. } if spec.placement.is_some());
        let shares_input = is_join || is_placed && plan.mode == Mode::Watch;
        let buckets = if is_placed && !shares_input { Worker::ALONE } else { worker }.buckets();
        let (plan, budget) = (plan.clone(), budget.clone());
        Self {
            plan,
            node,
            worker,
            budget,
            room,
            is_join,
            shares_input,
            buckets,
            stored: None,
            round: None,
        }
    }

    pub fn restore(&mut self, from: &Restore, porter: &mut dyn Operator) -> Result<(), OpError> {
        let lot = Lot::new(&self.budget.disk, self.room);
        self.stored = Some(Stored::open(from, self.worker, spill(porter), lot, self.room)?);
        Ok(())
    }

    pub fn begin(&mut self, work: &Arc<Work>) {
        self.round = Some(Round {
            work: work.clone(),
            phase: if self.is_join { Phase::ParkingRight } else { Phase::Parking(Vec::new()) },
            closed: [false; 2],
            lots: Lane::ALL.map(|_| Lot::new(&self.budget.disk, self.room / 2)),
            gathered: Vec::new(),
            parked: Default::default(),
            parked_bytes: 0,
            due: Vec::new(),
            outcome: Outcome::default(),
        });
    }

    fn round(&mut self) -> &mut Round {
        self.round.as_mut().expect("an epoch has begun")
    }

    /// The `porter` is the operator that parks the input. It holds no state itself.
    pub fn evict(&mut self, porter: &mut dyn Operator) -> Result<(), OpError> {
        spill(porter).evict(&mut self.round().lots)
    }

    pub fn push(
        &mut self,
        parcel: Parcel,
        porter: &mut dyn Operator,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        match parcel {
            Parcel::Parked(lanes) => self.round().gathered.push(lanes),
            parcel => spill(porter).park(parcel, &mut self.round().lots, out)?,
        }
        Ok(())
    }

    pub fn close(&mut self, port: Port) {
        self.round().closed[port as usize] = true;
    }

    pub fn step(
        &mut self,
        porter: &mut dyn Operator,
        out: &mut Vec<Emit>,
    ) -> Result<Progress, OpError> {
        let round = self.round.as_mut().expect("an epoch has begun");
        let index = self.worker.index;
        let peers = if self.shares_input { self.worker.neighbours() } else { index..index + 1 };
        round.phase = match std::mem::replace(&mut round.phase, Phase::Gathering) {
            Phase::ParkingRight if round.closed[Port::Right as usize] => {
                out.push(Emit::Built);
                let right = round.lots[..Lane::Main as usize].iter_mut();
                Phase::Parking(right.map(Lot::seal).collect::<Result<_, _>>()?)
            }
            Phase::Parking(sealed) if round.closed[Port::Main as usize] => {
                let (mut sealed, mut lanes) = (sealed.into_iter(), Lanes::<Arc<Parked>>::default());
                for (lane, lot) in lanes.iter_mut().zip(&mut round.lots) {
                    *lane = Arc::new(sealed.next().map_or_else(|| lot.seal(), Ok)?);
                }
                // Its own goes by mail too, so the epoch cannot end before a shard that it lent itself.
                out.extend(peers.map(|peer| Emit::Peer(peer, Parcel::Parked(lanes.clone()))));
                Phase::Gathering
            }
            Phase::Gathering if round.gathered.len() == peers.len() => {
                self.plan_visits(spill(porter));
                self.round().phase = Phase::Visiting(None);
                return Ok(Progress::Working);
            }
            Phase::Visiting(visit) => return self.visit(visit, spill(porter), out),
            waiting => {
                round.phase = waiting;
                return Ok(Progress::NeedsInput);
            }
        };
        Ok(Progress::Working)
    }

    fn plan_visits(&mut self, porter: &dyn Spill) {
        let round = self.round.as_mut().expect("an epoch has begun");
        let (buckets, epoch) = (self.buckets.clone(), &round.work.epoch);
        let gathered = std::mem::take(&mut round.gathered);
        round.parked = Lane::ALL.map(|lane| {
            let all: Vec<_> = gathered.iter().map(|lanes| lanes[lane as usize].clone()).collect();
            Retriever::new(&all, &buckets, self.room / 2)
        });
        let (mut wanted, mut load) = (Vec::new(), Load::default());
        for bucket in buckets.clone() {
            let input = round.parked.each_ref().map(|lane| lane.bytes(bucket));
            let has_input = input.iter().any(|&bytes| bytes > 0);
            round.parked_bytes += input.iter().sum::<u64>();
            let mut loads_all = false;
            if let Some(stored) = &self.stored {
                let is_due = stored.is_due(bucket, epoch.horizon);
                let needed = stored.bytes(bucket, &|first| is_due || porter.needs(first, input));
                let lasting = stored
                    .bytes(bucket, &|first| !is_due && porter.needs(first, Default::default()));
                load.bytes += if has_input || is_due { needed } else { 0 };
                load.may_leave += needed - lasting;
                loads_all = is_due || stored.is_unread(bucket);
            }
            let has_state = self.stored.as_ref().is_some_and(|stored| stored.has_state(bucket));
            wanted.push((has_input, loads_all || porter.revisits(bucket, has_state), has_state));
        }
        let name = round.work.log_name(self.node, self.worker);
        let moved = (self.stored.as_mut())
            .map_or(0..0, |stored| stored.begin(name, epoch.compact[self.node], load));
        for (bucket, (has_input, loads_all, has_state)) in buckets.zip(wanted).rev() {
            let loads_all = loads_all || has_state && moved.contains(&bucket);
            round.due.extend((has_input || loads_all).then_some((bucket, loads_all)));
        }
    }

    fn visit(
        &mut self,
        current: Option<Box<Visit>>,
        porter: &dyn Spill,
        out: &mut Vec<Emit>,
    ) -> Result<Progress, OpError> {
        let round = self.round.as_mut().expect("an epoch has begun");
        let Some(&(number, loads_all)) = round.due.last() else { return Ok(Progress::EpochDone) };
        let (stored, parked, control) =
            (self.stored.as_mut(), &mut round.parked, &*round.work.control);
        let mut bucket = Bucket::new(number, loads_all, porter, stored, parked, control);
        let mut visit = match current {
            Some(visit) => visit,
            None => Box::new(match porter.slice(&mut bucket, self.room, &self.budget.disk)? {
                Some(sliced) => Visit::Sliced(sliced),
                None => {
                    let operator = new_operator(&self.plan, self.node, Worker::ALONE, &self.budget);
                    Visit::whole(operator, self.is_join, &mut bucket, &round.work.epoch)?
                }
            }),
        };
        let outcome = visit.step(&mut bucket, out)?;
        // A key that was nearly matched lies in another bucket.
        out.retain(|emit| !matches!(emit, Emit::Misses(_)));
        if let Some(outcome) = &outcome {
            bucket.put_away(outcome);
            round.outcome.counts += outcome.counts;
            round.outcome.after += outcome.after;
            round.due.pop();
        }
        round.phase = Phase::Visiting(outcome.is_none().then_some(visit));
        Ok(Progress::Working)
    }

    /// `reserve` is the memory that the reducer could count on if it were not cold.
    pub fn finish(&mut self, counts: &mut Counts, reserve: usize) -> Report {
        let Round { outcome, parked_bytes, .. } = self.round.take().expect("an epoch ends once");
        *counts += outcome.counts;
        let Some(stored) = &mut self.stored else {
            return Report { levels: outcome.after.levels, ..Report::default() };
        };
        // In memory it takes three times its bytes, and should have room to double.
        let fits_memory = 6 * (stored.bytes_to_load() + parked_bytes) < reserve as u64;
        Report { fits_memory, ..stored.seal() }
    }
}
