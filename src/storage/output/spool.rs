//! One sink's staged files during one epoch. Every worker writes to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Place, write_error};
use crate::data::Field;
use crate::error::Result;
use crate::format::{Assembler, Chunk, WriteOptions};
use crate::protocol::outputs::{PlaceKind, Staged, Token};
use crate::storage::disk::{self, Writer};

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
}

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
    token: Token,
    commit: u64,
    /// The place bears this state's mark, which is restored if a reader removes the folder.
    is_owned: bool,
    /// By partition and worker.
    parts: Mutex<BTreeMap<(String, usize), Shared>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // A panic ends the job, and nothing staged is then committed.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Spool {
    pub fn new(
        place: &Place,
        options: &WriteOptions,
        fields: &[Field],
        framing: Framing,
        (token, commit): (Token, u64),
        is_owned: bool,
    ) -> Self {
        let (place, options, fields) = (place.clone(), options.clone(), fields.to_vec());
        Self { place, options, fields, framing, token, commit, is_owned, parts: Mutex::default() }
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
        let open = &mut *lock(&open);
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
        self.part(0, "", true).map(drop)
    }

    fn part(&self, worker: usize, partition: &str, may_share: bool) -> Result<(Shared, bool)> {
        let mut parts = lock(&self.parts);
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
            self.place.prepare(self.token, self.is_owned)?;
        }
        let fresh =
            Staged { name: format!("{}-{}-{}", self.token, self.commit, parts.len()), len: 0 };
        let (staged, continues) = match &self.framing {
            Framing::Rolling(open) if open.contains_key(partition) => {
                (open[partition].clone(), true)
            }
            framing => (fresh, matches!(framing, Framing::Continuation)),
        };
        let start = if continues { Assembler::continuing } else { Assembler::new };
        let name = self.token.part_name(self.commit, parts.len(), &self.options.extension());
        let target = if partition.is_empty() { name } else { format!("{partition}/{name}") };
        let part = Part {
            partition: key.0.clone(),
            staged,
            target: (self.place.kind == PlaceKind::Folder).then_some(target),
        };
        let open = Arc::new(Mutex::new(Open {
            part,
            assembler: start(&self.options, &self.fields),
            writer: None,
        }));
        parts.insert(key, open.clone());
        Ok((open, stays_open))
    }

    fn writer(&self, open: Option<Writer>, part: &Part) -> Result<Writer> {
        open.map_or_else(|| Writer::at(&self.place.staged_path(&part.staged), part.staged.len), Ok)
    }

    /// Removes what has been staged. No worker may be writing.
    pub fn discard(&self) -> Result<()> {
        let parts = std::mem::take(&mut *lock(&self.parts)).into_values();
        let mut paths = parts.map(|open| self.place.staged_path(&lock(&open).part.staged));
        paths.try_for_each(|path| disk::remove(&path))
    }

    /// Completes the staged files and makes them durable. No worker may be writing.
    pub fn finish(&self) -> Result<Vec<Part>> {
        let mut finished = Vec::new();
        for open in std::mem::take(&mut *lock(&self.parts)).into_values() {
            let open = Arc::into_inner(open).expect("no worker is writing");
            let Open { mut part, assembler, writer } =
                open.into_inner().unwrap_or_else(PoisonError::into_inner);
            let mut writer = self.writer(writer, &part)?;
            assembler.finish(&mut writer).map_err(|fault| write_error(&self.place.name, fault))?;
            writer.sync()?;
            part.staged.len = writer.offset();
            finished.push(part);
        }
        if !finished.is_empty() {
            self.place.sync_staged()?;
        }
        Ok(finished)
    }
}
