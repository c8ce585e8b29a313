//! The hidden folder in which a sink's output waits until it is published.
//!
//! A sink that keeps its output has this folder on its own file system, so that a rename can publish.
//! The folder then also holds the sink's lock, and the mark of the `watch` that owns the sink. Any other
//! sink stages in the state, under the state's lock.
//!
//! The mark is an empty file named `owner-TOKEN-COMMIT`, since Polars takes every file below a folder
//! for data, hidden or not, unless the file is empty. Version 0.1 wrote the token into a file named
//! `owner`; that mark is still honoured, and the next commit replaces it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, IoContext, Result};
use crate::protocol::outputs::{Staged, Token};
use crate::storage::bucket::scratch::Scratch;
use crate::storage::bucket::{lease, upload};
use crate::storage::disk::{self, Writer};
use crate::storage::location::Location;
use crate::storage::lock::Lock;

const OWNER: &str = "owner";
const LOCK: &str = "lock";

/// Says which state of `watch` a sink's output belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub token: Token,
    /// A commit that the sink is known to have had. It may lag, and stays 0 in a bucket.
    pub commit: u64,
    /// The sink lacks a mark of today's form, so the next commit has to claim it again.
    pub needs_claim: bool,
}

#[derive(Clone, Debug)]
pub struct StagingFolder {
    location: Location,
    lock: Location,
    /// In a bucket, each staged file is an open upload to the key at which it will be published.
    has_open_uploads: bool,
    /// Where files for a bucket are written before they are uploaded.
    drafts: Arc<Scratch>,
}

impl StagingFolder {
    pub fn beside_output(location: Location) -> Self {
        Self { lock: location.join(LOCK), location, has_open_uploads: true, drafts: Arc::default() }
    }

    pub fn in_state(state: &Location, name: &str) -> Self {
        let (location, lock) = (state.join(name), state.join(LOCK));
        Self { location, lock, has_open_uploads: false, drafts: Arc::default() }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn file(&self, staged: &Staged) -> Location {
        self.location.join(&staged.name)
    }

    /// Takes the sink's lock, and gives the folders that had to be made. An error names `sink`.
    pub fn lock(&self, sink: &Location) -> Result<(Lock, Vec<PathBuf>)> {
        let created = self.location.create_folders()?;
        Ok((Lock::take(&self.lock, sink.name())?, created))
    }

    /// Fails if this process has lost its lock, as it can in a bucket. Call it between listing files and
    /// removing them, so that none of them is a successor's.
    pub fn confirm_lock(&self) -> Result<()> {
        self.lock.in_bucket().map_or(Ok(()), lease::confirm)
    }

    /// Makes the folder, which is absent until it is needed, or after a reader has removed it.
    pub fn prepare(&self, token: Token, is_owned: bool) -> Result<()> {
        let is_new = !self.location.create_folders()?.is_empty();
        match self.mark_file(token, 0) {
            Location::Disk(mark) if is_new && is_owned => disk::write_synced(&mark, &[]),
            _ => Ok(()),
        }
    }

    /// Where a staged file is written on this machine.
    pub fn draft(&self, staged: &Staged) -> Result<PathBuf> {
        Ok(match &self.location {
            Location::Disk(folder) => folder.join(&staged.name),
            Location::Bucket(_) => self.drafts.folder()?.join(&staged.name),
        })
    }

    /// Makes a complete file durable. `target` is where it will be published, if that is a location.
    pub fn seal(&self, writer: Writer, staged: &Staged, target: Option<&Location>) -> Result<()> {
        let Location::Bucket(url) = self.file(staged) else { return writer.sync() };
        let draft = self.draft(staged)?;
        let input = File::open(&draft).context("read", &draft)?;
        match target.and_then(Location::in_bucket) {
            Some(target) => upload::stage(&input, staged.len, target, &url)?,
            None => upload::put(&input, staged.len, &url)?,
        }
        disk::remove(&draft)
    }

    /// Makes a staged file appear, whole, at the target that it was sealed for.
    pub fn move_to(&self, staged: &Staged, target: &Location) -> Result<()> {
        match (self.file(staged), &self.lock) {
            (Location::Bucket(record), Location::Bucket(lock)) => upload::publish(&record, lock),
            (file, _) => disk::rename(file.name(), target.name()),
        }
    }

    /// Whether a staged file is still there. It is an error if the file has lost bytes.
    pub fn contains(&self, staged: &Staged) -> Result<bool> {
        let file = self.file(staged);
        match (file.len()?, file.on_disk()) {
            (Some(len), Some(path)) if len < staged.len => {
                Err(Error::damaged(path, "it is cut short"))
            }
            (len, _) => Ok(len.is_some()),
        }
    }

    pub fn has_staged_files(&self) -> Result<bool> {
        Ok(self.location.list()?.iter().any(|(name, _)| author_of(name).is_some()))
    }

    /// Removes the staged files that `is_unused` picks, by name and by the job that wrote them.
    pub fn sweep(&self, is_unused: impl Fn(&str, Token) -> bool) -> Result<()> {
        let mut names = self.location.list()?;
        names.retain(|(name, _)| author_of(name).is_some_and(|author| is_unused(name, author)));
        self.confirm_lock()?;
        names.iter().try_for_each(|(name, _)| match self.location.join(name) {
            Location::Bucket(record) if self.has_open_uploads => upload::cancel(&record),
            file => file.remove(),
        })
    }

    /// Removes what a `run` has left here. With the lock, it also removes that, and the mark of a
    /// `watch` whose file had been deleted.
    pub fn clear_after_run(&self, holds_lock: bool) -> Result<()> {
        self.sweep(|_, author| !author.of_watch)?;
        if holds_lock {
            self.mark_files()?.iter().try_for_each(Location::remove)?;
            self.lock.remove()?;
        }
        self.location.on_disk().into_iter().for_each(disk::remove_folder_if_empty);
        Ok(())
    }

    fn mark_file(&self, token: Token, commit: u64) -> Location {
        self.location.join(format!("{OWNER}-{token}-{commit}"))
    }

    fn mark_files(&self) -> Result<Vec<Location>> {
        let files = self.location.list()?.into_iter().map(|(name, _)| self.location.join(name));
        Ok(files
            .filter(|file| file.name().ends_with(OWNER) || parse_mark(file.name()).is_some())
            .collect())
    }

    pub fn mark(&self) -> Result<Option<Mark>> {
        let mut files = self.mark_files()?;
        let Some(file) = files.pop() else { return Ok(None) };
        let owner = |file: &Location| parse_mark(file.name()).map(|mark| mark.token);
        if files.iter().any(|other| owner(other) != owner(&file)) {
            let reason = "it has the marks of two owners; remove the one that does not belong";
            return Err(Error::damaged(self.location.name(), reason));
        }
        if let Some(mark) = parse_mark(file.name()) {
            return Ok(Some(mark));
        }
        let token = file.read()?.and_then(|bytes| Token::parse(str::from_utf8(&bytes).ok()?));
        Ok(token.map(|token| Mark { token, commit: 0, needs_claim: true }))
    }

    /// Stages the mark with which a commit claims the sink. A `run` leaves no mark.
    pub fn stage_mark(&self, token: Token) -> Result<Staged> {
        let staged = Staged { name: format!("{token}-{OWNER}"), len: 0 };
        if token.of_watch {
            self.prepare(token, false)?;
            let writer = Writer::at(&self.draft(&staged)?, 0)?;
            self.seal(writer, &staged, Some(&self.mark_file(token, 0)))?;
            self.location.sync_folder()?;
        }
        Ok(staged)
    }

    /// Other marks are durably gone first, so that a sink never has two owners.
    pub fn publish_mark(&self, staged: &Staged, token: Token) -> Result<()> {
        if !token.of_watch {
            return Ok(());
        }
        let mut others = self.mark_files()?;
        others.retain(|file| *file != self.mark_file(token, 0));
        if !others.is_empty() {
            self.confirm_lock()?;
            others.iter().try_for_each(Location::remove)?;
            self.location.sync_folder()?;
        }
        self.move_to(staged, &self.mark_file(token, 0))
    }

    /// Notes in the mark that a commit has been published. This needs no sync, since the mark may lag.
    pub fn advance_mark(&self, token: Token, commit: u64) -> Result<()> {
        let Location::Disk(new) = self.mark_file(token, commit) else { return Ok(()) };
        let is_behind = |mark: Mark| mark.token == token && mark.commit < commit;
        let old =
            self.mark_files()?.into_iter().find(|it| parse_mark(it.name()).is_some_and(is_behind));
        match old.map_or(Ok(()), |old| disk::rename(old.name(), &new)) {
            // A reader has taken the whole folder.
            Err(error) if disk::is_not_found(&error) => Ok(()),
            renamed => renamed,
        }
    }
}

fn parse_mark(file: &Path) -> Option<Mark> {
    let name = file.file_name()?.to_str()?.strip_prefix(OWNER)?.strip_prefix('-')?;
    let (token, commit) = name.split_once('-')?;
    Some(Mark { token: Token::parse(token)?, commit: commit.parse().ok()?, needs_claim: false })
}

/// Gives `None` unless this is the name of a staged file.
fn author_of(name: &str) -> Option<Token> {
    name.split('-').next().and_then(Token::parse)
}
