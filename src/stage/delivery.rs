//! The files of an epoch, as pieces that any mapper may take.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::error::{Error, IoContext, Result};
use crate::format::{
    self, Cursor, Extent, Fault, Input, Proof, ReadOptions, Reader, Relation, Resume,
};
use crate::protocol::ledger::{ReceiptId, Tally};
use crate::protocol::{FileKey, Stamp};
use crate::storage::input::InputFile;
use crate::storage::location::Location;
use crate::storage::locked;

/// A file, or its new end, that has been proven.
pub struct Delivery {
    pub node: usize,
    pub key: FileKey,
    pub location: Location,
    pub receipt: ReceiptId,
    pub is_new_file: bool,
    pub reader: Arc<Reader>,
    /// What was proven.
    pub stamp: Stamp,
    pub extent: Extent,
    pub options: Arc<ReadOptions>,
    pub follow: bool,
    /// In a cluster: what another process needs to read it, with its first position.
    pub proof: Option<(Proof, u64)>,
    pub progress: Mutex<Progress>,
}

#[derive(Default)]
pub struct Progress {
    /// Open from the survey or the first piece until the last.
    pub input: Option<Arc<InputFile>>,
    /// The pieces that this process has yet to start.
    pub pieces: Range<usize>,
    /// Those that it has started, and not finished.
    pub in_hand: usize,
    pub tally: Tally,
}

impl Delivery {
    pub fn bytes(&self) -> u64 {
        (0..self.reader.pieces()).map(|piece| self.reader.piece_bytes(piece)).sum()
    }

    fn changed(&self) -> Error {
        Error::Changed { file: self.key.name.to_string_lossy().into() }
    }

    pub fn tally(&self) -> Tally {
        locked(&self.progress).tally
    }

    fn input(&self) -> Result<Arc<InputFile>> {
        let input = &mut locked(&self.progress).input;
        if let Some(input) = input {
            return Ok(input.clone());
        }
        match InputFile::open(&self.location) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Err(self.changed())
            }
            opened => {
                Ok(input.insert(Arc::new(opened.context("read", self.location.name())?)).clone())
            }
        }
    }

    fn take_piece(&self) -> Option<usize> {
        let progress = &mut *locked(&self.progress);
        progress.pieces.next().inspect(|_| progress.in_hand += 1)
    }

    pub fn open(&self, piece: usize) -> Result<Cursor> {
        let input = self.reader.needs_input().then(|| self.input()).transpose()?;
        Ok(self.reader.open(piece, input.map(|input| input as Arc<dyn Input>)))
    }

    /// After the last piece, makes sure that what was read is what was proven.
    pub fn finish_piece(&self, tally: Tally) -> Result<()> {
        let mut progress = locked(&self.progress);
        progress.tally += tally;
        progress.in_hand -= 1;
        if progress.in_hand == 0 && progress.pieces.is_empty() && self.reader.needs_input() {
            drop(progress);
            self.verify()?;
            locked(&self.progress).input = None;
        }
        Ok(())
    }

    /// A file may have been renamed or appended to meanwhile, but not rewritten.
    fn verify(&self) -> Result<()> {
        let input = self.input()?;
        let stamp = input.stamp().context("read", self.location.name())?;
        let is_shared = self.proof.is_some();
        if stamp == self.stamp || is_shared && stamp.agrees_with(&self.stamp) {
            return Ok(());
        }
        let (input, name) = (input as Arc<dyn Input>, self.key.name.to_string_lossy());
        let file = format::File {
            input: &input,
            name: &name,
            size: self.stamp.size,
            options: &self.options,
        };
        let (known, until) = (Some(&self.extent), Some(self.extent.bytes));
        let resume = Resume { known, follow: self.follow, appended: self.follow, until };
        match format::survey(&file, resume).map(|survey| survey.relation()) {
            Ok(Relation::Same) if is_shared || stamp.identity == self.stamp.identity => Ok(()),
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
    /// The first that may have a piece left.
    next: Mutex<usize>,
}

impl Deliveries {
    /// A file, and one of its pieces.
    pub fn take_piece(&self) -> Option<(usize, usize)> {
        let next = &mut *locked(&self.next);
        loop {
            match self.files.get(*next)?.take_piece() {
                Some(piece) => return Some((*next, piece)),
                None => *next += 1,
            }
        }
    }
}
