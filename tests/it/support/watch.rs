//! A running `watch`, the ways that files reach it, and waiting for what it does.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Outcome, Project};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Killed when dropped.
pub struct Watching {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// Waits until `found` gives `expected`.
#[track_caller]
pub fn until<T: PartialEq<U> + Debug, U: Debug>(mut found: impl FnMut() -> T, expected: U) {
    let start = Instant::now();
    loop {
        let found = found();
        if found == expected {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "waited for {expected:?}, and still found {found:?}");
        std::thread::sleep((start.elapsed() / 10).max(Duration::from_millis(2)));
    }
}

/// These take the topology from `t.toml`.
impl Project {
    /// Returns at once, whether or not it starts well.
    pub fn spawn_watch(&self, args: &[&str]) -> Watching {
        Watching::start(self.command(&[&["watch", "t.toml"], args].concat()))
    }

    /// Returns when it has committed the files that were there.
    #[track_caller]
    pub fn watch(&self) -> Watching {
        self.watch_with(&[])
    }

    #[track_caller]
    pub fn watch_with(&self, args: &[&str]) -> Watching {
        let commit = || self.status()["commit"].as_u64();
        let (before, mut watching) = (commit(), self.spawn_watch(args));
        until(|| commit() > before || watching.has_ended(), true);
        assert!(!watching.has_ended(), "{}", watching.log());
        watching
    }

    /// `watch --once`
    pub fn once(&self, args: &[&str]) -> Outcome {
        self.spawn_watch(&[&["--once"], args].concat()).end()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.joinflow(&["status", "t.toml", "--json", "--files"]).exits(0).json()
    }

    /// `joinflow wait`
    pub fn wait(&self, file: &str) -> Outcome {
        self.joinflow(&["wait", "t.toml", file, "--timeout", "30s"])
    }

    /// Writes a file elsewhere, and renames it into place.
    pub fn move_in(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.write(".incoming", content).rename(".incoming", name)
    }

    /// Moves a file in, and waits until its output is visible.
    #[track_caller]
    pub fn deliver(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.move_in(name, content).wait(name).exits(0);
        self
    }

    #[track_caller]
    pub fn rename(&self, from: &str, to: &str) -> &Self {
        fs::rename(self.path(from), self.path(to)).unwrap();
        self
    }

    pub fn append(&self, name: &str, content: &str) -> &Self {
        let mut file = File::options().append(true).open(self.path(name)).unwrap();
        file.write_all(content.as_bytes()).unwrap();
        self
    }
}

impl Watching {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` touches no memory, and the id is that of our own child.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    /// Returns once the process is suspended. It keeps its locks, and changes no file.
    pub fn suspend(&self) {
        self.signal(libc::SIGSTOP);
        let id = self.child.id() as i32;
        // SAFETY: a null status is allowed, and the id is that of our own child.
        assert_eq!(unsafe { libc::waitpid(id, std::ptr::null_mut(), libc::WUNTRACED) }, id);
    }

    /// A number from one of the process's files in `/proc`.
    #[cfg(target_os = "linux")]
    pub fn figure(&self, file: &str, name: &str) -> usize {
        super::figure(self.child.id(), file, name)
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until it ends by itself.
    #[track_caller]
    pub fn end(mut self) -> Outcome {
        until(|| self.has_ended(), true);
        let stdout = fs::read_to_string(&self.stdout).unwrap();
        Outcome { code: self.child.wait().unwrap().code(), stdout, stderr: self.log() }
    }

    /// Sends SIGTERM, and expects a clean end.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.signal(libc::SIGTERM);
        self.end().exits(0)
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
