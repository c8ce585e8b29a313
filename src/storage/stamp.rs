//! Takes the [`Stamp`] of a file on a disk. Its identity follows the file through a rename, and
//! differs for a new file at the same path.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use same_file::Handle;

use crate::protocol::{Identity, Stamp};

fn nanos(time: io::Result<SystemTime>) -> i64 {
    match time.map(|time| time.duration_since(UNIX_EPOCH)) {
        Ok(Ok(after)) => after.as_nanos().try_into().unwrap_or(i64::MAX),
        Ok(Err(before)) => -before.duration().as_nanos().try_into().unwrap_or(i64::MAX),
        Err(_) => 0,
    }
}

/// Device, inode and the time of the last change.
#[cfg(unix)]
fn numbers(metadata: &Metadata, _: impl FnOnce() -> io::Result<Handle>) -> (u64, u64, i64) {
    use std::os::unix::fs::MetadataExt;
    let changed =
        metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec());
    (metadata.dev(), metadata.ino(), changed)
}

#[cfg(not(unix))]
use numbers_by_handle as numbers;

/// Windows numbers a file only once it is open. Without that, files that were made in one tick would
/// pass for one file.
#[cfg(any(test, not(unix)))]
fn numbers_by_handle(
    metadata: &Metadata,
    open: impl FnOnce() -> io::Result<Handle>,
) -> (u64, u64, i64) {
    use std::hash::{BuildHasher, BuildHasherDefault};
    let hasher = BuildHasherDefault::<twox_hash::XxHash3_64>::default();
    (0, open().map_or(0, |handle| hasher.hash_one(handle)), nanos(metadata.modified()))
}

fn stamp(metadata: &Metadata, open: impl FnOnce() -> io::Result<Handle>) -> Stamp {
    let (born, modified) = (nanos(metadata.created()), nanos(metadata.modified()));
    let (device, inode, changed) = numbers(metadata, open);
    Stamp { identity: Identity { device, inode, born }, size: metadata.len(), modified, changed }
}

/// `metadata` is that of `path`.
pub fn stamp_of(path: &Path, metadata: &Metadata) -> Stamp {
    stamp(metadata, || Handle::from_path(path))
}

pub fn stamp_of_open(file: &File) -> io::Result<Stamp> {
    Ok(stamp(&file.metadata()?, || Handle::from_file(file.try_clone()?)))
}

/// Stamps the file that a path leads to, through any links. Gives `None` if nothing can be found
/// there.
pub fn stamp_at(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|metadata| stamp_of(path, &metadata))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_handle_tells_twins_apart_and_follows_a_rename() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|name| folder.path().join(name));
        let number = |path: &Path| {
            numbers_by_handle(&path.metadata().unwrap(), || Handle::from_path(path)).1
        };
        [&a, &b].iter().for_each(|path| std::fs::write(path, "").unwrap());
        let before = number(&a);
        std::fs::rename(a, &c).unwrap();
        assert!(number(&b) != before && number(&c) == before);
    }
}
