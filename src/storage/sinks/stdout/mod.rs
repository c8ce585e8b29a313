//! Standard output, where rows are printed once they are committed. Printing cannot be undone, so a
//! crash may repeat the last commit's rows.
//!
//! A `run` of one process commits nothing, and prints through an actor of its own as rows come.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use super::encoded::{EncodedFiles, Framing};
use super::interface::{Destination, Output, Sink, Staging, WriteMode, write_error};
use super::staging_folder::StagingFolder;
use crate::error::Result;
use crate::format::preamble;
use crate::protocol::outputs::{Action, Publication, SinkKind, Token};
use crate::storage::location::Location;
use crate::storage::locked;

pub struct Stdout {
    destination: Destination,
    /// The header that was printed last. Columns that come late bring a new one.
    header: Mutex<Vec<u8>>,
}

impl Stdout {
    pub fn new(state: &Location) -> Self {
        let (kind, staging) = (SinkKind::Stdout, StagingFolder::in_state(state, "stdout"));
        Self {
            destination: Destination { name: "-".into(), kind, location: None, staging },
            header: Mutex::default(),
        }
    }
}

impl Sink for Stdout {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        let is_headless = !matches!(output.mode, WriteMode::Replace);
        let preamble =
            if is_headless { preamble(output.options, output.fields) } else { Vec::new() };
        let framing = Framing { is_headless, ..Framing::default() };
        let print = move |_| Action::Print { preamble: preamble.clone() };
        Ok(EncodedFiles::start(&self.destination, output, framing, print))
    }

    fn publish(&self, publication: &Publication, _: Token, _: u64) -> Result<()> {
        let staged = self.destination.staging.file(&publication.staged);
        let rows = staged.reader()?;
        let (mut last, mut out) = (locked(&self.header), io::stdout().lock());
        let header: &[u8] = match &publication.action {
            Action::Print { preamble } if *preamble != *last => {
                last.clone_from(preamble);
                preamble
            }
            _ => &[],
        };
        let printed = io::copy(&mut header.chain(rows), &mut out).and_then(|_| out.flush());
        printed.map_err(|error| write_error("-", error.into()))?;
        staged.remove()
    }
}
