//! Defines what the manifest records of output between its commit and its publication, and the
//! names of parts. A name carries the token of the job that wrote it, so joinflow can tell its own
//! files from all others.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Identity;
use crate::data::Micros;

/// Names one `run`, or one state of `watch`, in its parts and staged files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub of_watch: bool,
    pub random: u64,
}

impl Token {
    const DIGITS: usize = 12;

    pub fn new(of_watch: bool, random: u64) -> Self {
        Self { of_watch, random: random >> (64 - 4 * Self::DIGITS) }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (kind, digits) = text.split_at_checked(1)?;
        let token = Self { of_watch: kind == "w", random: u64::from_str_radix(digits, 16).ok()? };
        (token.to_string() == text).then_some(token)
    }

    /// Whether this job removes the other's parts when it takes a folder over. A `run` never removes
    /// those of a `watch`, with which it may share a folder for rejects.
    pub fn supersedes(self, other: Self) -> bool {
        other != self && (self.of_watch || !other.of_watch)
    }

    /// Parts sort by commit.
    pub fn part_name(self, commit: u64, number: usize, extension: &str) -> String {
        format!("{}{number}.{extension}", self.part_prefix(commit))
    }

    pub fn part_prefix(self, commit: u64) -> String {
        format!("part-{commit:010}-{self}-")
    }

    /// Gives `None` for a file that is not a part.
    pub fn of_part(name: &str) -> Option<Self> {
        match name.strip_prefix("part-")?.split('-').collect::<Vec<_>>()[..] {
            [commit, token, _] if commit.parse::<u64>().is_ok() => Self::parse(token),
            _ => None,
        }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:02$x}", if self.of_watch { 'w' } else { 'r' }, self.random, Self::DIGITS)
    }
}

/// Identifies the writer of an epoch's files. No two authors use the same file name, so a process
/// that wakes late spoils nothing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Author {
    pub token: Token,
    pub commit: u64,
    /// This number tells one try at the commit from another.
    pub attempt: u32,
    pub process: usize,
    pub processes: usize,
}

impl Author {
    /// Returns the number of this author's `nth` part, which no other process has.
    pub fn number(&self, nth: usize) -> usize {
        nth * self.processes + self.process
    }

    pub fn staged_name(&self, nth: usize) -> String {
        format!("{}-{}-{}-{:08x}", self.token, self.commit, self.number(nth), self.attempt)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roll {
    After(Micros),
    AtBytes(u64),
}

/// A file in a sink's hidden folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub name: String,
    pub len: u64,
}

/// A part that holds committed rows, and stays hidden until it is large or old enough.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenPart {
    pub staged: Staged,
    /// The part's path in the sink's folder, once published.
    pub target: String,
    pub first_commit: u64,
    pub opened: Micros,
}

impl OpenPart {
    pub fn deadline(&self, roll: Roll) -> Option<Micros> {
        match roll {
            Roll::After(age) => Some(self.opened.saturating_add(age)),
            Roll::AtBytes(size) => (self.staged.len >= size).then_some(self.opened),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SinkState {
    /// Appended rows have had these columns and this format.
    pub layout: Option<String>,
    /// Each partition has at most one open part. These override those in the sink's log of open parts.
    pub open: BTreeMap<String, OpenPart>,
    pub table: Option<TableState>,
}

/// A table's file, as it was last written.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TableState {
    /// This hash covers the topology and the columns that the table was written for.
    pub definition_hash: u64,
    pub len: u64,
    /// The table lacks the changes from this commit on.
    pub behind_since: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredKind", into = "StoredKind")]
pub enum SinkKind {
    Folder,
    File,
    Stdout,
    /// A FIFO or a device, which `run` writes into and never replaces.
    Pipe,
    /// A kind that a topology chooses by this key, in the place of `path`.
    Keyed(String),
    /// A folder of parts with the log of a Delta Lake table.
    Delta,
}

impl SinkKind {
    /// Whether the sink takes any number of files, which may be partitioned.
    pub fn has_parts(&self) -> bool {
        matches!(self, Self::Folder | Self::Delta)
    }

    /// Whether output stays in the sink. If it does not, the sink has no owner and no lock.
    pub fn keeps_output(&self) -> bool {
        matches!(self, Self::Folder | Self::File | Self::Delta)
    }
}

/// A manifest stores the position of a variant. Callbacks had a position before kinds had keys.
#[derive(Serialize, Deserialize)]
enum StoredKind {
    Folder,
    File,
    Stdout,
    Callback,
    Pipe,
    Keyed(String),
    Delta,
}

impl From<StoredKind> for SinkKind {
    fn from(stored: StoredKind) -> Self {
        match stored {
            StoredKind::Folder => Self::Folder,
            StoredKind::File => Self::File,
            StoredKind::Stdout => Self::Stdout,
            StoredKind::Callback => Self::Keyed("callback".into()),
            StoredKind::Delta => Self::Delta,
            StoredKind::Pipe => Self::Pipe,
            StoredKind::Keyed(key) => Self::Keyed(key),
        }
    }
}

impl From<SinkKind> for StoredKind {
    fn from(kind: SinkKind) -> Self {
        match kind {
            SinkKind::Folder => Self::Folder,
            SinkKind::File => Self::File,
            SinkKind::Stdout => Self::Stdout,
            SinkKind::Delta => Self::Delta,
            SinkKind::Pipe => Self::Pipe,
            SinkKind::Keyed(key) => Self::Keyed(key),
        }
    }
}

/// Says how a staged file is published. When the staged file is gone, it has been published.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Publication {
    /// The sink is named by its path, as the topology writes it.
    pub sink: (String, SinkKind),
    pub staged: Staged,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// The sink removes what others wrote, and then makes the staged file the mark of ownership.
    TakeOver { remove_file: bool },
    /// The file moves to this path in the sink's folder or, without one, over the sink's file.
    Rename(Option<String>),
    /// The rows are written at this offset of this file. If the file has gone, a new one starts
    /// with the preamble.
    Append { file: Identity, offset: u64, preamble: Vec<u8> },
    /// The preamble goes ahead of a process's first rows.
    Print { preamble: Vec<u8> },
    /// Version 0.1 staged these rows for a callback, as JSON Lines.
    DeliverJson { columns: Vec<String> },
    /// The file holds typed batches, which the sink hands on.
    Deliver { columns: Vec<String> },
    /// The part at this path in the sink's folder has no rows left. Nothing is staged for this.
    Remove(String),
    /// The commit's parts take the place of all that a Delta table holds. Nothing is staged for this.
    RemoveAll,
    /// The file lists all steps of the commit, which become one version of a Delta table.
    Transact,
    /// The file holds rows for a mirror, which takes them after the commit's deletions.
    InsertRows,
    /// The file holds the keys of the rows that a mirror loses.
    DeleteRows,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_made_here_count_as_parts() {
        let token = Token::new(true, 0x00ab << 48);
        assert_eq!(Token::of_part(&token.part_name(7, 0, "csv.gz")), Some(token));
        for foreign in ["part-00000.csv", "part-00000-1f3a-c000.csv", "part-1-é-0.csv", "notes.txt"]
        {
            assert_eq!(Token::of_part(foreign), None);
        }
    }
}
