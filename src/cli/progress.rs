//! A progress bar, on a terminal.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use joinflow::{Control, Topology};

use super::settings::Setup;

/// A job that is over before the first tick shows no bar at all.
const TICK: Duration = Duration::from_millis(100);

pub fn show<T>(
    setup: &Setup,
    topology: &Topology,
    control: &Control,
    job: impl FnOnce() -> T,
) -> T {
    if !setup.is_interactive() || (topology.prints() && std::io::stdout().is_terminal()) {
        return job();
    }
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template(
                "{spinner} {wide_bar} {bytes}/{total_bytes}, {elapsed}",
            );
            let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let (read, found) = control.progress();
                bar.set_length(found.max(1));
                bar.set_position(read);
            }
            bar.finish_and_clear();
        });
        let _running = running;
        job()
    })
}
