//! Runs one worker's share of a node whose state is on disk.
//!
//! An epoch spills all of its input, and then visits the affected buckets one at a time. A join's
//! left rows may arrive at any worker, so its workers hand each other what they have spilled.

mod pass;
mod state;

use std::ops::Range;
use std::sync::Arc;

use pass::{BucketInput, BucketPass, spill};
use state::{PlannedLoad, SpilledState};

use super::operators::new_operator;
use super::{Report, Restore, Work};
use crate::data::Counts;
use crate::ops::operator::{
    BucketOutcome, ByKind, Emit, InputKind, Message, OpError, Operator, Payload, Port, Progress,
    Spill, Worker,
};
use crate::ops::shared::spill::{Budget, SpillReader, SpillWriter, SpilledRuns};
use crate::plan::{Mode, Op, Plan};

pub struct Spilled {
    plan: Arc<Plan>,
    node: usize,
    worker: Worker,
    budget: Budget,
    room: usize,
    is_join: bool,
    /// Rows may reach a worker that does not own their bucket, and all the workers have spilled.
    shares_input: bool,
    buckets: Range<usize>,
    /// `run` keeps no state between epochs, so it has none here.
    stored: Option<SpilledState>,
    running: Option<EpochState>,
}

/// What the workers of one process tell each other when they spill together.
pub enum SpillMessage {
    /// The sender's share of a join has outgrown memory, so every worker's goes to disk.
    Start,
    /// These runs have all of the sender's input. Each worker reads the buckets that it owns.
    Input(ByKind<Arc<SpilledRuns>>),
}

impl Payload for SpillMessage {}

/// This state lasts one epoch.
struct EpochState {
    work: Arc<Work>,
    phase: Phase,
    /// The flags are indexed by port.
    closed: [bool; 2],
    writers: ByKind<SpillWriter>,
    /// Each worker's spilled input is added here as it arrives.
    gathered: Vec<ByKind<Arc<SpilledRuns>>>,
    spilled: ByKind<SpillReader>,
    spilled_bytes: u64,
    /// These buckets are still to be visited, last first. The flag says that all of a bucket's
    /// records must be loaded.
    due: Vec<(usize, bool)>,
    outcome: BucketOutcome,
}

enum Phase {
    SpillingRight,
    /// The list has the kinds of input that are sealed already.
    Spilling(Vec<SpilledRuns>),
    Gathering,
    Passing(Option<Box<BucketPass>>),
}

impl Spilled {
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
            running: None,
        }
    }

    pub fn restore(&mut self, from: &Restore, spiller: &mut dyn Operator) -> Result<(), OpError> {
        let writer = SpillWriter::new(&self.budget.disk, self.room);
        self.stored =
            Some(SpilledState::open(from, self.worker, spill(spiller), writer, self.room)?);
        Ok(())
    }

    pub fn begin(&mut self, work: &Arc<Work>) {
        self.running = Some(EpochState {
            work: work.clone(),
            phase: if self.is_join { Phase::SpillingRight } else { Phase::Spilling(Vec::new()) },
            closed: [false; 2],
            writers: InputKind::ALL.map(|_| SpillWriter::new(&self.budget.disk, self.room / 2)),
            gathered: Vec::new(),
            spilled: Default::default(),
            spilled_bytes: 0,
            due: Vec::new(),
            outcome: BucketOutcome::default(),
        });
    }

    fn running(&mut self) -> &mut EpochState {
        self.running.as_mut().expect("an epoch has begun")
    }

    /// The `spiller` is the operator that spills the input. It stores no rows after this call.
    pub fn evict(&mut self, spiller: &mut dyn Operator) -> Result<(), OpError> {
        spill(spiller).evict(&mut self.running().writers)
    }

    pub fn push(
        &mut self,
        message: Message,
        spiller: &mut dyn Operator,
        out: &mut Vec<Emit>,
    ) -> Result<(), OpError> {
        if !message.is::<SpillMessage>() {
            return spill(spiller).spill(message, &mut self.running().writers, out);
        }
        if let SpillMessage::Input(kinds) = message.open() {
            self.running().gathered.push(kinds);
        }
        Ok(())
    }

    pub fn close(&mut self, port: Port) {
        self.running().closed[port as usize] = true;
    }

    pub fn step(
        &mut self,
        spiller: &mut dyn Operator,
        out: &mut Vec<Emit>,
    ) -> Result<Progress, OpError> {
        let running = self.running.as_mut().expect("an epoch has begun");
        let index = self.worker.index;
        let peers = if self.shares_input { self.worker.neighbours() } else { index..index + 1 };
        running.phase = match std::mem::replace(&mut running.phase, Phase::Gathering) {
            Phase::SpillingRight if running.closed[Port::Right as usize] => {
                out.push(Emit::Built);
                let right = running.writers[..=InputKind::Right as usize].iter_mut();
                Phase::Spilling(right.map(SpillWriter::seal).collect::<Result<_, _>>()?)
            }
            Phase::Spilling(sealed) if running.closed[Port::Main as usize] => {
                let (mut sealed, mut kinds) =
                    (sealed.into_iter(), ByKind::<Arc<SpilledRuns>>::default());
                for (kind, writer) in kinds.iter_mut().zip(&mut running.writers) {
                    *kind = Arc::new(sealed.next().map_or_else(|| writer.seal(), Ok)?);
                }
                // The worker mails its input to itself too, so that the epoch cannot end while a
                // shard that it lent itself is still in its mailbox.
                out.extend(
                    peers.map(|peer| Emit::Peer(peer, SpillMessage::Input(kinds.clone()).into())),
                );
                Phase::Gathering
            }
            Phase::Gathering if running.gathered.len() == peers.len() => {
                self.plan_passes(spill(spiller));
                self.running().phase = Phase::Passing(None);
                return Ok(Progress::Working);
            }
            Phase::Passing(pass) => return self.pass(pass, spill(spiller), out),
            waiting => {
                running.phase = waiting;
                return Ok(Progress::NeedsInput);
            }
        };
        Ok(Progress::Working)
    }

    fn plan_passes(&mut self, spiller: &dyn Spill) {
        let running = self.running.as_mut().expect("an epoch has begun");
        let (buckets, epoch) = (self.buckets.clone(), &running.work.epoch);
        let gathered = std::mem::take(&mut running.gathered);
        running.spilled = InputKind::ALL.map(|kind| {
            let all: Vec<_> = gathered.iter().map(|kinds| kinds[kind as usize].clone()).collect();
            SpillReader::new(&all, &buckets, self.room / 2)
        });
        let (mut wanted, mut load) = (Vec::new(), PlannedLoad::default());
        for bucket in buckets.clone() {
            let input = running.spilled.each_ref().map(|kind| kind.bytes(bucket));
            let has_input = input.iter().any(|&bytes| bytes > 0);
            running.spilled_bytes += input.iter().sum::<u64>();
            let mut loads_all = false;
            if let Some(stored) = &self.stored {
                let is_due = stored.is_due(bucket, epoch.horizon);
                let needed = stored.bytes(bucket, &|first| is_due || spiller.needs(first, input));
                let lasting = stored
                    .bytes(bucket, &|first| !is_due && spiller.needs(first, Default::default()));
                load.bytes += if has_input || is_due { needed } else { 0 };
                load.may_leave += needed - lasting;
                loads_all = is_due || stored.is_unread(bucket);
            }
            let has_state = self.stored.as_ref().is_some_and(|stored| stored.has_state(bucket));
            wanted.push((has_input, loads_all || spiller.revisits(bucket, has_state), has_state));
        }
        let name = running.work.log_name(self.node, self.worker);
        let moved = (self.stored.as_mut())
            .map_or(0..0, |stored| stored.begin(name, epoch.compact[self.node], load));
        for (bucket, (has_input, loads_all, has_state)) in buckets.zip(wanted).rev() {
            let loads_all = loads_all || has_state && moved.contains(&bucket);
            running.due.extend((has_input || loads_all).then_some((bucket, loads_all)));
        }
    }

    fn pass(
        &mut self,
        current: Option<Box<BucketPass>>,
        spiller: &dyn Spill,
        out: &mut Vec<Emit>,
    ) -> Result<Progress, OpError> {
        let running = self.running.as_mut().expect("an epoch has begun");
        let Some(&(number, loads_all)) = running.due.last() else { return Ok(Progress::EpochDone) };
        let (stored, spilled, control) =
            (self.stored.as_mut(), &mut running.spilled, &*running.work.control);
        let mut bucket = BucketInput::new(number, loads_all, spiller, stored, spilled, control);
        let mut pass = match current {
            Some(pass) => pass,
            None => Box::new(match spiller.slice(&mut bucket, self.room, &self.budget.disk)? {
                Some(sliced) => BucketPass::Sliced(sliced),
                None => {
                    let operator = new_operator(&self.plan, self.node, Worker::ALONE, &self.budget);
                    BucketPass::whole(operator, self.is_join, &mut bucket, &running.work.epoch)?
                }
            }),
        };
        let outcome = pass.step(&mut bucket, out)?;
        // One bucket cannot explain unmatched keys, since their near misses lie in other buckets.
        out.retain(|emit| !matches!(emit, Emit::Misses(_)));
        if let Some(outcome) = &outcome {
            bucket.finish(outcome);
            running.outcome.counts += outcome.counts;
            running.outcome.after += outcome.after;
            running.due.pop();
        }
        running.phase = Phase::Passing(outcome.is_none().then_some(pass));
        Ok(Progress::Working)
    }

    /// `reserve` is the memory that the reducer could count on if it had not spilled.
    pub fn finish(&mut self, counts: &mut Counts, reserve: usize) -> Report {
        let EpochState { outcome, spilled_bytes, .. } =
            self.running.take().expect("an epoch ends once");
        *counts += outcome.counts;
        let Some(stored) = &mut self.stored else {
            return Report { levels: outcome.after.levels, ..Report::default() };
        };
        // In memory the state takes three times its bytes, and should have room to double.
        let fits_memory = 6 * (stored.bytes_to_load() + spilled_bytes) < reserve as u64;
        Report { fits_memory, ..stored.seal() }
    }
}
