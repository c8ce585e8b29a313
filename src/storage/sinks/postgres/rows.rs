//! Stages a commit as two files in the text format of `COPY`: the rows to insert, and the keys of the rows
//! to delete. Each row is one line, since line ends in a cell are escaped.

use std::sync::{Arc, Mutex};

use crate::data::{Batch, Scalar, Text};
use crate::error::Result;
use crate::protocol::outputs::{Action, Author, Staged};
use crate::storage::disk::{self, Writer};
use crate::storage::locked;
use crate::storage::sinks::interface::{
    BatchWriter, Destination, Output, StagedFile, Staging, WriteMode,
};

const ACTIONS: [Action; 2] = [Action::InsertRows, Action::DeleteRows];
const INSERTED: usize = 0;
const DELETED: usize = 1;

pub struct CopyFiles {
    destination: Destination,
    author: Author,
    /// The last three columns are `_commit`, `_deleted` and `_row`.
    has_changes: bool,
    files: [Mutex<Option<Writer>>; 2],
}

impl CopyFiles {
    pub fn start(destination: &Destination, output: &Output) -> Arc<dyn Staging> {
        let (destination, has_changes) =
            (destination.clone(), matches!(output.mode, WriteMode::Changes));
        Arc::new(Self {
            destination,
            author: output.author,
            has_changes,
            files: Default::default(),
        })
    }

    fn staged(&self, file: usize, len: u64) -> Staged {
        Staged { name: self.author.staged_name(file), len }
    }

    fn append(&self, file: usize, bytes: &[u8]) -> Result<()> {
        let staging = &self.destination.staging;
        match &mut *locked(&self.files[file]) {
            Some(writer) => writer.append(bytes),
            none => {
                staging.prepare(self.author.token, false)?;
                none.insert(Writer::at(&staging.draft(&self.staged(file, 0))?, 0)?).append(bytes)
            }
        }
    }
}

impl Staging for CopyFiles {
    fn writer(self: Arc<Self>, _: usize) -> Box<dyn BatchWriter> {
        Box::new(Encoder { files: self, buffer: Vec::new() })
    }

    /// Nothing of a `run` outlives a crash, so its files need no sync.
    fn finish(&self, at_least_one: bool) -> Result<Vec<StagedFile>> {
        if at_least_one {
            self.append(INSERTED, &[])?;
        }
        let mut files = Vec::new();
        for (file, action) in ACTIONS.into_iter().enumerate() {
            let Some(writer) = locked(&self.files[file]).take() else { continue };
            let staged = self.staged(file, writer.offset());
            if self.author.token.of_watch {
                self.destination.staging.seal(writer, &staged, None)?;
            }
            files.push(StagedFile { partition: String::new(), staged, action });
        }
        Ok(files)
    }

    fn discard(&self) -> Result<()> {
        [INSERTED, DELETED].into_iter().try_for_each(|file| {
            *locked(&self.files[file]) = None;
            disk::remove(&self.destination.staging.draft(&self.staged(file, 0))?)
        })
    }
}

struct Encoder {
    files: Arc<CopyFiles>,
    buffer: Vec<u8>,
}

impl Encoder {
    fn add(
        &mut self,
        file: usize,
        columns: &[Text],
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<()> {
        encode(columns, rows, &mut self.buffer);
        if self.buffer.is_empty() { Ok(()) } else { self.files.append(file, &self.buffer) }
    }
}

impl BatchWriter for Encoder {
    fn write(&mut self, _: &str, batch: &Batch) -> Result<()> {
        let mut columns =
            Vec::from_iter(batch.columns.iter().map(|column| column.to_text(batch.rows)));
        if !self.files.has_changes {
            return self.add(INSERTED, &columns, 0..batch.rows);
        }
        let key = columns.len() - 3;
        columns.drain(key..key + 2);
        let deleted = bool::values(&batch.columns[key + 1]).expect("every change has `_deleted`");
        let rows =
            |are_deleted| (0..batch.rows).filter(move |&row| deleted[row] == Some(are_deleted));
        self.add(DELETED, &columns[key..], rows(true))?;
        self.add(INSERTED, &columns, rows(false))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')
}

/// Few cells need escapes, and one count over all of the output is much quicker than a search in each cell.
fn encode(columns: &[Text], rows: impl Iterator<Item = usize> + Clone, out: &mut Vec<u8>) {
    let added = print(columns, rows.clone(), out, |out, cell| out.extend_from_slice(cell));
    let count =
        |block: &[u8]| usize::from(block.iter().map(|&it| u8::from(is_special(it))).sum::<u8>());
    if out.chunks(128).map(count).sum::<usize>() != added {
        print(columns, rows, out, escape);
    }
}

/// Gives the number of special bytes that it has added itself.
fn print(
    columns: &[Text],
    rows: impl Iterator<Item = usize>,
    out: &mut Vec<u8>,
    put: impl Fn(&mut Vec<u8>, &[u8]),
) -> usize {
    let mut added = 0;
    out.clear();
    for row in rows {
        for column in columns {
            match column.get(row) {
                Some(cell) => put(out, cell),
                None => {
                    out.extend_from_slice(br"\N");
                    added += 1;
                }
            }
            out.push(b'\t');
        }
        out.truncate(out.len() - usize::from(!columns.is_empty()));
        out.push(b'\n');
        added += columns.len();
    }
    added
}

fn escape(out: &mut Vec<u8>, cell: &[u8]) {
    for &byte in cell {
        match byte {
            b'\\' => out.extend_from_slice(br"\\"),
            b'\t' => out.extend_from_slice(br"\t"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            _ => out.push(byte),
        }
    }
}
