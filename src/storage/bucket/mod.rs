//! Objects in S3 buckets, by path. Only `s3` knows the protocol, and only it needs the feature.

pub mod after;
pub mod download;
pub mod lease;
pub mod mirror;
#[cfg(feature = "s3")]
mod s3;
pub mod scratch;
pub mod segments;
pub mod upload;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use twox_hash::XxHash3_64;

use super::disk::missing_is_none;
use crate::error::{IoContext, Result};
use crate::protocol::{Identity, Stamp, address};

/// The most that one request carries, unless a file is too large for 10,000 of them.
const PIECE_BYTES: u64 = 8 << 20;
/// How many such requests one transfer has under way.
const IN_FLIGHT: usize = 4;

/// A request that is under way. Calling it waits for the answer.
type Later<T> = Box<dyn FnOnce() -> io::Result<T> + Send>;
/// Puts downloaded bytes away as they arrive, and says where.
type Keep = Box<dyn FnOnce(Bytes) -> io::Result<u64> + Send>;

#[derive(Clone)]
pub struct Object {
    key: String,
    pub size: u64,
    /// The ETag.
    tag: String,
    /// In whole seconds, since only a listing is more precise.
    written: i64,
}

impl Object {
    /// Another ETag makes it another file, as a rename over a path does.
    pub fn stamp(&self) -> Stamp {
        let hash = |text: &str| XxHash3_64::oneshot(text.as_bytes());
        let (inode, born) = (hash(&self.key), hash(self.tag.trim_matches('"')) as i64);
        let modified = self.written.saturating_mul(1_000_000_000);
        let identity = Identity { device: 0, inode, born };
        Stamp { identity, size: self.size, modified, changed: modified }
    }
}

/// The objects, the folders, and what asks for the next page.
type Page = (Vec<Object>, Vec<String>, Option<String>);

/// One bucket. Each call has been retried where that may help. What is not there is `NotFound`, and a
/// condition that does not hold is `AlreadyExists`.
trait Store: Send + Sync {
    fn head(&'static self, key: &str) -> io::Result<Object>;
    fn get(&'static self, key: &str) -> Later<(Bytes, Object)>;
    fn get_range(&'static self, object: &Object, range: Range<u64>, keep: Keep) -> Later<u64>;
    fn list(
        &'static self,
        prefix: &str,
        deep: bool,
        most: usize,
        page: Option<String>,
    ) -> Later<Page>;
    fn put(&'static self, key: &str, bytes: Bytes) -> Later<()>;
    /// Only over the object with this tag, or with no tag, only if there is none. Gives the new tag.
    fn put_if(&'static self, key: &str, bytes: Bytes, tag: Option<&str>) -> io::Result<String>;
    fn copy(&'static self, from: &str, to: &str) -> io::Result<()>;
    fn delete(&'static self, keys: Vec<String>) -> io::Result<()>;
    /// Deletes an object unless its tag has changed. A server without that condition deletes it anyway.
    fn delete_if(&'static self, key: &str, tag: &str) -> io::Result<()>;
    fn begin_upload(&'static self, key: &str) -> io::Result<String>;
    fn put_piece(
        &'static self,
        key: &str,
        upload: &str,
        index: usize,
        bytes: Bytes,
    ) -> Later<String>;
    fn complete_upload(&'static self, key: &str, upload: &str, pieces: &[String])
    -> io::Result<()>;
    fn abort_upload(&'static self, key: &str, upload: &str) -> io::Result<()>;
}

#[cfg(feature = "s3")]
use s3::connect;

#[cfg(not(feature = "s3"))]
fn connect(_: &str) -> io::Result<&'static dyn Store> {
    Err(io::Error::new(ErrorKind::Unsupported, address::NOT_BUILT))
}

fn open(path: &Path) -> io::Result<(&'static dyn Store, String)> {
    if address::unusable_key(path).is_some() {
        return Err(io::Error::other(
            "its key holds `//`, `/./`, `/../` or a control character; rename the object, or list it \
             in the source's `exclude`",
        ));
    }
    let (bucket, key) = address::split(path);
    Ok((connect(&bucket)?, key))
}

/// Keeps a few requests under way, and hands their answers to `take` in order.
fn overlap<T>(
    requests: impl Iterator<Item = io::Result<Later<T>>>,
    mut take: impl FnMut(T) -> io::Result<()>,
) -> io::Result<()> {
    let mut under_way = VecDeque::new();
    for request in requests {
        under_way.push_back(request?);
        if under_way.len() == IN_FLIGHT {
            under_way.pop_front().into_iter().try_for_each(|answer| take(answer()?))?;
        }
    }
    under_way.into_iter().try_for_each(|answer| take(answer()?))
}

fn pieces(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(size as usize).map(move |start| start..range.end.min(start + size))
}

pub fn head(path: &Path) -> io::Result<Option<Object>> {
    if let Some(key) = address::unusable_key(path) {
        let (objects, ..) = connect(&address::split(path).0)?.list(key, true, 1, None)()?;
        return Ok(objects.into_iter().find(|object| object.key == key));
    }
    match open(path)? {
        (_, key) if key.is_empty() => Ok(None),
        (store, key) => missing_is_none(store.head(&key)),
    }
}

pub fn get(path: &Path) -> Result<Option<(Bytes, Object)>> {
    missing_is_none(open(path).and_then(|(store, key)| store.get(&key)())).context("read", path)
}

pub fn put(path: &Path, bytes: Vec<u8>) -> Result<()> {
    open(path).and_then(|(store, key)| store.put(&key, bytes.into())()).context("write", path)
}

/// Replaces the object that has `tag`, or makes the first. Gives the new tag, or `None` if someone
/// else has written. No other write may have the same `bytes`.
fn swap(path: &Path, tag: Option<&str>, bytes: Bytes) -> Result<Option<String>> {
    match open(path).and_then(|(store, key)| store.put_if(&key, bytes.clone(), tag)) {
        // If an answer was lost, the retry has failed against the first try.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Ok(get(path)?.filter(|(found, _)| *found == bytes).map(|(_, object)| object.tag))
        }
        written => written.map(Some).context("write", path),
    }
}

/// Removes objects of one bucket. One that is already gone is no error.
pub fn remove(paths: &[PathBuf]) -> Result<()> {
    let Some(first) = paths.first() else { return Ok(()) };
    let keys = paths.iter().map(|path| address::split(path).1).collect();
    open(first).and_then(|(store, _)| store.delete(keys)).context("remove", first)
}

fn each_page(
    folder: &Path,
    (deep, most): (bool, usize),
    mut take: impl FnMut(Vec<Object>, Vec<String>) -> ControlFlow<()>,
) -> io::Result<()> {
    let ((store, key), mut page) = (open(folder)?, None);
    let prefix = if key.is_empty() { key } else { key + "/" };
    loop {
        let (objects, folders, next) = store.list(&prefix, deep, most, page)()?;
        if take(objects, folders).is_break() || next.is_none() {
            return Ok(());
        }
        page = next;
    }
}

const PAGE_KEYS: usize = 1000;

/// Every object below a prefix, but for empty ones, which may be a console's stand-ins for folders.
pub fn walk(folder: &Path, mut take: impl FnMut(PathBuf, Stamp)) -> io::Result<()> {
    if address::unusable_key(folder).is_some() {
        return Ok(());
    }
    let (bucket, _) = address::split(folder);
    each_page(folder, (true, PAGE_KEYS), |objects, _| {
        let filled = objects.iter().filter(|object| object.size > 0);
        filled.for_each(|it| {
            take(format!("{}{bucket}/{}", address::SCHEME, it.key).into(), it.stamp())
        });
        ControlFlow::Continue(())
    })
}

/// The names in a folder, each with whether it is a folder.
pub fn list(folder: &Path) -> Result<Vec<(String, bool)>> {
    let (mut names, (_, own)) = (Vec::new(), address::split(folder));
    let listed = each_page(folder, (false, PAGE_KEYS), |objects, folders| {
        let objects = objects.into_iter().filter(|object| address::is_usable_key(&object.key));
        let objects = objects.map(|object| (object.key, false));
        let all = objects.chain(folders.into_iter().map(|key| (key, true)));
        for (key, is_folder) in all.filter(|(key, _)| *key != own) {
            names.extend(key.rsplit('/').next().map(|name| (name.to_owned(), is_folder)));
        }
        ControlFlow::Continue(())
    });
    listed.context("read", folder).map(|()| names)
}

/// Whether anything lies below a prefix. Unlike a look at one object, it tells a missing bucket.
pub fn is_folder(path: &Path) -> Result<bool> {
    let mut is_any = false;
    let listed = each_page(path, (true, 1), |objects, _| {
        is_any = !objects.is_empty();
        if is_any { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    listed.context("use", path).map(|()| is_any)
}
