//! Hands joinflow's log to Python's logger `joinflow`.

use std::io::{self, Write};

use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Only the first call has an effect.
pub fn start() {
    let lines = tracing_subscriber::fmt().with_writer(Logger("info")).with_ansi(false);
    let lines = lines.without_time().with_level(false).with_target(false).finish();
    _ = lines.with(filter_fn(|event| event.target().starts_with("joinflow"))).try_init();
}

/// Holds the name of the logger's method for one level.
struct Logger(&'static str);

impl MakeWriter<'_> for Logger {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self(match *event.level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => self.0,
        })
    }
}

impl Write for Logger {
    /// Gets one whole event at a time. A line is dropped if the interpreter is ending.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event);
        Python::try_attach(|py| {
            let logging = py.import("logging");
            let logger = logging.and_then(|it| it.call_method1("getLogger", ("joinflow",)));
            if let Err(error) = logger.and_then(|it| it.call_method1(self.0, (line.trim(),))) {
                error.write_unraisable(py, None);
            }
        });
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
