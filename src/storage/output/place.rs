//! One sink's folder or file, its hidden folder, and whose it is.
//!
//! The owner's mark is an empty file, `owner-TOKEN`. Polars takes every file below a folder for data,
//! hidden or not, unless the file is empty. Version 0.1 wrote the token into a file named `owner`; that
//! mark is still honoured, and the next commit replaces it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use crate::error::{Error, IoContext, Result};
use crate::protocol::address::{is_in_bucket, locate};
use crate::protocol::outputs::{Action, PlaceKind, Publication, Staged, Token};
use crate::storage::bucket::{self, lease, upload};
use crate::storage::disk;
use crate::storage::input::InputFile;
use crate::storage::lock::Lock;

const OWNER: &str = "owner";
const LOCK: &str = "lock";

#[derive(Clone, Debug)]
pub struct Place {
    /// The path as the topology writes it.
    pub name: String,
    pub kind: PlaceKind,
    pub path: PathBuf,
    pub hidden: PathBuf,
}

/// Whose output a place holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenant {
    Nobody,
    /// `run`, or for a file, anyone.
    Run,
    Watch(Token),
}

impl Place {
    /// Standard output and callbacks are staged in `state`.
    pub fn new(base: &Path, state: &Path, name: &str, kind: PlaceKind) -> Self {
        let path = locate(base, name);
        let is_pipe =
            kind.is_on_disk() && path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        let kind = if is_pipe { PlaceKind::Pipe } else { kind };
        // Renaming over a link would replace the link, not the file.
        let path =
            if kind == PlaceKind::File && path.is_symlink() { disk::resolved(&path) } else { path };
        let hidden = match kind {
            PlaceKind::Folder => path.join(".joinflow"),
            PlaceKind::File => path.with_file_name(format!(
                ".{}.joinflow",
                path.file_name().unwrap_or_default().display()
            )),
            PlaceKind::Stdout | PlaceKind::Pipe => state.join("stdout"),
            PlaceKind::Callback => {
                state.join(format!("callback-{:016x}", XxHash3_64::oneshot(name.as_bytes())))
            }
        };
        Self { name: name.to_owned(), kind, path, hidden }
    }

    pub fn is_in_bucket(&self) -> bool {
        is_in_bucket(&self.hidden)
    }

    /// What is staged in the state is under the state's lock.
    fn lock_path(&self) -> PathBuf {
        if self.kind.is_on_disk() {
            self.hidden.join(LOCK)
        } else {
            self.hidden.with_file_name(LOCK)
        }
    }

    /// Also returns the folders that had to be made.
    pub fn lock(&self) -> Result<(Lock, Vec<PathBuf>)> {
        if self.kind == PlaceKind::File && self.path.is_dir() {
            return Err(Error::Unwritable {
                place: self.name.clone(),
                reason: "it is a folder, but its name is a file's; end the path in `/`".into(),
            });
        }
        let created = disk::create_folders(&self.hidden)?;
        Ok((Lock::take(&self.lock_path(), &self.path)?, created))
    }

    /// Makes the hidden folder, which is absent until it is needed or after a reader has removed it.
    pub fn prepare(&self, token: Token, is_owned: bool) -> Result<()> {
        if !disk::create_folders(&self.hidden)?.is_empty() && is_owned {
            disk::write_synced(&self.mark_path(token), &[])?;
        }
        Ok(())
    }

    pub fn tenant(&self) -> Result<Tenant> {
        Ok(match (self.kind, self.owner()?) {
            (PlaceKind::Stdout | PlaceKind::Callback | PlaceKind::Pipe, _) => Tenant::Nobody,
            // Its mark is hidden beside the file, so it is left behind when that is deleted.
            (PlaceKind::File, _) if !self.has_staged()? && disk::len(&self.path)?.is_none() => {
                Tenant::Nobody
            }
            (_, Some(token)) => Tenant::Watch(token),
            (PlaceKind::File, None) if disk::len(&self.path)?.is_some() => Tenant::Run,
            (_, None) => {
                let writers = self.parts()?.into_iter().map(|(_, token)| token);
                match writers.max_by_key(|token| token.of_watch) {
                    Some(token) if token.of_watch => Tenant::Watch(token),
                    Some(_) => Tenant::Run,
                    None => Tenant::Nobody,
                }
            }
        })
    }

    pub fn has_staged(&self) -> Result<bool> {
        Ok(disk::list(&self.hidden)?.iter().any(|(name, _)| writer_of(name).is_some()))
    }

    fn mark_path(&self, token: Token) -> PathBuf {
        self.hidden.join(format!("{OWNER}-{token}"))
    }

    /// Each mark's path, with its token if its name has one.
    fn marks(&self) -> Result<Vec<(PathBuf, Option<Token>)>> {
        let mark = |(name, _): (String, bool)| {
            let token = match name.strip_prefix(OWNER)? {
                "" => None,
                rest => Some(Token::parse(rest.strip_prefix('-')?)?),
            };
            Some((self.hidden.join(name), token))
        };
        Ok(disk::list(&self.hidden)?.into_iter().filter_map(mark).collect())
    }

    fn owner(&self) -> Result<Option<Token>> {
        match self.marks()?.pop() {
            Some((path, None)) => {
                Ok(disk::read(&path)?.and_then(|bytes| Token::parse(str::from_utf8(&bytes).ok()?)))
            }
            mark => Ok(mark.and_then(|(_, token)| token)),
        }
    }

    pub fn is_marked(&self) -> Result<bool> {
        Ok(self.marks()?.iter().any(|(_, token)| token.is_some()))
    }

    /// Publishes a staged mark. Other marks go first, so that a place never has two owners.
    pub fn mark(&self, staged: &Staged, token: Token) -> Result<()> {
        let mut others = self.marks()?;
        others.retain(|(_, owner)| *owner != Some(token));
        if !others.is_empty() {
            lease::confirm(&self.lock_path())?;
            others.iter().try_for_each(|(path, _)| disk::remove(path))?;
        }
        self.release(staged, &self.mark_path(token))
    }

    pub fn staged_path(&self, staged: &Staged) -> PathBuf {
        self.hidden.join(&staged.name)
    }

    /// Whether a staged file is still there. It is an error if it has lost bytes.
    pub fn is_staged(&self, staged: &Staged) -> Result<bool> {
        let path = self.staged_path(staged);
        match disk::len(&path)? {
            // In a bucket, a ticket stands for it.
            Some(len) if len < staged.len && !self.is_in_bucket() => {
                Err(Error::damaged(&path, "it is cut short"))
            }
            len => Ok(len.is_some()),
        }
    }

    /// Makes the names of the staged files durable.
    pub fn sync_staged(&self) -> Result<()> {
        disk::sync_folder(&self.hidden)
    }

    /// Stages a local file in the bucket, for `target`.
    pub fn upload(&self, draft: &Path, staged: &Staged, target: &Path) -> Result<()> {
        let (input, path) =
            (InputFile::open(draft).context("read", draft)?, self.staged_path(staged));
        match self.kind.is_on_disk() {
            true => upload::stage(&input, staged.len, target, &path)?,
            false => upload::put(&input, staged.len, &path)?,
        }
        disk::remove(draft)
    }

    /// Where a part goes, or the file.
    pub fn target(&self, part: Option<&str>) -> PathBuf {
        part.map_or_else(|| self.path.clone(), |part| self.path.join(part))
    }

    /// Makes a staged file appear, whole, at the target that it was staged for.
    pub fn release(&self, staged: &Staged, target: &Path) -> Result<()> {
        match self.is_in_bucket() {
            true => upload::publish(&self.staged_path(staged), &self.lock_path()),
            false => disk::rename(&self.staged_path(staged), target),
        }
    }

    pub fn publication(&self, staged: Staged, action: Action) -> Publication {
        Publication { place: (self.name.clone(), self.kind), staged, action }
    }

    /// The mark that publishing turns into this state's claim on the place.
    pub fn stage_owner(&self, token: Token) -> Result<Staged> {
        let name = format!("{token}-{OWNER}");
        self.prepare(token, false)?;
        let path = self.hidden.join(&name);
        match self.is_in_bucket() {
            true => upload::stage(&Vec::new(), 0, &self.mark_path(token), &path)?,
            false => disk::write_synced(&path, &[])?,
        }
        self.sync_staged()?;
        Ok(Staged { name, len: 0 })
    }

    /// The parts in the folder and in its partitions, each with who wrote it.
    pub fn parts(&self) -> Result<Vec<(PathBuf, Token)>> {
        let (mut parts, mut folders) = (
            Vec::new(),
            Vec::from_iter((self.kind == PlaceKind::Folder).then(|| self.path.clone())),
        );
        while let Some(folder) = folders.pop() {
            for (name, is_folder) in disk::list(&folder)? {
                match Token::of_part(&name) {
                    Some(token) if !is_folder => parts.push((folder.join(name), token)),
                    _ if is_folder && name.contains('=') => folders.push(folder.join(name)),
                    _ => {}
                }
            }
        }
        Ok(parts)
    }

    /// Takes parts out of readers' sight, durably. Deleting a large one is slow, so that is left to
    /// [`Place::sweep`].
    pub fn retire(&self, by: Token, is_retired: impl Fn(Token) -> bool) -> Result<()> {
        let mut folders = BTreeSet::new();
        let retired = self.parts()?.into_iter().filter(|(_, token)| is_retired(*token));
        if self.is_in_bucket() {
            lease::confirm(&self.lock_path())?;
            return bucket::remove(&Vec::from_iter(retired.map(|(path, _)| path)));
        }
        for (number, (path, _)) in retired.enumerate() {
            self.prepare(by, false)?;
            match disk::rename(&path, &self.hidden.join(format!("{by}-retired-{number}"))) {
                // A reader took it first.
                Err(_) if disk::len(&path)?.is_none() => {}
                result => result?,
            }
            let above = path.ancestors().skip(1);
            folders.extend(above.take_while(|folder| *folder != self.path).map(Path::to_owned));
        }
        // Also for the parts that an earlier process retired before it died.
        if self.kind == PlaceKind::Folder && self.has_staged()? {
            disk::sync_folder(&self.hidden)?;
        }
        folders.iter().rev().for_each(|folder| disk::remove_folder_if_empty(folder));
        Ok(())
    }

    /// Removes the staged files that `is_unused` picks, by name and writer.
    pub fn sweep(&self, is_unused: impl Fn(&str, Token) -> bool) -> Result<()> {
        let names = disk::list(&self.hidden)?.into_iter().map(|(name, _)| name);
        lease::confirm(&self.lock_path())?;
        let has_tickets = self.is_in_bucket() && self.kind.is_on_disk();
        let remove = if has_tickets { upload::cancel } else { disk::remove };
        let mut unused = names.filter(|name| writer_of(name).is_some_and(|by| is_unused(name, by)));
        unused.try_for_each(|name| remove(&self.hidden.join(name)))
    }

    /// What `run` does last: it leaves nothing behind but its output.
    pub fn vacate(&self, holds_lock: bool) -> Result<()> {
        self.sweep(|_, token| !token.of_watch)?;
        if holds_lock {
            // The mark of a `watch` whose file had been deleted.
            self.marks()?.iter().try_for_each(|(path, _)| disk::remove(path))?;
            disk::remove(&self.lock_path())?;
        }
        disk::remove_folder_if_empty(&self.hidden);
        Ok(())
    }
}

/// `None` unless this is the name of a staged file.
fn writer_of(name: &str) -> Option<Token> {
    name.split('-').next().and_then(Token::parse)
}
