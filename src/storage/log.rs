//! The one file format of the state: a header, then checksummed records. A log only grows, and a
//! manifest names its committed length, so whatever a crash leaves after that is never read.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::{Serialize, de::DeserializeOwned};
use twox_hash::XxHash3_64;

use super::disk::{self, Writer};
use crate::data::codec::{self, Malformed};
use crate::error::{Error, IoContext, Result};
use crate::protocol::manifest::LogRef;
use crate::protocol::outputs::Token;

const MAGIC: &[u8; 8] = b"joinflow";
/// Files of every earlier version are read too.
const VERSION: u32 = 4;
const HEADER_LEN: usize = 12;
/// A record's length and its checksum.
const FRAME_LEN: usize = 16;

fn header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

/// A record of one bucket has that bucket's number, plus one, above these bits of its length.
const LENGTH_BITS: u32 = 48;

/// The checksum is seeded with the record's offset, so that records cannot change places.
fn frame(record: &[u8], offset: u64, bucket: Option<usize>) -> Vec<u8> {
    let tag = bucket.map_or(0, |bucket| bucket as u64 + 1) << LENGTH_BITS;
    [record.len() as u64 | tag, XxHash3_64::oneshot_with_seed(offset | tag, record)]
        .map(u64::to_le_bytes)
        .concat()
}

fn verify(path: &Path, stored: &[u8], record: &Record) -> Result<()> {
    if frame(record.bytes, record.offset, record.bucket) == stored {
        return Ok(());
    }
    Err(Error::damaged(path, format!("the record at byte {} fails its checksum", record.offset)))
}

pub struct Record<'a> {
    pub offset: u64,
    pub bucket: Option<usize>,
    pub bytes: &'a [u8],
}

/// The bytes of a file that holds one record.
pub fn single(record: &[u8]) -> Vec<u8> {
    [&header(), &frame(record, HEADER_LEN as u64, None), record].concat()
}

pub fn single_value(value: &impl Serialize) -> Vec<u8> {
    single(&codec::encode(value))
}

/// The record in the bytes that [`single`] made, which came from `path`.
pub fn single_record(path: &Path, bytes: &[u8]) -> Result<Vec<u8>> {
    let mut found = None;
    read_records(path, bytes, bytes.len() as u64, |record| {
        found = Some(record.bytes.to_vec());
        Ok(())
    })?;
    found.ok_or_else(|| Error::damaged(path, "it is cut short"))
}

pub fn decode_value<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    codec::decode(&mut &single_record(path, bytes)?[..])
        .map_err(|cause| Error::damaged(path, cause))
}

/// No two logs share a token, a first commit and an owner.
pub fn name(token: Token, commit: u64, owner: &str) -> String {
    format!("{token}-{commit}-{owner}.log")
}

pub fn is_name(name: &str) -> bool {
    name.ends_with(".log") && name.split('-').next().and_then(Token::parse).is_some()
}

/// Hands each committed record to `apply`.
pub fn replay(
    folder: &Path,
    log: &LogRef,
    mut apply: impl FnMut(&[u8]) -> Result<(), Malformed>,
) -> Result<()> {
    let damaged = |cause| Error::damaged(&folder.join(&log.name), cause);
    scan(folder, log, |record| apply(record.bytes).map_err(damaged))
}

/// Verifies every committed record, and hands those that count to `take`.
pub fn scan(folder: &Path, log: &LogRef, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
    let path = folder.join(&log.name);
    read_records(&path, BufReader::new(open(&path)?), log.len, |record| {
        let counts = record.bucket.is_none_or(|bucket| log.may_have(&(bucket..bucket + 1)));
        if counts { take(record) } else { Ok(()) }
    })
}

fn open(path: &Path) -> Result<File> {
    let file = disk::missing_is_none(File::open(path)).context("read", path)?;
    file.ok_or_else(|| Error::damaged(path, "it is missing"))
}

pub fn read_records(
    path: &Path,
    mut file: impl Read,
    len: u64,
    mut take: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut fill = |buffer: &mut [u8]| match file.read_exact(buffer) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Err(Error::damaged(path, "it is cut short"))
        }
        result => result.context("read", path),
    };
    let (mut magic, mut version) = ([0; 8], [0; 4]);
    fill(&mut magic)?;
    fill(&mut version)?;
    match u32::from_le_bytes(version) {
        1..=VERSION if magic == *MAGIC => {}
        found if magic == *MAGIC && found > VERSION => {
            return Err(Error::NewerState { path: path.to_owned(), found, supported: VERSION });
        }
        _ => return Err(Error::damaged(path, "it does not start as a state file does")),
    }
    let (mut offset, mut record) = (HEADER_LEN as u64, Vec::new());
    while offset < len {
        let mut stored = [0; FRAME_LEN];
        fill(&mut stored)?;
        let word = u64::from_le_bytes(*stored.first_chunk().expect("a frame starts with a length"));
        let (size, bucket) =
            (word % (1 << LENGTH_BITS), ((word >> LENGTH_BITS) as usize).checked_sub(1));
        if size > (len - offset).saturating_sub(FRAME_LEN as u64) {
            return Err(Error::damaged(path, format!("the record at byte {offset} is cut short")));
        }
        record.resize(size as usize, 0);
        fill(&mut record)?;
        let record = Record { offset, bucket, bytes: &record };
        verify(path, &stored, &record)?;
        take(record)?;
        offset += FRAME_LEN as u64 + size;
    }
    Ok(())
}

/// A log that grows by each commit's changes, and is started anew when most of it is outdated.
pub struct Log {
    folder: PathBuf,
    current: Option<LogRef>,
    /// The file is open from the first record after a sync until the next sync.
    writer: Option<Writer>,
    reader: Option<File>,
}

impl Log {
    pub fn new(folder: &Path, current: Option<LogRef>) -> Self {
        Self { folder: folder.to_owned(), current, writer: None, reader: None }
    }

    /// Gives the offset at which the next record goes, or zero before the first.
    pub fn end(&self) -> u64 {
        self.current.as_ref().map_or(0, |log| log.len)
    }

    pub fn is_bloated(&self, live_bytes: usize) -> bool {
        const SLACK: u64 = 256 << 10;
        self.current.as_ref().is_some_and(|log| log.len > 2 * live_bytes as u64 + SLACK)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.current.as_ref().is_some_and(|log| log.name == name)
    }

    /// Hands each record so far to `take`, with the file's path.
    pub fn scan(&self, mut take: impl FnMut(&Path, &[u8]) -> Result<()>) -> Result<()> {
        let Some(log) = &self.current else { return Ok(()) };
        let path = self.folder.join(&log.name);
        scan(&self.folder, log, |record| take(&path, record.bytes))
    }

    /// The old file stays until a commit no longer names it.
    pub fn start_anew(&mut self) {
        (self.current, self.reader, self.writer) = (None, None, None);
    }

    /// `name` is used if this starts a file. No committed log may have it.
    pub fn append(&mut self, name: &str, record: &[u8]) -> Result<()> {
        self.append_of(None, name, record).map(drop)
    }

    /// Returns the record's offset.
    pub fn append_of(&mut self, bucket: Option<usize>, name: &str, record: &[u8]) -> Result<u64> {
        let new = || LogRef { name: name.to_owned(), len: 0, buckets: None };
        let log = self.current.get_or_insert_with(new);
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => self.writer.insert(Writer::at(&self.folder.join(&log.name), log.len)?),
        };
        let mut lead = if writer.offset() == 0 { header() } else { Vec::new() };
        let offset = writer.offset() + lead.len() as u64;
        lead.extend(frame(record, offset, bucket));
        // A copy of a small record costs less than a second call.
        let (along, apart) =
            record.split_at(if record.len() < 16 << 10 { record.len() } else { 0 });
        lead.extend_from_slice(along);
        writer.append(&lead)?;
        writer.append(apart)?;
        writer.write_back();
        log.len = writer.offset();
        Ok(offset)
    }

    /// Reads the record of `len` bytes that was appended at `offset`.
    pub fn read(&mut self, bucket: Option<usize>, offset: u64, len: usize) -> Result<Vec<u8>> {
        let path = self.folder.join(&self.current.as_ref().expect("it has a record").name);
        let file = match &mut self.reader {
            Some(file) => file,
            none => none.insert(open(&path)?),
        };
        let mut bytes = vec![0; FRAME_LEN + len];
        disk::read_at(file, &mut bytes, offset).context("read", &path)?;
        verify(&path, &bytes[..FRAME_LEN], &Record { offset, bucket, bytes: &bytes[FRAME_LEN..] })?;
        bytes.drain(..FRAME_LEN);
        Ok(bytes)
    }

    /// Gives what a manifest should name, and the file that must be synced before it does.
    pub fn seal(&mut self) -> (Option<LogRef>, Option<Writer>) {
        (self.current.clone(), self.writer.take())
    }
}
