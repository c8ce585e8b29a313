//! `--rebuild` replays the history under the present topology, beside the old state and output.
//!
//! The `history` says what each commit read, and `inputs` finds those files as they are now. From
//! both, `replay_plan` makes the commits to repeat, or lists what stands in the way. `replay` runs
//! them without committing, and one commit then replaces state, output and rejects. Until that
//! commit, the old ones are untouched.

mod deliveries;
mod history;
mod inputs;
mod listing;
mod matching;
mod receipt_map;
mod replay;
mod replay_plan;
mod tables;

use std::path::Path;
use std::sync::Arc;

use history::History;
pub use listing::KeySet;
use replay::Replay;
use tables::StoredTables;

use super::WatchOptions;
use super::stats::SessionStats;
use crate::error::{Error, IoContext, Result};
use crate::job::{Job, Purpose, Settings, Topology};
use crate::plan::topology::Node;
use crate::protocol::arrival::Marker;
use crate::protocol::manifest::Manifest;
use crate::runtime::clock::Clock;
use crate::runtime::executor::Executor;
use crate::runtime::{self, new_token};
use crate::storage::sources;

/// Undoes what `after` had begun when a process died, so that the scan finds those files.
pub fn prepare(job: &Job) -> Result<()> {
    let history = History::load(job, job.state()?)?;
    for link in job.sources.keys().flat_map(|source| history.ledger.links(source)) {
        let (key, _) = link?;
        let file = job.sources[&key.source].scanner.locate(Path::new(&key.name));
        sources::source_at(&file).cancel_removal(&file)?;
    }
    Ok(())
}

/// `ready` has the inputs that are finished. They are read too if their source has no history.
pub fn rebuild(
    executor: &Executor,
    (options, clock): (WatchOptions, &Clock),
    ready: &KeySet,
    stats: &mut SessionStats,
) -> Result<()> {
    let (job, token) = (&executor.job, new_token(true));
    let history = History::load(job, job.state()?)?;
    let draft = Replay::run(executor, (options, clock, token), &history, ready, stats);
    let draft =
        draft.and_then(|mut draft| draft.finish(Some(&history), stats).map(|work| (draft, work)));
    match draft {
        Ok((draft, work)) => draft.commit(&work, stats),
        Err(error) => {
            // A refusal leaves nothing behind. After any other failure, the next start tidies up.
            if matches!(error, Error::Unreproducible { .. }) {
                job.sinks.all().try_for_each(|sink| {
                    sink.destination().staging.sweep(|_, author| author == token)
                })?;
                // The logs of a damaged state are kept, since its manifest may yet be restored.
                if !history.is_lost() {
                    job.state()?.sweep(&history.manifest, None)?;
                }
            }
            Err(error)
        }
    }
}

/// What a rebuild would do to one sink.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct SinkPreview {
    /// The sink's name in the topology.
    pub sink: String,
    /// The sink has been given this many rows. For a table, these are its current rows.
    pub rows_now: u64,
    /// The sink would have this many rows after the rebuild.
    pub rows_after: u64,
}

/// Rebuilds into a temporary folder, and counts the rows of each sink. Nothing is changed or locked,
/// so this works beside a running `watch`. It fails wherever the rebuild itself would.
pub fn preview_rebuild(
    topology: &Topology,
    settings: &Settings,
    options: WatchOptions,
) -> Result<Vec<SinkPreview>> {
    let settings = Settings { cluster: None, ..settings.clone() };
    let real = Job::open(topology, &settings, Purpose::Rebuild)?;
    super::check_start(&real)?;
    let folder = tempfile::tempdir().context("write in", &std::env::temp_dir())?;
    let mut job = Job::new(
        &topology.with_graph(&real.graph),
        &Settings { state: Some(folder.path().into()), ..settings },
    );
    let state = real.state()?.clone();
    (job.sinks, job.sources) = (job.sinks.redirected(folder.path()), real.sources);
    let job = Arc::new(job);
    let preview = move || {
        let (executor, history) =
            (Executor::alone(&job, &Arc::default()), History::load(&job, &state)?);
        let mut ready = KeySet::default();
        for (source, name, _) in listing::present(&job)? {
            if !matches!(source.scanner.marker(&name), Ok(Marker::Missing)) {
                ready.insert(&source.key(&name));
            }
        }
        let mut stats = SessionStats::default();
        let draft = stats.retrying(|stats| {
            let start = (options, &Clock::default(), new_token(true));
            let mut draft = Replay::run(&executor, start, &history, &ready, stats)?;
            draft.finish(None, stats).map(|_| draft)
        })?;
        let old = StoredTables::of_old(&job, &state, &history.manifest);
        let new = StoredTables::new(&job, job.state()?, &draft.plan, &draft.manifest);
        let compare = |(_, written, _): (usize, &Node, _)| {
            let rows_now = rows(old.as_ref(), &history.manifest, &written.title)?;
            let rows_after = rows(Some(&new), &draft.manifest, &written.title)?;
            Ok(SinkPreview { sink: written.name.clone(), rows_now, rows_after })
        };
        job.graph.sinks().map(compare).collect()
    };
    runtime::join(runtime::spawn(preview)?)
}

/// A sink of changes has counted each change, so its table is counted instead.
fn rows(tables: Option<&StoredTables>, manifest: &Manifest, title: &str) -> Result<u64> {
    let mut of_changes = manifest.tables.values().filter(|table| table.layout.head.has_identity);
    if let Some(table) = of_changes.find(|table| table.sink == title) {
        return Ok(table.rows());
    }
    let table =
        tables.and_then(|tables| Some((tables, tables.sink_of_changes(|it| it.title == title)?)));
    match table {
        Some((tables, sink)) => tables.count(sink),
        None => Ok(manifest.nodes.get(title).map_or(0, |node| node.counts.emitted)),
    }
}
