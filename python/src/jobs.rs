//! Starts `run`, `sql` and `watch`. A status crosses as the JSON that the command prints.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, UNIX_EPOCH};

use joinflow::{Control, Error, Settings, Status, Summary, Topology, WatchOptions, command};
use pyo3::prelude::*;

use crate::errors::{detached, exception};
use crate::{commit, logging, rows};

/// Python runs its signal handlers only when it is asked to, which happens this often.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

type Callbacks = HashMap<String, Py<PyAny>>;
/// A job that has ended gives its result, and the warnings that the command would print.
type Outcome<T> = (T, Vec<String>);

fn json(status: &Status) -> String {
    serde_json::to_string(status).expect("a status has only text as keys")
}

/// `flags` are the command's, such as `--workers=2`.
fn settings(flags: Vec<String>) -> joinflow::Result<Settings> {
    logging::start();
    command::settings(flags)
}

fn topology(path: PathBuf, callbacks: Callbacks) -> joinflow::Result<Topology> {
    let add = |topology: Topology, (name, function): (String, Py<PyAny>)| {
        topology.with_callback(&name, move |rows| commit::deliver(rows, &function))
    };
    Ok(callbacks.into_iter().fold(Topology::from_path(path)?, add))
}

/// Runs a topology on another thread. If a signal's handler raises, as Ctrl-C's does, the job is stopped
/// and that exception is passed on.
fn run_until_signal(
    py: Python,
    topology: &Topology,
    settings: &Settings,
) -> PyResult<joinflow::Result<Summary>> {
    let (control, (running, ended)) = (&Arc::<Control>::default(), mpsc::channel::<()>());
    py.detach(move || {
        std::thread::scope(|scope| {
            let job = scope.spawn(move || {
                let _running = running;
                joinflow::run_with(topology, settings, control)
            });
            while ended.recv_timeout(SIGNAL_PERIOD) == Err(RecvTimeoutError::Timeout) {
                Python::attach(|py| py.check_signals()).inspect_err(|_| control.stop())?;
            }
            Ok(job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}

#[pyfunction]
pub fn run(
    py: Python,
    path: PathBuf,
    flags: Vec<String>,
    callbacks: Callbacks,
) -> PyResult<Outcome<String>> {
    let (settings, topology) = detached(py, || Ok((settings(flags)?, topology(path, callbacks)?)))?;
    let summary = run_until_signal(py, &topology, &settings)?.map_err(|it| exception(py, it))?;
    Ok((json(&summary.status), command::warnings(&topology, &summary)))
}

/// `arguments` are those of `joinflow sql`. The result waits in a temporary Parquet file, so it keeps its
/// types and its order, and need not fit in memory.
#[pyfunction]
pub fn sql(
    py: Python,
    arguments: Vec<String>,
    flags: Vec<String>,
) -> PyResult<Outcome<rows::Result>> {
    let temporary = |source| Error::Io { action: "use", path: std::env::temp_dir(), source };
    let folder = detached(py, || tempfile::tempdir().map_err(temporary))?;
    let file = folder.path().join("result.parquet");
    let (settings, topology) =
        detached(py, || Ok((settings(flags)?, command::query(arguments, &file)?)))?;
    let summary = run_until_signal(py, &topology, &settings)?;
    detached(py, || {
        let summary = summary.map_err(command::in_own_words)?;
        let result = rows::Result::open(&file, summary.rejected, settings.workers.get());
        Ok((result.map_err(temporary)?, command::warnings(&topology, &summary)))
    })
}

/// Reads text as `wait --since` does, and gives the microseconds since 1970.
#[pyfunction]
pub fn moment(py: Python, text: String) -> PyResult<u64> {
    let mistake = |help| exception(py, Error::Usage(format!("`since` is `{text}`; {help}")));
    let time = command::moment(&text).map_err(mistake)?;
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64)
}

#[pyclass(frozen, module = "joinflow._native")]
pub struct Watch {
    topology: Topology,
    settings: Settings,
    /// Only a thread that has released the GIL takes this lock.
    running: RwLock<Option<joinflow::Watch>>,
}

impl Watch {
    fn with<T>(&self, work: impl FnOnce(&joinflow::Watch) -> T) -> Option<T> {
        self.running.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(work)
    }
}

#[pymethods]
impl Watch {
    #[new]
    fn new(
        py: Python,
        path: PathBuf,
        flags: Vec<String>,
        callbacks: Callbacks,
        options: (bool, bool),
    ) -> PyResult<Self> {
        detached(py, || {
            let (settings, topology) = (settings(flags)?, topology(path, callbacks)?);
            let mut chosen = WatchOptions::default();
            (chosen.once, chosen.rebuild) = options;
            let running = RwLock::new(Some(joinflow::watch(&topology, &settings, chosen)?));
            Ok(Self { topology, settings, running })
        })
    }

    fn status(&self, py: Python) -> PyResult<String> {
        let stopped = || joinflow::status(&self.topology, &self.settings);
        detached(py, || self.with(joinflow::Watch::status).unwrap_or_else(stopped))
            .map(|it| json(&it))
    }

    /// Waits for no longer than a signal may be left unanswered. `since` counts microseconds from 1970.
    #[pyo3(signature = (file, since))]
    fn wait_briefly(&self, py: Python, file: PathBuf, since: Option<u64>) -> PyResult<()> {
        let since = since.map(|micros| UNIX_EPOCH + Duration::from_micros(micros));
        let running = |watch: &joinflow::Watch| watch.wait_since(&file, since, SIGNAL_PERIOD);
        let stopped =
            || joinflow::wait_since(&self.topology, &self.settings, &file, since, Duration::ZERO);
        detached(py, || self.with(running).unwrap_or_else(stopped).map(drop))
    }

    fn has_ended(&self, py: Python) -> bool {
        py.detach(|| self.with(joinflow::Watch::has_ended).unwrap_or(true))
    }

    fn stop(&self, py: Python) {
        py.detach(|| self.with(|watch| watch.stopper()()));
    }

    /// The first call raises the error that ended the watch, if one did.
    fn shut_down(&self, py: Python) -> PyResult<()> {
        detached(py, || {
            let watch = self.running.write().unwrap_or_else(PoisonError::into_inner).take();
            watch.map_or(Ok(()), |watch| watch.shutdown().map(drop))
        })
    }
}

impl Drop for Watch {
    /// A callback may be waiting for the GIL, which this thread holds.
    fn drop(&mut self) {
        let watch = self.running.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        Python::try_attach(|py| py.detach(|| drop(watch)));
    }
}
