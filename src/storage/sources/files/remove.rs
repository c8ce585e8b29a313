//! Deletes or archives an input that has been committed.
//!
//! The file is first claimed, by a rename to a hidden name beside it. Nothing can take its place
//! there, so the check that it is the file that was read holds until it is gone.
//!
//! Where nothing can tell whether a writer has the file open, its inode is not destroyed. It goes to
//! the archive or keeps a hidden name, and the caller checks it for later writes.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use crate::error::{IoContext, Result};
use crate::protocol::Stamp;
use crate::storage::archive_names::{last_taken, numbered};
use crate::storage::disk::{self, Writer};
use crate::storage::location::Location;
use crate::storage::sources::interface::{InputFile, RemovalOutcome, RemovalRequest};
use crate::storage::stamp::stamp_at;

fn claim_path(path: &Path) -> PathBuf {
    let hash = XxHash3_64::oneshot(path.file_name().unwrap_or_default().as_encoded_bytes());
    path.with_file_name(format!(".joinflow-{hash:016x}"))
}

/// Several files of one name may be kept at once, so the inode is part of this name.
fn retention_path(path: &Path, read: &Stamp) -> PathBuf {
    claim_path(path).with_added_extension(format!("{:x}", read.identity.inode))
}

/// The caller syncs the folders, so that many removals share one sync.
pub fn remove(request: &RemovalRequest) -> Result<RemovalOutcome> {
    let RemovalRequest { input, read, archive_as, marker, is_closed } = *request;
    let (path, [archived, marker]) = (input.name(), [archive_as, marker].map(|it| it?.on_disk()));
    let (claim, retained) = (claim_path(path), retention_path(path, read));
    let has_writer =
        |path: &Path| File::open(path).ok()?.has_writer().or(is_closed.then_some(false));
    let is_read = |stamp: &Stamp| stamp.identity.may_be(&read.identity);
    let outcome = |archived: Option<PathBuf>| {
        let has_inode = |path: &PathBuf| stamp_at(path).is_some_and(|stamp| is_read(&stamp));
        let may_grow = archived.clone().filter(|it| has_inode(it) && has_writer(it) != Some(false));
        match Some(retained.clone()).filter(has_inode).or(may_grow) {
            Some(inode) => RemovalOutcome::SoftlyRemoved(archived.map(Location::Disk), inode),
            None => RemovalOutcome::Removed(archived.map(Location::Disk)),
        }
    };
    // A claim that exists was left by a crash.
    if stamp_at(&claim).is_none() {
        match stamp_at(path).filter(is_read) {
            None => {
                // A link to a file that has been removed under its own name.
                if path.is_symlink() && !path.exists() {
                    disk::remove(path)?;
                }
                let copy = archived.and_then(|target| last_like(target, read));
                return Ok(outcome(copy.map(|(path, _)| path)));
            }
            Some(stamp) if stamp != *read || has_writer(path) == Some(true) => {
                return Ok(RemovalOutcome::Left);
            }
            Some(_) => disk::rename(path, &claim)?,
        }
    }
    let Some(claimed) = stamp_at(&claim).filter(|stamp| stamp.is_same_version(read)) else {
        return put_back(path).map(|()| RemovalOutcome::Left);
    };
    marker.map_or(Ok(()), disk::remove)?;
    let archived = archived.map(|target| archive(&claim, &claimed, target)).transpose()?;
    if claim.exists() {
        // The archive has a copy, which must last.
        archived.iter().try_for_each(|copy| disk::sync_folder(disk::parent(copy)))?;
        match has_writer(&claim) {
            Some(false) => disk::remove(&claim)?,
            _ => disk::rename(&claim, &retained)?,
        }
    }
    Ok(outcome(archived))
}

/// Undoes a claim, if there is one.
pub fn put_back(path: &Path) -> Result<()> {
    let claim = claim_path(path);
    if claim.symlink_metadata().is_ok() { restore(&claim, path) } else { Ok(()) }
}

/// Moves a file back to its old path, or to the first free name like it.
pub fn restore(from: &Path, path: &Path) -> Result<()> {
    disk::create_folders(disk::parent(path))?;
    move_to_free_name(from, path).context("put back", path)?;
    disk::sync_folder(disk::parent(path))
}

fn archive(claim: &Path, claimed: &Stamp, target: &Path) -> Result<PathBuf> {
    disk::create_folders(disk::parent(target))?;
    // A process may have died just after it made the copy, which is then newer than the claim.
    let is_ours =
        |copy: &Stamp| copy.changed > claimed.changed || copy.identity == claimed.identity;
    if let Some((copy, _)) = last_like(target, claimed).filter(|(_, copy)| is_ours(copy)) {
        return Ok(copy);
    }
    match (!claim.is_symlink()).then(|| move_to_free_name(claim, target)) {
        Some(Err(error)) if error.kind() == ErrorKind::CrossesDevices => copy(claim, target),
        Some(moved) => moved.context("archive to", target),
        None => copy(claim, target),
    }
}

fn copy(from: &Path, target: &Path) -> Result<PathBuf> {
    let temporary = claim_path(target);
    let mut source = File::open(from).context("read", from)?;
    let mut writer = Writer::at(&temporary, 0)?;
    io::copy(&mut source, &mut writer).context("archive to", target)?;
    writer.set_modified(
        source.metadata().and_then(|about| about.modified()).context("read", from)?,
    )?;
    writer.sync()?;
    move_to_free_name(&temporary, target).context("archive to", target)
}

/// The archive's last file of this name, if it is the given file or has its size and time.
fn last_like(target: &Path, stamp: &Stamp) -> Option<(PathBuf, Stamp)> {
    let last = numbered(target, Some(names_taken(target)).filter(|&taken| taken > 0)?);
    let found = stamp_at(&last)?;
    let is_like = (found.size, found.modified) == (stamp.size, stamp.modified);
    (is_like || found.identity == stamp.identity).then_some((last, found))
}

fn move_to_free_name(from: &Path, target: &Path) -> io::Result<PathBuf> {
    for path in (names_taken(target) + 1..).map(|number| numbered(target, number)) {
        match disk::rename_if_free(from, &path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            moved => return moved.map(|()| path),
        }
    }
    unreachable!("the names never run out")
}

fn names_taken(target: &Path) -> u64 {
    let is_taken = |number| Ok(numbered(target, number).symlink_metadata().is_ok());
    let Ok::<_, Infallible>(taken) = last_taken(is_taken);
    taken
}
