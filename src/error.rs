//! Everything that can stop a job.

use std::io;
use std::path::{Path, PathBuf};

use crate::ops::custom::CodeError;
use crate::ops::operator::OpError;
use crate::plan::problem::Problems;
use crate::protocol::sorted::Unreadable;

/// What the library returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can stop a job. `Display` says what, where, and how to mend it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The topology has mistakes, or does not fit the state.
    #[error("{0}")]
    Topology(#[from] Problems),
    /// A setting or an argument cannot be used.
    #[error("{0}")]
    Usage(String),
    /// A file or a folder could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// What did not fit in memory could not be written to disk.
    #[error(
        "cannot spill to a temporary file in {}: {source}. Nothing of the work in hand was \
         committed. Make room there, raise --memory, or choose another disk: with TMPDIR, or in \
         `watch` with --state",
        folder.display()
    )]
    Spill { folder: PathBuf, source: io::Error },
    /// In `run`, a source's path names nothing.
    #[error("source `{source_name}` has no input: {cause}")]
    NoInput { source_name: String, cause: String },
    /// In `run`, a file that `watch` would hold.
    #[error("cannot use {file}: {reason}")]
    BadFile { file: String, reason: String },
    /// In `run`, a file was written to while it was read.
    #[error("{file} changed while it was being read; try again when it is finished")]
    Changed { file: String },
    /// A file of the state fails its checks.
    #[error(
        "{} is damaged: {cause}. No output was touched. Restore it from a backup, or recompute \
         everything with `watch --rebuild`",
        path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    /// A later version wrote the state.
    #[error(
        "{} has format version {found}, and this joinflow reads version {supported}; use the newer \
         joinflow that wrote it",
        path.display()
    )]
    NewerState { path: PathBuf, found: u32, supported: u32 },
    /// Another job is using the state or a sink.
    #[error("{} is locked: another joinflow process is using it", path.display())]
    Locked { path: PathBuf },
    /// This process was silent for so long that another took its place.
    #[error(
        "another process has taken over {}, or its lock was deleted; this one has committed nothing since",
        path.display()
    )]
    Fenced { path: PathBuf },
    /// Another process of the cluster has failed, or has refused this one.
    #[error("process {process} at {address}: {message}")]
    Peer { process: usize, address: String, message: String },
    /// A cluster has to start again from its last commit. It does that by itself.
    #[doc(hidden)]
    #[error("{0}; going back to the last commit")]
    Disrupted(String),
    /// A sink's place holds the output of another state.
    #[error(
        "{} holds the output of a `watch` whose state this job does not use; choose another path, or \
         replace that output with `watch --rebuild`",
        path.display()
    )]
    Occupied { path: PathBuf },
    /// A rebuild cannot reproduce what was published. Each list has what one flag would accept.
    #[error(
        "the rebuild cannot reproduce what was published, so it has changed nothing.{}{}",
        listed(missing, "Put that right, or add --force to go on without those rows."),
        listed(restated, "Add --restate to join all rows with the lookups as they are now.")
    )]
    Unreproducible { missing: Vec<String>, restated: Vec<String> },
    /// A node has reached a limit.
    #[error("[{node}] {reason}")]
    Limit { node: String, reason: String },
    /// The job goes back to its last commit by itself, and keeps that node's state on disk.
    #[doc(hidden)]
    #[error("[{node}] has outgrown the memory budget")]
    OverBudget { node: String },
    /// A sink's format or place cannot take the rows.
    #[error("cannot write {place}: {reason}")]
    Unwritable { place: String, reason: String },
    /// A remote end is down, or did not take a commit. A later try may succeed.
    #[error("{place} is unavailable: {cause}")]
    Unavailable { place: String, cause: String },
    /// A remote end has turned the job away, as for a wrong password. Another try would not help.
    #[error("cannot use {place}: {reason}")]
    Refused { place: String, reason: String },
    /// A sink's callback returned an error. `watch` delivers that commit again when it next starts.
    #[error("the callback `{name}` failed on commit {commit}: {source}")]
    Callback { name: String, commit: u64, source: CodeError },
    /// The file that was waited for is held.
    #[error("{file} is held: {reason}")]
    Held { file: String, reason: String },
    /// The file has nothing to resolve.
    #[error(
        "{file} is not held as changed, as a duplicate or as cut short, so there is nothing to resolve"
    )]
    NotChanged { file: String },
    /// The file has no rows to withdraw.
    #[error("{file} has not been read, so there is nothing to withdraw; to keep it out, remove it")]
    NotRead { file: String },
    /// The rows that were read from the file can be taken back only by a rebuild.
    #[error(
        "the rows of {file} cannot be taken back now, since {cause}; the next `watch --rebuild` will \
         apply this decision"
    )]
    NeedsRebuild { file: String, cause: &'static str },
    /// The file was not committed in time, or the watch ended first.
    #[error("timed out waiting for {file}{}", if *running { "" } else { "; `watch` is not running" })]
    Timeout { file: String, running: bool },
    /// The only version of the file that was committed in time is older than was asked for.
    #[error(
        "timed out waiting for a new version of {file}; its present content was read {}{}",
        read_at.as_ref().map_or("earlier".into(), |time| format!("at {time}")),
        if *running { "" } else { "; `watch` is not running" }
    )]
    Stale { file: String, read_at: Option<String>, running: bool },
    /// A panic, in joinflow or in a program's own code.
    #[error("internal error in {actor}: {message}. Nothing of the work in hand was committed")]
    Panic { actor: String, message: String },
    /// The job was told to stop.
    #[error("interrupted; nothing of the work in hand was committed")]
    Interrupted,
    /// Whoever read standard output has stopped.
    #[error("standard output was closed")]
    OutputClosed,
}

/// The first few reasons, each on a line, and then the advice.
fn listed(reasons: &[String], advice: &str) -> String {
    const MOST: usize = 10;
    let mut text: String =
        reasons.iter().take(MOST).map(|reason| format!("\n  - {reason}")).collect();
    text.extend(reasons.get(MOST).map(|_| format!("\n  - and {} more", reasons.len() - MOST)));
    text.extend(reasons.first().map(|_| format!("\n{advice}")));
    text
}

impl Error {
    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    /// What stopped a node's operator.
    pub(crate) fn in_node(title: &str, error: OpError) -> Self {
        let node = title.to_owned();
        match error {
            OpError::Io(error) => error.downcast().unwrap_or_else(|source| Self::Io {
                action: "keep the rows of",
                path: node.into(),
                source,
            }),
            OpError::Malformed(cause) => {
                Self::damaged(Path::new(&format!("the state of [{node}]")), cause)
            }
            OpError::OverBudget => Self::OverBudget { node },
            other => Self::Limit { node, reason: other.to_string() },
        }
    }

    pub(crate) fn from_panic(actor: &str, panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Self::Panic { actor: actor.to_owned(), message: text.unwrap_or("a panic").to_owned() }
    }
}

/// Says what was being done, and to which path, when I/O failed.
pub(crate) trait IoContext<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source })
    }
}

impl From<Unreadable> for Error {
    fn from(Unreadable(cause): Unreadable) -> Self {
        let damaged = |cause| Self::damaged(Path::new("the state's ledger"), cause);
        cause.downcast().map_or_else(damaged, |error| *error)
    }
}

/// Carries an error through an operator, which knows only its own.
impl From<Error> for OpError {
    fn from(error: Error) -> Self {
        Self::Io(io::Error::other(error))
    }
}
