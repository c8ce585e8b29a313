//! Runs a rebuild's epochs, none of which is committed, and then commits them all at once.
//!
//! The epochs add to the same staged files, so a sink gets few parts however long the history is. A
//! sink of a table gets nothing until the last epoch, which sends it the whole table.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::deliveries;
use super::history::History;
use super::inputs::{Input, Inputs};
use super::listing::KeySet;
use super::receipt_map::ReceiptMap;
use super::replay_plan::{Obstacles, ReplayPlan};
use super::tables::{self, StoredTables};
use crate::data::Micros;
use crate::error::Result;
use crate::inspect;
use crate::ops::operator::Epoch;
use crate::plan::{Columns, Mode, OutputMode, Plan};
use crate::protocol::arrival::OnChange;
use crate::protocol::history::{Commit, Outcome, Reading};
use crate::protocol::ledger::Withdrawal;
use crate::protocol::manifest::{Held, LogRef, Manifest};
use crate::protocol::outputs::Token;
use crate::protocol::{FileKey, ReceiptId};
use crate::runtime::clock::Clock;
use crate::runtime::epoch;
use crate::runtime::executor::Executor;
use crate::runtime::intake::{Admission, Admitted, Candidate, Holds, Intake, ReplayStep};
use crate::runtime::watch::checkpoints::Checkpoints;
use crate::runtime::watch::outputs::Outputs;
use crate::runtime::watch::stats::SessionStats;
use crate::runtime::watch::{WatchOptions, planning, purge};
use crate::stage::{Host, Work};
use crate::storage::disk::Writer;
use crate::storage::spool::Spool;

/// At most this many readings are proven in parallel.
const READINGS_PER_ROUND: usize = 1024;

pub struct Replay<'a> {
    executor: &'a Executor,
    clock: Clock,
    pub plan: Arc<Plan>,
    /// The manifest describes the state after the latest epoch, and is not on disk until the
    /// rebuild commits.
    pub manifest: Manifest,
    host: Box<dyn Host>,
    checkpoints: Checkpoints,
    intake: Intake,
    outputs: Outputs,
    /// The next epoch goes on with the staged files of this one.
    latest: Option<Arc<Work>>,
    /// The rebuild ends in the commit with this number.
    commit: u64,
    receipts: ReceiptMap,
    /// These receipts are carried over without being read.
    carried: HashMap<ReceiptId, Option<Withdrawal>>,
    /// These files were held, and `joinflow resolve` has answered for them.
    answered: BTreeMap<FileKey, Held>,
}

impl<'a> Replay<'a> {
    pub fn run(
        executor: &'a Executor,
        (options, clock, token): (WatchOptions, &Clock, Token),
        history: &History,
        ready: &KeySet,
        stats: &mut SessionStats,
    ) -> Result<Self> {
        let (job, old) = (&executor.job, &history.manifest);
        clock.resume(old.now, old.clock_offset);
        // Numbers go on from the old state's, so that parts still sort by age.
        let topology = job.graph.document.text.clone();
        let mut manifest = Manifest { commit: old.commit, topology, ..Manifest::new(token) };
        let plan = inspect::fit_state(job, &mut manifest)?;
        let checkpoints = Checkpoints::resume(job.state()?, manifest.clone())?;
        let mut intake =
            Intake::new(executor, Mode::Watch, checkpoints.receipts.ledger.clone(), &manifest);
        intake.holds = Holds::new(Default::default(), false);
        intake.expect_deliveries(&manifest, clock.now())?;

        let takes_corrections = |node| match plan.source(node).on_change {
            OnChange::Hold => true,
            OnChange::Replace => options.restate || !job.graph.feeds_only_lookups(node),
            OnChange::New => false,
        };
        let (inputs, headers) = Inputs::find(executor, history, &stats.faulty, takes_corrections)?;
        let planner = |columns: &Columns| job.plan(columns, Mode::Watch);
        let plan = intake.settle_all_columns(headers, plan, &planner)?;
        let mut obstacles = Obstacles::default();
        let replay_plan =
            ReplayPlan::new((job, &plan), history, &inputs, options.restate, &mut obstacles)?;
        obstacles.check(options)?;

        let outputs = Outputs::recover(executor, &plan, &manifest, true)?;
        let host = planning::start_host(executor, &plan, (&manifest, &stats.spill_policy))?;
        // Restated lookups take one epoch, files without a history take two, and the tables take one.
        let commit = old.commit + replay_plan.epochs.len() as u64 + 4;
        let (clock, latest, receipts) =
            (clock.clone(), None, ReceiptMap::with_capacity(history.ids().len()));
        let mut replay = Self {
            executor,
            clock,
            plan,
            manifest,
            host,
            checkpoints,
            intake,
            outputs,
            latest,
            commit,
            receipts,
            carried: replay_plan.carried,
            answered: BTreeMap::new(),
        };
        (stats.rejected, stats.causes) = Default::default();

        // The history is not needed until the end, and grows with the number of files.
        let spool = Spool::new(job.budget(Mode::Watch).disk);
        let planned_commits = spool.put(&replay_plan.commits)?;
        drop(replay_plan.commits);

        let node = |file: &Candidate| job.sources[&file.key.source].node;
        let is_restated = |file: &Candidate| options.restate && replay_plan.is_lookup[node(file)];
        let mut left = inputs.without_history((job, history), ready, is_restated)?;
        let right = left.extract_if(.., |file| replay_plan.is_right[node(file)]).collect();
        replay.repeat(replay_plan.lookups.clone(), (history, &inputs), &mut obstacles, stats)?;
        let first = replay.admit(right, &mut obstacles, stats)?;
        for epoch in replay_plan.epochs {
            replay.repeat(epoch, (history, &inputs), &mut obstacles, stats)?;
        }
        let last = replay.admit(left, &mut obstacles, stats)?;
        obstacles.check(options)?;

        let mut commits = vec![replay.receipts.renumbered(&replay_plan.lookups), first];
        commits.extend(
            planned_commits
                .get()?
                .into_iter()
                .map(|commit| replay.receipts.renumbered(&commit))
                .chain([last]),
        );
        // There are fewer entries than the rebuild's commit number, so later commits sort after
        // them.
        let kept = commits.iter().filter(|it| it.horizon > Micros::MIN || !it.readings.is_empty());
        kept.zip(0..).for_each(|(commit, number)| replay.intake.ledger.add_commit(number, commit));
        replay.receipts.link_files(job, &mut replay.intake, history, &inputs)?;
        deliveries::carry_over(history, &mut replay.intake, &mut replay.manifest)?;
        // The other files are held again when `watch` finds them, but an answer needs its hold to apply.
        replay.answered = old.held.clone();
        replay.answered.retain(|key, _| history.answers.contains_key(key));
        Ok(replay)
    }

    /// Reads files that have no history, as `watch` would. Nothing would ever look at an archived file
    /// again, so one of those cannot be left held.
    fn admit(
        &mut self,
        files: Vec<Candidate>,
        obstacles: &mut Obstacles,
        stats: &mut SessionStats,
    ) -> Result<Commit> {
        let archived: Vec<_> =
            files.iter().filter_map(|it| Some((it.key.clone(), it.archived.clone()?))).collect();
        let planner = |_: &Columns| Ok(self.plan.clone());
        let found = self.intake.prove(files.into_iter())?;
        let admission = self.intake.admit(found, &mut Some(self.plan.clone()), &planner, true)?;
        for (key, name) in archived {
            let reason = self.intake.holds.files().get(&key).map(|held| &held.reason);
            obstacles
                .force
                .extend(reason.map(|reason| format!("{} would be held: {reason}", name.display())));
        }
        let readings = admission.admitted.iter().map(|file| file.reading.clone()).collect();
        let commit =
            Commit::new(self.clock.now().max(self.manifest.now + 1), Micros::MIN, readings);
        self.run_epoch(admission.admitted, (commit.now, commit.horizon), stats).map(|_| commit)
    }

    fn repeat(
        &mut self,
        commit: Commit,
        (history, inputs): (&History, &Inputs),
        obstacles: &mut Obstacles,
        stats: &mut SessionStats,
    ) -> Result<()> {
        let (mut readings, mut admission) = (&commit.readings[..], Admission::default());
        admission.admitted.reserve_exact(readings.len());
        while let [first, rest @ ..] = readings {
            if self.needs_no_file(first) {
                admission.admitted.extend(self.take_back(first, history)?);
                readings = rest;
                continue;
            }
            // Readings are taken in parallel, up to one that depends on another of them.
            let mut seen = HashSet::new();
            let is_free = |it: &&Reading| {
                !self.needs_no_file(it)
                    && it.replaces.iter().all(|id| !seen.contains(id))
                    && seen.insert(it.receipt)
            };
            let round;
            (round, readings) = readings
                .split_at(readings.iter().take(READINGS_PER_ROUND).take_while(is_free).count());
            let round: Vec<_> =
                round.iter().filter(|it| !self.receipts.is_held(it.receipt)).collect();
            let steps = round
                .iter()
                .map(|reading| self.step(reading, history, inputs))
                .collect::<Result<_>>()?;
            for (reading, new) in
                round.iter().zip(self.intake.replay(steps, &self.plan, &mut admission)?)
            {
                self.receipts.insert(reading.receipt, new);
                if let Some(new) = new {
                    let time = match inputs.of(reading.receipt)? {
                        Some((_, found)) if found.has_changed => Some(self.clock.now()),
                        _ => history.ledger.read_record(reading.receipt)?.at,
                    };
                    self.intake.deliveries.replayed.insert(new, time);
                    continue;
                }
                let key = &history.receipt(reading.receipt)?.key;
                let held = self.intake.holds.files().get(key);
                obstacles.force.extend(
                    held.map(|it| format!("{} would be held: {}", key.name.display(), it.reason)),
                );
            }
        }
        drop(commit.readings);
        self.run_epoch(admission.admitted, (commit.now, commit.horizon), stats).map(drop)
    }

    fn needs_no_file(&self, reading: &Reading) -> bool {
        reading.outcome == Outcome::Withdrawn || self.carried.contains_key(&reading.receipt)
    }

    /// Carries a receipt over, or repeats its withdrawal.
    fn take_back(&mut self, reading: &Reading, history: &History) -> Result<Option<Admitted>> {
        let (old, version) = (reading.receipt, history.ledger.version(reading.receipt)?);
        let Some(&withdrawal) = self.carried.get(&old) else {
            let withdrawn = self.receipts.new_receipt(old).zip(version.withdrawal);
            return withdrawn.map(|(id, why)| self.intake.withdraw(id, why)).transpose();
        };
        let (receipt, fate) =
            (history.receipt(old)?, (withdrawal, version.taken_back_in.unwrap_or(self.commit)));
        let (key, replaces) =
            (receipt.key.clone(), self.receipts.with_new_receipts(reading, 0).replaces);
        let step = self.intake.carry_over(receipt, fate, replaces)?;
        self.receipts.insert(old, Some(step.reading.receipt));
        let read_at = history.ledger.read_record(old)?.at;
        self.intake.ledger.update_read_record(step.reading.receipt, |it| it.at = read_at)?;
        if let Some(old_key) = history.old_key(&key)
            && history.ledger.last_at(&old_key)? == Some(old)
            && withdrawal.is_some()
        {
            self.intake.ledger.set_cleared(&key, step.reading.receipt);
        }
        Ok(Some(step))
    }

    /// The file is read under the name that it had, so that `_file` stays the same. It takes its
    /// present name if it has moved to another partition, or if the source has moved.
    fn step(&self, reading: &Reading, history: &History, inputs: &Inputs) -> Result<ReplayStep> {
        let (Input { file, content, .. }, _) =
            inputs.of(reading.receipt)?.expect("the replay plan drops a reading without a file");
        let (first, source) =
            (history.receipt(reading.receipt)?.key, &self.executor.job.sources[&file.key.source]);
        let (old, new) = (Path::new(&first.name), Path::new(&file.key.name));
        let is_same_place = source.scanner.selection.pattern_of(old).is_some()
            && source.partitions(old) == source.partitions(new);
        let key = if is_same_place { first } else { file.key.clone() };
        let whole = content.as_ref().ok().map(|content| &content.extent);
        let Reading { until, outcome, replaces, .. } = self.receipts.with_new_receipts(reading, 0);
        Ok(ReplayStep {
            file: Candidate { key, is_replayed: true, ..file },
            continues: self.receipts.new_receipt(reading.receipt),
            hash: whole.filter(|whole| whole.bytes == until).map(|whole| whole.hash),
            until,
            outcome,
            replaces,
        })
    }

    fn run_epoch(
        &mut self,
        admitted: Vec<Admitted>,
        (now, horizon): (Micros, Micros),
        stats: &mut SessionStats,
    ) -> Result<Arc<Work>> {
        let (plan, next) = (&self.plan, &mut self.manifest);
        let is_last = next.commit + 1 == self.commit;
        // A sink of changes that is to be refreshed takes only whole tables, and none comes yet.
        let is_muted = |node: usize| {
            plan.graph.nodes[node].is_sink() && plan.sink(node).output_mode == OutputMode::Update
        };
        let refresh = (0..plan.ops.len()).map(|node| is_last || is_muted(node)).collect();
        let until = if is_last { Micros::MAX } else { Micros::MIN };
        let (taken_back, withdrawn_files) = Admitted::taken_back(&admitted);
        let (compact, unpurged) =
            purge::schedule(plan, (&admitted, &withdrawn_files), (now, until), next);
        let (files, withdrawn) = Admitted::into_work(admitted);
        let number = next.commit + 1;
        let epoch = Epoch {
            number,
            now,
            horizon,
            withdrawn,
            unpurged,
            withdrawn_files,
            refresh,
            compact,
            correctable: Vec::new(),
        };
        let modes = self.outputs.write_modes(plan, next)?;
        let mut work = epoch::work(
            (self.executor, plan),
            next,
            epoch,
            files,
            self.intake.ledger.origins(),
            modes,
        )?;
        if let Some(latest) = self.latest.take() {
            Arc::get_mut(&mut work).expect("no stage has it yet").continue_output(plan, &latest)?;
        }
        self.intake.mark_rejects(&work, &taken_back)?;
        let mut finished =
            self.host.run_epoch(&work).inspect_err(|error| stats.blame(&work, error))?;
        self.intake.deliveries.take_values(&mut finished);
        stats.note_rejects(&work, finished.rejected());
        epoch::absorb(next, plan, &work, finished)?;
        self.outputs.stored.absorb(plan, &work, next)?;
        self.intake.record((&work, &taken_back), self.commit, next)?;
        self.checkpoints.receipts.record(&Default::default(), next)?;
        Ok(self.latest.insert(work).clone())
    }

    /// Runs the epoch that writes the tables. With the `old` history, it first tells each sink of
    /// changes which rows of its old table are gone.
    pub fn finish(&mut self, old: Option<&History>, stats: &mut SessionStats) -> Result<Arc<Work>> {
        let job = &self.executor.job;
        self.outputs.stored.replaced =
            old.map(|old| old.manifest.tables.clone()).unwrap_or_default();
        let old =
            old.map(|old| job.state().map(|state| StoredTables::of_old(job, state, &old.manifest)));
        if let Some((old, work)) = old.transpose()?.flatten().zip(self.latest.as_ref()) {
            tables::stage_deletions(
                &old,
                &StoredTables::new(job, job.state()?, &self.plan, &self.manifest),
                work,
            )?;
        }
        let now = self.clock.now().max(self.manifest.now + 1);
        self.run_epoch(Vec::new(), (now, Micros::MIN), stats)
    }

    pub fn commit(mut self, work: &Work, stats: &mut SessionStats) -> Result<()> {
        let (job, mut next) = (&self.executor.job, self.manifest);
        drop(self.host);
        next.held = self.answered;
        next.clock_offset = self.clock.offset();
        self.outputs.stage(&self.plan, work, &self.checkpoints.manifest, &mut next)?;
        self.outputs.rolling.record(&mut next)?;
        let state = job.state()?;
        let reopen = |log: &LogRef| Writer::over(&state.local()?.join(&log.name), log.len);
        let written =
            next.logs().filter(|_| !state.is_remote()).map(reopen).collect::<Result<_>>()?;
        self.checkpoints.commit(next, written)?;
        stats.has_committed = true;
        job.sinks.publish(&self.checkpoints.manifest, &self.executor.outages)?;
        tracing::info!(commit = self.commit, "rebuilt");
        self.checkpoints.sweep()
    }
}
