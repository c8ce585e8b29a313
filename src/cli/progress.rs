//! Draws a progress display while a job runs. Nothing is drawn unless standard error is a terminal,
//! or where it would mix with rows.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use joinflow::{Control, Topology};

use super::logging;
use super::settings::Setup;

/// A job that is over before the first tick shows no bar at all.
const TICK: Duration = Duration::from_millis(100);

/// Shows a bar of the bytes read while `job` runs.
pub fn show<T>(
    setup: &Setup,
    topology: &Topology,
    control: &Control,
    job: impl FnOnce() -> T,
) -> T {
    let update = |bar: &ProgressBar| {
        let (read, found) = control.progress();
        bar.set_length(found.max(1));
        bar.set_position(read);
    };
    draw(setup, topology, "{spinner} {wide_bar} {bytes}/{total_bytes}, {elapsed}", update, job)
}

/// Calls `update` at each tick until `job` ends, if standard error is a terminal to which no rows
/// are printed.
pub fn draw<T>(
    setup: &Setup,
    topology: &Topology,
    template: &str,
    mut update: impl FnMut(&ProgressBar) + Send,
    job: impl FnOnce() -> T,
) -> T {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let prints_here = topology.prints() && std::io::stdout().is_terminal();
    if !setup.is_interactive() || bar.is_hidden() || prints_here {
        return job();
    }
    logging::set_drawing(Some(bar.clone()));
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                update(&bar);
            }
            bar.finish_and_clear();
            logging::set_drawing(None);
        });
        let _running = running;
        job()
    })
}
