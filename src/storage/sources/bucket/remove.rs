//! Deletes or archives an object that has been committed. An object cannot be claimed first, as a file
//! is. So the delete names the ETag that was read, and spares any version that has been uploaded since.
//! For a server that ignores this condition, the object is also looked at just before.

use std::io::{self, ErrorKind};

use crate::error::{IoContext, Result};
use crate::storage::archive_names::{last_taken, numbered};
use crate::storage::bucket::download::Download;
use crate::storage::bucket::store::{Object, PIECE_BYTES, pieces};
use crate::storage::bucket::{ObjectUrl, objects, upload};
use crate::storage::disk::missing_is_none;
use crate::storage::location::Location;
use crate::storage::sources::interface::{RemovalOutcome, RemovalRequest};

/// Copies the object to `archive_as`, or to the first free name like it, and deletes it and its marker.
pub fn remove(url: &ObjectUrl, request: &RemovalRequest) -> Result<RemovalOutcome> {
    let RemovalRequest { read, archive_as, marker, .. } = *request;
    let [archive_as, marker] = [archive_as, marker].map(|it| it?.in_bucket());
    let Some(object) = objects::head(url)? else {
        // A process may have died between the object and its marker.
        objects::remove(marker)?;
        let last = archive_as.map(last_archived).transpose()?.and_then(|(_, last)| last);
        let copy = last
            .filter(|(_, copy)| copy.size == read.size && copy.stamp().modified >= read.modified);
        return Ok(RemovalOutcome::Removed(copy.map(|(url, _)| Location::Bucket(url))));
    };
    if object.stamp() != *read {
        return Ok(RemovalOutcome::Left);
    }
    let copy = archive_as.map(|target| archive(url, &object, target)).transpose()?;
    if copy.is_some() && objects::head(url)?.is_some_and(|now| now.stamp() != *read) {
        // The copy may be of the new version, which has not been read.
        return objects::remove(&copy).map(|()| RemovalOutcome::Left);
    }
    match objects::store(url).and_then(|store| store.delete_if(url.key(), &object.etag)) {
        // The version that was read is gone. The new one is another file, and the marker is its own.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        deleted => {
            missing_is_none(deleted).context("remove", url.name())?;
            objects::remove(marker)?;
        }
    }
    Ok(RemovalOutcome::Removed(copy.map(Location::Bucket)))
}

fn nth_name(target: &ObjectUrl, number: u64) -> ObjectUrl {
    ObjectUrl::parse(&numbered(target.name(), number)).unwrap_or_else(|| target.clone())
}

/// How many names like this one are taken, and the last object that has one.
fn last_archived(target: &ObjectUrl) -> Result<(u64, Option<(ObjectUrl, Object)>)> {
    let look = |number| objects::head(&nth_name(target, number));
    let taken = last_taken(|number| look(number).map(|found| found.is_some()))?;
    let last = if taken > 0 { look(taken)? } else { None };
    Ok((taken, last.map(|object| (nth_name(target, taken), object))))
}

fn archive(url: &ObjectUrl, object: &Object, target: &ObjectUrl) -> Result<ObjectUrl> {
    let (taken, last) = last_archived(target)?;
    // A process may have died just after it made the copy.
    if let Some((copy, found)) = last
        && found.size == object.size
        && found.written >= object.written
        && (found.etag == object.etag
            || is_same(url, &copy, object.size).context("read", copy.name())?)
    {
        return Ok(copy);
    }
    let copy = nth_name(target, taken + 1);
    upload::copy(url, object.size, &copy).map(|()| copy)
}

/// Compares the bytes, since a copy may have another ETag than its original.
fn is_same(one: &ObjectUrl, other: &ObjectUrl, size: u64) -> io::Result<bool> {
    let (one, other) = (Download::open(one)?, Download::open(other)?);
    for range in pieces(0..size, PIECE_BYTES) {
        if upload::read(&one, range.clone())? != upload::read(&other, range)? {
            return Ok(false);
        }
    }
    Ok(true)
}
