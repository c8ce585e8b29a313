//! The files of an epoch, as pieces that any mapper may take.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Error, IoContext, Result};
use crate::format::{self, Cursor, Extent, Fault, Input, ReadOptions, Reader, Relation, Resume};
use crate::protocol::ledger::{ReceiptId, Tally};
use crate::protocol::{FileKey, Stamp};
use crate::storage::input::InputFile;

/// A file, or its new end, that has been proven.
pub struct Delivery {
    pub node: usize,
    pub key: FileKey,
    pub path: PathBuf,
    pub receipt: ReceiptId,
    pub is_new_file: bool,
    /// The positions of the rows that it replaces.
    pub replaces: Vec<std::ops::Range<u64>>,
    pub reader: Arc<Reader>,
    /// What was proven.
    pub stamp: Stamp,
    pub extent: Extent,
    pub options: Arc<ReadOptions>,
    pub follow: bool,
    /// Open from the survey or the first piece until the last.
    pub input: Mutex<Option<Arc<InputFile>>>,
    pub pieces_done: AtomicUsize,
    pub tally: Mutex<Tally>,
}

impl Delivery {
    pub fn bytes(&self) -> u64 {
        (0..self.reader.pieces()).map(|piece| self.reader.piece_bytes(piece)).sum()
    }

    fn changed(&self) -> Error {
        Error::Changed { file: self.key.name.to_string_lossy().into() }
    }

    fn input(&self) -> Result<Arc<InputFile>> {
        let mut input = self.input.lock().unwrap_or_else(PoisonError::into_inner);
        match &*input {
            Some(input) => Ok(input.clone()),
            None => Ok(input
                .insert(Arc::new(InputFile::open(&self.path).map_err(|_| self.changed())?))
                .clone()),
        }
    }

    pub fn open(&self, piece: usize) -> Result<Cursor> {
        let input = self.reader.needs_input().then(|| self.input()).transpose()?;
        Ok(self.reader.open(piece, input.map(|input| input as Arc<dyn Input>)))
    }

    /// After the last piece, makes sure that what was read is what was proven.
    pub fn finish_piece(&self, tally: Tally) -> Result<()> {
        *self.tally.lock().unwrap_or_else(PoisonError::into_inner) += tally;
        if self.pieces_done.fetch_add(1, Relaxed) + 1 == self.reader.pieces()
            && self.reader.needs_input()
        {
            self.verify()?;
            *self.input.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
        Ok(())
    }

    /// A file may have been renamed or appended to meanwhile, but not rewritten.
    fn verify(&self) -> Result<()> {
        let input = self.input()?;
        let stamp = input.stamp().context("read", &self.path)?;
        if stamp == self.stamp {
            return Ok(());
        }
        let (input, name) = (input as Arc<dyn Input>, self.key.name.to_string_lossy());
        let file = format::File {
            input: &input,
            name: &name,
            size: self.stamp.size,
            options: &self.options,
        };
        let resume =
            Resume { known: Some(&self.extent), follow: self.follow, appended: self.follow };
        match format::survey(&file, resume).map(|survey| survey.relation()) {
            Ok(Relation::Same) if stamp.identity == self.stamp.identity => Ok(()),
            _ => Err(self.changed()),
        }
    }

    pub fn explain(&self, fault: Fault) -> Error {
        match self.verify() {
            Err(changed) if self.reader.needs_input() => changed,
            _ => Error::BadFile {
                file: self.key.name.to_string_lossy().into(),
                reason: fault.to_string(),
            },
        }
    }
}

/// One source's files.
#[derive(Default)]
pub struct Deliveries {
    pub files: Vec<Delivery>,
    /// The next file, and its next piece.
    next: Mutex<(usize, usize)>,
}

impl Deliveries {
    pub fn take_piece(&self) -> Option<(usize, usize)> {
        let next = &mut *self.next.lock().unwrap_or_else(PoisonError::into_inner);
        while next.1 == self.files.get(next.0)?.reader.pieces() {
            *next = (next.0 + 1, 0);
        }
        Some(std::mem::replace(next, (next.0, next.1 + 1)))
    }
}
