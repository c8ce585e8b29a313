//! `run`: one epoch over what is there, whose state is not kept.

use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::intake::{Candidate, Intake};
use super::{Summary, epoch};
use crate::actors::Coordinator;
use crate::error::{Error, IoContext, Result};
use crate::inspect::{self, report::Status};
use crate::job::{Feed, Job, Settings, Topology};
use crate::ops::operator::Epoch;
use crate::plan::{Mode, Plan};
use crate::protocol::arrival::Marker;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{PlaceKind, Token};
use crate::stage::{Control, Delivery, Report, Work};
use crate::storage::disk::{self, Lock};
use crate::storage::output::{Framing, Part, Place, Spool, Tenant, deliver};

/// Reads what is there, finishes every join, and replaces the output of an earlier run.
///
/// If it fails, the earlier output stays.
pub fn run(topology: &Topology, settings: &Settings) -> Result<Summary> {
    run_with(topology, settings, &Arc::default())
}

/// Like [`run`], while another thread follows or stops it.
pub fn run_with(
    topology: &Topology,
    settings: &Settings,
    control: &Arc<Control>,
) -> Result<Summary> {
    let (mut job, control) = (Job::new(topology, settings), control.clone());
    let _staging = stage_callbacks_apart(&mut job)?;
    let job = Arc::new(job);
    super::join(super::spawn(move || run_job(&job, &control, on_actors))?)
}

fn on_actors(plan: &Arc<Plan>, work: &Arc<Work>) -> Result<Vec<Report>> {
    Coordinator::start(plan, &work.budget, &work.control, |_| None)?.run_epoch(work)
}

/// `run` has no state to stage them in, and other runs may have the same callbacks.
fn stage_callbacks_apart(job: &mut Job) -> Result<Vec<TempDir>> {
    let callbacks = job.places.values_mut().filter(|place| place.kind == PlaceKind::Callback);
    let apart = |place: &mut Place| {
        let folder = tempfile::tempdir().context("write in", &std::env::temp_dir())?;
        place.hidden = folder.path().to_owned();
        Ok(folder)
    };
    callbacks.map(apart).collect()
}

pub(super) fn run_job(
    job: &Arc<Job>,
    control: &Arc<Control>,
    host: impl FnOnce(&Arc<Plan>, &Arc<Work>) -> Result<Vec<Report>>,
) -> Result<Summary> {
    if !job.graph.problems.is_empty() {
        inspect::check_job(job, Mode::Run)?;
    }
    let files = find_inputs(job)?;
    let _tenancy = Tenancy::take(job)?;
    let mut manifest = Manifest::new(super::new_token(false));
    let mut intake = Intake::new(job, Mode::Run, Ledger::default(), &manifest, control);
    let (plan, deliveries) = admit_all(job, &mut intake, files)?;
    plan.notes.iter().for_each(|note| tracing::warn!("{note}"));

    let framing = |node| match job.places[&node].kind {
        PlaceKind::Folder => Some(Framing::Parts),
        PlaceKind::File | PlaceKind::Callback => Some(Framing::Whole),
        PlaceKind::Stdout => None,
    };
    let (only, origins) = (Epoch { number: 1, ..Epoch::default() }, intake.ledger.origins());
    let work = epoch::work((job, &plan), &manifest, only, deliveries, origins, control, framing);
    let reports = host(&plan, &work)?;
    epoch::absorb(&mut manifest, &plan, &work, reports);
    publish_all(&plan, &work)?;

    let status = Status::new(&job.graph, &manifest, false);
    let mismatches = inspect::mismatches(&plan, control, &status);
    Ok(Summary { rejected: status.rejected, status, causes: work.rejects.causes(), mismatches })
}

/// A file that `watch` would hold or wait for is an error here.
fn admit_all(
    job: &Job,
    intake: &mut Intake,
    files: Vec<Candidate>,
) -> Result<(Arc<Plan>, Vec<Delivery>)> {
    let mut plan = None;
    let admission =
        intake.admit(files, &mut plan, &|columns| job.plan(columns, Mode::Run), true)?;
    if let Some((key, held)) = intake.holds.files().first_key_value() {
        let file = key.name.to_string_lossy().into();
        return Err(Error::BadFile { file, reason: held.reason.clone() });
    }
    if let Some((key, _)) = admission.unfinished.first() {
        return Err(Error::Changed { file: key.name.to_string_lossy().into() });
    }
    Ok((plan.expect("admitting files makes a plan"), admission.deliveries))
}

fn find_inputs(job: &Job) -> Result<Vec<Candidate>> {
    let scans: Vec<_> = job.feeds.values().map(|feed| (feed, feed.scanner.scan(None))).collect();
    let loops = scans.iter().flat_map(|(feed, scan)| {
        scan.conflicts.iter().map(|&writer| job.loop_problem(feed, writer))
    });
    job.refuse(loops.chain(job.shared_places()).collect())?;
    let mut found = Vec::new();
    for (feed, mut scan) in scans {
        if let Some((name, error)) = scan.unreadable.pop() {
            let (file, reason) =
                (name.display().to_string(), format!("it cannot be read: {error}"));
            return Err(Error::BadFile { file, reason });
        }
        feed.require_input(&scan.files)?;
        scan.files.extend(pipes(feed).map(|name| (name, Default::default())));
        let is_marked = |(name, _): &(PathBuf, _)| feed.scanner.marker(name) != Marker::Missing;
        let (files, unmarked): (Vec<_>, Vec<_>) = scan.files.into_iter().partition(is_marked);
        if let Some((name, _)) = unmarked.first() {
            let (count, name) = (unmarked.len(), name.display());
            tracing::warn!("left out {count} file(s) that have no marker yet, such as {name}");
        } else if files.is_empty() {
            tracing::warn!("source `{}` has no files", feed.name);
        }
        found.extend(files.into_iter().map(|(name, stamp)| Candidate::new(feed, &name, stamp)));
    }
    found.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(found)
}

/// The paths that name a pipe or standard input, which a scan passes over.
fn pipes(feed: &Feed) -> impl Iterator<Item = PathBuf> {
    let plain = feed.scanner.selection.patterns.iter().filter(|pattern| !pattern.is_glob());
    plain.map(|pattern| pattern.root().to_owned()).filter(|name| {
        let path = feed.scanner.path(name);
        !path.is_dir() && !path.is_file()
    })
}

/// The locks on the sinks. However the run ends, it leaves nothing behind but output.
struct Tenancy<'a> {
    rejects: Option<&'a Place>,
    locked: Vec<(&'a Place, Lock)>,
    created: Vec<PathBuf>,
}

impl<'a> Tenancy<'a> {
    fn take(job: &'a Job) -> Result<Self> {
        let mut tenancy = Self { rejects: None, locked: Vec::new(), created: Vec::new() };
        for place in job.places.values().filter(|place| place.kind.is_on_disk()) {
            if let Tenant::Watch(_) = place.tenant()? {
                return Err(Error::Occupied { path: place.path.clone() });
            }
            let (lock, created) = place.lock()?;
            tenancy.locked.push((place, lock));
            tenancy.created.extend(created);
        }
        tenancy.rejects = job.rejects.as_ref();
        Ok(tenancy)
    }
}

impl Drop for Tenancy<'_> {
    fn drop(&mut self) {
        let places = self
            .locked
            .iter()
            .map(|(place, _)| (*place, true))
            .chain(self.rejects.map(|place| (place, false)));
        for (place, holds_lock) in places {
            if let Err(error) = place.vacate(holds_lock) {
                tracing::warn!("{error}");
            }
        }
        self.created
            .iter()
            .rev()
            .chain(self.rejects.map(|place| &place.path))
            .for_each(|folder| disk::remove_folder_if_empty(folder));
    }
}

/// Every output is complete before the first replaces an earlier one.
fn publish_all(plan: &Plan, work: &Work) -> Result<()> {
    for (node, spool) in work.spools.iter().enumerate() {
        // A result without rows is still a file with a header.
        if let Some(spool) = spool.as_ref().filter(|_| plan.sink(node).partitions.is_empty()) {
            spool.touch()?;
        }
    }
    let spools: Vec<&Spool> = work.spools.iter().flatten().chain(&work.rejects.spool).collect();
    let finished = spools.iter().map(|spool| spool.finish()).collect::<Result<Vec<_>>>()?;
    work.control.check()?;
    // A callback may fail, and the earlier output is then to stay.
    let (calls, files): (Vec<_>, Vec<_>) =
        spools.into_iter().zip(finished).partition(|(spool, _)| !spool.place.kind.is_on_disk());
    for (spool, parts) in calls {
        for staged in parts.iter().map(|part| spool.place.staged_path(&part.staged)) {
            let commit = (work.token, work.epoch.number);
            deliver(&plan.graph.code, &spool.place.name, commit, &spool.columns(), &staged)?;
        }
    }
    files.into_iter().try_for_each(|(spool, parts)| publish(spool, parts, work.token))
}

fn publish(spool: &Spool, parts: Vec<Part>, token: Token) -> Result<()> {
    let place = &spool.place;
    place.retire(token, |writer| !writer.of_watch)?;
    let mut folders = std::collections::BTreeSet::new();
    for part in parts {
        let target = part.target.map_or(place.path.clone(), |target| place.path.join(target));
        disk::create_folders(disk::parent(&target))?;
        disk::rename(&place.hidden.join(&part.staged.name), &target)?;
        folders.insert(disk::parent(&target).to_owned());
    }
    folders.iter().try_for_each(|folder| disk::sync_folder(folder))
}
