//! Checks a topology against the headers of the files that exist. It plans as `run` and `watch` do,
//! so it reports their mistakes, but it reads no row and writes nothing.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::job::{Job, Purpose, Settings, Topology, read_header};
use crate::plan::{Columns, Mode, Plan, explain};
use crate::protocol::renames::Renames;

/// A topology without mistakes.
pub struct Checked {
    plan: Arc<Plan>,
    /// The same topology as `watch` would run it, unless that refuses it.
    live: Option<Arc<Plan>>,
    workers: usize,
    /// The notes say what could not be checked, or may be a mistake.
    pub notes: Vec<String>,
    /// Inputs that are missing or cannot be used. `run` would fail, and `watch` would wait.
    pub warnings: Vec<String>,
}

impl Checked {
    /// Lists each node with whether its output is a `"stream"` or a `"table"` in `watch`. The list is
    /// empty if `watch` would refuse the topology.
    pub fn output_kinds(&self) -> Vec<(&str, &'static str)> {
        let nodes = self.plan.graph.nodes.iter().enumerate();
        let kind = |node| explain::output_kind(self.live.as_deref(), node);
        nodes.filter_map(|(index, node)| Some((node.title.as_str(), kind(index)?))).collect()
    }

    /// The actors and edges.
    pub fn to_text(&self) -> String {
        explain::text(&self.plan, self.live.as_deref(), self.workers)
    }

    /// Gives the nodes that the queries are compiled to, as a topology would have them.
    pub fn queries_to_text(&self) -> String {
        explain::queries(&self.plan)
    }

    /// Gives the actors and edges as a Mermaid chart.
    pub fn to_mermaid(&self) -> String {
        explain::mermaid(&self.plan, self.live.as_deref(), self.workers)
    }
}

/// Reports all of a topology's mistakes at once. Reads headers where files exist.
/// For [`Mode::Watch`] it also looks at the state and the sinks, and refuses what `watch` would.
pub fn check(topology: &Topology, settings: &Settings, mode: Mode) -> Result<Checked> {
    let job = Job::open(
        topology,
        settings,
        if mode == Mode::Run { Purpose::Check } else { Purpose::Watch },
    )?;
    let has_state = settings.state.is_some() || topology.rejects_folder().is_some();
    if mode == Mode::Run
        || !has_state
        || job.awaited.is_some()
        || job.plan(&Columns::new(), mode).is_err()
    {
        return check_job(&job, mode);
    }
    job.require_own_state()?;
    let mut manifest = super::committed::manifest(&job)?;
    let plan = super::fit_state(&job, &mut manifest)?;
    let checked = check_columns(&job, mode, &manifest.columns)?;
    // A running `watch` owns the sinks already, and a new one first completes the last commit, so
    // neither case is checked.
    let unpublished = job.sinks.unpublished(&manifest)?;
    for (node, sink) in job.sinks.destinations() {
        if unpublished.iter().all(|it| it.sink.0 != sink.name) && !job.state()?.is_locked() {
            if job.graph.sink(node).is_mirror() {
                let published = job.sinks.by_node[&node].last_published()?;
                super::mirrored_commit(&job, (&plan, node), &manifest, published)?;
            } else {
                super::require_own_output(&job, &plan, &manifest, node)?;
            }
        }
    }
    Ok(checked)
}

pub(crate) fn check_job(job: &Job, mode: Mode) -> Result<Checked> {
    check_columns(job, mode, &Columns::new())
}

/// `settled` has the columns that a state has fixed, which later files do not change.
fn check_columns(job: &Job, mode: Mode, settled: &Columns) -> Result<Checked> {
    let (mut problems, mut notes, mut warnings) = (job.overlaps(mode), Vec::new(), Vec::new());
    let (mut columns, mut headers, mut failure) = (Columns::new(), Vec::new(), None);
    for source in job.sources.values() {
        let scan = source.scanner.scan(None);
        failure = failure.or(scan.failure);
        problems.extend(scan.conflicts.iter().map(|&writer| job.loop_problem(source, writer)));
        warnings.extend(source.require_input(&scan.files).err().map(|error| error.to_string()));
        for (name, stamp) in scan.files {
            match read_header(&source.scanner, &source.options, &name, &stamp) {
                Ok(header) if header.columns.is_empty() => {}
                Ok(mut header) => {
                    if settled.get(&source.name).is_some_and(|known| known.ignores_partitions) {
                        header.hide_partitions();
                    }
                    let known = columns.entry(source.name.clone()).or_default();
                    known.add_file(&header.columns, &header.types);
                    known.open |= header.open;
                    headers.push((source, name, header));
                }
                Err(fault) => warnings.push(unusable(&name, fault)),
            }
        }
        columns.extend(settled.get(&source.name).map(|known| (source.name.clone(), known.clone())));
        if !columns.contains_key(&source.name) && source.options.columns.is_none() {
            notes.push(format!(
                "source `{}` has no file with a header yet, so its columns are not checked",
                source.name
            ));
        }
    }
    let plan = match job.plan(&columns, mode) {
        Err(Error::Topology(found)) => {
            return Err(job.graph.report([found.problems, problems].concat()).into());
        }
        plan => job.refuse(problems).and(plan)?,
    };
    failure.map_or(Ok(()), Err)?;
    let renames =
        Renames::among(settled, headers.iter().map(|(source, _, it)| (&*source.name, it)));
    for (source, name, header) in &headers {
        let renamed = || source.renamed_key(&renames, &plan, header);
        let incompatibility = plan.source(source.node).incompatibility(header).or_else(renamed);
        warnings.extend(incompatibility.map(|reason| unusable(name, reason)));
    }
    let live = match mode {
        Mode::Watch => Some(plan.clone()),
        Mode::Run => job.plan(&columns, Mode::Watch).ok(),
    };
    notes.extend(live.as_ref().unwrap_or(&plan).notes.clone());
    // A bare name is looked for on the PATH of `watch`, which may be another than this one.
    if let Some(program) = job.graph.notify.as_ref().map(|notify| &notify.words[0])
        && program.contains(std::path::is_separator)
        && !job.base.join(program).is_file()
    {
        notes.push(format!(
            "[notify] cannot run `{program}`, since there is no such file; each argument needs an \
             entry of its own in `command`"
        ));
    }
    Ok(Checked { plan, live, workers: job.settings.workers.get(), notes, warnings })
}

fn unusable(name: &Path, reason: impl Display) -> String {
    format!("cannot use {}: {reason}", name.display())
}
