//! Makes committed output visible. Every step may be repeated after a crash.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::append::Append;
use super::{Place, deliver, write_error};
use crate::error::{IoContext, Result};
use crate::ops::custom::Code;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, Publication, Staged, Token};
use crate::storage::disk;
use crate::storage::input::InputFile;

/// A reader may take a file, or remove an empty partition, between two of our steps.
const TRIES: usize = 4;

pub struct Publisher {
    base: PathBuf,
    state: PathBuf,
    code: Code,
    /// The header that standard output had last. Columns that come late bring a new one.
    printed: RefCell<Vec<u8>>,
}

impl Publisher {
    pub fn new(base: &Path, state: &Path, code: &Code) -> Self {
        let (base, state, code) = (base.to_owned(), state.to_owned(), code.clone());
        Self { base, state, code, printed: RefCell::default() }
    }

    pub fn place(&self, publication: &Publication) -> Place {
        Place::new(&self.base, &self.state, &publication.place.0, publication.place.1)
    }

    /// For a commit that has just been made, so a staged file that is missing is an error. When this
    /// returns, the publications are durable, and the next manifest may forget them.
    pub fn publish(&self, manifest: &Manifest) -> Result<()> {
        self.carry_out(manifest, manifest.publications.iter().collect())
    }

    /// For the last commit of an earlier process: what is no longer staged was published.
    pub fn complete(&self, manifest: &Manifest) -> Result<()> {
        let mut waiting = Vec::new();
        for publication in &manifest.publications {
            if self.place(publication).is_staged(&publication.staged)? {
                waiting.push(publication);
            }
        }
        self.carry_out(manifest, waiting)
    }

    fn carry_out(&self, manifest: &Manifest, mut waiting: Vec<&Publication>) -> Result<()> {
        // A pipe or a callback may block, or fail.
        waiting.sort_by_key(|publication| !publication.place.1.is_on_disk());
        for publication in &waiting {
            let attempt = || self.attempt(manifest, publication);
            let is_final = |outcome: &Result<()>| !outcome.as_ref().is_err_and(disk::is_not_found);
            std::iter::repeat_with(attempt)
                .take(TRIES - 1)
                .find(is_final)
                .unwrap_or_else(attempt)?;
        }
        // All of them: an earlier process may have done a step and died before this.
        let publications = manifest.publications.iter();
        let folders: BTreeSet<_> = publications.map(|done| self.changed_folder(done)).collect();
        disk::sync_folders(folders)?;
        for claim in waiting.iter().filter(|done| matches!(done.action, Action::TakeOver { .. })) {
            let is_unused = |name: &str, by| by != manifest.token || name.contains("retired");
            self.place(claim).sweep(is_unused)?;
        }
        Ok(())
    }

    fn attempt(&self, manifest: &Manifest, publication: &Publication) -> Result<()> {
        let (token, place) = (manifest.token, self.place(publication));
        let (staged, target) = (&place.staged_path(&publication.staged), &place.path);
        match &publication.action {
            Action::TakeOver { remove_file } => {
                take_over(&place, token, *remove_file, &publication.staged)
            }
            Action::Rename(None) => place.release(&publication.staged, target),
            Action::Rename(Some(part)) => {
                disk::create_folders(disk::parent(&target.join(part)))?;
                place.release(&publication.staged, &target.join(part))
            }
            &Action::Append { file, offset, ref preamble } => {
                Append { staged, target, file, offset, preamble }.carry_out()
            }
            Action::Print { preamble } => {
                let is_known = self.printed.replace(preamble.clone()) == *preamble;
                print(staged, if is_known { &[] } else { preamble })
            }
            Action::Call { columns } => {
                deliver(&self.code, &place.name, (token, manifest.commit), columns, staged)
            }
        }
    }

    /// The folder whose sync makes a publication last.
    fn changed_folder(&self, publication: &Publication) -> PathBuf {
        let place = self.place(publication);
        match &publication.action {
            Action::Rename(Some(part)) => disk::parent(&place.path.join(part)).to_owned(),
            Action::Rename(None) => disk::parent(&place.path).to_owned(),
            _ => place.hidden,
        }
    }
}

/// Removes the staged file once it has been written out.
pub fn print(staged: &Path, preamble: &[u8]) -> Result<()> {
    let rows = InputFile::open(staged).context("read", staged)?.into_reader();
    let mut out = io::stdout().lock();
    io::copy(&mut preamble.chain(rows), &mut out)
        .and_then(|_| out.flush())
        .map_err(|error| write_error("-", error.into()))?;
    disk::remove(staged)
}

/// Waits until a FIFO has a reader.
pub fn write_to_pipe(staged: &Path, pipe: &Place) -> Result<()> {
    let mut rows = File::open(staged).context("read", staged)?;
    let opened = File::options().write(true).open(&pipe.path);
    let copied = opened.and_then(|mut pipe| io::copy(&mut rows, &mut pipe));
    copied.map(drop).map_err(|error| write_error(&pipe.name, error.into()))
}

fn take_over(place: &Place, token: Token, remove_file: bool, mark: &Staged) -> Result<()> {
    place.retire(token, |writer| writer != token)?;
    if remove_file {
        disk::remove(&place.path)?;
        disk::sync_folder(disk::parent(&place.path))?;
    }
    place.mark(mark, token)
}
