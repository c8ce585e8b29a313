//! Starts a `watch` on its own thread, and gives the caller a handle to follow and stop it.
//!
//! The leader takes its locks before the thread starts, so a second `watch` on the same state fails
//! at once. Dropping the handle stops the thread and waits for it.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use super::discovery::Discovery;
use super::notifier::Notifier;
use super::stats::SessionStats;
use super::watcher::Watcher;
use super::{WatchOptions, check_start};
use crate::error::{Error, Result};
use crate::inspect;
use crate::inspect::report::{FileReceipt, Status};
use crate::job::{Awaited, Job, Purpose, Settings, Topology};
use crate::plan::Mode;
use crate::runtime::executor::Executor;
use crate::runtime::{self, Summary};
use crate::stage::Control;
use crate::storage::folder_watcher::Hint;
use crate::storage::lock::Lock;
use crate::storage::{locked, sinks};

/// A query that waits for a first file looks again after this long, or longer if looking is slow.
const LEAST_PAUSE: Duration = Duration::from_millis(50);

/// A running `watch`. Dropping it shuts it down.
pub struct Watch {
    /// The job is replaced once, if its queries had to wait for their first files.
    job: Arc<Mutex<Arc<Job>>>,
    control: Arc<Control>,
    /// `None` only wakes the watch.
    wake: mpsc::Sender<Option<Hint>>,
    thread: Option<JoinHandle<Result<Summary>>>,
}

/// Starts to watch, on threads of its own, resuming from the state.
pub fn watch(topology: &Topology, settings: &Settings, options: WatchOptions) -> Result<Watch> {
    let purpose = if options.rebuild { Purpose::Rebuild } else { Purpose::Watch };
    let job = Arc::new(Job::open(topology, settings, purpose)?);
    check_start(&job)?;
    let ((wake, hints), control) = (mpsc::channel(), Arc::<Control>::default());
    let current = Arc::new(Mutex::new(job.clone()));
    let (own_current, own_control, own_wake) = (current.clone(), control.clone(), wake.clone());
    let thread = if !job.settings.leads() {
        runtime::spawn(move || or_stopped(&job, Executor::follow(&job, Mode::Watch, &own_control)))?
    } else if job.awaited.is_none() {
        runtime::spawn(leader(job, own_control, options, (own_wake, hints))?)?
    } else {
        let (topology, locks) = (topology.clone(), lock(&job)?);
        runtime::spawn(move || {
            let compiled =
                match await_queries(&topology, &job, (purpose, options.once), &own_control) {
                    Ok(compiled) => Arc::new(compiled),
                    Err(error) => return or_stopped(&job, Err(error)),
                };
            drop(locks);
            check_start(&compiled)?;
            *locked(&own_current) = compiled.clone();
            leader(compiled, own_control, options, (own_wake, hints))?()
        })?
    };
    Ok(Watch { job: current, control, wake, thread: Some(thread) })
}

/// Takes the locks, and gives the work of the leader's thread.
fn leader(
    job: Arc<Job>,
    control: Arc<Control>,
    options: WatchOptions,
    (wake, hints): (mpsc::Sender<Option<Hint>>, mpsc::Receiver<Option<Hint>>),
) -> Result<impl FnOnce() -> Result<Summary> + Send + use<>> {
    let locks = lock(&job)?;
    let mut discovery = Discovery::new(&job, (!options.once).then_some(wake), hints);
    Ok(move || {
        let _locks = locks;
        let notifier = Notifier::start(&job, &control, options.once)?;
        let mut stats = SessionStats { notifier, ..SessionStats::default() };
        let conduct = |executor: &Executor| {
            Watcher { executor, options, discovery: &mut discovery }.run(&mut stats)
        };
        or_stopped(&job, Executor::lead((&job, &control), (Mode::Watch, !options.once), conduct))
    })
}

/// Looks for first files until every query can be compiled. With `once`, it gives up as a stop would.
fn await_queries(
    topology: &Topology,
    job: &Arc<Job>,
    (purpose, once): (Purpose, bool),
    control: &Arc<Control>,
) -> Result<Job> {
    // A source whose first file never comes is overdue too.
    let mut notifier = Notifier::start(job, control, once)?;
    // A database that is down, or refuses the job, must not pass for a source without files.
    let outages = Executor::watching(job, control, !once)?.outages;
    for source in job.sources.values().filter(|source| source.config.database.is_some()) {
        outages.retrying(|| source.scanner.scan(None).failure.map_or(Ok(()), Err))?;
    }
    let (mut said, mut pause) = (String::new(), Duration::ZERO);
    loop {
        let start = Instant::now();
        while start.elapsed() < pause {
            control.check()?;
            std::thread::sleep(LEAST_PAUSE);
        }
        let start = Instant::now();
        let job = Job::open(topology, &job.settings, purpose)?;
        let Some(Awaited { message, is_settling }) = &job.awaited else { return Ok(job) };
        if !is_settling && *message != said {
            tracing::warn!("{message}; nothing is read until then");
            said.clone_from(message);
            notifier.iter_mut().for_each(Notifier::note_caught_up);
        }
        if once && !is_settling {
            return Err(Error::Interrupted);
        }
        let polls = job.sources.values().filter_map(|source| source.config.poll);
        let poll = Duration::from_micros(polls.min().unwrap_or(0).unsigned_abs());
        pause = (start.elapsed() * 20).max(poll).max(LEAST_PAUSE);
    }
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
    fn job(&self) -> Arc<Job> {
        locked(&self.job).clone()
    }

    /// Returns the status as of the last commit.
    pub fn status(&self) -> Result<Status> {
        inspect::status_of(&self.job())
    }

    /// Returns when the file's rows are committed and their output is visible, and any callback has
    /// taken them. If the watch has ended, it fails at once, and [`Watch::shutdown`] says why.
    pub fn wait_for(&self, file: impl AsRef<Path>, timeout: Duration) -> Result<()> {
        self.wait_since(file, None, timeout).map(drop)
    }

    /// Works like [`Watch::wait_for`], but counts only a version of the file that was read at or after
    /// `since`. Gives that version's receipt in each source that reads it.
    pub fn wait_since(
        &self,
        file: impl AsRef<Path>,
        since: Option<SystemTime>,
        timeout: Duration,
    ) -> Result<Vec<FileReceipt>> {
        inspect::wait_in(&self.job(), (file.as_ref(), since), timeout, || self.has_ended())
    }

    /// Whether [`Watch::join`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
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
