//! `joinflow watch` keeps a topology running, or catches up once. A signal stops it cleanly at any
//! moment, even during the start.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use joinflow::{Mode, Result, Topology, WatchOptions};

use super::exit::{Exit, on_signal};
use super::output::print_lines;
use super::settings::Setup;
use super::{live, progress, summary};
use crate::web::MonitoredJob;

static IS_SIGNALLED: AtomicBool = AtomicBool::new(false);

/// Keep joining the files that arrive, resuming from the state
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  joinflow watch topology/live_revenue.toml\n  joinflow watch orders.toml --once           # from cron\n  joinflow watch orders.toml --listen 8080    # with a dashboard"
)]
pub struct Args {
    /// The topology, in TOML
    topology: PathBuf,
    /// Catch up, fire the deadlines that are due, and exit
    #[arg(long)]
    once: bool,
    /// First replay the history from the inputs and the archive, and replace state and output
    #[arg(long)]
    rebuild: bool,
    /// Rebuild even though files that were once read are gone, empty or held
    #[arg(long, requires = "rebuild")]
    force: bool,
    /// In the rebuild, join all rows with the lookups as they are now
    #[arg(long, requires = "rebuild")]
    restate: bool,
    /// Print each sink's rows now and after the rebuild, and change nothing
    #[arg(long, requires = "rebuild")]
    dry_run: bool,
}

impl Args {
    /// These are the arguments of the `watch` that `sql --watch` starts.
    pub fn new(topology: PathBuf, once: bool, rebuild: bool) -> Self {
        Self { topology, once, rebuild, force: false, restate: false, dry_run: false }
    }

    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let (start, topology) = (Instant::now(), Topology::from_path(&self.topology)?);
        let mut options = WatchOptions::default();
        (options.once, options.rebuild) = (self.once, self.rebuild);
        (options.force, options.restate) = (self.force, self.restate);
        if self.dry_run {
            return preview(&topology, setup, options);
        }
        // The handler comes first, so that a signal during the start is no failure either.
        let (send_stopper, stopper) = std::sync::mpsc::channel::<Box<dyn Fn() + Send>>();
        let stop = move || {
            IS_SIGNALLED.store(true, Relaxed);
            stopper.recv().iter().for_each(|stop| stop());
        };
        on_signal(stop, Exit::Done);
        let dashboard = setup.dashboard()?;
        let watch = joinflow::watch(&topology, &setup.settings, options)?;
        _ = send_stopper.send(Box::new(watch.stopper()));
        if let Some(dashboard) = dashboard {
            let (title, settings) = (self.topology.to_string_lossy(), &setup.settings);
            dashboard.serve(MonitoredJob::new(
                &title,
                &topology,
                settings,
                watch.control(),
                Mode::Watch,
            ))?;
        }
        let summary = if self.once {
            progress::show(setup, &topology, &watch.control().clone(), || watch.join())?
        } else {
            tracing::info!("watching {}", self.topology.display());
            live::show(setup, &topology, &self.topology, watch)?
        };
        summary::report(setup, &topology, &summary, start.elapsed());
        let is_incomplete = summary.rejected > 0 || summary.status.held_files().next().is_some();
        let has_caught_up = self.once && !IS_SIGNALLED.load(Relaxed);
        Ok(if has_caught_up && is_incomplete { Exit::Incomplete } else { Exit::Done })
    }
}

fn preview(topology: &Topology, setup: &Setup, options: WatchOptions) -> Result<Exit> {
    let sinks = joinflow::preview_rebuild(topology, &setup.settings, options)?;
    let line = |it: &joinflow::SinkPreview| {
        format!(
            "sink {}: {} now, {} after",
            it.sink,
            super::table::plural(it.rows_now, "row"),
            it.rows_after
        )
    };
    print_lines(sinks.iter().map(line))
}
