//! Samples a job each second for the dashboard, and answers the page's questions. The history is bounded,
//! and nothing but the samples is worked out unless a page asks for it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use joinflow::report::{Activity, MissingPath};
use joinflow::{Control, Mode, Result, Settings, Status, Topology};
use serde::Serialize;

use super::answers::{Answer, Answers, Urgency, Worked, locked};
use super::questions::{Question, Topic};

const PERIOD: Duration = Duration::from_secs(1);
const HISTORY_SAMPLES: usize = 600;
/// The rates on the edges are over this many samples.
const RATE_SAMPLES: usize = 5;
/// With up to this many rows read and commits made, every answer is quick enough to need no pause.
const FEW_ROWS: u64 = 10_000;
const FEW_COMMITS: u64 = 200;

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
pub struct CountsSample {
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
    /// Every answer is so quick that the page may also keep those current that are out of sight.
    is_small: bool,
    seconds: f64,
    /// The server's time, in milliseconds since 1970, is sent because the browser's clock may
    /// differ.
    now: i64,
    bytes: (u64, u64),
    status: Status,
    activity: Activity,
    rates: Vec<EdgeRate>,
    /// The rows that are read in a second, and those that are written.
    pace: (f64, f64),
    missing: Vec<MissingPath>,
}

/// What the last look at the state found.
#[derive(Clone, Copy, Default)]
struct Progress {
    commit: u64,
    rows: u64,
}

impl Progress {
    fn is_small(self) -> bool {
        self.rows <= FEW_ROWS && self.commit <= FEW_COMMITS
    }
}

/// An answer depends on a commit, and one about rejects also on when their folder last changed.
type Version = (u64, Option<SystemTime>);

pub struct Monitor {
    job: MonitoredJob,
    start: Instant,
    history: Mutex<History>,
    progress: Mutex<Progress>,
    answers: Answers<Question, Version>,
    /// Scans run one at a time, since each takes all cores.
    scanning: Mutex<()>,
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, bound: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(bound));
}

impl Monitor {
    pub fn new(job: MonitoredJob) -> Self {
        let (history, progress, scanning) = Default::default();
        Self { job, start: Instant::now(), history, progress, answers: Answers::new(), scanning }
    }

    pub fn has_state(&self) -> bool {
        self.job.mode == Mode::Watch
    }

    pub fn activity(&self) -> Activity {
        self.job.control.activity()
    }

    /// A `run` commits nothing before its end.
    pub fn status(&self) -> Result<Status> {
        if !self.has_state() {
            return Ok(Status { running: true, ..Status::default() });
        }
        let status = joinflow::status(&self.job.topology, &self.job.settings)?;
        let mut progress = locked(&self.progress);
        if status.commit >= progress.commit {
            let rows = status.sources.values().map(|source| source.rows).sum();
            *progress = Progress { commit: status.commit, rows };
        }
        Ok(status)
    }

    pub fn keep_sampling(&self) {
        loop {
            let began = Instant::now();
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
            // A source that expects a great many values makes the status costly.
            std::thread::sleep((100 * began.elapsed()).clamp(PERIOD, 10 * PERIOD));
        }
    }

    pub fn live(&self) -> Result<Live> {
        let (MonitoredJob { topology, settings, .. }, status) = (&self.job, self.status()?);
        let missing =
            if self.has_state() { joinflow::missing_paths(topology, settings) } else { Vec::new() };
        let history = locked(&self.history);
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
        let pace = |rows: fn(&Activity) -> u64| {
            let before = earlier.map_or(0, |(_, activity)| rows(activity));
            rows(&activity).saturating_sub(before) as f64 / seconds
        };
        Ok(Live {
            title: self.job.title.clone(),
            is_watch: self.has_state(),
            is_small: locked(&self.progress).is_small(),
            seconds: self.start.elapsed().as_secs_f64(),
            now: jiff::Timestamp::now().as_millisecond(),
            bytes: self.job.control.progress(),
            rates: rates.collect(),
            pace: (pace(|it| it.rows_in), pace(|it| it.rows_out)),
            missing,
            status,
            activity,
        })
    }

    pub fn history(&self) -> Vec<CountsSample> {
        locked(&self.history).samples.iter().copied().collect()
    }

    /// The answer follows the commit that the page was last told of, so asking costs no look at the state.
    pub fn answer(&self, question: &Question, is_forced: bool) -> Result<Arc<Answer>> {
        let (MonitoredJob { topology, settings, .. }, progress) =
            (&self.job, *locked(&self.progress));
        let urgency = match (is_forced, progress.is_small()) {
            (true, _) => Urgency::Forced,
            (false, true) => Urgency::Now,
            (false, false) => Urgency::AfterPause,
        };
        let folder = topology.rejects_folder().filter(|_| question.topic == Topic::Rejects);
        let changed = folder.and_then(|folder| folder.metadata().ok()?.modified().ok());
        // A file system's clock is coarse, so a second change could leave a recent time as it is.
        let is_recent = changed.is_some_and(|time| time.elapsed().is_ok_and(|age| age < PERIOD));
        self.answers.get((question, (progress.commit, changed)), urgency, || {
            let asked = Instant::now();
            let _turn = question.is_scan().then(|| locked(&self.scanning));
            let waited = asked.elapsed();
            let worked = question.work(topology, settings)?;
            Ok(Worked { is_final: worked.is_final && !is_recent, waited, ..worked })
        })
    }
}
