//! Makes committed output visible. Every step may be repeated after a crash.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Place, write_error};
use crate::error::{Error, IoContext, Result};
use crate::protocol::outputs::{Action, Publication, Staged, Token};
use crate::storage::disk::{self, Writer};

pub struct Publisher {
    base: PathBuf,
    state: PathBuf,
    has_printed: bool,
}

impl Publisher {
    pub fn new(base: &Path, state: &Path) -> Self {
        Self { base: base.to_owned(), state: state.to_owned(), has_printed: false }
    }

    pub fn place(&self, publication: &Publication) -> Place {
        Place::new(&self.base, &self.state, &publication.place.0, publication.place.1)
    }

    /// Whether a staged file is still there. It is an error if it has lost bytes.
    pub fn is_waiting(place: &Place, staged: &Staged) -> Result<bool> {
        let path = place.hidden.join(&staged.name);
        match disk::len(&path)? {
            Some(len) if len < staged.len => Err(Error::damaged(&path, "it is cut short")),
            len => Ok(len.is_some()),
        }
    }

    /// When this returns, the publications are durable, and the next manifest may forget them.
    pub fn publish(&mut self, token: Token, publications: &[Publication]) -> Result<()> {
        let (mut visible, mut hidden, mut taken_over) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for publication in publications {
            let place = self.place(publication);
            let staged = place.hidden.join(&publication.staged.name);
            let target = match &publication.action {
                Action::Rename(Some(part)) => place.path.join(part),
                _ => place.path.clone(),
            };
            if Self::is_waiting(&place, &publication.staged)? {
                match &publication.action {
                    Action::TakeOver { remove_file } => {
                        take_over(&place, token, *remove_file, &staged)?;
                        taken_over.push(place.clone());
                    }
                    Action::Rename(_) => {
                        disk::create_folders(disk::parent(&target))?;
                        disk::rename(&staged, &target)?;
                    }
                    Action::Append { offset, preamble } => {
                        append(&staged, &target, *offset, preamble)?
                    }
                    Action::Print { preamble } => self.print(&staged, preamble)?,
                }
            }
            // An earlier process may have done the step and died before these syncs.
            visible.extend(
                matches!(publication.action, Action::Rename(_))
                    .then(|| disk::parent(&target).to_owned()),
            );
            hidden.insert(place.hidden);
        }
        visible
            .iter()
            .chain(&hidden)
            .filter(|folder| folder.is_dir())
            .try_for_each(|folder| disk::sync_folder(folder))?;
        taken_over.iter().try_for_each(|place| {
            place.sweep(|name, writer| writer != token || name.contains("retired"))
        })
    }

    fn print(&mut self, staged: &Path, preamble: &[u8]) -> Result<()> {
        let preamble =
            if std::mem::replace(&mut self.has_printed, true) { &[][..] } else { preamble };
        let mut rows = preamble.chain(File::open(staged).context("read", staged)?);
        let mut out = io::stdout().lock();
        io::copy(&mut rows, &mut out)
            .and_then(|_| out.flush())
            .map_err(|error| write_error("-", error.into()))?;
        disk::remove(staged)
    }
}

fn take_over(place: &Place, token: Token, remove_file: bool, mark: &Path) -> Result<()> {
    place.retire(token, |writer| writer != token)?;
    if remove_file {
        disk::remove(&place.path)?;
        disk::sync_folder(disk::parent(&place.path))?;
    }
    disk::rename(mark, &place.owner_path())
}

/// Completes the tail that a crash left, or starts a new file if a reader has taken the old one.
fn append(staged: &Path, target: &Path, offset: u64, preamble: &[u8]) -> Result<()> {
    let len = disk::len(target)?.unwrap_or(0);
    let open = |start: u64| {
        let lead = if start == 0 { preamble } else { &[][..] };
        File::open(staged)
            .map(|rows| BufReader::with_capacity(1 << 16, lead.chain(rows)))
            .context("read", staged)
    };
    // If neither start fits, someone else has written there, and the rows go after that.
    let (mut end, mut rest) = (len, open(len)?);
    for start in [offset, 0].into_iter().filter(|&start| start <= len) {
        let mut expected = open(start)?;
        if let Some(done) = skip_written(target, start, &mut expected).context("read", target)? {
            (end, rest) = (start + done, expected);
            break;
        }
    }
    let mut writer = Writer::at(target, end)?;
    io::copy(&mut rest, &mut writer).context("write", target)?;
    writer.sync()?;
    if end != offset {
        disk::sync_folder(disk::parent(target))?;
    }
    disk::remove(staged)
}

/// Reads past what the file already holds of `expected`, from `start` on, and says how much that is.
/// `None` if it holds anything else there but the zeros that a power cut can leave.
fn skip_written(target: &Path, start: u64, expected: &mut impl BufRead) -> io::Result<Option<u64>> {
    let Some(mut file) = disk::missing_is_none(File::open(target))? else { return Ok(Some(0)) };
    file.seek(SeekFrom::Start(start))?;
    let mut done = 0;
    for found in BufReader::new(file).bytes() {
        match (found?, expected.fill_buf()?.first()) {
            (found, Some(&wanted)) if found == wanted => expected.consume(1),
            (0, Some(_)) => break,
            _ => return Ok(None),
        }
        done += 1;
    }
    Ok(Some(done))
}
