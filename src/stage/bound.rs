//! Binds a proven file's columns to its source's, so that mappers can read its pieces.
//!
//! Reading either gives the content that was proven, or fails with [`Error::Changed`].

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::error::{Error, IoContext, Result};
use crate::format::{
    self, Cursor, Extent, Fault, Input, Proof, ReadOptions, Reader, Relation, Resume, Survey,
};
use crate::plan::SourcePlan;
use crate::protocol::{FileKey, Stamp};
use crate::storage::location::Location;
use crate::storage::locked;
use crate::storage::sources::{self, InputFile, LazyInput};

/// Identifies the version of a file that was proven, and the positions that its rows get.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlacedFile {
    pub key: FileKey,
    pub location: Location,
    pub stamp: Stamp,
    pub follow: bool,
    /// The first line has this position.
    pub position: u64,
}

pub struct BoundFile {
    pub file: PlacedFile,
    pub reader: Arc<Reader>,
    extent: Extent,
    pub(super) options: Arc<ReadOptions>,
    /// In a cluster, another process needs this to read the file.
    pub proof: Option<Proof>,
    pub progress: Mutex<FileProgress>,
}

pub struct FileProgress {
    /// The file stays open from its survey, or its first piece, until its last piece is done.
    input: Option<Arc<dyn InputFile>>,
    /// This process has yet to start these pieces.
    pub pieces: Range<usize>,
    /// This many pieces have been started and not finished.
    in_progress: usize,
}

impl BoundFile {
    pub fn new(
        file: PlacedFile,
        input: Option<Arc<dyn InputFile>>,
        (source, options): (&SourcePlan, &Arc<ReadOptions>),
        survey: impl FnOnce(&format::File) -> Result<Survey, Fault>,
    ) -> Result<Self, Fault> {
        let open: Arc<dyn Input> = match &input {
            Some(input) => input.clone(),
            None => Arc::new(LazyInput::new(&file.location)),
        };
        let name = file.key.name.to_string_lossy();
        let described = format::File { input: &open, name: &name, size: file.stamp.size, options };
        let survey = survey(&described)?;
        let extent = survey.extent().clone();
        let reader = Arc::new(survey.bind(&described, &source.wanted_of(&name), file.position)?);
        let progress =
            Mutex::new(FileProgress { input, pieces: 0..reader.pieces(), in_progress: 0 });
        Ok(Self { file, reader, extent, options: options.clone(), proof: None, progress })
    }

    /// Binds a file that has been bound before, so a fault means that it is no longer that file.
    pub fn again(
        file: PlacedFile,
        input: Option<Arc<dyn InputFile>>,
        source: (&SourcePlan, &Arc<ReadOptions>),
        proof: Proof,
    ) -> Result<Self> {
        let explain = |fault| match fault {
            Fault::Io(source) if source.kind() != ErrorKind::NotFound => {
                Error::Io { action: "read", path: file.location.name().into(), source }
            }
            _ => file.changed(),
        };
        Self::new(file.clone(), input, source, |file| proof.into_survey(file)).map_err(explain)
    }

    fn input(&self) -> Result<Arc<dyn InputFile>> {
        match &mut locked(&self.progress).input {
            Some(input) => Ok(input.clone()),
            none => Ok(none.insert(self.file.open()?).clone()),
        }
    }

    pub(super) fn take_piece(&self) -> Option<usize> {
        let progress = &mut *locked(&self.progress);
        progress.pieces.next().inspect(|_| progress.in_progress += 1)
    }

    pub fn open(&self, piece: usize) -> Result<Cursor> {
        let input = self.reader.needs_input().then(|| self.input()).transpose()?;
        Ok(self.reader.open(piece, input.map(|input| input as Arc<dyn Input>)))
    }

    /// After the last piece, makes sure that what was read is what was proven. Returns true if
    /// this piece was the last.
    pub fn finish_piece(&self) -> Result<bool> {
        let mut progress = locked(&self.progress);
        progress.in_progress -= 1;
        let is_last = progress.in_progress == 0 && progress.pieces.is_empty();
        if is_last && self.reader.needs_input() {
            drop(progress);
            self.verify()?;
            locked(&self.progress).input = None;
        }
        Ok(is_last)
    }

    /// A file may have been renamed or appended to meanwhile, but not rewritten.
    pub(super) fn verify(&self) -> Result<()> {
        let input = self.input()?;
        let stamp = input.stamp().context("read", self.file.location.name())?;
        let is_shared = self.proof.is_some();
        if stamp == self.file.stamp || is_shared && stamp.agrees_with(&self.file.stamp) {
            return Ok(());
        }
        let (input, name) = (input as Arc<dyn Input>, self.file.key.name.to_string_lossy());
        let file = format::File {
            input: &input,
            name: &name,
            size: self.file.stamp.size,
            options: &self.options,
        };
        let (known, until) = (Some(&self.extent), Some(self.extent.bytes));
        let resume = Resume { known, follow: self.file.follow, appended: self.file.follow, until };
        match format::survey(&file, resume).map(|survey| survey.relation()) {
            Ok(Relation::Same) if is_shared || stamp.identity == self.file.stamp.identity => Ok(()),
            _ => Err(self.file.changed()),
        }
    }

    pub fn explain(&self, fault: Fault) -> Error {
        match self.verify() {
            Err(changed) if self.reader.needs_input() => changed,
            _ => Error::BadFile {
                file: self.file.key.name.to_string_lossy().into(),
                reason: fault.to_string(),
            },
        }
    }
}

impl PlacedFile {
    fn changed(&self) -> Error {
        Error::Changed { file: self.key.name.to_string_lossy().into() }
    }

    pub(super) fn open(&self) -> Result<Arc<dyn InputFile>> {
        match sources::open(&self.location) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Err(self.changed())
            }
            opened => opened.context("read", self.location.name()),
        }
    }
}
