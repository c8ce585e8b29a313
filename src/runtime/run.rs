//! `run`: one epoch over what is there, whose state is not kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::intake::{Candidate, Intake};
use super::{Summary, epoch};
use crate::actors::Coordinator;
use crate::error::{Error, Result};
use crate::inspect::{self, report::Status};
use crate::job::{Feed, Job, Settings, Topology};
use crate::ops::operator::Epoch;
use crate::plan::Mode;
use crate::protocol::arrival::Marker;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{PlaceKind, Token};
use crate::stage::Control;
use crate::storage::disk::{self, Lock};
use crate::storage::input::stamp_at;
use crate::storage::output::{Framing, Part, Place, Spool, Tenant};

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
    let (job, control) = (Arc::new(Job::new(topology, settings)), control.clone());
    super::join(super::spawn(move || run_job(&job, &control))?)
}

fn run_job(job: &Arc<Job>, control: &Arc<Control>) -> Result<Summary> {
    if !job.graph.problems.is_empty() {
        inspect::check_job(job, Mode::Run)?;
    }
    let files = find_inputs(job)?;
    let _tenancy = Tenancy::take(job)?;
    let mut manifest = Manifest::new(super::new_token(false));
    let mut intake = Intake::new(job, Mode::Run, Ledger::default(), &manifest, control);
    let mut plan = None;
    let admission =
        intake.admit(files, &mut plan, &|columns| job.plan(columns, Mode::Run), true)?;
    if let Some((key, held)) = intake.held.first_key_value() {
        return Err(Error::BadFile {
            file: key.name.to_string_lossy().into(),
            reason: held.reason.clone(),
        });
    }
    if let Some((key, _)) = admission.unfinished.first() {
        return Err(Error::Changed { file: key.name.to_string_lossy().into() });
    }
    let plan = plan.expect("admitting files makes a plan");

    let framing = |node| match job.places[&node].kind {
        PlaceKind::Folder => Some(Framing::Parts),
        PlaceKind::File => Some(Framing::Whole),
        PlaceKind::Stdout => None,
    };
    let only_epoch = Epoch { number: 1, ..Epoch::default() };
    let origins = intake.ledger.origins();
    let work = epoch::work(
        (job, &plan),
        &manifest,
        only_epoch,
        admission.deliveries,
        origins,
        control,
        framing,
    );
    let reports = Coordinator::start(&plan, job.settings.workers.get(), control, |_| None)?
        .run_epoch(&work)?;
    epoch::absorb(&mut manifest, &plan, &work, reports);

    for (node, spool) in work.spools.iter().enumerate() {
        spool
            .iter()
            .filter(|_| plan.sink(node).partitions.is_empty())
            .try_for_each(Spool::touch)?;
    }
    let spools: Vec<&Spool> = work.spools.iter().flatten().chain(&work.rejects.spool).collect();
    let finished = spools.iter().map(|spool| spool.finish()).collect::<Result<Vec<_>>>()?;
    control.check()?;
    spools
        .iter()
        .zip(finished)
        .try_for_each(|(spool, parts)| publish(spool, parts, manifest.token))?;

    let status = Status::new(&job.graph, &manifest, false);
    Ok(Summary { rejected: status.rejected, status, causes: work.rejects.causes() })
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
            return Err(Error::BadFile {
                file: name.display().to_string(),
                reason: format!("it cannot be read: {error}"),
            });
        }
        scan.files
            .extend(pipes(feed, &scan.files)?.into_iter().map(|name| (name, Default::default())));
        let (files, unmarked): (Vec<_>, Vec<_>) = scan
            .files
            .into_iter()
            .partition(|(name, _)| feed.scanner.marker(name) != Marker::Missing);
        if let Some((name, _)) = unmarked.first() {
            tracing::warn!(
                "left out {} file(s) that have no marker yet, such as {}",
                unmarked.len(),
                name.display()
            );
        } else if files.is_empty() {
            tracing::warn!("source `{}` has no files", feed.name);
        }
        found.extend(files.into_iter().map(|(name, stamp)| Candidate::new(feed, &name, stamp)));
    }
    found.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(found)
}

/// The paths that name a pipe or standard input. One that names nothing is an error.
fn pipes(feed: &Feed, files: &[(PathBuf, crate::protocol::Stamp)]) -> Result<Vec<PathBuf>> {
    let mut pipes = Vec::new();
    for (pattern, written) in feed.scanner.selection.patterns.iter().zip(&feed.source.paths) {
        let path = feed.scanner.path(pattern.root());
        let matches_any = || {
            files
                .iter()
                .any(|(name, _)| pattern.reach(name) == crate::protocol::pattern::Reach::Inside)
        };
        let cause = match stamp_at(&path) {
            _ if pattern.is_glob() => {
                (!matches_any()).then(|| format!("no file matches {}", written.value))
            }
            None if path != Path::new("-") => Some(format!("{} does not exist", path.display())),
            _ => {
                pipes
                    .extend((!path.is_dir() && !path.is_file()).then(|| pattern.root().to_owned()));
                None
            }
        };
        if let Some(cause) = cause {
            return Err(Error::NoInput { source_name: feed.name.clone(), cause });
        }
    }
    Ok(pipes)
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
        for place in job.places.values().filter(|place| place.kind != PlaceKind::Stdout) {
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
