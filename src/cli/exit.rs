//! How the process ends: its exit status, which scripts rely on, and its answer to a signal.

use std::time::Duration;

/// How long a stop may take before the process just ends, which loses nothing.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// The job finished, but rows were rejected or files are held.
    Incomplete = 3,
}

/// Calls `stop` on SIGINT, SIGTERM or SIGHUP.
pub fn on_signal(stop: impl Fn() + Send + 'static, exit: Exit) {
    let handled = ctrlc::set_handler(move || {
        stop();
        std::thread::sleep(STOP_TIMEOUT);
        std::process::exit(exit as i32);
    });
    if let Err(error) = handled {
        tracing::warn!("cannot handle signals: {error}");
    }
}
