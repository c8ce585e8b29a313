//! Any program, which gets the rows of each commit on its standard input, as one whole file.
//!
//! A commit stays staged until the program has exited 0, so it is delivered at least once, and before any
//! later commit. The series and the commit's id let the program tell a repeat.

use std::fs::{File, TryLockError};
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use super::encoded::{EncodedFiles, Framing};
use super::interface::{Delivery, Destination, Environment, KeyedKind, Output, Sink, Staging};
use crate::error::{Error, IoContext, Result};
use crate::plan::topology::values::Variables;
use crate::plan::topology::{KeyReader, Located, SinkOptions, SinkSyntax, SinkTarget};
use crate::protocol::outputs::Action;
use crate::storage::location::Location;
use crate::storage::program::Call;

const KEY: &str = "command";
const FILE_KEYS: &[&str] = &["format", "compression", "header", "delimiter", "excel"];

pub const KIND: KeyedKind = KeyedKind { syntax: SinkSyntax::new(KEY, FILE_KEYS, read), open };

/// The sink is named by its node. So the values of its variables, which may be secret, stay out of the state,
/// and a commit that is waiting goes to the program as it has been mended.
fn read(table: &mut KeyReader, variables: Variables) -> Option<SinkTarget> {
    let Located { value: words, span } = table.command(KEY, variables)?;
    let name = Located { value: format!("the command of [{}]", table.title), span };
    Some(SinkTarget { name, is_callback: false, options: Some(Arc::new(words)) })
}

fn open(name: &str, options: &SinkOptions, environment: &Environment) -> Arc<dyn Sink> {
    let words = options.as_ref().and_then(|options| options.downcast_ref::<Vec<String>>());
    let destination = Destination::in_state(KEY, name, environment);
    Arc::new(Command { destination, words: words.cloned(), folder: environment.base.clone() })
}

struct Command {
    destination: Destination,
    /// The program comes first. A sink that has left the topology has `None`.
    words: Option<Vec<String>>,
    folder: PathBuf,
}

impl Command {
    /// The program gets a file and not a pipe, so it never sees half a commit, even if joinflow is killed.
    /// It inherits the file's lock too, so a restart does not offer the commit while it is still at work.
    fn input(&self, staged: &Location) -> Result<File> {
        let Some(path) = staged.on_disk() else {
            let mut rows = staged.reader()?;
            let mut copy = tempfile::tempfile().context("write in", &std::env::temp_dir())?;
            let copied = io::copy(&mut rows, &mut copy).and_then(|_| copy.rewind());
            return copied.map(|()| copy).context("fetch", staged.name());
        };
        let file = File::open(path).context("read", path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if cfg!(unix) => Err(Error::Unavailable {
                place: self.destination.name.clone(),
                cause: "the program is still running from an earlier try".into(),
            }),
            // Elsewhere the lock would keep the program from reading.
            Ok(()) if !cfg!(unix) => file.unlock().map(|()| file).context("read", path),
            _ => Ok(file),
        }
    }
}

impl Sink for Command {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        let action = |_| Action::Print { preamble: Vec::new() };
        Ok(EncodedFiles::start(&self.destination, output, Framing::default(), action))
    }

    fn needs_empty_rebuild(&self) -> bool {
        true
    }

    fn deliver(&self, delivery: &Delivery) -> Result<()> {
        let words = self.words.as_ref().ok_or_else(|| self.destination.abandoned())?;
        let variables = [
            ("JOINFLOW_SERIES", delivery.manifest.token.to_string()),
            ("JOINFLOW_COMMIT", delivery.manifest.commit.to_string()),
        ];
        delivery.publications.iter().try_for_each(|publication| {
            let staged = self.destination.staging.file(&publication.staged);
            let call =
                Call { words, folder: &self.folder, variables: &variables, has_own_group: false };
            call.run(&self.destination.name, self.input(&staged)?, delivery.outages.stop_check())?;
            staged.remove()
        })
    }
}
