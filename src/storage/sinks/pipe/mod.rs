//! A FIFO or a device, into which `run` writes its whole result. The file itself is never replaced.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::encoded::{EncodedFiles, Framing};
use super::interface::{Destination, Output, Sink, Staging, write_error};
use super::staging_folder::StagingFolder;
use crate::error::Result;
use crate::protocol::outputs::{Action, Publication, SinkKind, Token};
use crate::storage::location::Location;

pub struct Pipe {
    destination: Destination,
    path: PathBuf,
}

impl Pipe {
    pub fn is_at(location: &Location) -> bool {
        let found = location.on_disk().and_then(|path| path.metadata().ok());
        found.is_some_and(|found| !found.is_file() && !found.is_dir())
    }

    pub fn new(name: &str, path: &Path, state: &Location) -> Self {
        let folder = format!("pipe-{:016x}", XxHash3_64::oneshot(name.as_bytes()));
        let (kind, staging) = (SinkKind::Pipe, StagingFolder::in_state(state, &folder));
        Self {
            destination: Destination { name: name.into(), kind, location: None, staging },
            path: path.into(),
        }
    }
}

impl Sink for Pipe {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        let print = |_| Action::Print { preamble: Vec::new() };
        Ok(EncodedFiles::start(&self.destination, output, Framing::default(), print))
    }

    /// Opening a FIFO waits until it has a reader.
    fn publish(&self, publication: &Publication, _: Token, _: u64) -> Result<()> {
        let staged = self.destination.staging.file(&publication.staged);
        let mut rows = staged.reader()?;
        let opened = File::options().write(true).open(&self.path);
        let copied = opened.and_then(|mut pipe| io::copy(&mut rows, &mut pipe));
        copied.map_err(|error| write_error(&self.destination.name, error.into()))?;
        staged.remove()
    }
}
