//! Carries a commit's staged files out on the table, a block at a time.
//!
//! All rows go in with one `COPY`. If the server refuses one of them, they go in again by blocks, and a block
//! that fails is halved until the row stands alone. So a bad row costs only itself.

use std::io::{BufRead, BufReader, Read};
use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;

use super::columns::{KEY, Written};
use crate::error::{IoContext, Result};
use crate::storage::location::Location;
use crate::storage::postgres::{Session, describe, is_about_a_row, quote};
use crate::storage::sinks::refusals::Refusals;

const BLOCK_BYTES: u64 = 256 << 10;

/// Reads a file in blocks of whole lines.
fn blocks(file: &Location) -> Result<impl Iterator<Item = Result<Bytes>>> {
    let mut lines = BufReader::new(file.reader()?);
    Ok(std::iter::from_fn(move || {
        let mut block = Vec::with_capacity(BLOCK_BYTES as usize + 4096);
        let read = lines.by_ref().take(BLOCK_BYTES).read_to_end(&mut block);
        let read =
            read.and_then(|_| lines.read_until(b'\n', &mut block)).context("read", file.name());
        read.map(|_| (!block.is_empty()).then(|| block.into())).transpose()
    }))
}

/// Gives the number of rows that it has deleted. The key of a row that was refused finds none.
pub fn delete(session: &mut Session, table: &str, keys: &Location) -> Result<u64> {
    let mut deleted = 0;
    for block in blocks(keys)? {
        // The planner looks keys up by a hash only if they are a constant.
        let letter = |&byte: &u8| if byte.is_ascii_hexdigit() { char::from(byte) } else { ',' };
        let list: String = block?.trim_ascii_end().iter().map(letter).collect();
        let statement = format!("DELETE FROM {table} WHERE {KEY} = ANY ('{{{list}}}')");
        deleted += session.wait(session.client().execute_typed(&statement, &[]))?;
    }
    Ok(deleted)
}

pub struct Loader<'a, 'b, 'c> {
    session: &'a mut Session<'b>,
    refusals: &'a mut Refusals<'c>,
    statement: String,
    /// This many lines have been loaded or refused, once a row has failed.
    lines: u64,
}

impl<'a, 'b, 'c> Loader<'a, 'b, 'c> {
    pub fn new(
        session: &'a mut Session<'b>,
        (table, columns): (&str, &[Written]),
        refusals: &'a mut Refusals<'c>,
    ) -> Self {
        let names = Vec::from_iter(columns.iter().map(|column| quote(&column.name))).join(", ");
        Self {
            session,
            refusals,
            statement: format!("COPY {table} ({names}) FROM STDIN"),
            lines: 0,
        }
    }

    /// Gives the number of rows that the table has gained.
    pub fn insert(&mut self, rows: &Location) -> Result<u64> {
        match self.copy(blocks(rows)?)? {
            Ok(inserted) => Ok(inserted),
            Err(_) => blocks(rows)?.map(|block| self.sift(block?)).sum(),
        }
    }

    fn sift(&mut self, mut block: Bytes) -> Result<u64> {
        let ends = Vec::from_iter(memchr::memchr_iter(b'\n', &block));
        match self.copy([Ok(block.clone())].into_iter())? {
            Ok(inserted) => {
                self.lines += ends.len() as u64;
                Ok(inserted)
            }
            Err(_) if ends.len() > 1 => {
                let first = block.split_to(ends[ends.len() / 2 - 1] + 1);
                Ok(self.sift(first)? + self.sift(block)?)
            }
            Err(reason) => {
                self.lines += 1;
                self.refusals.add(self.lines, &reason, &block[..block.len() - 1]).map(|()| 0)
            }
        }
    }

    /// Loads all of the rows or none. The inner error says why the server has refused one.
    fn copy(&mut self, blocks: impl Iterator<Item = Result<Bytes>>) -> Result<Result<u64, String>> {
        let (session, statement) = (&mut *self.session, &self.statement);
        session.execute("SAVEPOINT copy")?;
        let mut sink = pin!(session.wait(session.client().copy_in(statement))?);
        for block in blocks {
            session.wait(sink.send(block?))?;
        }
        match session.block_on(sink.as_mut().finish())? {
            Ok(inserted) => session.execute("RELEASE copy").map(|()| Ok(inserted)),
            Err(failure) if is_about_a_row(&failure) => {
                session.execute("ROLLBACK TO copy; RELEASE copy").map(|()| Err(describe(&failure)))
            }
            Err(failure) => Err(session.error(&failure)),
        }
    }
}
