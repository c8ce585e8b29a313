//! What formats that are read by offset share. Their files never grow: they are the same or not.

use std::io::{self, Read, Seek, SeekFrom};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::extent::Fingerprint;
use super::input::Slice;
use super::table::{RowStream, Table};
use super::window::Window;
use super::{Extent, Fault, File, Format, Header, Input, Relation, Resume, Survey};

/// A file whose header is known, and whose fingerprint is still to be taken.
pub(super) struct OpenedTable {
    pub header: Header,
    pub header_at: std::ops::Range<u64>,
    pub lines: u64,
    pub table: Box<dyn Table>,
}

pub(super) fn survey(file: &File, resume: Resume, opened: OpenedTable) -> Result<Survey, Fault> {
    let mut window = Window::new(Box::new(Slice::new(file.input, 0..file.size)), file.size);
    let mut fingerprint = Fingerprint::default();
    while let bytes @ [_, ..] = window.peek(256 << 10)? {
        fingerprint.add(bytes);
        let length = bytes.len();
        window.consume(length);
    }
    let OpenedTable { header, header_at, lines, mut table } = opened;
    let (extent, mut first_line) = (fingerprint.finish(lines), 1);
    let relation = relation(resume, &extent);
    if relation == Relation::Same {
        (table, first_line) = (OpenedTable::empty().table, lines + 1);
    }
    Ok(Survey { header, extent, relation, ends: None, first_line, header_at, table })
}

pub(super) fn relation(resume: Resume, extent: &Extent) -> Relation {
    match resume.known {
        None => Relation::New,
        Some(known) if (known.bytes, known.hash) == (extent.bytes, extent.hash) => Relation::Same,
        Some(known) if known.bytes == 0 => Relation::Grew,
        Some(_) => Relation::Different,
    }
}

impl OpenedTable {
    pub fn empty() -> Self {
        Self { header: Header::default(), header_at: 1..1, lines: 0, table: Box::new(NoRows) }
    }
}

struct NoRows;

impl Table for NoRows {
    fn pieces(&self) -> usize {
        0
    }

    fn piece_bytes(&self, _: usize) -> u64 {
        0
    }

    fn open(
        &self,
        _: usize,
        _: Option<&Arc<dyn Input>>,
        _: &[usize],
    ) -> Result<Box<dyn RowStream>, Fault> {
        Err(Fault::Changed)
    }
}

/// Runs a library's decoder, which may panic on a damaged file.
pub(super) fn guarded<T>(
    format: Format,
    decode: impl FnOnce() -> Result<T, Fault>,
) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Fault::damaged(format, "it cannot be decoded")))
}

/// A whole input, for libraries that seek.
#[derive(Clone)]
pub(super) struct Seekable {
    pub input: Arc<dyn Input>,
    pub size: u64,
    position: u64,
}

impl Seekable {
    pub fn new(input: &Arc<dyn Input>, size: u64) -> Self {
        Self { input: Arc::clone(input), size, position: 0 }
    }
}

impl Read for Seekable {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let count = Slice::new(&self.input, self.position..self.size).read(buf)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
