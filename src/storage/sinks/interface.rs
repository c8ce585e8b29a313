//! The interface that each kind of sink implements, and what the engine gives it. The engine knows
//! a sink only through this, and relies on the law that [`Sink`] states.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::staging_folder::{Mark, StagingFolder};
use crate::data::{Batch, Field};
use crate::error::{Error, Result};
use crate::format::{WriteFault, WriteOptions};
use crate::ops::custom::Code;
use crate::plan::Plan;
use crate::plan::topology::{SinkOptions, SinkSyntax};
use crate::protocol::manifest::Manifest;
use crate::protocol::open_parts::OpenParts;
use crate::protocol::outputs::{Action, Author, Publication, SinkKind, Staged, Token};
use crate::storage::disk;
use crate::storage::location::Location;
use crate::storage::outages::Outages;

/// A reader may take a file, or remove an empty partition, between two of a sink's steps.
const TRIES: usize = 4;

/// One place that rows are written to.
///
/// The law of a sink: nothing that it stages shows before [`Sink::publish`], and publishing a staged
/// file removes that file. So after a crash, exactly the files that are still staged are published.
pub trait Sink: Send + Sync {
    fn destination(&self) -> &Destination;

    /// Starts to take the rows of one commit.
    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>>;

    /// Gives the steps that the manifest is to list, for all that a commit does to the sink of this node.
    /// A sink may stage them as one here, and may still refuse the commit.
    fn bundle(
        &self,
        steps: Vec<Publication>,
        _: (&Plan, usize),
        _: Author,
    ) -> Result<Vec<Publication>> {
        Ok(steps)
    }

    /// Makes one staged file of a commit visible. An earlier try may have been cut short at any point.
    fn publish(&self, publication: &Publication, _: Token, _commit: u64) -> Result<()> {
        let file = self.destination().staging.file(&publication.staged);
        Err(Error::damaged(file.name(), "it was not staged for this kind of sink"))
    }

    /// Makes all of a commit's staged files visible. A sink that takes them in one step, as a transaction
    /// does, implements this in the place of [`Sink::publish`]. After [`Error::Unavailable`] it is called
    /// again, with the files that are still staged.
    fn deliver(&self, delivery: &Delivery) -> Result<()> {
        let Manifest { token, commit, .. } = *delivery.manifest;
        delivery.publications.iter().try_for_each(|publication| {
            let attempt = || self.publish(publication, token, commit);
            let is_final = |outcome: &Result<()>| !outcome.as_ref().is_err_and(disk::is_not_found);
            std::iter::repeat_with(attempt).take(TRIES - 1).find(is_final).unwrap_or_else(attempt)
        })
    }

    /// Whether [`Sink::publish`] has yet to be completed for this.
    fn is_unpublished(&self, publication: &Publication) -> Result<bool> {
        self.destination().staging.contains(&publication.staged)
    }

    /// Whether the sink must hear of a rebuild even if that leaves no rows, so that it can drop the old ones.
    fn needs_empty_rebuild(&self) -> bool {
        false
    }

    /// Whose output the sink holds, and up to which commit. A sink that keeps none holds nobody's.
    fn last_published(&self) -> Result<Published> {
        Ok(Published::Nothing)
    }

    /// Fails if a job that takes the sink over would drop rows that are not joinflow's.
    fn require_replaceable(&self) -> Result<()> {
        Ok(())
    }

    /// The folder whose sync makes a publication survive a power cut.
    fn changed_folder(&self, _: &Action) -> Location {
        self.destination().staging.location().clone()
    }

    /// The files of a sink that is made of parts, each with the job that wrote it.
    fn parts(&self) -> Result<Vec<(Location, Token)>> {
        Ok(Vec::new())
    }

    /// Keeps a copy of what the sink holds, which is not joinflow's and is about to be replaced.
    fn set_aside(&self) -> Result<()> {
        Ok(())
    }
}

/// What one commit has staged for one sink.
pub struct Delivery<'a> {
    pub manifest: &'a Manifest,
    pub publications: &'a [&'a Publication],
    /// A sink that may wait for long takes its [`Outages::stop_check`] from here.
    pub outages: &'a Outages,
    /// The rows that the end refuses go to this sink, and are added to the job's count.
    pub rejects: Option<&'a dyn Sink>,
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    pub refused: &'a AtomicU64,
}

/// A kind of sink that a topology chooses by a key, as the registry lists it.
pub struct KeyedKind {
    pub syntax: SinkSyntax,
    /// Makes the sink of this name, and does no I/O. The options are those that the syntax has read. They
    /// are `None` for a sink that has staged output left but is no longer in the topology.
    pub open: fn(name: &str, options: &SinkOptions, environment: &Environment) -> Arc<dyn Sink>,
}

/// What a job gives each of its sinks.
#[derive(Clone)]
pub struct Environment {
    /// The topology's folder.
    pub base: PathBuf,
    /// Where the sinks stage that have no folder of their own: the state, or for `run` a temporary one.
    pub state: Location,
    pub code: Code,
}

/// What every sink knows of itself.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The path as the topology writes it, or the name that a keyed kind gives it. The manifest knows a sink by this.
    pub name: String,
    pub kind: SinkKind,
    /// The file or the folder that keeps the output, if one does.
    pub location: Option<Location>,
    pub staging: StagingFolder,
}

impl Destination {
    /// Describes a sink of the kind with this key, whose output waits in the state.
    pub fn in_state(key: &str, name: &str, environment: &Environment) -> Self {
        let folder = format!("sink-{:016x}", XxHash3_64::oneshot(name.as_bytes()));
        let staging = StagingFolder::in_state(&environment.state, &folder);
        Self { name: name.into(), kind: SinkKind::Keyed(key.into()), location: None, staging }
    }

    /// Gives the error of a sink that has left the topology before it took its last commit.
    pub fn abandoned(&self) -> Error {
        let reason = format!(
            "it has yet to take the last commit, but is no longer in the topology; put it back until it \
             has, or give those rows up by deleting {}",
            self.staging.location()
        );
        Error::Unwritable { place: self.name.clone(), reason }
    }

    /// Stages the step in which a job takes the sink over. It goes ahead of the job's first rows.
    pub fn claim(&self, token: Token, remove_file: bool) -> Result<Publication> {
        Ok(self.publication(self.staging.stage_mark(token)?, Action::TakeOver { remove_file }))
    }

    pub fn publication(&self, staged: Staged, action: Action) -> Publication {
        Publication { sink: (self.name.clone(), self.kind.clone()), staged, action }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    Nothing,
    /// The parts of a `run`, or a file that anyone may have written.
    Unmarked,
    ByWatch(Mark),
}

/// The output that one commit is about to give a sink.
pub struct Output<'a> {
    pub author: Author,
    pub fields: &'a [Field],
    pub options: &'a WriteOptions,
    pub mode: WriteMode,
    /// The sink bears this state's mark, which is restored if a reader has removed it.
    pub is_owned: bool,
}

/// How a commit's rows relate to the earlier ones. A sink takes a mode that means nothing to it as
/// [`WriteMode::Append`].
#[derive(Clone, Debug)]
pub enum WriteMode {
    /// The rows are the whole result.
    Replace,
    /// The rows follow those of earlier commits.
    Append,
    /// The rows follow earlier ones that had fewer columns. Each column has its former number, if any.
    Widen(Vec<Option<usize>>),
    /// The rows are added to the parts that are still open.
    Roll(Arc<Mutex<OpenParts>>),
    /// The rows are the changes that a mirror makes, each with `_commit`, `_deleted` and `_row` at its end.
    Changes,
    /// The rows are all those of the part at this path, which is the commit's `nth` file.
    Part { path: String, nth: usize },
}

/// The files that one commit stages in one sink. All workers of a process share it.
pub trait Staging: Send + Sync {
    fn writer(self: Arc<Self>, worker: usize) -> Box<dyn BatchWriter>;

    /// Completes the files and makes them durable. With `at_least_one`, a result without rows still
    /// gets a file. Every writer must have been flushed.
    fn finish(&self, at_least_one: bool) -> Result<Vec<StagedFile>>;

    /// Removes the files instead.
    fn discard(&self) -> Result<()>;
}

/// Takes one worker's rows. Encoding happens here, so it runs on all workers at once.
pub trait BatchWriter: Send {
    /// `batch` has a column for each field. `partition` is a path such as `city=Oslo`, or is empty.
    fn write(&mut self, partition: &str, batch: &Batch) -> Result<()>;

    /// Stages the largest open row group, if all of them together take more than `bytes`.
    fn keep_within(&mut self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Stages all that is buffered, and frees its memory.
    fn flush(&mut self) -> Result<()>;
}

/// A file that is complete and durable, and how it is to be published. A removal has no file.
#[derive(Serialize, Deserialize)]
pub struct StagedFile {
    pub partition: String,
    pub staged: Staged,
    pub action: Action,
}

/// `sink` is a sink's name, where `-` stands for standard output.
pub fn write_error(sink: &str, fault: WriteFault) -> Error {
    let place = if sink == "-" { "standard output" } else { sink };
    match fault {
        WriteFault::Io(error) if error.kind() == ErrorKind::BrokenPipe => Error::OutputClosed,
        WriteFault::Io(source) => Error::Io { action: "write", path: place.into(), source },
        other => Error::Unwritable { place: place.to_owned(), reason: other.to_string() },
    }
}
