//! Writes files to a bucket, at once or as staged output.
//!
//! A staged file is a multipart upload to its final key that is left open, so nothing shows. Completing
//! the upload works once, as a rename does: a second try can neither bring back a part that a reader
//! has taken, nor put an old table over a newer one. A small object in the sink's staging folder, the
//! *upload record*, stands for the staged file and names its upload.

use std::io::{self, ErrorKind};
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::download::Download;
use super::store::{PIECE_BYTES, overlap, pieces};
use super::url::ObjectUrl;
use super::{lease, objects};
use crate::error::{Error, IoContext, Result};
use crate::format::Input;
use crate::storage::disk::{missing_is_none, read_at};
use crate::storage::log;

/// S3 allows no more pieces in one upload.
const MOST_PIECES: u64 = 10_000;
/// The most that a server copies in one request.
const COPY_BYTES: u64 = 5 << 30;
/// Servers may drop an open upload after a day. This leaves an hour for clocks and for the upload.
const SAFE_SECONDS: i64 = 23 * 3600;

#[derive(Serialize, Deserialize)]
struct Upload {
    key: String,
    id: String,
    /// The ETag of each piece so far.
    pieces: Vec<String>,
    /// When the upload was begun, in seconds since 1970.
    begun: i64,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn read(input: &dyn Input, range: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    read_at(input, &mut bytes, range.start).map(|()| bytes.into())
}

impl Upload {
    fn begin(target: &ObjectUrl) -> Result<Self> {
        let id = objects::store(target).and_then(|store| store.begin_upload(target.key()));
        let (id, key) = (id.context("write", target.name())?, target.key().to_owned());
        Ok(Self { key, id, pieces: Vec::new(), begun: now() })
    }

    fn fill(&mut self, target: &ObjectUrl, input: &dyn Input, len: u64) -> Result<()> {
        let ranges = pieces(0..len, PIECE_BYTES.max(len.div_ceil(MOST_PIECES)));
        let requests =
            ranges.chain((len == 0).then_some(0..0)).enumerate().map(|(index, range)| {
                Ok(objects::store(target)?.put_piece(
                    &self.key,
                    &self.id,
                    index,
                    read(input, range)?,
                ))
            });
        let filled = overlap(requests, |piece| {
            self.pieces.push(piece);
            Ok(())
        });
        filled.context("write", target.name())
    }

    /// Gives false if the upload is no longer open.
    fn complete(&self, target: &ObjectUrl) -> Result<bool> {
        let completed = objects::store(target)
            .and_then(|store| store.complete_upload(&self.key, &self.id, &self.pieces));
        Ok(missing_is_none(completed).context("write", target.name())?.is_some())
    }

    fn save(&self, record: &ObjectUrl) -> Result<()> {
        objects::put(record, log::single_value(self))
    }

    fn load(record: &ObjectUrl) -> Result<Option<Self>> {
        objects::get(record)?.map(|(bytes, _)| log::decode_value(record.name(), &bytes)).transpose()
    }
}

pub fn stage(input: &dyn Input, len: u64, target: &ObjectUrl, record: &ObjectUrl) -> Result<()> {
    let mut upload = Upload::begin(target)?;
    // An early record keeps a crash from leaving a large upload that nothing knows of.
    if len > PIECE_BYTES {
        upload.save(record)?;
    }
    upload.fill(target, input, len)?;
    upload.save(record)
}

/// Writes an object of any size, which shows at once.
pub fn put(input: &dyn Input, len: u64, target: &ObjectUrl) -> Result<()> {
    if len <= PIECE_BYTES {
        return objects::put(target, read(input, 0..len).context("write", target.name())?.into());
    }
    let mut upload = Upload::begin(target)?;
    upload.fill(target, input, len)?;
    if upload.complete(target)? || objects::head(target)?.is_some_and(|object| object.size == len) {
        return Ok(());
    }
    Err(io::Error::other("someone cancelled its upload")).context("write", target.name())
}

/// Has the server make the copy where it can, and otherwise fetches the object and uploads it again.
pub fn copy(from: &ObjectUrl, size: u64, to: &ObjectUrl) -> Result<()> {
    if from.bucket() != to.bucket() || size > COPY_BYTES {
        return put(&Download::open(from).context("read", from.name())?, size, to);
    }
    objects::store(to).and_then(|it| it.copy(from.key(), to.key())).context("copy to", to.name())
}

/// Completes the upload that a record names. `lock` is the sink's.
pub fn publish(record: &ObjectUrl, lock: &ObjectUrl) -> Result<()> {
    let Some(upload) = Upload::load(record)? else {
        lease::confirm(lock)?;
        return Err(io::Error::from(ErrorKind::NotFound)).context("publish", record.name());
    };
    let target = record.with_key(&upload.key);
    if !upload.complete(&target)? {
        lease::confirm(lock)?;
        // An earlier try completed the upload, unless it was open for so long that the server dropped it.
        if now().saturating_sub(upload.begun) > SAFE_SECONDS && objects::head(&target)?.is_none() {
            let reason = format!(
                "it was committed about a day ago or more, and is neither there nor still being \
                 uploaded. If a reader has taken it, delete {record} and start again. Otherwise the \
                 server has dropped the upload: use `watch --rebuild`"
            );
            return Err(Error::Unwritable { place: target.to_string(), reason });
        }
    }
    objects::remove([record])
}

/// Drops a staged file that will never be published.
pub fn cancel(record: &ObjectUrl) -> Result<()> {
    match Upload::load(record) {
        Ok(Some(Upload { key, id, .. })) => {
            let aborted = objects::store(record).and_then(|store| store.abort_upload(&key, &id));
            missing_is_none(aborted).context("remove", record.name())?;
        }
        Ok(None) | Err(Error::Damaged { .. }) => {}
        Err(error) => return Err(error),
    }
    objects::remove([record])
}
