//! Fits a state to the topology as it is now, or refuses the edit. `watch` and `check --watch` both
//! come here, so they give one verdict. Nothing is written.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::reread;
use crate::error::{Error, Result};
use crate::job::{Job, JobSource};
use crate::plan::edits::HELP;
use crate::plan::problem::Problem;
use crate::plan::{Columns, Mode, OutputMode, Plan, edits};
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::{Manifest, SourceColumns};
use crate::protocol::outputs::SinkKind;
use crate::protocol::pattern::Pattern;
use crate::storage::ledger::LedgerFiles;
use crate::storage::location::Location;
use crate::storage::sinks::Published;

/// Drops the state that an edit has outdated, and gives the plan to go on with.
pub fn fit_state(job: &Job, manifest: &mut Manifest) -> Result<Arc<Plan>> {
    // An edit may no longer fit the columns, and should still be refused for what it does to the state.
    edits::fit(&*job.plan(&Columns::new(), Mode::Watch)?, manifest)?;
    manifest.columns.retain(|name, _| job.sources.contains_key(name));
    keep_format_1_columns_untyped(job, manifest);
    manifest.columns.extend(super::parts::columns_of_parts(job, manifest.token)?);
    let plan = job.plan(&manifest.columns, Mode::Watch).map_err(with_advice_on_columns)?;
    follow_sink_paths(job, manifest);
    job.refuse(
        [
            layout_conflicts(job, &plan, manifest),
            edits::conflicts_with_stored_rows(&plan, manifest),
            against_files(job, &plan, manifest)?,
        ]
        .concat(),
    )?;
    edits::accept(&plan, manifest);
    manifest.queries.clone_from(&job.graph.queries);
    Ok(plan)
}

/// Whose output a sink holds. It is an error if this state may not go on writing there.
pub fn require_own_output(
    job: &Job,
    plan: &Plan,
    manifest: &Manifest,
    node: usize,
) -> Result<Published> {
    let (sink, is_table) =
        (&job.sinks.by_node[&node], plan.sink(node).output_mode == OutputMode::Complete);
    let published = sink.last_published()?;
    if published == Published::Unmarked {
        sink.require_replaceable()?;
    }
    let sink = sink.destination();
    let appends =
        sink.kind == SinkKind::File && !is_table && manifest.sinks.contains_key(&sink.name);
    // The sink of a table writes its rows again, but nothing else has a stream's.
    let has_lost_rows = sink.kind == SinkKind::Delta
        && plan.sink(node).output_mode != OutputMode::Parts
        && manifest.sinks.get(&sink.name).is_some_and(|state| state.layout.is_some())
        && !matches!(published, Published::ByWatch(mark) if mark.commit > 0)
        && job.sinks.unpublished(manifest)?.is_empty();
    let reason = match published {
        Published::ByWatch(mark) if mark.token != manifest.token => {
            return Err(Error::Occupied { path: sink.location.iter().map(Location::name).collect() });
        }
        // A table is written whole, so it cannot repeat rows.
        Published::ByWatch(mark) if mark.commit > manifest.commit && !is_table => format!(
            "it has the rows of commit {}, but the state is an older copy that ends at commit {}, so \
             rows would be repeated; restore the output from the same time, or replace it with \
             `watch --rebuild`",
            mark.commit, manifest.commit
        ),
        _ if has_lost_rows => {
            "it is not the Delta table that this `watch` was adding rows to; restore that, or write \
             all rows again with `watch --rebuild`"
                .into()
        }
        Published::Unmarked if appends => {
            "it is not the file that this `watch` was appending to; move it away, or replace it with \
             `watch --rebuild`"
                .into()
        }
        _ => return Ok(published),
    };
    Err(Error::Unwritable { place: sink.name.clone(), reason })
}

/// Format 1 has no entry for a source with `columns`, so its next file would count as its first, and
/// would give types to keys that are stored as text.
fn keep_format_1_columns_untyped(job: &Job, manifest: &mut Manifest) {
    for (_, node, source) in job.graph.sources() {
        let has_rows = manifest.nodes.get(&node.title).is_some_and(|it| it.counts.rows_in > 0);
        if let Some(names) = source.read.columns.clone().filter(|_| has_rows) {
            let untyped = SourceColumns { names, ..SourceColumns::default() };
            manifest.columns.entry(node.name.clone()).or_insert(untyped);
        }
    }
}

fn with_advice_on_columns(mut error: Error) -> Error {
    if let Error::Topology(found) = &mut error
        && found.problems.iter().any(|problem| problem.message.contains("no column"))
    {
        let problem = Problem::new("the state has only the columns of each source's first files");
        found.problems.push(problem.help(
            "for a column that only later files have, list it in the source's `optional`, and \
             recompute everything with `watch --rebuild`",
        ));
    }
    error
}

/// A sink's state is keyed by its path as written, so the key must follow an edit from `out.csv` to
/// `./out.csv`.
fn follow_sink_paths(job: &Job, manifest: &mut Manifest) {
    for (_, sink) in job.sinks.destinations() {
        let Some(location) = &sink.location else { continue };
        let is_same = |name: &&String| {
            **name != sink.name && Location::new(&job.base, name).resolved() == location.resolved()
        };
        if !manifest.sinks.contains_key(&sink.name)
            && let Some(former) = manifest.sinks.keys().find(is_same).cloned()
            && let Some(state) = manifest.sinks.remove(&former)
        {
            manifest.sinks.insert(sink.name.clone(), state);
            let log = manifest.open_part_logs.remove(&former);
            manifest.open_part_logs.extend(log.map(|log| (sink.name.clone(), log)));
        }
    }
}

/// Reports each sink's file to which this plan would append rows of another layout.
fn layout_conflicts(job: &Job, plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    const HELP: &str =
        "move that file away, choose another path, or recompute everything with `watch --rebuild`";
    let mut problems = Vec::new();
    for (node, sink) in job.sinks.destinations().filter(|(_, sink)| sink.kind == SinkKind::File) {
        let old = manifest.sinks.get(&sink.name).and_then(|state| state.layout.as_ref());
        let (new, written) = (plan.sink_layout(node), &plan.graph.nodes[node]);
        if let Some(old) = old.filter(|old| {
            **old != new && sink.location.iter().any(|file| matches!(file.len(), Ok(Some(_))))
        }) {
            let message =
                format!("`{}.path` holds {old}, and would now be given {new}", written.title);
            problems.push(Problem::at(written.span_of("path"), message).help(HELP));
        }
    }
    problems
}

/// Finds the refusals that need the ledger. A start without an edit does not open it for this.
fn against_files(job: &Job, plan: &Plan, manifest: &Manifest) -> Result<Vec<Problem>> {
    let (preconditions, former) =
        (edits::preconditions(plan, manifest), edits::former_paths(manifest));
    let has_new_path = |source: &&JobSource| {
        let old = manifest.definitions.get(&plan.graph.nodes[source.node].title);
        source.config.paths.iter().any(|path| old.is_none_or(|old| !old.contains_key(&path.value)))
    };
    let moved: Vec<&JobSource> = job.sources.values().filter(has_new_path).collect();
    if former.is_empty() || preconditions.is_empty() && moved.is_empty() {
        return Ok(Vec::new());
    }
    let (files, mut problems) = (LedgerFiles::open(job.state()?, &manifest.receipts)?, Vec::new());
    for source in moved {
        let node = &plan.graph.nodes[source.node];
        for (title, paths) in former.iter().filter(|(title, _)| **title != node.title) {
            let other = title.trim_start_matches("source.");
            let takes_its_place = !job.sources.contains_key(other)
                && manifest.nodes.contains_key(*title)
                && !manifest.nodes.contains_key(&node.title)
                && source
                    .config
                    .paths
                    .iter()
                    .any(|new| paths.iter().any(|old| is_same_path(job, old, new)));
            if takes_its_place || takes_over_files(job, &files.ledger, source, other)? {
                let message =
                    format!("`{}` would read the files of `{title}` a second time", node.title);
                problems.push(Problem::at(node.span_of("path"), message).help(HELP));
            }
        }
    }
    for precondition in preconditions {
        if let Some(clause) = reread::counterexample(job, plan, &files.ledger, &precondition)? {
            let Problem { message, place, .. } = precondition.problem;
            problems
                .push(Problem { place, ..Problem::new(format!("{message}: {clause}")) }.help(HELP));
        }
    }
    Ok(problems)
}

fn is_same_path(job: &Job, one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|text| {
        let pattern = Pattern::new(text);
        let glob = pattern.is_glob().then(|| Path::new(text).file_name());
        (Location::new(&job.base, pattern.root()).resolved(), glob)
    });
    one == other
}

/// Whether `feed` finds a file that the source `other` has read and no longer reads. Files are known
/// by their source, so it would be read again. It may since have been moved, or copied with its folder.
fn takes_over_files(job: &Job, ledger: &Ledger, source: &JobSource, other: &str) -> Result<bool> {
    let scan = source.scanner.scan(None);
    scan.failure.map_or(Ok(()), Err)?;
    let mut found = HashMap::new();
    for (name, stamp) in scan.files {
        let is_shared =
            |other: &JobSource| other.scanner.name_of(&source.scanner.locate(&name)).is_some();
        if ledger.link(&source.key(&name))?.is_none()
            && !job.sources.get(other).is_some_and(is_shared)
        {
            found.insert(name, stamp);
        }
    }
    let identities: HashSet<_> = found.values().map(|stamp| stamp.identity).collect();
    let copies: HashSet<_> =
        found.iter().map(|(name, stamp)| (name.file_name(), stamp.size)).collect();
    for entry in ledger.links(other) {
        let (key, link) = entry?;
        let name = Path::new(&key.name);
        let new_name = || source.scanner.name_of(&Location::new(&job.base, name));
        if identities.contains(&link.stamp.identity)
            || !job.sources.contains_key(other)
                && copies.contains(&(name.file_name(), link.stamp.size))
            || new_name().is_some_and(|name| found.contains_key(&name))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
