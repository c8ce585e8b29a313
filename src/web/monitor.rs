//! Samples a job each second for the dashboard, and caches the answers that take a scan of the
//! state. The history is bounded, and a large state is scanned only for a small share of the time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use joinflow::report::{Activity, Explanation, Pending, RejectedRow};
use joinflow::{Control, Mode, PendingOptions, Result, Settings, Status, Topology};
use serde::Serialize;

const PERIOD: Duration = Duration::from_secs(1);
const HISTORY_SAMPLES: usize = 600;
/// The rates on the edges are over this many samples.
const RATE_SAMPLES: usize = 5;
/// After a scan of the state, the next one waits for this many times as long as the scan took.
const PAUSE_FACTOR: u32 = 60;
/// With up to this many rows read, a scan is quick enough to need no pause.
const FEW_ROWS: u64 = 10_000;
const LISTED: usize = 10;

/// The job that is shown.
pub struct MonitoredJob {
    title: String,
    topology: Topology,
    settings: Settings,
    control: Arc<Control>,
    mode: Mode,
}

impl MonitoredJob {
    pub fn new(
        title: &str,
        topology: &Topology,
        settings: &Settings,
        control: &Arc<Control>,
        mode: Mode,
    ) -> Self {
        let (topology, settings, control) = (topology.clone(), settings.clone(), control.clone());
        Self { title: title.into(), topology, settings, control, mode }
    }
}

#[derive(Clone, Copy, Serialize)]
struct CountsSample {
    /// The seconds count from the start of the job.
    seconds: f64,
    rows_in: u64,
    rows_out: u64,
    waiting: u64,
}

#[derive(Default)]
struct History {
    samples: VecDeque<CountsSample>,
    recent: VecDeque<(Instant, Activity)>,
}

#[derive(Serialize)]
struct EdgeRate {
    rows_per_second: f64,
    /// The share of the time for which a sender waited.
    blocked: f64,
}

/// What the page asks for each second.
#[derive(Serialize)]
pub struct Live {
    title: String,
    is_watch: bool,
    seconds: f64,
    /// The server's time, in milliseconds since 1970, is sent because the browser's clock may
    /// differ.
    now: i64,
    bytes: (u64, u64),
    status: Status,
    activity: Activity,
    rates: Vec<EdgeRate>,
    history: Vec<CountsSample>,
}

/// The answers that take a scan of the state or of the rejects.
#[derive(Serialize)]
pub struct Diagnostics {
    pending: Pending,
    rejects: Vec<RejectedRow>,
}

pub struct Monitor {
    job: MonitoredJob,
    start: Instant,
    history: Mutex<History>,
    /// The cached answers are kept with the time from which they may be renewed.
    diagnostics: Mutex<Option<(Arc<Diagnostics>, Instant)>>,
    searching: Mutex<()>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, bound: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(bound));
}

impl Monitor {
    pub fn new(job: MonitoredJob) -> Self {
        let (history, diagnostics, searching) = Default::default();
        Self { job, start: Instant::now(), history, diagnostics, searching }
    }

    pub fn has_state(&self) -> bool {
        self.job.mode == Mode::Watch
    }

    pub fn activity(&self) -> Activity {
        self.job.control.activity()
    }

    /// A `run` commits nothing before its end.
    pub fn status(&self) -> Result<Status> {
        if self.has_state() {
            return joinflow::status(&self.job.topology, &self.job.settings);
        }
        Ok(Status { running: true, ..Status::default() })
    }

    pub fn keep_sampling(&self) {
        loop {
            // If the state cannot be read, the page is told so when it asks.
            if let Ok(status) = self.status() {
                let (activity, seconds) = (self.activity(), self.start.elapsed().as_secs_f64());
                let (Activity { rows_in, rows_out, .. }, waiting) = (&activity, status.waiting());
                let sample =
                    CountsSample { seconds, rows_in: *rows_in, rows_out: *rows_out, waiting };
                let mut history = locked(&self.history);
                push_bounded(&mut history.samples, sample, HISTORY_SAMPLES);
                push_bounded(&mut history.recent, (Instant::now(), activity), RATE_SAMPLES);
            }
            std::thread::sleep(PERIOD);
        }
    }

    pub fn live(&self) -> Result<Live> {
        let (status, history) = (self.status()?, locked(&self.history));
        let (activity, earlier) = (self.activity(), history.recent.front());
        let seconds = earlier.map_or(PERIOD, |(time, _)| time.elapsed().max(PERIOD)).as_secs_f64();
        let rates = activity.edges.iter().enumerate().map(|(index, edge)| {
            let before = earlier.and_then(|(_, activity)| activity.edges.get(index));
            let (rows, blocked) = before.map_or((0, 0.0), |edge| (edge.rows, edge.blocked_seconds));
            EdgeRate {
                rows_per_second: edge.rows.saturating_sub(rows) as f64 / seconds,
                blocked: ((edge.blocked_seconds - blocked) / seconds).clamp(0.0, 1.0),
            }
        });
        Ok(Live {
            title: self.job.title.clone(),
            is_watch: self.has_state(),
            seconds: self.start.elapsed().as_secs_f64(),
            now: jiff::Timestamp::now().as_millisecond(),
            bytes: self.job.control.progress(),
            rates: rates.collect(),
            history: history.samples.iter().copied().collect(),
            status,
            activity,
        })
    }

    pub fn diagnostics(&self) -> Result<Arc<Diagnostics>> {
        let (MonitoredJob { topology, settings, .. }, mut kept) =
            (&self.job, locked(&self.diagnostics));
        let status = self.status()?;
        let is_large = status.sources.values().map(|source| source.rows).sum::<u64>() > FEW_ROWS;
        if let Some((diagnostics, renewal)) = &*kept
            && (diagnostics.pending.commit == status.commit
                || is_large && Instant::now() < *renewal)
        {
            return Ok(diagnostics.clone());
        }
        let (start, mut options) = (Instant::now(), PendingOptions::default());
        (options.keys, options.frugal) = (LISTED, true);
        let diagnostics = Arc::new(Diagnostics {
            pending: joinflow::pending(topology, settings, options)?,
            rejects: joinflow::recent_rejects(topology, LISTED)?,
        });
        *kept = Some((diagnostics.clone(), Instant::now() + PAUSE_FACTOR * start.elapsed()));
        Ok(diagnostics)
    }

    /// Searches run one at a time, since each reads all of the state.
    pub fn why(&self, key: &str) -> Result<Explanation> {
        let _turn = locked(&self.searching);
        joinflow::why(&self.job.topology, &self.job.settings, &[key], 2 * LISTED)
    }
}
