//! The requests that joinflow makes of a bucket, as an interface that hides the protocol.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use twox_hash::XxHash3_64;

use crate::protocol::{Identity, Stamp};

/// The most that one request carries, unless a file is too large for 10,000 of them.
pub const PIECE_BYTES: u64 = 8 << 20;
/// How many such requests one transfer has under way.
pub const IN_FLIGHT: usize = 4;

/// A request that is under way. Calling it waits for the answer.
pub type PendingRequest<T> = Box<dyn FnOnce() -> io::Result<T> + Send>;
/// Saves downloaded bytes as they arrive, and gives the offset at which it put them.
pub type SaveBytes = Box<dyn FnOnce(Bytes) -> io::Result<u64> + Send>;

/// What a bucket says of one version of an object.
#[derive(Clone)]
pub struct Object {
    pub key: String,
    pub size: u64,
    pub etag: String,
    /// The time of the upload in whole seconds, since only a listing is more precise.
    pub written: i64,
}

impl Object {
    /// Another ETag makes the object another file, as a rename over a path does.
    pub fn stamp(&self) -> Stamp {
        let hash = |text: &str| XxHash3_64::oneshot(text.as_bytes());
        let (inode, born) = (hash(&self.key), hash(self.etag.trim_matches('"')) as i64);
        let modified = self.written.saturating_mul(1_000_000_000);
        let identity = Identity { device: 0, inode, born };
        Stamp { identity, size: self.size, modified, changed: modified }
    }
}

/// One page of a listing.
pub struct Page {
    pub objects: Vec<Object>,
    /// The prefixes that stand for subfolders. A deep listing has none.
    pub folders: Vec<String>,
    /// The token that asks for the next page, if there is one.
    pub next: Option<String>,
}

/// One bucket. Each call has been retried where that may help. What is not there is `NotFound`, and a
/// condition that does not hold is `AlreadyExists`.
pub trait Store: Send + Sync {
    fn head(&'static self, key: &str) -> io::Result<Object>;
    fn get(&'static self, key: &str) -> PendingRequest<(Bytes, Object)>;
    fn get_range(
        &'static self,
        object: &Object,
        range: Range<u64>,
        save: SaveBytes,
    ) -> PendingRequest<u64>;
    fn list(
        &'static self,
        prefix: &str,
        deep: bool,
        most: usize,
        page: Option<String>,
    ) -> PendingRequest<Page>;
    fn put(&'static self, key: &str, bytes: Bytes) -> PendingRequest<()>;
    /// Writes only over the object with this ETag or, without one, only if there is no object. Gives
    /// the new ETag.
    fn put_if(&'static self, key: &str, bytes: Bytes, etag: Option<&str>) -> io::Result<String>;
    fn copy(&'static self, from: &str, to: &str) -> io::Result<()>;
    fn delete(&'static self, keys: Vec<String>) -> io::Result<()>;
    /// Deletes an object unless its ETag has changed. A server without that condition deletes it anyway.
    fn delete_if(&'static self, key: &str, etag: &str) -> io::Result<()>;
    fn begin_upload(&'static self, key: &str) -> io::Result<String>;
    fn put_piece(
        &'static self,
        key: &str,
        upload: &str,
        index: usize,
        bytes: Bytes,
    ) -> PendingRequest<String>;
    fn complete_upload(&'static self, key: &str, upload: &str, pieces: &[String])
    -> io::Result<()>;
    fn abort_upload(&'static self, key: &str, upload: &str) -> io::Result<()>;
}

/// Keeps a few requests under way, and hands their answers to `take` in order.
pub fn overlap<T>(
    requests: impl Iterator<Item = io::Result<PendingRequest<T>>>,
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

/// Cuts a range of bytes into pieces of `size`, of which the last may be shorter.
pub fn pieces(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(size as usize).map(move |start| start..range.end.min(start + size))
}
