//! `joinflow run` runs a topology once, with a progress bar and the dashboard if they apply. `join`
//! shares this, so both report and exit alike.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use joinflow::{Control, Mode, Result, Summary, Topology};

use super::exit::{Exit, on_signal};
use super::output::{print, print_message, to_json};
use super::settings::Setup;
use super::{progress, summary};
use crate::web::MonitoredJob;

/// Read what is there, finish every join, write the result and exit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow run topology/orders_users.toml")]
pub struct Args {
    /// The topology, in TOML
    topology: PathBuf,
    /// Print the counts as JSON at the end
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let topology = Topology::from_path(&self.topology)?;
        let (summary, exit) = run(&self.topology.to_string_lossy(), &topology, setup)?;
        match self.json.then(|| to_json(&summary.status)) {
            // The rows keep standard output to themselves.
            Some(json) if topology.prints() => print_message(json),
            Some(json) => _ = print(&json)?,
            None => {}
        }
        Ok(exit)
    }
}

pub fn run(title: &str, topology: &Topology, setup: &Setup) -> Result<(Summary, Exit)> {
    let start = Instant::now();
    let (summary, exit) = run_silently(title, topology, setup)?;
    summary::report(setup, topology, &summary, start.elapsed());
    Ok((summary, exit))
}

/// Leaves it to the caller to report the counts and the warnings.
pub fn run_silently(title: &str, topology: &Topology, setup: &Setup) -> Result<(Summary, Exit)> {
    let control = Arc::<Control>::default();
    let stopper = control.clone();
    on_signal(move || stopper.stop(), Exit::Failed);
    if let Some(dashboard) = setup.dashboard()? {
        dashboard.serve(MonitoredJob::new(
            title,
            topology,
            &setup.settings,
            &control,
            Mode::Run,
        ))?;
    }
    let summary = progress::show(setup, topology, &control, || {
        joinflow::run_with(topology, &setup.settings, &control)
    })?;
    let exit = if summary.rejected > 0 { Exit::Incomplete } else { Exit::Done };
    Ok((summary, exit))
}
