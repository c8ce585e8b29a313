//! `run`: one epoch over what is there, whose state is not kept.

use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::intake::{Candidate, Intake};
use super::site::Site;
use super::{Summary, epoch};
use crate::error::{Error, IoContext, Result};
use crate::inspect::{self, report::Status};
use crate::job::{Feed, Job, Settings, Topology};
use crate::ops::operator::Epoch;
use crate::plan::{Mode, Plan};
use crate::protocol::address::is_in_bucket;
use crate::protocol::arrival::Marker;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{PlaceKind, Token};
use crate::stage::{Control, Delivery, Finished, Work};
use crate::storage::disk;
use crate::storage::lock::Lock;
use crate::storage::output::{Framing, Part, Place, Spool, Tenant, deliver, print, write_to_pipe};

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
    let _staging = stage_apart(&mut job)?;
    let job = Arc::new(job);
    if !job.graph.problems.is_empty() {
        inspect::check_job(&job, Mode::Run)?;
    }
    super::join(super::spawn(move || match Site::leads(&job) {
        true => Site::lead((&job, &control), (Mode::Run, false), |site| {
            run_job(site, |plan, work| run_stages(site, plan, work))
        }),
        false => Site::follow(&job, Mode::Run, &control),
    })?)
}

fn run_stages(site: &Site, plan: &Arc<Plan>, work: &Arc<Work>) -> Result<Finished> {
    let bytes = work.deliveries.iter().map(|source| source.files.iter().map(Delivery::bytes).sum());
    site.start(plan, vec![None; plan.ops.len()], &Vec::from_iter(bytes))?.run_epoch(work)
}

/// A cluster may have to start again, so it prints nothing before its end.
fn is_staged(job: &Job, place: &Place) -> bool {
    place.kind != PlaceKind::Stdout || job.settings.processes() > 1
}

/// For callbacks and standard output: `run` has no state to stage them in.
fn stage_apart(job: &mut Job) -> Result<Vec<TempDir>> {
    let is_apart = |place: &Place| !place.kind.is_on_disk() && is_staged(job, place);
    let nodes: Vec<usize> = job.places.iter().filter(|it| is_apart(it.1)).map(|it| *it.0).collect();
    let places = job.places.iter_mut().filter(|it| nodes.contains(it.0)).map(|it| it.1);
    let apart = |place: &mut Place| {
        let folder = tempfile::tempdir().context("write in", &std::env::temp_dir())?;
        place.hidden = folder.path().to_owned();
        Ok(folder)
    };
    places.map(apart).collect()
}

pub(super) fn run_job(
    site @ Site { job, control, .. }: &Site,
    host: impl FnOnce(&Arc<Plan>, &Arc<Work>) -> Result<Finished>,
) -> Result<Summary> {
    let files = find_inputs(job)?;
    let _tenancy = Tenancy::take(job)?;
    let mut manifest = Manifest::new(super::new_token(false));
    let mut intake = Intake::new(site, Mode::Run, Ledger::default(), &manifest);
    let (plan, deliveries) = admit_all(job, &mut intake, files)?;
    plan.notes.iter().for_each(|note| tracing::warn!("{note}"));

    let framing = |node| match job.places[&node].kind {
        PlaceKind::Folder => Some(Framing::Parts),
        _ => is_staged(job, &job.places[&node]).then_some(Framing::Whole),
    };
    let (only, origins) = (Epoch { number: 1, ..Epoch::default() }, intake.ledger.origins());
    let work = epoch::work((site, &plan), &manifest, only, deliveries, origins, framing);
    let finished = host(&plan, &work)?;
    epoch::absorb(&mut manifest, &plan, &work, finished);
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
    let deliveries = admission.admitted.into_iter().filter_map(|file| file.delivery);
    Ok((plan.expect("admitting files makes a plan"), deliveries.collect()))
}

fn find_inputs(job: &Job) -> Result<Vec<Candidate>> {
    let scans: Vec<_> = job.feeds.values().map(|feed| (feed, feed.scanner.scan(None))).collect();
    let loops = scans.iter().flat_map(|(feed, scan)| {
        scan.conflicts.iter().map(|&writer| job.loop_problem(feed, writer))
    });
    job.refuse(loops.chain(job.overlaps(Mode::Run)).collect())?;
    let mut found = Vec::new();
    for (feed, mut scan) in scans {
        scan.failure.map_or(Ok(()), Err)?;
        if let Some((name, error)) = scan.unreadable.pop() {
            let (file, reason) =
                (name.display().to_string(), format!("it cannot be read: {error}"));
            return Err(Error::BadFile { file, reason });
        }
        feed.require_input(&scan.files)?;
        if let Some(pipe) = pipes(feed).next().filter(|_| job.settings.processes() > 1) {
            let pipe = pipe.display();
            return Err(Error::Usage(format!("a cluster cannot read {pipe}; save it as a file")));
        }
        scan.files.extend(pipes(feed).map(|name| (name, Default::default())));
        let (mut files, mut unmarked) = (Vec::new(), Vec::new());
        for file in scan.files {
            let is_marked = feed.scanner.marker(&file.0)? != Marker::Missing;
            if is_marked { &mut files } else { &mut unmarked }.push(file);
        }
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
        !is_in_bucket(&path) && !path.is_dir() && !path.is_file()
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
        // A folder that was there before stays, even if it is empty: a service may depend on it.
        tenancy
            .created
            .extend(job.rejects.iter().map(|it| it.path.clone()).filter(|it| !it.exists()));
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
        self.created.iter().rev().for_each(|folder| disk::remove_folder_if_empty(folder));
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
    let token = work.author.token;
    // A callback may fail, and the earlier output is then to stay.
    let (calls, files): (Vec<_>, Vec<_>) =
        spools.into_iter().zip(finished).partition(|(spool, _)| !spool.place.kind.is_on_disk());
    for (spool, parts) in calls {
        for staged in parts.iter().map(|part| spool.place.staged_path(&part.staged)) {
            let (commit, name) = ((token, work.epoch.number), &spool.place.name);
            match spool.place.kind {
                PlaceKind::Stdout => match print(&staged, &[]) {
                    Err(Error::OutputClosed) => {}
                    printed => printed?,
                },
                PlaceKind::Pipe => match write_to_pipe(&staged, &spool.place) {
                    Err(Error::OutputClosed) => {}
                    written => written?,
                },
                _ => deliver(&plan.graph.code, name, commit, &spool.columns(), &staged)?,
            }
        }
    }
    files.into_iter().try_for_each(|(spool, parts)| publish(spool, parts, token))
}

fn publish(spool: &Spool, parts: Vec<Part>, token: Token) -> Result<()> {
    let place = &spool.place;
    place.retire(token, |writer| !writer.of_watch)?;
    let mut folders = std::collections::BTreeSet::new();
    for part in parts {
        let target = place.target(part.target.as_deref());
        disk::create_folders(disk::parent(&target))?;
        place.release(&part.staged, &target)?;
        folders.insert(disk::parent(&target).to_owned());
    }
    folders.iter().try_for_each(|folder| disk::sync_folder(folder))
}
