//! A program's own function, which gets the rows of each commit with their types. A commit stays
//! staged until the function has returned `Ok`, so it is delivered at least once.

mod format_1;

use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::batch_file::{self, BatchFile};
use super::interface::{Destination, Environment, KeyedKind, Output, Sink, Staging};
use super::staging_folder::StagingFolder;
use crate::data::Batch;
use crate::data::codec::Malformed;
use crate::error::{Error, Result};
use crate::ops::custom::{Code, Commit};
use crate::plan::topology::values::Variables;
use crate::plan::topology::{KeyReader, SinkOptions, SinkSyntax, SinkTarget};
use crate::protocol::outputs::{Action, Publication, SinkKind, Token};

pub const KIND: KeyedKind = KeyedKind { syntax: SinkSyntax::new("callback", &[], read), open };

fn read(table: &mut KeyReader, _: Variables) -> Option<SinkTarget> {
    Some(SinkTarget { name: table.code(KIND.syntax.key)?, is_callback: true, options: None })
}

fn open(name: &str, _: &SinkOptions, environment: &Environment) -> Arc<dyn Sink> {
    let folder = format!("callback-{:016x}", XxHash3_64::oneshot(name.as_bytes()));
    let destination = Destination {
        name: name.into(),
        kind: SinkKind::Keyed(KIND.syntax.key.into()),
        location: None,
        staging: StagingFolder::in_state(&environment.state, &folder),
    };
    Arc::new(Callback { destination, code: environment.code.clone() })
}

struct Callback {
    destination: Destination,
    code: Code,
}

impl Sink for Callback {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        Ok(BatchFile::start(&self.destination, output))
    }

    fn publish(&self, publication: &Publication, token: Token, commit: u64) -> Result<()> {
        let (name, staged) =
            (&self.destination.name, self.destination.staging.file(&publication.staged));
        let failed = |source| Error::Callback { name: name.clone(), commit, source };
        let callback = self.code.callbacks.get(name).ok_or_else(|| {
            failed("it has yet to take these rows, but the program no longer has it".into())
        })?;
        let len = publication.staged.len;
        let (columns, mut batches): (_, Box<dyn Iterator<Item = Result<Batch, Malformed>>>) =
            match &publication.action {
                Action::Deliver { columns } => (columns, Box::new(batch_file::read(&staged, len)?)),
                Action::DeliverJson { columns } => {
                    (columns, Box::new(format_1::read(&staged, len, columns)?))
                }
                _ => return Err(Error::damaged(staged.name(), "it was not staged for a callback")),
            };
        // The callback may swallow a failure to read, and the rows must not be lost for that.
        let mut damage = None;
        let mut next = || {
            Ok(batches.next().transpose().inspect_err(|cause| damage = Some(cause.to_string()))?)
        };
        let outcome =
            callback.call(&mut Commit::new(commit, token.to_string(), columns, &mut next));
        drop(batches);
        match damage {
            Some(cause) => Err(Error::damaged(staged.name(), cause)),
            None => outcome.map_err(failed).and_then(|()| staged.remove()),
        }
    }
}
