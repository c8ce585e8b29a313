//! A session is what `watch` keeps in memory, starting from the commit that it loaded.
//!
//! The session admits files, runs epochs, commits them and then publishes their output. After an
//! error its memory may be ahead of the last commit, so a new session has to take its place.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::{Backlog, EPOCH_BYTES};
use super::checkpoints::Checkpoints;
use super::commit_summary::{self, CommitSummary};
use super::discovery::Discovery;
use super::notifier::{Changes, Notifier};
use super::outputs::{Outputs, Rolling};
use super::removal::Removals;
use super::stats::SessionStats;
use super::withdrawals::Withdrawals;
use super::{migration, planning, purge};
use crate::data::Micros;
use crate::error::Result;
use crate::inspect;
use crate::ops::operator::Epoch;
use crate::plan::{Columns, Mode, Plan};
use crate::protocol::FileKey;
use crate::protocol::history::Commit;
use crate::protocol::manifest::Manifest;
use crate::runtime::clock::Clock;
use crate::runtime::executor::Executor;
use crate::runtime::intake::{Admitted, Cause, Intake, TakenBack};
use crate::runtime::{epoch, new_token};
use crate::stage::{EpochResult, Host, Work};
use crate::storage::disk::Writer;

/// In a bucket, each look for requests is paid for.
const BUCKET_REQUESTS: Duration = Duration::from_secs(2);

pub struct Session<'a> {
    executor: &'a Executor,
    clock: Clock,
    stats: &'a mut SessionStats,
    plan: Arc<Plan>,
    /// There is no host from a change of plan, or a node's return to memory, until the next epoch.
    host: Option<Box<dyn Host>>,
    checkpoints: Checkpoints,
    pub intake: Intake,
    backlog: Backlog,
    outputs: Outputs,
    removals: Removals,
    withdrawals: Withdrawals,
    is_first_epoch: bool,
    /// Every sink has taken the last commit, so another manifest may take its place.
    is_published: bool,
    /// A reducer asked for another epoch.
    needs_compaction: bool,
    /// Maintenance is due at once, as at the end of `--once`.
    is_maintenance_forced: bool,
    next_requests: Instant,
}

impl<'a> Session<'a> {
    /// Reads and verifies all of the state before it touches any output.
    pub fn open(
        executor: &'a Executor,
        clock: &Clock,
        stats: &'a mut SessionStats,
    ) -> Result<Self> {
        let job = &executor.job;
        let state = job.state()?;
        let mut manifest = state.manifest()?.unwrap_or_else(|| Manifest::new(new_token(true)));
        clock.resume(manifest.now, manifest.clock_offset);
        manifest.topology.clone_from(&job.graph.document.text);
        let plan = inspect::fit_state(job, &mut manifest)?;
        let host = planning::start_host(executor, &plan, (&manifest, &stats.spill_policy))?;
        let mut checkpoints = Checkpoints::resume(state, manifest)?;
        state.recover()?;
        let manifest = &checkpoints.manifest;
        let outputs =
            executor.outages.retrying(|| Outputs::recover(executor, &plan, manifest, false))?;
        migration::index_receipts(job, &mut checkpoints)?;

        let ledger = checkpoints.receipts.ledger.clone();
        let mut intake = Intake::new(executor, Mode::Watch, ledger, &checkpoints.manifest);
        for (key, stamp, reason) in &stats.faulty {
            intake.holds.hold(key, *stamp, reason.clone(), Cause::Content);
        }
        intake.expect_deliveries(&checkpoints.manifest, clock.now())?;
        let mut removals = Removals::resume(job, &intake.ledger)?;
        removals.act(job, &mut intake, clock.now())?;
        Ok(Self {
            executor,
            clock: clock.clone(),
            stats,
            plan,
            host: Some(host),
            checkpoints,
            intake,
            backlog: Backlog::default(),
            outputs,
            removals,
            withdrawals: Withdrawals::default(),
            is_first_epoch: true,
            is_published: true,
            needs_compaction: false,
            is_maintenance_forced: false,
            next_requests: Instant::now(),
        })
    }

    /// Publishes every open part, unless the stop came while a sink was down.
    pub fn close(mut self) -> Result<()> {
        self.host = None;
        if self.is_published {
            // The stop may have come between a change to the open parts and its commit.
            self.outputs.rolling =
                Rolling::recover(&self.executor.job, &self.checkpoints.manifest)?;
            self.roll(None)?;
        }
        self.checkpoints.receipts.abandon_merge()
    }

    /// Writes the tables that are behind before a stop, if that is quick. No epoch may be under
    /// way.
    pub fn write_pending_tables(&mut self) -> Result<()> {
        if !self.outputs.tables.can_catch_up(&self.plan, &self.checkpoints.manifest) {
            return Ok(());
        }
        self.outputs.tables.end_pauses();
        self.executor.control.clone().despite_stop(|| self.run_epoch(Micros::MIN))
    }

    /// Gives the earliest time at which a stored or a retained row expires.
    pub fn next_deadline(&self) -> Option<Micros> {
        let expiry = purge::next_expiry(&self.plan, &self.checkpoints.manifest);
        self.host.as_ref()?.next_deadline().into_iter().chain(expiry).min()
    }

    /// Returns the next time at which there is work that needs neither input nor a scan.
    pub fn next_wake(&self) -> Option<Micros> {
        self.next_roll().into_iter().chain(self.next_maintenance()).min()
    }

    /// Makes all maintenance due at once. Returns false if there is none.
    pub fn hasten_maintenance(&mut self) -> bool {
        self.is_maintenance_forced = true;
        self.outputs.tables.end_pauses();
        self.next_maintenance().is_some()
    }

    /// Returns when maintenance is next due: compacting logs, committing a merge of the ledger, or
    /// writing a large table. Any epoch does what is due, and an empty epoch runs if no other
    /// comes.
    fn next_maintenance(&self) -> Option<Micros> {
        let Checkpoints { manifest, receipts, .. } = &self.checkpoints;
        let asked = (self.needs_compaction || receipts.has_merged()).then_some(0);
        let table = self.outputs.tables.next_due(manifest);
        let table = table.map(|rest| self.clock.now() + rest.as_micros() as Micros);
        [asked, table, purge::next_due(manifest)].into_iter().flatten().min()
    }

    fn maintenance_due_by(&self) -> Micros {
        if self.is_maintenance_forced { Micros::MAX } else { self.clock.now() }
    }

    fn next_roll(&self) -> Option<Micros> {
        self.outputs.rolling.next_due(&self.plan, &self.checkpoints.manifest)
    }

    /// Fails if a process of its cluster has gone, or another has taken its state.
    pub fn check(&self) -> Result<()> {
        self.executor.job.state()?.check_lock()?;
        self.host.as_ref().map_or(Ok(()), |host| host.check())
    }

    /// Commits the withdrawals that were asked for since the last call. Returns their files, and the
    /// held files that `resolve` has answered for.
    pub fn take_requests(&mut self) -> Result<Vec<FileKey>> {
        let state = self.executor.job.state()?;
        if state.is_remote() && Instant::now() < self.next_requests {
            return Ok(Vec::new());
        }
        self.next_requests = Instant::now() + BUCKET_REQUESTS;
        self.intake.now = self.clock.now();
        let (steps, mut keys) = self.withdrawals.take(&self.executor.job, &mut self.intake)?;
        self.commit_withdrawals(steps)?;
        keys.extend(self.intake.holds.answer(state.open_requests(&self.checkpoints.manifest)?));
        Ok(keys)
    }

    /// Withdraws the files that count as deleted by `horizon`. Returns false if there are none.
    pub fn withdraw_deleted(&mut self, discovery: &mut Discovery, horizon: Micros) -> Result<bool> {
        self.intake.now = self.clock.now();
        let deleted = discovery.deletions.confirm(&self.executor.job, horizon, &self.intake)?;
        let steps = deleted.iter().filter_map(|key| self.intake.note_deletion(key).transpose());
        let steps = steps.collect::<Result<_>>()?;
        self.commit_withdrawals(steps).map(|()| !deleted.is_empty())
    }

    /// Withdrawals get an epoch of their own, since the epoch that ends a file may not also read it.
    fn commit_withdrawals(&mut self, steps: Vec<Admitted>) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        self.backlog.add(&self.plan, steps);
        self.work(Micros::MIN).map(drop)
    }

    /// Proves the files that were finished at `time`, and adds them to the backlog.
    pub fn admit(&mut self, discovery: &mut Discovery, time: Micros) -> Result<()> {
        self.removals
            .consider(&self.executor.job, discovery.recognised.drain(..).map(|key| (key, false)));
        if !discovery.arrivals.has_ready(time) {
            return Ok(());
        }
        self.intake.now = self.clock.now();
        let found = self.intake.prove(discovery.ready(time))?;
        discovery.taken(time, &found.unfinished);
        let is_fresh = self.checkpoints.manifest.commit == 0;
        let mut plan = Some(self.plan.clone());
        let (job, token) = (&self.executor.job, self.checkpoints.manifest.token);
        // A source's first file must not change the schema of Parquet parts that are published.
        let planner = |columns: &Columns| {
            let mut columns = columns.clone();
            columns.extend(inspect::columns_of_parts(job, token)?);
            job.plan(&columns, Mode::Watch)
        };
        let admission = self.intake.admit(found, &mut plan, &planner, is_fresh)?;
        discovery.take_back(&admission.unfinished, &mut self.intake)?;
        admission
            .reconsidered
            .iter()
            .try_for_each(|key| discovery.look_at(key, &mut self.intake))?;
        self.removals.consider(&self.executor.job, admission.linked);
        if let Some(plan) = plan.filter(|plan| !Arc::ptr_eq(plan, &self.plan)) {
            (self.plan, self.host) = (plan, None);
            discovery.schedule.scan_all_now();
        }
        self.backlog.add(&self.plan, admission.admitted);
        Ok(())
    }

    /// Commits the backlog and the deadlines up to `horizon`, then removes inputs and rolls parts.
    /// Maintenance gets at most one epoch and one slice of a merge, so that it cannot starve
    /// arrivals. Returns false if there was nothing to do, and nothing is left.
    pub fn work(&mut self, horizon: Micros) -> Result<bool> {
        let is_maintenance_due =
            self.next_maintenance().is_some_and(|due| due <= self.maintenance_due_by());
        let has_work = is_maintenance_due || self.needs_epoch(horizon);
        let mut has_more = has_work;
        while has_more {
            self.run_epoch(horizon)?;
            has_more = self.needs_epoch(horizon);
        }
        self.removals.act(&self.executor.job, &mut self.intake, self.clock.now())?;
        self.roll(Some(self.clock.now()))?;
        self.stats.notifier.iter_mut().for_each(Notifier::note_caught_up);
        self.withdrawals.finish(&self.executor.job)?;
        let is_merging = self.checkpoints.receipts.merge(&self.checkpoints.manifest)?;
        Ok(has_work || is_merging || self.intake.ledger.has_changes())
    }

    fn needs_epoch(&self, horizon: Micros) -> bool {
        self.may_change_any_table(horizon)
            || !self.backlog.is_empty()
            || self.intake.ledger.has_changes()
            || *self.intake.holds.files() != self.checkpoints.manifest.held
    }

    fn may_change_any_table(&self, horizon: Micros) -> bool {
        self.is_first_epoch
            || self.host.is_none()
            || self.next_deadline().is_some_and(|deadline| deadline <= horizon)
    }

    fn run_epoch(&mut self, horizon: Micros) -> Result<()> {
        // Open parts that this plan cannot add to are published first.
        self.roll(Some(Micros::MIN))?;
        let mut next = self.checkpoints.manifest.clone();
        let (work, taken_back) = self.next_work(horizon, &mut next)?;
        self.intake.mark_rejects(&work, &taken_back)?;
        let mut finished =
            self.run_stages(&work).inspect_err(|error| self.stats.blame(&work, error))?;
        self.intake.deliveries.take_values(&mut finished);
        let rejected = finished.rejected();
        self.needs_compaction = finished.reports.iter().any(|report| report.needs_compaction);

        let mut written = epoch::absorb(&mut next, &self.plan, &work, finished)?;
        self.outputs.stage(&self.plan, &work, &self.checkpoints.manifest, &mut next)?;
        self.outputs.rolling.close_due(&self.plan, &mut next, Some(self.clock.now()))?;
        written.extend(self.outputs.rolling.record(&mut next)?);
        self.intake.record((&work, &taken_back), next.commit, &mut next)?;
        next.clock_offset = self.clock.offset();
        written.extend(self.checkpoints.receipts.record(&self.backlog.receipts(), &mut next)?);
        let summary = CommitSummary::between(&self.checkpoints.manifest, &next);
        self.commit(next, written)?;
        if let Some(notifier) = &mut self.stats.notifier {
            notifier.note_publication(&self.executor.job, &self.checkpoints.manifest, &work);
        }
        (self.is_first_epoch, self.stats.has_committed) = (false, true);
        summary.log(&work, rejected);
        commit_summary::log_taken_back(&self.intake.ledger, &taken_back)?;
        self.stats.note_rejects(&work, rejected);
        Ok(())
    }

    fn next_work(
        &mut self,
        horizon: Micros,
        next: &mut Manifest,
    ) -> Result<(Arc<Work>, Vec<TakenBack>)> {
        let is_whole = self.outputs.replaces_output || self.intake.ledger.entries().has_spilled();
        let max_bytes = if is_whole { u64::MAX } else { EPOCH_BYTES };
        let admitted = self.backlog.take(max_bytes);
        let horizon = if self.backlog.is_empty() { horizon } else { Micros::MIN };
        let now = self.clock.now().max(next.now + 1);
        let ((taken_back, withdrawn_files), due_by) =
            (Admitted::taken_back(&admitted), self.maintenance_due_by());
        let (compact, unpurged) =
            purge::schedule(&self.plan, (&admitted, &withdrawn_files), (now, due_by), next);
        let readings: Vec<_> = admitted.iter().map(|file| file.reading.clone()).collect();
        let (files, withdrawn) = Admitted::into_work(admitted);
        let may_expire =
            self.host.is_none() || self.next_deadline().is_some_and(|it| it <= horizon);
        if may_expire || !readings.is_empty() {
            self.intake.ledger.add_commit(next.commit + 1, &Commit::new(now, horizon, readings));
        }
        let only_for =
            (!self.may_change_any_table(horizon) && taken_back.is_empty()).then_some(&files[..]);
        let epoch = Epoch {
            number: next.commit + 1,
            correctable: Vec::new(),
            now,
            horizon,
            compact,
            withdrawn,
            unpurged,
            withdrawn_files,
            refresh: self.outputs.tables_to_refresh(&self.plan, only_for, next)?,
        };
        let modes = self.outputs.write_modes(&self.plan, next)?;
        let (parts, origins) = ((self.executor, &*self.plan), self.intake.ledger.origins());
        Ok((epoch::work(parts, next, epoch, files, origins, modes)?, taken_back))
    }

    fn run_stages(&mut self, work: &Arc<Work>) -> Result<EpochResult> {
        let state = (&self.checkpoints.manifest, &self.stats.spill_policy);
        let mut host = match self.host.take() {
            Some(host) => host,
            None => planning::start_host(self.executor, &self.plan, state)?,
        };
        let finished = host.run_epoch(work)?;
        let has_returned = self.stats.spill_policy.observe(&self.plan, &finished.reports);
        self.host = Some(host).filter(|_| !has_returned);
        Ok(finished)
    }

    fn commit(&mut self, next: Manifest, written: Vec<Writer>) -> Result<()> {
        // Freeing the old manifest takes a tenth of a small commit, so it waits for the publication.
        let _replaced = self.executor.job.state()?.pin_manifest();
        let last = Some(&self.checkpoints.manifest).filter(|_| !self.is_first_epoch);
        let changes = self.stats.notifier.as_ref().map(|_| Changes::between(last, &next));
        self.checkpoints.commit(next, written)?;
        if let Some((notifier, changes)) = self.stats.notifier.as_ref().zip(changes) {
            notifier.note_commit(changes, &self.checkpoints.manifest);
        }
        self.is_published = false;
        self.executor.job.sinks.publish(&self.checkpoints.manifest, &self.executor.outages)?;
        self.is_published = true;
        self.checkpoints.sweep()
    }

    /// Publishes the open parts that are due by `now`, or all of them, in a commit of their own.
    fn roll(&mut self, now: Option<Micros>) -> Result<()> {
        let manifest = &self.checkpoints.manifest;
        let is_any_due = match now {
            Some(now) => self.next_roll().is_some_and(|due| due <= now),
            None => manifest.is_rolling(manifest.commit),
        };
        if !is_any_due {
            return Ok(());
        }
        let mut next = Manifest { publications: Vec::new(), ..manifest.clone() };
        self.outputs.rolling.close_due(&self.plan, &mut next, now)?;
        let written = self.outputs.rolling.record(&mut next)?;
        self.commit(next, written)
    }
}
