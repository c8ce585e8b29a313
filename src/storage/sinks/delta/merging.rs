//! Merges the small files that a stream's commits leave in a partition.
//!
//! Files are merged with others of about as many rows, so a row is copied only a few times, and a
//! partition keeps only a few small files. The parts of a table are merged by the engine instead, which
//! has to know the part of each row.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::actions::Add;
use super::snapshot::Snapshot;
use super::{names, statistics};
use crate::data::Field;
use crate::error::{Error, IoContext, Result};
use crate::format::{self, Assembler, Compression, Encoder, Format, Input, WriteOptions};
use crate::protocol::outputs::Token;
use crate::storage::disk::Writer;
use crate::storage::location::Location;
use crate::storage::sinks::write_error;
use crate::storage::sources;

/// This many files of one tier make a file of the next.
const FAN_IN: u64 = 8;
/// A commit waits for its merges, so larger files are left alone.
const SMALL_BYTES: u64 = 4 << 20;
const MERGED_BYTES: u64 = FAN_IN * SMALL_BYTES;

pub type Group<'a> = Vec<(&'a String, &'a Add)>;

/// Gives the files to merge, if any, of the partition in which this prefix of a part's path lies.
pub fn due<'a>(table: &'a Snapshot, prefix: &'a str, token: Token) -> Option<Group<'a>> {
    let mut tiers: BTreeMap<u32, Group> = BTreeMap::new();
    for (path, add) in table.files_starting_with(prefix) {
        if add.size < SMALL_BYTES
            && names::author(path) == Some(token)
            && let Some(rows) = add.stats.as_deref().and_then(statistics::row_count)
        {
            tiers.entry(rows.max(1).ilog(FAN_IN)).or_default().push((path, add));
        }
    }
    let full = tiers.into_values().filter(|files| files.len() as u64 >= FAN_IN);
    let (mut files, mut bytes) = (full.max_by_key(Vec::len)?, 0);
    files.retain(|(_, add)| {
        bytes += add.size;
        bytes <= MERGED_BYTES
    });
    Some(files)
}

/// Writes the rows of some data files as one file with these fields.
pub fn merge(
    (root, files): (&Location, &Group),
    (fields, compression): (&[Field], Compression),
    out: &mut Writer,
) -> Result<()> {
    let options = WriteOptions { format: Format::Parquet, compression, ..WriteOptions::default() };
    let (mut encoder, mut assembler) =
        (Encoder::new(&options, fields), Assembler::new(&options, fields));
    let unwritable = |fault| write_error(&root.to_string(), fault);
    let mut drain = |encoder: &mut Encoder| {
        encoder.take()?.map_or(Ok(()), |mut chunk| assembler.add(&mut chunk, out))
    };
    for (path, add) in files {
        let file = root.join(path);
        let unreadable = |fault: format::Fault| Error::Unwritable {
            place: root.to_string(),
            reason: format!("its file {path} cannot be read: {fault}"),
        };
        let input: Arc<dyn Input> = sources::open(&file).context("read", file.name())?;
        let mut rows = format::WrittenRows::open(input, add.size, fields).map_err(unreadable)?;
        while let Some(batch) = rows.next_batch().map_err(unreadable)? {
            encoder.push(&batch).map_err(unwritable)?;
            if encoder.is_full() {
                drain(&mut encoder).map_err(unwritable)?;
            }
        }
    }
    drain(&mut encoder).map_err(unwritable)?;
    assembler.finish(out).map_err(unwritable)
}
