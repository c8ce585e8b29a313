//! The loop of `watch`, from the last commit on: look, admit, run an epoch, commit, publish.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use super::WatchOptions;
use super::lookout::Lookout;
use super::outputs::{self, Outputs};
use super::rebuild::History;
use super::removal::Removals;
use crate::actors::Coordinator;
use crate::data::{Micros, codec};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::ops::operator::Epoch;
use crate::plan::{Columns, Mode, Plan, Shape, edits};
use crate::protocol::ledger::Record;
use crate::protocol::manifest::Manifest;
use crate::runtime::intake::Intake;
use crate::runtime::{epoch, new_token, now};
use crate::stage::{Control, Delivery, RejectCause, Restore, Work};
use crate::storage::disk::{self, Writer};
use crate::storage::log::Log;
use crate::storage::state::log_name;

/// A backlog is cut into epochs of about this size, so that a crash loses little work.
const EPOCH_BYTES: u64 = 1 << 30;
const RECORDS_PER_BLOCK: usize = 4096;

/// The rows rejected since the process started.
#[derive(Default)]
pub struct Rejections {
    pub rows: u64,
    /// Of the last epoch that had any.
    pub causes: Vec<RejectCause>,
}

pub struct Session {
    job: Arc<Job>,
    control: Arc<Control>,
    /// As last committed, between epochs.
    manifest: Manifest,
    plan: Arc<Plan>,
    coordinator: Option<Coordinator>,
    intake: Intake,
    outputs: Outputs,
    removals: Removals,
    receipts: Log,
    stored_records: usize,
    /// Until a rebuild has found its files.
    history: Option<History>,
    backlog: VecDeque<Delivery>,
    withdrawn: Vec<Range<u64>>,
    /// Requests to remove once the next commit has acted on them.
    answered: Vec<PathBuf>,
    is_first_epoch: bool,
}

fn plan_for(job: &Job, manifest: &Manifest, columns: &Columns) -> Result<Arc<Plan>> {
    let plan = job.plan(columns, Mode::Watch)?;
    job.refuse(outputs::misfits(job, &plan, manifest)).map(|()| plan)
}

fn start_actors(
    job: &Job,
    plan: &Arc<Plan>,
    manifest: &Manifest,
    control: &Arc<Control>,
) -> Result<Coordinator> {
    let folder = job.state()?.path();
    let restore = |node: usize| {
        let logs =
            manifest.nodes.get(&plan.graph.nodes[node].title).map(|state| state.logs.clone());
        Some(Restore { folder: folder.to_owned(), logs: logs.unwrap_or_default() })
    };
    Coordinator::start(plan, job.settings.workers.get(), control, restore)
}

/// Drops what an edit has outdated, or refuses the edit.
fn fit_to_topology(job: &Job, manifest: &mut Manifest) -> Result<Arc<Plan>> {
    let has_rows =
        |title: &str| manifest.nodes.get(title).is_some_and(|state| state.counts.rows_in > 0);
    let with_rows: Vec<bool> = job.graph.nodes.iter().map(|node| has_rows(&node.title)).collect();
    manifest.columns.retain(|name, _| job.feeds.contains_key(name));
    // What an edit does to the state does not depend on columns, which the edit may no longer fit.
    let blind = job.plan(&Columns::new(), Mode::Watch)?;
    let outdated = edits::compare(&blind, &manifest.definitions, |node| with_rows[node])
        .map_err(|problems| job.graph.report(problems))?;
    for node in outdated {
        manifest.nodes.remove(&job.graph.nodes[node].title);
    }
    manifest.definitions = edits::definitions(&blind);
    plan_for(job, manifest, &manifest.columns)
}

impl Session {
    /// Reads and verifies all of the state before it touches any output.
    pub fn open(job: &Arc<Job>, control: &Arc<Control>, options: WatchOptions) -> Result<Self> {
        let state = job.state()?;
        let (history, mut manifest) = if options.rebuild {
            let (history, commit) = History::load(job, options.force)?;
            (Some(history), Manifest { commit, ..Manifest::new(new_token(true)) })
        } else {
            (None, state.manifest()?.unwrap_or_else(|| Manifest::new(new_token(true))))
        };
        let (ledger, stored_records) = state.ledger(&manifest)?;
        let plan = fit_to_topology(job, &mut manifest)?;
        let coordinator = start_actors(job, &plan, &manifest, control)?;
        state.make_durable()?;
        let outputs = Outputs::recover(job, &manifest, options.rebuild)?;
        let mut intake = Intake::new(job, Mode::Watch, ledger, &manifest, control);
        let mut removals = Removals::default();
        removals.consider(job, intake.ledger.links().map(|(key, _)| key));
        removals.act(job, &mut intake.ledger)?;
        Ok(Self {
            job: job.clone(),
            control: control.clone(),
            receipts: Log::new(state.path(), manifest.receipts.clone()),
            manifest,
            plan,
            coordinator: Some(coordinator),
            intake,
            outputs,
            removals,
            stored_records,
            history,
            backlog: VecDeque::new(),
            withdrawn: Vec::new(),
            answered: Vec::new(),
            is_first_epoch: true,
        })
    }

    /// A clean stop leaves no committed row hidden in an open part.
    pub fn serve(
        mut self,
        lookout: &mut Lookout,
        options: &mut WatchOptions,
        rejections: &mut Rejections,
    ) -> Result<()> {
        match self.serve_until_done(lookout, options, rejections) {
            Ok(()) | Err(Error::Interrupted) => {}
            Err(error) => return Err(error),
        }
        self.coordinator = None;
        self.roll(None)
    }

    fn serve_until_done(
        &mut self,
        lookout: &mut Lookout,
        options: &mut WatchOptions,
        rejections: &mut Rejections,
    ) -> Result<()> {
        let longest_settle =
            self.job.feeds.values().map(|feed| feed.source.readiness.settle).max().unwrap_or(0);
        let patience = now().saturating_add(longest_settle.saturating_mul(3));
        let mut has_looked_again = false;
        loop {
            self.control.check()?;
            self.take_requests(lookout)?;
            lookout.look(&mut self.intake, options.once);
            // The files that are there at the start were found together.
            if self.is_first_epoch && lookout.arrivals.is_starting(now()) {
                lookout.wait(None);
                continue;
            }
            self.admit(lookout)?;
            let horizon = lookout.arrivals.horizon(lookout.scanned_until());
            let has_worked = self.needs_epoch(horizon);
            while self.needs_epoch(horizon) {
                self.run_epoch(horizon, rejections)?;
                options.rebuild = false;
            }
            self.removals.act(&self.job, &mut self.intake.ledger)?;
            self.roll(Some(now()))?;
            if self.intake.ledger.has_changes() || has_worked && (!options.once || now() < patience)
            {
                continue;
            }
            let deadline =
                self.coordinator.as_ref().and_then(|coordinator| coordinator.next_deadline);
            if options.once && !(lookout.arrivals.is_settling(now()) && now() < patience) {
                if deadline.is_none_or(|deadline| deadline > now())
                    || std::mem::replace(&mut has_looked_again, true)
                {
                    return Ok(());
                }
                lookout.scan_soon(0);
                continue;
            }
            deadline
                .iter()
                .filter(|_| !options.once)
                .for_each(|&deadline| lookout.scan_for(deadline));
            lookout.wait(self.outputs.next_roll(&self.plan, &self.manifest));
        }
    }

    fn take_requests(&mut self, lookout: &mut Lookout) -> Result<()> {
        if self.intake.held.is_empty() {
            return Ok(());
        }
        for (path, request) in self.job.state()?.requests()? {
            let is_open =
                self.intake.held.get(&request.key).is_some_and(|held| {
                    held.has_changed && held.stamp.is_same_version(&request.stamp)
                });
            if !is_open {
                disk::remove(&path)?;
            } else if !self.answered.contains(&path) {
                self.answered.push(path);
                let key = request.key.clone();
                self.intake.requests.push(request);
                self.intake.retry.insert(key.clone());
                lookout.look_at(&key, &mut self.intake);
            }
        }
        Ok(())
    }

    fn admit(&mut self, lookout: &mut Lookout) -> Result<()> {
        self.removals.consider(&self.job, &std::mem::take(&mut lookout.recognised));
        let mut files = lookout.ready();
        let offered: Vec<_> = files.iter().map(|file| file.key.clone()).collect();
        if let Some(history) = self.history.take() {
            files = history.complete(&self.job, files)?;
        }
        if files.is_empty() {
            return Ok(());
        }
        let archived: Vec<_> = files
            .iter()
            .filter(|file| file.archived.is_some())
            .map(|file| (file.key.clone(), file.stamp, file.path.clone()))
            .collect();
        let mut plan = Some(self.plan.clone());
        let planner = |columns: &Columns| plan_for(&self.job, &self.manifest, columns);
        let mut admission = self.intake.admit(files, &mut plan, &planner, self.is_first_epoch)?;
        // Nothing would ever look at an archived file again, so it cannot be left held.
        for (key, stamp, path) in archived {
            if let Some(held) = self.intake.held.get(&key).filter(|held| held.stamp == stamp) {
                return Err(Error::BadFile {
                    file: path.display().to_string(),
                    reason: held.reason.clone(),
                });
            }
        }
        lookout.taken(&offered, &admission.unfinished, &mut self.intake);
        self.removals.consider(&self.job, &admission.linked);
        if let Some(plan) = plan.filter(|plan| !Arc::ptr_eq(plan, &self.plan)) {
            (self.plan, self.coordinator) = (plan, None);
            self.roll(Some(now()))?;
            lookout.scan_soon(0);
        }
        let depth =
            |node| self.plan.turns.iter().find(|turn| turn.source == node).map(|turn| turn.depth);
        admission.deliveries.sort_by_key(|file| depth(file.node));
        self.backlog.extend(admission.deliveries);
        self.withdrawn.extend(admission.withdrawn);
        Ok(())
    }

    fn needs_epoch(&self, horizon: Micros) -> bool {
        let is_due = self.coordinator.as_ref().is_none_or(|coordinator| {
            coordinator.next_deadline.is_some_and(|deadline| deadline <= horizon)
        });
        self.is_first_epoch
            || is_due
            || !self.backlog.is_empty()
            || self.intake.ledger.has_changes()
            || self.intake.held != self.manifest.held
    }

    fn next_files(&mut self) -> Vec<Delivery> {
        let (mut files, mut bytes) = (Vec::new(), 0);
        while let Some(file) =
            self.backlog.pop_front_if(|_| bytes < EPOCH_BYTES || self.outputs.replaces_output)
        {
            bytes += file.bytes();
            files.push(file);
        }
        files
    }

    /// By node: the tables that may change in this epoch, and all that feeds them.
    fn tables_to_refresh(&self, files: &[Delivery], may_touch_all: bool) -> Vec<bool> {
        let mut refresh = vec![false; self.plan.ops.len()];
        for (sink, ..) in
            self.job.graph.sinks().filter(|(sink, ..)| self.plan.sink(*sink).shape == Shape::Table)
        {
            let upstream = self.job.graph.upstream(sink);
            if may_touch_all || files.iter().any(|file| upstream[file.node]) {
                refresh.iter_mut().zip(upstream).for_each(|(refresh, feeds)| *refresh |= feeds);
            }
        }
        refresh
    }

    fn run_epoch(&mut self, horizon: Micros, rejections: &mut Rejections) -> Result<()> {
        let is_replanned = self.coordinator.is_none();
        let mut coordinator = match self.coordinator.take() {
            Some(coordinator) => coordinator,
            None => start_actors(&self.job, &self.plan, &self.manifest, &self.control)?,
        };
        self.roll(Some(Micros::MIN))?;
        let files = self.next_files();
        let horizon = if self.backlog.is_empty() { horizon } else { Micros::MIN };
        let mut withdrawn = std::mem::take(&mut self.withdrawn);
        withdrawn.extend(files.iter().flat_map(|file| file.replaces.clone()));
        let may_touch_all = self.is_first_epoch
            || is_replanned
            || coordinator.next_deadline.is_some_and(|deadline| deadline <= horizon);
        let epoch = Epoch {
            number: self.manifest.commit + 1,
            now: now().max(self.manifest.now + 1),
            horizon,
            withdrawn,
            refresh: self.tables_to_refresh(&files, may_touch_all),
        };
        let mut manifest = self.manifest.clone();
        let framings = self.outputs.framings(&self.plan, &mut manifest)?;
        let (parts, origins) = ((&*self.job, &*self.plan), self.intake.ledger.origins());
        let work = epoch::work(parts, &manifest, epoch, files, origins, &self.control, |node| {
            framings.get(&node).cloned()
        });
        let reports = coordinator.run_epoch(&work)?;
        self.coordinator = Some(coordinator);

        let rejected: u64 =
            reports.iter().flat_map(|report| &report.counts).map(|counts| counts.rejected).sum();
        let mut written = epoch::absorb(&mut manifest, &self.plan, &work, reports);
        self.outputs.stage(&self.plan, &work, &mut manifest)?;
        self.outputs.roll(&self.plan, &mut manifest, Some(now()))?;
        written.extend(self.record_receipts(&work, &mut manifest)?);
        self.commit(manifest, written)?;
        self.is_first_epoch = false;
        log_epoch(&work, rejected);
        if rejected > 0 {
            *rejections =
                Rejections { rows: rejections.rows + rejected, causes: work.rejects.causes() };
        }
        Ok(())
    }

    fn record_receipts(&mut self, work: &Work, manifest: &mut Manifest) -> Result<Option<Writer>> {
        let ledger = &mut self.intake.ledger;
        for file in work.deliveries.iter().flat_map(|deliveries| &deliveries.files) {
            let receipt = ledger.receipt_mut(file.receipt);
            receipt.tally += *file.tally.lock().unwrap_or_else(PoisonError::into_inner);
            receipt.commit = manifest.commit;
        }
        let mut records =
            ledger.take_changes(&self.backlog.iter().map(|file| file.receipt).collect());
        if self.backlog.is_empty() && self.stored_records > 2 * ledger.size() + RECORDS_PER_BLOCK {
            self.receipts.start_anew();
            (records, self.stored_records) = (ledger.all_records().collect(), 0);
        }
        self.stored_records += records.len();
        for block in records.chunks(RECORDS_PER_BLOCK) {
            let bytes: Vec<u8> = block.iter().flat_map(codec::encode::<Record>).collect();
            self.receipts.append(&log_name(manifest.token, manifest.commit, "receipts"), &bytes)?;
        }
        let (log, written) = self.receipts.seal();
        manifest.receipts = log;
        manifest.next_position = self.intake.next_position;
        manifest.columns.clone_from(&self.intake.columns);
        manifest.held.clone_from(&self.intake.held);
        Ok(written)
    }

    fn commit(&mut self, manifest: Manifest, written: Vec<Writer>) -> Result<()> {
        let state = self.job.state()?;
        let has_other_logs =
            !manifest.logs().map(|log| &log.name).eq(self.manifest.logs().map(|log| &log.name));
        state.commit(&manifest, written, has_other_logs)?;
        self.manifest = manifest;
        self.outputs.publisher.publish(self.manifest.token, &self.manifest.publications)?;
        if has_other_logs || self.is_first_epoch {
            state.sweep(&self.manifest)?;
        }
        if self.backlog.is_empty() {
            let held = &self.intake.held;
            self.intake
                .requests
                .retain(|request| held.get(&request.key).is_some_and(|held| held.has_changed));
            if self.intake.requests.is_empty() {
                self.answered.drain(..).try_for_each(|path| disk::remove(&path))?;
            }
        }
        Ok(())
    }

    /// Publishes the open parts that are due by `now`, or all of them, in a commit of their own.
    fn roll(&mut self, now: Option<Micros>) -> Result<()> {
        if self.manifest.sinks.values().all(|sink| sink.open.is_empty()) {
            return Ok(());
        }
        let mut manifest = Manifest { publications: Vec::new(), ..self.manifest.clone() };
        self.outputs.roll(&self.plan, &mut manifest, now)?;
        let open_parts = |manifest: &Manifest| {
            manifest.sinks.values().map(|sink| sink.open.len()).sum::<usize>()
        };
        if open_parts(&manifest) < open_parts(&self.manifest) {
            self.commit(manifest, Vec::new())
        } else {
            Ok(())
        }
    }
}

fn log_epoch(work: &Work, rejected: u64) {
    let files = work.deliveries.iter().flat_map(|deliveries| &deliveries.files);
    let rows: u64 = files
        .clone()
        .map(|file| file.tally.lock().unwrap_or_else(PoisonError::into_inner).rows)
        .sum();
    if let Some(last) = files.clone().last() {
        tracing::info!(
            commit = work.epoch.number,
            files = files.count(),
            rows,
            rejected,
            "committed {}",
            last.key.name.display()
        );
    }
    if let Some(cause) = work.rejects.causes().first() {
        tracing::warn!(
            "rejected {rejected} row(s), such as {}, line {}: {}",
            cause.file,
            cause.line,
            cause.reason
        );
    }
}
