//! Starts a `watch` on its own thread, and gives the caller a handle to follow and stop it.
//!
//! The leader takes its locks before the thread starts, so a second `watch` on the same state fails
//! at once. Dropping the handle stops the thread and waits for it.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use super::discovery::Discovery;
use super::stats::SessionStats;
use super::watcher::Watcher;
use super::{WatchOptions, check_start};
use crate::error::{Error, Result};
use crate::inspect::{self, report::Status};
use crate::job::{Job, Settings, Topology};
use crate::plan::Mode;
use crate::runtime::executor::Executor;
use crate::runtime::{self, Summary};
use crate::stage::Control;
use crate::storage::lock::Lock;
use crate::storage::notify::Hint;
use crate::storage::sinks;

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
        runtime::spawn(move || {
            let (_locks, mut stats) = (locks, SessionStats::default());
            let conduct = |executor: &Executor| {
                Watcher { executor, options, discovery: &mut discovery }.run(&mut stats)
            };
            let led =
                Executor::lead((&own_job, &own_control), (Mode::Watch, !options.once), conduct);
            or_stopped(&own_job, led)
        })?
    } else {
        runtime::spawn(move || {
            or_stopped(&own_job, Executor::follow(&own_job, Mode::Watch, &own_control))
        })?
    };
    Ok(Watch { job, control, wake, thread: Some(thread) })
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
        runtime::join(self.thread.take().expect("only joining takes the thread"))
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
