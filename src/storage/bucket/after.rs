//! Deletes or archives an object that has been committed. An object cannot be claimed first, as a file
//! is. So the delete names the ETag that was read, and spares any version that has been uploaded since.
//! For a server that ignores this condition, the object is also looked at just before.

use std::io;
use std::path::{Path, PathBuf};

use super::download::Download;
use super::{Object, PIECE_BYTES, upload};
use crate::error::{IoContext, Result};
use crate::protocol::{Stamp, address};
use crate::storage::after::{Outcome, last_taken, numbered};
use crate::storage::disk;

/// The most that a server copies in one request.
const COPY_BYTES: u64 = 5 << 30;

/// See [`crate::storage::after::remove`].
pub fn remove(
    path: &Path,
    read: &Stamp,
    archive_as: Option<&Path>,
    marker: Option<&Path>,
) -> Result<Outcome> {
    let look = || super::head(path).context("read", path);
    let Some(object) = look()? else {
        // A process may have died between the object and its marker.
        marker.map_or(Ok(()), disk::remove)?;
        let last = archive_as.map(last_archived).transpose()?.and_then(|(_, last)| last);
        let copy = last
            .filter(|(_, copy)| copy.size == read.size && copy.stamp().modified >= read.modified);
        return Ok(Outcome::Removed(copy.map(|(path, _)| path)));
    };
    if object.stamp() != *read {
        return Ok(Outcome::Left);
    }
    let copy = archive_as.map(|target| archive(path, &object, target)).transpose()?;
    if copy.is_some() && look()?.is_some_and(|now| now.stamp() != *read) {
        // The copy may be of the new version, which has not been read.
        return super::remove(copy.as_slice()).map(|()| Outcome::Left);
    }
    match super::open(path).and_then(|(store, key)| store.delete_if(&key, &object.tag)) {
        // The version that was read is gone. The new one is another file, and the marker is its own.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        deleted => {
            disk::missing_is_none(deleted).context("remove", path)?;
            marker.map_or(Ok(()), disk::remove)?;
        }
    }
    Ok(Outcome::Removed(copy))
}

/// How many names like this one are taken, and the last of them.
fn last_archived(target: &Path) -> Result<(u64, Option<(PathBuf, Object)>)> {
    let look = |number| super::head(&numbered(target, number)).context("read", target);
    let taken = last_taken(|number| look(number).map(|found| found.is_some()))?;
    let last = if taken > 0 { look(taken)? } else { None };
    Ok((taken, last.map(|object| (numbered(target, taken), object))))
}

fn archive(path: &Path, object: &Object, target: &Path) -> Result<PathBuf> {
    let (taken, last) = last_archived(target)?;
    // A process may have died just after it made the copy.
    if let Some((copy, found)) = last
        && found.size == object.size
        && found.written >= object.written
        && (found.tag == object.tag || is_same(path, &copy, object.size).context("read", &copy)?)
    {
        return Ok(copy);
    }
    let copy = numbered(target, taken + 1);
    copy_object(path, object.size, &copy).map(|()| copy)
}

pub fn copy_object(from: &Path, size: u64, to: &Path) -> Result<()> {
    let (bucket, key) = address::split(from);
    if bucket == address::split(to).0 && size <= COPY_BYTES {
        super::open(to).and_then(|(store, to)| store.copy(&key, &to)).context("copy to", to)
    } else {
        upload::put(&Download::open(from).context("read", from)?, size, to)
    }
}

/// A copy may have another ETag than its original.
fn is_same(one: &Path, other: &Path, size: u64) -> io::Result<bool> {
    let (one, other) = (Download::open(one)?, Download::open(other)?);
    for range in super::pieces(0..size, PIECE_BYTES) {
        if upload::read(&one, range.clone())? != upload::read(&other, range)? {
            return Ok(false);
        }
    }
    Ok(true)
}
