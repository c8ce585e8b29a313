//! `run` reads the files that are there in a single epoch, and keeps no state.
//!
//! Every sink's result is complete before the first one replaces an earlier result. A file that
//! `watch` would hold fails the run.

use std::sync::Arc;

use tempfile::TempDir;

use super::executor::Executor;
use super::intake::{Candidate, Intake, Listed};
use super::{Summary, epoch};
use crate::error::{Error, IoContext, Result};
use crate::inspect::{self, report::Status};
use crate::job::{Job, Purpose, Settings, Topology};
use crate::ops::operator::Epoch;
use crate::plan::{Mode, Plan};
use crate::protocol::arrival::Marker;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::Manifest;
use crate::protocol::mirror::{MirrorCommit, MirrorStep};
use crate::protocol::outputs::{Publication, SinkKind, Token};
use crate::stage::{Control, EpochResult, InputSplit, Work};
use crate::storage::location::Location;
use crate::storage::sinks::{Destination, PendingOutput, RunLocks, WriteMode};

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
    let (mut job, control) = (Job::open(topology, settings, Purpose::Run)?, control.clone());
    let _staging = stage_in_temporary_folder(&mut job)?;
    let job = Arc::new(job);
    if !job.graph.problems.is_empty() {
        inspect::check_job(&job, Mode::Run)?;
    }
    super::join(super::spawn(move || match job.settings.leads() {
        true => Executor::lead((&job, &control), (Mode::Run, false), |executor| {
            run_job(executor, |plan, work| run_stages(executor, plan, work))
        }),
        false => Executor::follow(&job, Mode::Run, &control),
    })?)
}

fn run_stages(executor: &Executor, plan: &Arc<Plan>, work: &Arc<Work>) -> Result<EpochResult> {
    let bytes = work.splits.iter().map(|source| source.files.iter().map(InputSplit::bytes).sum());
    executor.start(plan, vec![None; plan.ops.len()], &Vec::from_iter(bytes))?.run_epoch(work)
}

/// A cluster may have to start again, so it prints nothing before its end.
fn is_staged(job: &Job, sink: &Destination) -> bool {
    sink.kind != SinkKind::Stdout || job.settings.processes() > 1
}

/// `run` has no state, in which the sinks that keep no output would stage theirs.
fn stage_in_temporary_folder(job: &mut Job) -> Result<Option<TempDir>> {
    if !job.sinks.destinations().any(|(_, sink)| !sink.kind.keeps_output() && is_staged(job, sink))
    {
        return Ok(None);
    }
    let folder = tempfile::tempdir().context("write in", &std::env::temp_dir())?;
    job.sinks = job.sinks.staging_in(Location::Disk(folder.path().to_owned()));
    Ok(Some(folder))
}

pub(super) fn run_job(
    executor @ Executor { job, control, .. }: &Executor,
    host: impl FnOnce(&Arc<Plan>, &Arc<Work>) -> Result<EpochResult>,
) -> Result<Summary> {
    if job.graph.notify.is_some() {
        tracing::info!("`run` sends no events to [notify]; `watch` and `watch --once` do");
    }
    let files = find_inputs(job)?;
    let _locks = executor.outages.retrying(|| RunLocks::take(&job.sinks))?;
    let mut manifest = Manifest::new(super::new_token(false));
    let mut intake = Intake::new(executor, Mode::Run, Ledger::default(), &manifest);
    let (plan, splits) = admit_all(job, &mut intake, files)?;
    plan.notes.iter().for_each(|note| tracing::warn!("{note}"));

    let staged = job.sinks.destinations().filter(|(_, sink)| is_staged(job, sink));
    let modes = staged.map(|(node, _)| (node, WriteMode::Replace)).collect();
    let (only, origins) = (Epoch { number: 1, ..Epoch::default() }, intake.ledger.origins());
    let work = epoch::work((executor, &plan), &manifest, only, splits, origins, modes)?;
    let finished = host(&plan, &work)?;
    epoch::absorb(&mut manifest, &plan, &work, finished)?;
    stage(&plan, &work, &mut manifest)?;
    control.check()?;
    job.sinks.publish(&manifest, &executor.outages)?;

    let status = Status::of_job(job, &manifest, false)?;
    let mismatches = inspect::mismatches(&plan, control, &status);
    Ok(Summary { rejected: status.rejected, status, causes: work.rejects.causes(), mismatches })
}

/// A file that `watch` would hold or wait for is an error here.
fn admit_all(
    job: &Job,
    intake: &mut Intake,
    files: Vec<Listed>,
) -> Result<(Arc<Plan>, Vec<InputSplit>)> {
    let mut plan = None;
    let found = intake.prove(Candidate::in_order(files))?;
    let admission =
        intake.admit(found, &mut plan, &|columns| job.plan(columns, Mode::Run), true)?;
    if let Some((key, held)) = intake.holds.files().first_key_value() {
        let file = key.name.to_string_lossy().into();
        return Err(Error::BadFile { file, reason: held.reason.clone() });
    }
    if let Some((key, _)) = admission.unfinished.first() {
        return Err(Error::Changed { file: key.name.to_string_lossy().into() });
    }
    let splits = admission.admitted.into_iter().filter_map(|file| file.split);
    Ok((plan.expect("admitting files makes a plan"), splits.collect()))
}

fn find_inputs(job: &Job) -> Result<Vec<Listed<'_>>> {
    let scans: Vec<_> =
        job.sources.values().map(|source| (source, source.scanner.scan(None))).collect();
    let loops = scans.iter().flat_map(|(source, scan)| {
        scan.conflicts.iter().map(|&writer| job.loop_problem(source, writer))
    });
    job.refuse(loops.chain(job.overlaps(Mode::Run)).collect())?;
    let mut found = Vec::new();
    for (source, mut scan) in scans {
        scan.failure.map_or(Ok(()), Err)?;
        if let Some((name, error)) = scan.unreadable.pop() {
            let (file, reason) =
                (name.display().to_string(), format!("it cannot be read: {error}"));
            return Err(Error::BadFile { file, reason });
        }
        source.require_input(&scan.files)?;
        if let Some(pipe) = source.pipes().next().filter(|_| job.settings.processes() > 1) {
            let pipe = pipe.display();
            return Err(Error::Usage(format!("a cluster cannot read {pipe}; save it as a file")));
        }
        scan.files.extend(source.pipes().map(|name| (name, Default::default())));
        let (before, mut unmarked) = (found.len(), Vec::new());
        found.reserve_exact(scan.files.len());
        for (name, stamp) in scan.files {
            match source.scanner.marker(&name)? {
                Marker::Missing => unmarked.push(name),
                _ => found.push((source, name, stamp)),
            }
        }
        if let Some(name) = unmarked.first() {
            let (count, name) = (unmarked.len(), name.display());
            tracing::warn!("left out {count} file(s) that have no marker yet, such as {name}");
        } else if found.len() == before {
            tracing::warn!("source `{}` has no files", source.name);
        }
    }
    Ok(found)
}

/// Lists every sink's result in the manifest, so all are complete before the first replaces an earlier one.
fn stage(plan: &Plan, work: &Work, manifest: &mut Manifest) -> Result<()> {
    // A result without rows is still a file with a header, unless it has partitions.
    for (&node, output) in &work.outputs {
        let steps = steps(output, plan.sink(node).partitions.is_empty(), manifest.token)?;
        manifest.publications.extend(output.sink.bundle(steps, (plan, node), work.author)?);
        if plan.graph.sink(node).is_mirror() {
            let step = MirrorStep::Replace { former_owner: None };
            let commit = MirrorCommit::new(manifest.commit, step, &plan.sink(node).fields, false);
            manifest.mirrors.insert(output.sink.destination().name.clone(), commit);
        }
    }
    if let Some(output) = &work.rejects.output {
        manifest.publications.extend(steps(output, false, manifest.token)?);
    }
    Ok(())
}

fn steps(output: &PendingOutput, needs_file: bool, token: Token) -> Result<Vec<Publication>> {
    let sink = output.sink.destination();
    let claim = sink.kind.keeps_output().then(|| sink.claim(token, false)).transpose()?;
    let files = output.finish(needs_file)?.into_iter();
    Ok(claim.into_iter().chain(files.map(|it| sink.publication(it.staged, it.action))).collect())
}
