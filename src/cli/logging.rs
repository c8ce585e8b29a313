//! Log lines on standard error, one for each event, above whatever is being drawn there.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use indicatif::ProgressBar;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

static IS_JSON: AtomicBool = AtomicBool::new(false);
static DRAWING: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

pub fn has_colour() -> bool {
    io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// While a progress display is drawn, only warnings and errors are logged.
pub fn set_drawing(drawing: Option<ProgressBar>) {
    *DRAWING.lock().unwrap_or_else(PoisonError::into_inner) = drawing;
}

fn drawing() -> Option<ProgressBar> {
    DRAWING.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

pub fn start(as_json: bool, quiet: bool) {
    IS_JSON.store(as_json, Relaxed);
    let logger = tracing_subscriber::fmt()
        .with_writer(|| LineWriter)
        .with_target(false)
        .log_internal_errors(false)
        .with_max_level(if quiet { Level::WARN } else { Level::INFO });
    if as_json {
        let logger = logger.json().flatten_event(true).finish();
        logger.with(dynamic_filter_fn(|event, _| is_wanted(event))).init();
    } else {
        let logger = logger.with_ansi(has_colour()).finish();
        logger.with(dynamic_filter_fn(|event, _| is_wanted(event))).init();
    }
}

/// What the libraries say of their own workings is of no use to a user.
fn is_wanted(event: &Metadata) -> bool {
    event.target().starts_with("joinflow") && (*event.level() <= Level::WARN || drawing().is_none())
}

/// Writes to standard error. The logger hands it one whole event at a time.
struct LineWriter;

impl Write for LineWriter {
    /// A line end in a file's name or in a cell must not start what looks like another event.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event.strip_suffix(b"\n").unwrap_or(event));
        let line = text.replace('\n', "\\n").replace('\r', "\\r") + "\n";
        let write = || io::stderr().write_all(line.as_bytes());
        drawing().map_or_else(write, |drawing| drawing.suspend(write)).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
