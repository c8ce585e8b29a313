//! One sink's staged files during one epoch. Every worker writes to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::{Place, write_error};
use crate::data::Field;
use crate::error::Result;
use crate::format::{Assembler, Chunk, WriteOptions};
use crate::protocol::outputs::{Author, PlaceKind, Staged};
use crate::storage::bucket::scratch::Scratch;
use crate::storage::disk::{self, Writer};
use crate::storage::locked;

/// With more parts than this, each is closed between writes.
const MAX_OPEN: usize = 64;

#[derive(Clone, Debug)]
pub enum Framing {
    /// Whole files. A worker that has much to write gets one of its own.
    Parts,
    /// One whole file for each partition.
    Whole,
    /// Rows without a preamble, to be appended to something.
    Continuation,
    /// One file for each partition, which goes on from an open part if there is one.
    Rolling(BTreeMap<String, Staged>),
    /// One whole file, which goes on from the earlier rows of an appended file that gains columns.
    Widened(Staged),
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    pub partition: String,
    pub staged: Staged,
    /// Its path in the sink's folder. A file has none.
    pub target: Option<String>,
}

struct Open {
    part: Part,
    assembler: Assembler,
    writer: Option<Writer>,
}

type Shared = Arc<Mutex<Open>>;

pub struct Spool {
    pub place: Place,
    options: WriteOptions,
    fields: Vec<Field>,
    framing: Framing,
    author: Author,
    /// The place bears this state's mark, which is restored if a reader removes the folder.
    pub is_owned: bool,
    /// By partition and worker.
    parts: Mutex<BTreeMap<(String, usize), Shared>>,
    /// Those that other processes have finished.
    adopted: Mutex<Vec<Part>>,
    /// Where files for a bucket are written first.
    drafts: Scratch,
}

impl Spool {
    pub fn new(
        place: &Place,
        options: &WriteOptions,
        fields: &[Field],
        framing: Framing,
        author: Author,
        is_owned: bool,
    ) -> Self {
        let (place, options, fields) = (place.clone(), options.clone(), fields.to_vec());
        let (parts, adopted, drafts) = Default::default();
        Self { place, options, fields, framing, author, is_owned, parts, adopted, drafts }
    }

    pub fn framing(&self) -> &Framing {
        &self.framing
    }

    pub fn columns(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.name.clone()).collect()
    }

    /// A chunk that `is_last` is a worker's remainder. It joins any part, so that little output makes
    /// one part.
    pub fn write(
        &self,
        worker: usize,
        partition: &str,
        chunk: &mut Chunk,
        is_last: bool,
    ) -> Result<()> {
        let (open, stays_open) =
            self.part(worker, partition, is_last || !matches!(self.framing, Framing::Parts))?;
        let open = &mut *locked(&open);
        let mut writer = self.writer(open.writer.take(), &open.part)?;
        open.assembler
            .add(chunk, &mut writer)
            .map_err(|fault| write_error(&self.place.name, fault))?;
        open.part.staged.len = writer.offset();
        open.writer = stays_open.then_some(writer);
        Ok(())
    }

    /// Makes sure of one file, even with no rows.
    pub fn touch(&self) -> Result<()> {
        if locked(&self.adopted).is_empty() { self.part(0, "", true).map(drop) } else { Ok(()) }
    }

    /// Takes the parts of another process. False if they are not in this place.
    pub fn adopt(&self, parts: Vec<Part>) -> Result<bool> {
        let are_here = parts.first().map_or(Ok(true), |part| self.place.is_staged(&part.staged))?;
        locked(&self.adopted).extend(parts);
        Ok(are_here)
    }

    fn part(&self, worker: usize, partition: &str, may_share: bool) -> Result<(Shared, bool)> {
        let mut parts = locked(&self.parts);
        let (key, stays_open) = ((partition.to_owned(), worker), parts.len() < MAX_OPEN);
        let any = || {
            parts
                .range((key.0.clone(), 0)..=(key.0.clone(), usize::MAX))
                .next()
                .map(|(_, open)| open)
        };
        if let Some(open) = parts.get(&key).or_else(|| any().filter(|_| may_share)) {
            return Ok((open.clone(), stays_open));
        }
        if parts.is_empty() {
            self.place.prepare(self.author.token, self.is_owned)?;
        }
        let fresh = Staged { name: self.author.staged_name(parts.len()), len: 0 };
        let (staged, continues) = match &self.framing {
            Framing::Rolling(open) if open.contains_key(partition) => {
                (open[partition].clone(), true)
            }
            Framing::Widened(staged) => (staged.clone(), true),
            framing => (fresh, matches!(framing, Framing::Continuation)),
        };
        let assembler = match continues {
            true => Assembler::continuing(),
            false => Assembler::new(&self.options, &self.fields),
        };
        let (Author { token, commit, .. }, number) = (self.author, self.author.number(parts.len()));
        let name = token.part_name(commit, number, &self.options.extension());
        let target = if partition.is_empty() { name } else { format!("{partition}/{name}") };
        let part = Part {
            partition: key.0.clone(),
            staged,
            target: (self.place.kind == PlaceKind::Folder).then_some(target),
        };
        let open = Arc::new(Mutex::new(Open { part, assembler, writer: None }));
        parts.insert(key, open.clone());
        Ok((open, stays_open))
    }

    fn writer(&self, open: Option<Writer>, part: &Part) -> Result<Writer> {
        let Some(writer) = open else {
            let writer = Writer::at(&self.path(part)?, part.staged.len)?;
            if self.place.kind == PlaceKind::File {
                writer.copy_access(&self.place.path)?;
            }
            return Ok(writer);
        };
        Ok(writer)
    }

    fn path(&self, Part { staged, .. }: &Part) -> Result<PathBuf> {
        Ok(match self.place.is_in_bucket() {
            true => self.drafts.folder()?.join(&staged.name),
            false => self.place.staged_path(staged),
        })
    }

    /// Removes what has been staged. No worker may be writing.
    pub fn discard(&self) -> Result<()> {
        let mut parts = std::mem::take(&mut *locked(&self.parts)).into_values();
        parts.try_for_each(|open| disk::remove(&self.path(&locked(&open).part)?))
    }

    /// Completes the staged files and makes them durable. No worker may be writing.
    pub fn finish(&self) -> Result<Vec<Part>> {
        let mut finished = Vec::new();
        for open in std::mem::take(&mut *locked(&self.parts)).into_values() {
            let open = Arc::into_inner(open).expect("no worker is writing");
            let Open { mut part, assembler, writer } =
                open.into_inner().unwrap_or_else(PoisonError::into_inner);
            let mut writer = self.writer(writer, &part)?;
            assembler.finish(&mut writer).map_err(|fault| write_error(&self.place.name, fault))?;
            part.staged.len = writer.offset();
            if self.place.is_in_bucket() {
                let target = self.place.target(part.target.as_deref());
                self.place.upload(&self.path(&part)?, &part.staged, &target)?;
            } else {
                writer.sync()?;
            }
            finished.push(part);
        }
        if !finished.is_empty() {
            self.place.sync_staged()?;
        }
        finished.append(&mut locked(&self.adopted));
        Ok(finished)
    }
}
