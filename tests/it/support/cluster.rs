//! Several processes on loopback.

use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::watch::Watching;
use super::{Outcome, Project};

pub const SECRET: &str = "a secret for tests only";

/// Addresses that nothing listens at. They lie below the ports that the system hands out.
pub struct Peers(pub Vec<String>);

impl Peers {
    pub fn new(count: usize) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let port =
            || 10_000 + (std::process::id() % 20_000 * 997 + NEXT.fetch_add(1, Relaxed)) % 20_000;
        let addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", port()));
        Self(addresses.filter(|address| TcpListener::bind(address).is_ok()).take(count).collect())
    }

    /// Makes `command` that of one process. Unless it has `--memory`, the budgets are unequal.
    pub fn enrol(&self, mut command: Command, process: usize) -> Command {
        command.args(["--peers", &self.0.join(","), "--process", &process.to_string()]);
        command.env("JOINFLOW_CLUSTER_SECRET", SECRET);
        command.env("JOINFLOW_MEMORY", ["8GiB", "96MiB", "1GiB"][process % 3]);
        command
    }

    pub fn start(&self, command: impl Fn() -> Command) -> Vec<Watching> {
        (0..self.0.len()).map(|process| Watching::start(self.enrol(command(), process))).collect()
    }

    /// Runs a command on all. They must end alike, and the first one's outcome is given.
    #[track_caller]
    pub fn finish(&self, command: impl Fn() -> Command) -> Outcome {
        let mut outcomes: Vec<Outcome> =
            self.start(command).into_iter().map(Watching::end).collect();
        assert!(outcomes.iter().all(|it| it.code == outcomes[0].code), "{outcomes:#?}");
        outcomes.swap_remove(0)
    }
}

impl Project {
    #[track_caller]
    pub fn on_cluster(&self, processes: usize, args: &[&str]) -> Outcome {
        Peers::new(processes).finish(|| self.command(args))
    }
}
