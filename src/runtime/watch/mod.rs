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
mod migration;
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

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use discovery::Discovery;
pub use rebuild::{SinkPreview, preview_rebuild};
use stats::SessionStats;
use watcher::Watcher;

use super::Summary;
use super::executor::Executor;
use crate::error::{Error, Result};
use crate::inspect::{self, report::Status};
use crate::job::{Job, Settings, Topology};
use crate::plan::{Columns, Mode};
use crate::stage::Control;
use crate::storage::lock::Lock;
use crate::storage::notify::Hint;
use crate::storage::sinks;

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

/// A running `watch`. Dropping it shuts it down.
pub struct Watch {
    job: Arc<Job>,
    control: Arc<Control>,
    /// `None` only wakes the watch.
    wake: mpsc::Sender<Option<Hint>>,
    thread: Option<JoinHandle<Result<Summary>>>,
}

/// Starts to watch, on threads of its own, resuming from the state.
pub fn watch(topology: &Topology, settings: &Settings, options: WatchOptions) -> Result<Watch> {
    let job = Arc::new(Job::new(topology, settings));
    check_start(&job)?;
    let ((wake, hints), control) = (mpsc::channel(), Arc::<Control>::default());
    let (own_job, own_control) = (job.clone(), control.clone());
    let thread = if job.settings.leads() {
        let locks = lock(&job)?;
        let mut discovery = Discovery::new(&job, (!options.once).then(|| wake.clone()), hints);
        super::spawn(move || {
            let (_locks, mut stats) = (locks, SessionStats::default());
            let conduct = |executor: &Executor| {
                Watcher { executor, options, discovery: &mut discovery }.run(&mut stats)
            };
            let led =
                Executor::lead((&own_job, &own_control), (Mode::Watch, !options.once), conduct);
            or_stopped(&own_job, led)
        })?
    } else {
        super::spawn(move || {
            or_stopped(&own_job, Executor::follow(&own_job, Mode::Watch, &own_control))
        })?
    };
    Ok(Watch { job, control, wake, thread: Some(thread) })
}

/// Refuses a job that no state could make right.
fn check_start(job: &Job) -> Result<()> {
    if job.plan(&Columns::new(), Mode::Watch).is_err() {
        inspect::check_job(job, Mode::Watch)?;
    }
    let loops = job.feeds.values().flat_map(|feed| {
        feed.scanner.conflicts().into_iter().map(|writer| job.loop_problem(feed, writer))
    });
    job.refuse(loops.chain(job.overlaps(Mode::Watch)).collect())?;
    job.require_own_state()
}

fn lock(job: &Job) -> Result<Vec<Lock>> {
    let mut locks = vec![job.state()?.lock()?];
    locks.extend(sinks::lock_all(&job.sinks)?);
    job.state()?.note_absent(&[]).map(|()| locks)
}

/// A stop is no failure, even for a process that was only waiting for others.
fn or_stopped(job: &Job, outcome: Result<Summary>) -> Result<Summary> {
    match outcome {
        Err(Error::Interrupted) => SessionStats::default().summary(job),
        outcome => outcome,
    }
}

impl Watch {
    /// Returns the status as of the last commit.
    pub fn status(&self) -> Result<Status> {
        inspect::status_of(&self.job)
    }

    /// Returns when the file's rows are committed and their output is visible, and any callback has
    /// taken them. If the watch has ended, it fails at once, and [`Watch::shutdown`] says why.
    pub fn wait_for(&self, file: impl AsRef<Path>, timeout: Duration) -> Result<()> {
        let has_ended = || self.thread.as_ref().is_none_or(JoinHandle::is_finished);
        inspect::wait_in(&self.job, file.as_ref(), timeout, has_ended)
    }

    /// Returns a function that asks the watch to stop, from any thread. Nothing is lost: what was
    /// not committed is read again.
    pub fn stopper(&self) -> impl Fn() + Send + Sync + 'static {
        let (control, wake) = (self.control.clone(), self.wake.clone());
        move || {
            control.stop();
            _ = wake.send(None);
        }
    }

    /// Returns the handle through which another thread can follow the watch's progress.
    pub fn control(&self) -> &Arc<Control> {
        &self.control
    }

    /// Waits until the watch ends by itself or is stopped.
    pub fn join(mut self) -> Result<Summary> {
        super::join(self.thread.take().expect("only joining takes the thread"))
    }

    /// Stops the watch, and waits for it to end. Fails if an error had already ended it.
    pub fn shutdown(self) -> Result<Summary> {
        self.stopper()();
        self.join()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.stopper()();
            _ = thread.join();
        }
    }
}
