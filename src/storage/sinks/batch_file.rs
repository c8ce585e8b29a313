//! Stages batches as they are, for a sink that hands rows to something other than a file.
//!
//! The file has one checksummed record for each batch: the number of rows, each column's
//! type, and then the packed cells, column by column. So [`read`] gives back the same types and values.

use std::io::{BufReader, Read};
use std::sync::{Arc, Mutex};

use twox_hash::XxHash3_64;

use super::interface::{BatchWriter, Destination, Output, StagedFile, Staging};
use crate::data::codec::{self, Malformed};
use crate::data::{Batch, Block, Column, Specials, Type};
use crate::error::Result;
use crate::ops::shared::cells;
use crate::protocol::outputs::{Action, Author, Staged};
use crate::storage::disk::{self, Writer};
use crate::storage::location::Location;
use crate::storage::locked;

/// The number of rows, and the type of each column that is not null throughout.
type BatchHeader = (usize, Vec<Option<Type>>);

pub struct BatchFile {
    destination: Destination,
    author: Author,
    columns: Vec<String>,
    writer: Mutex<Option<Writer>>,
}

impl BatchFile {
    /// The file is published with [`Action::Deliver`].
    pub fn start(destination: &Destination, output: &Output) -> Arc<dyn Staging> {
        let columns = output.fields.iter().map(|field| field.name.clone()).collect();
        let (destination, author) = (destination.clone(), output.author);
        Arc::new(Self { destination, author, columns, writer: Mutex::default() })
    }

    fn staged(&self, len: u64) -> Staged {
        Staged { name: self.author.staged_name(0), len }
    }

    fn create(&self) -> Result<Writer> {
        self.destination.staging.prepare(self.author.token, false)?;
        Writer::at(&self.destination.staging.draft(&self.staged(0))?, 0)
    }
}

impl BatchWriter for Arc<BatchFile> {
    fn write(&mut self, _: &str, batch: &Batch) -> Result<()> {
        let head: BatchHeader = (batch.rows, batch.columns.iter().map(Column::ty).collect());
        let mut record = codec::encode(&head);
        for column in batch.columns.iter().filter(|column| column.ty().is_some()) {
            (0..batch.rows).for_each(|row| cells::pack(&mut record, column, row));
        }
        let frame = [record.len() as u64, XxHash3_64::oneshot(&record)].map(u64::to_le_bytes);
        let mut open = locked(&self.writer);
        let writer = match &mut *open {
            Some(writer) => writer,
            none => none.insert(self.create()?),
        };
        writer.append(frame.as_flattened()).and_then(|()| writer.append(&record))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Staging for BatchFile {
    fn writer(self: Arc<Self>, _: usize) -> Box<dyn BatchWriter> {
        Box::new(self)
    }

    fn finish(&self, at_least_one: bool) -> Result<Vec<StagedFile>> {
        let writer = match locked(&self.writer).take() {
            Some(writer) => writer,
            None if at_least_one => self.create()?,
            None => return Ok(Vec::new()),
        };
        let (staged, action) =
            (self.staged(writer.offset()), Action::Deliver { columns: self.columns.clone() });
        self.destination.staging.seal(writer, &staged, None)?;
        Ok(vec![StagedFile { partition: String::new(), staged, action }])
    }

    fn discard(&self) -> Result<()> {
        *locked(&self.writer) = None;
        disk::remove(&self.destination.staging.draft(&self.staged(0))?)
    }
}

/// Reads a staged file of `len` bytes, one batch at a time.
pub fn read(file: &Location, len: u64) -> Result<impl Iterator<Item = Result<Batch, Malformed>>> {
    let mut bytes = BufReader::new(file.reader()?).take(len);
    Ok(std::iter::from_fn(move || (bytes.limit() > 0).then(|| next_batch(&mut bytes))))
}

fn next_batch(bytes: &mut impl Read) -> Result<Batch, Malformed> {
    let (mut frame, mut record) = ([[0; 8]; 2], Vec::new());
    let unreadable = |error: std::io::Error| Malformed(error.to_string());
    bytes.read_exact(frame.as_flattened_mut()).map_err(unreadable)?;
    let [len, checksum] = frame.map(u64::from_le_bytes);
    bytes.take(len).read_to_end(&mut record).map_err(unreadable)?;
    if XxHash3_64::oneshot(&record) != checksum {
        return Err(Malformed("a batch does not match its checksum".into()));
    }
    let mut rest = &record[..];
    let (rows, types): BatchHeader = codec::decode(&mut rest)?;
    let (mut at, block) = (record.len() - rest.len(), Block::new(record));
    let mut next_cell = |_| {
        let span;
        (span, at) = cells::read(block.padded(), at);
        span
    };
    let column = |ty: Option<Type>| match ty {
        Some(ty) => {
            cells::unpack(&block, (0..rows).map(&mut next_cell).collect(), ty, Specials::NONE)
        }
        None => Column::Null,
    };
    Ok(Batch { rows, columns: types.into_iter().map(column).collect(), ..Batch::default() })
}
