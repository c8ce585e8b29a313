//! Stages batches as files in one of the output formats.
//!
//! Each worker encodes and compresses its own rows into chunks. Workers take turns only to add a
//! finished chunk to a file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::interface::{
    BatchWriter, Destination, Output, StagedFile, Staging, WriteMode, write_error,
};
use crate::data::{Batch, Field};
use crate::error::Result;
use crate::format::{Assembler, Chunk, Encoder, Format, WriteOptions};
use crate::protocol::open_parts::OpenParts;
use crate::protocol::outputs::{Action, Author, Staged};
use crate::storage::disk::{self, Writer};
use crate::storage::location::Location;
use crate::storage::locked;

/// With more files than this, each is closed between writes.
const MAX_OPEN: usize = 64;

/// How a sink wants the rows of a commit laid out in files.
#[derive(Default)]
pub struct Framing {
    /// A worker that has much to write gets a file of its own. Otherwise each partition has one file.
    pub is_split: bool,
    /// The files have no header, since they will be appended to something.
    pub is_headless: bool,
    /// Rows are added to this staged file, which is published even if it gets none.
    pub continued: Option<Staged>,
    /// A partition's rows are added to its open part, if it has one.
    pub open_parts: Option<Arc<Mutex<OpenParts>>>,
    /// All rows go to one file, which is the commit's file with this number, and the part at this path.
    pub only_part: Option<(usize, String)>,
    /// The files take their permissions from this one, which they will replace or be added to.
    pub access_of: Option<PathBuf>,
}

impl Framing {
    /// Lays rows out as the parts of a folder.
    pub fn of_parts(mode: &WriteMode) -> Self {
        match mode {
            WriteMode::Roll(open) => Self { open_parts: Some(open.clone()), ..Self::default() },
            WriteMode::Part { path, nth } => {
                Self { only_part: Some((*nth, path.clone())), ..Self::default() }
            }
            _ => Self { is_split: true, ..Self::default() },
        }
    }
}

/// Says how a file is published, given the path that it would have as a part of a folder.
type ActionFor = Box<dyn Fn(String) -> Action + Send + Sync>;

struct OpenFile {
    partition: String,
    part_path: String,
    staged: Staged,
    assembler: Assembler,
    writer: Option<Writer>,
}

type SharedFile = Arc<Mutex<OpenFile>>;

pub struct EncodedFiles {
    destination: Destination,
    options: WriteOptions,
    fields: Vec<Field>,
    author: Author,
    is_owned: bool,
    framing: Framing,
    action_for: ActionFor,
    /// The files so far, by partition and by the worker that began them.
    files: Mutex<BTreeMap<(String, usize), SharedFile>>,
    /// This many files have been begun. A rebuild on a cluster finishes files after each epoch, and the
    /// later ones must not take their names.
    begun: AtomicUsize,
}

impl EncodedFiles {
    pub fn start(
        destination: &Destination,
        output: &Output,
        framing: Framing,
        action_for: impl Fn(String) -> Action + Send + Sync + 'static,
    ) -> Arc<dyn Staging> {
        Arc::new(Self {
            destination: destination.clone(),
            options: output.options.clone(),
            fields: output.fields.to_vec(),
            author: output.author,
            is_owned: output.is_owned,
            framing,
            action_for: Box::new(action_for),
            files: Mutex::default(),
            begun: AtomicUsize::new(0),
        })
    }

    /// A chunk that `is_last` is a worker's remainder. It joins any file of its partition, so that
    /// little output makes one file.
    fn add(&self, worker: usize, partition: &str, chunk: &mut Chunk, is_last: bool) -> Result<()> {
        let (file, stays_open) = self.file(worker, partition, is_last || !self.framing.is_split)?;
        let file = &mut *locked(&file);
        let mut writer = self.reopen(file.writer.take(), &file.staged)?;
        let added = file.assembler.add(chunk, &mut writer);
        added.map_err(|fault| write_error(&self.destination.name, fault))?;
        file.staged.len = writer.offset();
        file.writer = stays_open.then_some(writer);
        Ok(())
    }

    /// Also says whether the file may stay open.
    fn file(&self, worker: usize, partition: &str, may_share: bool) -> Result<(SharedFile, bool)> {
        let mut files = locked(&self.files);
        let (key, stays_open) = ((partition.to_owned(), worker), files.len() < MAX_OPEN);
        let any = || files.range((key.0.clone(), 0)..=(key.0.clone(), usize::MAX)).next();
        if let Some(file) = files.get(&key).or_else(|| Some(any().filter(|_| may_share)?.1)) {
            return Ok((file.clone(), stays_open));
        }
        let (author, nth) = (self.author, self.begun.fetch_add(1, Relaxed));
        if nth == 0 {
            self.destination.staging.prepare(author.token, self.is_owned)?;
        }
        let continued = self.continued(partition)?;
        let (nth, part_path) = self.framing.only_part.clone().unwrap_or_else(|| {
            let extension = self.options.extension();
            let name = author.token.part_name(author.commit, author.number(nth), &extension);
            (nth, if partition.is_empty() { name } else { format!("{partition}/{name}") })
        });
        let file = Arc::new(Mutex::new(OpenFile {
            partition: partition.to_owned(),
            part_path,
            staged: continued.clone().unwrap_or(Staged { name: author.staged_name(nth), len: 0 }),
            assembler: match continued.is_some() || self.framing.is_headless {
                true => Assembler::continuing(),
                false => Assembler::new(&self.options, &self.fields),
            },
            writer: None,
        }));
        files.insert(key, file.clone());
        Ok((file, stays_open))
    }

    /// Gives the staged file that a partition's rows are added to. A reader may have removed an open part.
    fn continued(&self, partition: &str) -> Result<Option<Staged>> {
        let Some(open) = &self.framing.open_parts else {
            return Ok(self.framing.continued.clone());
        };
        Ok(match locked(open).by_partition().get(partition) {
            Some(part) if self.destination.staging.contains(&part.staged)? => {
                Some(part.staged.clone())
            }
            _ => None,
        })
    }

    fn reopen(&self, open: Option<Writer>, staged: &Staged) -> Result<Writer> {
        if let Some(writer) = open {
            return Ok(writer);
        }
        let writer = Writer::at(&self.destination.staging.draft(staged)?, staged.len)?;
        self.framing.access_of.iter().try_for_each(|original| writer.copy_access(original))?;
        Ok(writer)
    }

    fn complete(&self, file: OpenFile) -> Result<StagedFile> {
        let OpenFile { partition, part_path, mut staged, assembler, writer } = file;
        let Destination { name, location, staging, .. } = &self.destination;
        let mut writer = self.reopen(writer, &staged)?;
        assembler.finish(&mut writer).map_err(|fault| write_error(name, fault))?;
        staged.len = writer.offset();
        let action = (self.action_for)(part_path);
        let target = |location: &Location| match &action {
            Action::Rename(Some(part)) => location.join(part),
            _ => location.clone(),
        };
        staging.seal(writer, &staged, location.as_ref().map(target).as_ref())?;
        Ok(StagedFile { partition, staged, action })
    }

    fn take_files(&self) -> impl Iterator<Item = OpenFile> {
        std::mem::take(&mut *locked(&self.files)).into_values().map(|file| {
            let file = Arc::into_inner(file).expect("no worker is writing");
            file.into_inner().unwrap_or_else(PoisonError::into_inner)
        })
    }
}

impl Staging for EncodedFiles {
    fn writer(self: Arc<Self>, worker: usize) -> Box<dyn BatchWriter> {
        Box::new(Encoders { files: self, worker, by_partition: BTreeMap::new() })
    }

    fn finish(&self, at_least_one: bool) -> Result<Vec<StagedFile>> {
        if at_least_one || self.framing.continued.is_some() {
            self.file(0, "", true)?;
        }
        self.take_files().map(|file| self.complete(file)).collect()
    }

    fn discard(&self) -> Result<()> {
        self.take_files()
            .try_for_each(|file| disk::remove(&self.destination.staging.draft(&file.staged)?))
    }
}

/// One worker's encoders.
struct Encoders {
    files: Arc<EncodedFiles>,
    worker: usize,
    by_partition: BTreeMap<String, Encoder>,
}

impl EncodedFiles {
    fn drain(
        &self,
        worker: usize,
        partition: &str,
        encoder: &mut Encoder,
        is_last: bool,
    ) -> Result<()> {
        let taken = encoder.take().map_err(|fault| write_error(&self.destination.name, fault))?;
        if let Some(mut chunk) = taken {
            self.add(worker, partition, &mut chunk, is_last)?;
            encoder.recycle(chunk);
        }
        Ok(())
    }
}

impl BatchWriter for Encoders {
    fn write(&mut self, partition: &str, batch: &Batch) -> Result<()> {
        let files = &self.files;
        let encoder = self.by_partition.entry(partition.to_owned());
        let encoder = encoder.or_insert_with(|| Encoder::new(&files.options, &files.fields));
        encoder.push(batch).map_err(|fault| write_error(&files.destination.name, fault))?;
        if encoder.is_full() { files.drain(self.worker, partition, encoder, false) } else { Ok(()) }
    }

    fn keep_within(&mut self, bytes: usize) -> Result<()> {
        if self.files.options.format == Format::Parquet
            && self.by_partition.values().map(Encoder::weight).sum::<usize>() > bytes
            && let Some((partition, largest)) =
                self.by_partition.iter_mut().max_by_key(|(_, encoder)| encoder.weight())
        {
            self.files.drain(self.worker, partition, largest, true)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let mut encoders = std::mem::take(&mut self.by_partition).into_iter();
        encoders.try_for_each(|(partition, mut encoder)| {
            self.files.drain(self.worker, &partition, &mut encoder, true)
        })
    }
}
