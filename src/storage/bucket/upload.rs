//! Staging in a bucket. A file is uploaded in pieces to its final key, and the upload is left open, so
//! nothing shows. Completing it works once, as a rename does: a second try cannot bring back a part
//! that a reader has taken, nor put an old table over a newer one.
//!
//! A *ticket*, in the sink's hidden folder, stands for the staged file and names its upload.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{PIECE_BYTES, lease};
use crate::error::{Error, IoContext, Result};
use crate::format::Input;
use crate::protocol::address;
use crate::storage::disk::missing_is_none;
use crate::storage::log;

const MOST_PIECES: u64 = 10_000;
/// Servers may drop an open upload after a day. This leaves an hour for clocks and for the upload.
const SAFE_SECONDS: i64 = 23 * 3600;

#[derive(Serialize, Deserialize)]
struct Ticket {
    key: String,
    upload: String,
    pieces: Vec<String>,
    /// In seconds since 1970.
    begun: i64,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub(super) fn read(input: &dyn Input, range: Range<u64>) -> io::Result<Bytes> {
    let (mut bytes, mut filled) = (vec![0; (range.end - range.start) as usize], 0);
    while filled < bytes.len() {
        match input.read_at(&mut bytes[filled..], range.start + filled as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
    }
    Ok(bytes.into())
}

impl Ticket {
    fn begin(target: &Path) -> io::Result<Self> {
        let (store, key) = super::open(target)?;
        Ok(Self { upload: store.begin_upload(&key)?, key, pieces: Vec::new(), begun: now() })
    }

    fn fill(&mut self, target: &Path, input: &dyn Input, len: u64) -> io::Result<()> {
        let (store, _) = super::open(target)?;
        let ranges = super::pieces(0..len, PIECE_BYTES.max(len.div_ceil(MOST_PIECES)));
        let requests =
            ranges.chain((len == 0).then_some(0..0)).enumerate().map(|(index, range)| {
                Ok(store.put_piece(&self.key, &self.upload, index, read(input, range)?))
            });
        super::overlap(requests, |piece| {
            self.pieces.push(piece);
            Ok(())
        })
    }

    /// False if the upload is no longer open. `near` is any path in its bucket.
    fn complete(&self, near: &Path) -> io::Result<bool> {
        let (store, _) = super::open(near)?;
        Ok(missing_is_none(store.complete_upload(&self.key, &self.upload, &self.pieces))?.is_some())
    }

    fn save(&self, path: &Path) -> Result<()> {
        super::put(path, log::single_value(self))
    }
}

pub fn stage(input: &dyn Input, len: u64, target: &Path, ticket_path: &Path) -> Result<()> {
    let mut ticket = Ticket::begin(target).context("write", target)?;
    // So that a crash leaves no large upload that nothing knows of.
    if len > PIECE_BYTES {
        ticket.save(ticket_path)?;
    }
    ticket.fill(target, input, len).context("write", target)?;
    ticket.save(ticket_path)
}

/// Writes an object of any size at once.
pub fn put(input: &dyn Input, len: u64, target: &Path) -> Result<()> {
    if len <= PIECE_BYTES {
        return super::put(target, read(input, 0..len).context("write", target)?.into());
    }
    let mut ticket = Ticket::begin(target).context("write", target)?;
    ticket.fill(target, input, len).context("write", target)?;
    let is_there = ticket.complete(target).and_then(|is_done| {
        Ok(is_done || super::head(target)?.is_some_and(|object| object.size == len))
    });
    match is_there.context("write", target)? {
        true => Ok(()),
        false => Err(io::Error::other("someone cancelled its upload")).context("write", target),
    }
}

/// `lock` is the sink's.
pub fn publish(ticket_path: &Path, lock: &Path) -> Result<()> {
    let Some(ticket) = log::read_value::<Ticket>(ticket_path)? else {
        lease::confirm(lock)?;
        return Err(io::Error::from(ErrorKind::NotFound)).context("publish", ticket_path);
    };
    let target = address::join(&address::split(ticket_path).0, &ticket.key);
    if !ticket.complete(&target).context("write", &target)? {
        lease::confirm(lock)?;
        // An earlier try completed it, unless it was open for so long that the server dropped it.
        if now().saturating_sub(ticket.begun) > SAFE_SECONDS
            && super::head(&target).context("read", &target)?.is_none()
        {
            let reason = format!(
                "it was committed about a day ago or more, and is neither there nor still being \
                 uploaded. If a reader has taken it, delete {} and start again. Otherwise the \
                 server has dropped the upload: use `watch --rebuild`",
                ticket_path.display()
            );
            return Err(Error::Unwritable { place: target.display().to_string(), reason });
        }
    }
    super::remove(&[ticket_path.to_owned()])
}

/// Drops a staged file that will never be published.
pub fn cancel(ticket_path: &Path) -> Result<()> {
    match log::read_value::<Ticket>(ticket_path) {
        Ok(Some(Ticket { key, upload, .. })) => {
            let aborted =
                super::open(ticket_path).and_then(|(it, _)| it.abort_upload(&key, &upload));
            missing_is_none(aborted).context("remove", ticket_path)?;
        }
        Ok(None) | Err(Error::Damaged { .. }) => {}
        Err(error) => return Err(error),
    }
    super::remove(&[ticket_path.to_owned()])
}
