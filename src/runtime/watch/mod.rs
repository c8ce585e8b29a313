//! `watch` runs epoch after epoch, and commits each before the next begins.
//!
//! The `watcher` is the loop, and `handle` starts it on a thread. The loop asks `discovery` which
//! files are finished, and hands them to a `session`, which turns them into commits: `checkpoints`
//! writes the state, and `outputs` stages the sinks' files. Output is published only after its
//! commit, so a restart neither loses nor repeats a row.

mod backlog;
mod checkpoints;
mod commit_summary;
mod discovery;
mod handle;
mod migration;
mod notifier;
mod outputs;
mod planning;
mod purge;
mod rebuild;
mod removal;
mod session;
mod spill_policy;
mod stats;
#[cfg(all(test, unix))]
mod tests;
mod watcher;
mod withdrawals;

pub use handle::{Watch, watch};
pub use rebuild::{SinkPreview, preview_rebuild};

use crate::error::Result;
use crate::inspect;
use crate::job::Job;
use crate::plan::{Columns, Mode};

/// How a `watch` starts and ends. By default it resumes, and runs until it is stopped.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct WatchOptions {
    /// Catch up, fire the deadlines that are due, and end.
    pub once: bool,
    /// Replay the history from the inputs and the archive, then replace state and output.
    pub rebuild: bool,
    /// Rebuild even though files that were once read are gone, empty or held.
    pub force: bool,
    /// In a rebuild, join all rows with the lookups as they are now.
    pub restate: bool,
}

/// Refuses a job that no state could make right.
fn check_start(job: &Job) -> Result<()> {
    if job.plan(&Columns::new(), Mode::Watch).is_err() {
        inspect::check_job(job, Mode::Watch)?;
    }
    let loops = job.sources.values().flat_map(|source| {
        source.scanner.conflicts().into_iter().map(|writer| job.loop_problem(source, writer))
    });
    job.refuse(loops.chain(job.overlaps(Mode::Watch)).collect())?;
    job.require_own_state()
}
