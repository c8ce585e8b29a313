//! Runs a source's query as one `COPY`, which sees one moment of the database, and writes the rows as Parquet.
//!
//! A column keeps its type if the engine has one like it. Any other comes as the text that the server prints.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::pin::pin;

use futures::StreamExt;
use jiff::tz::TimeZone;
use tokio_postgres::types::Type as SqlType;
use twox_hash::XxHash3_64;

use crate::data::{
    Batch, Column, Decimal, Failures, Field, Specials, StorageType, Style, TextBuilder, TimeUnit,
    Type,
};
use crate::error::{Error, IoContext, Result};
use crate::format::{Assembler, Encoder, Format, Input, WriteFault, WriteOptions};
use crate::plan::topology::{Database, Relation};
use crate::protocol::{Identity, Stamp};
use crate::storage::postgres::{Session, TableName};
use crate::storage::sources::interface::InputFile;

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL datestyle = 'ISO'; \
    SET LOCAL timezone = 'UTC'; SET LOCAL extra_float_digits = 3; SET LOCAL lock_timeout = '10s'";
const BATCH_BYTES: usize = 256 << 10;
const ROW_GROUP_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub struct Snapshot {
    file: File,
    pub stamp: Stamp,
}

impl Input for Snapshot {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Input::read_at(&self.file, buffer, offset)
    }
}

impl InputFile for Snapshot {
    fn stamp(&self) -> io::Result<Stamp> {
        Ok(self.stamp)
    }

    fn has_writer(&self) -> Option<bool> {
        Some(false)
    }
}

impl Snapshot {
    pub fn take(session: &mut Session, database: &Database) -> Result<Self> {
        let query = match &database.relation {
            Relation::Table(name) => {
                format!("TABLE {}", TableName::parse(name).map_err(|it| session.refusal(it))?)
            }
            Relation::Query(text) => {
                text.trim_end_matches(|it: char| it == ';' || it.is_whitespace()).into()
            }
        };
        session.execute(BEGIN)?;
        let statement = session.wait(session.client().prepare(&query))?;
        let fields = Vec::from_iter(statement.columns().iter().map(field));
        if fields.is_empty() {
            return Err(session.refusal("the query gives no columns"));
        }
        let mut digest = XxHash3_64::oneshot(&crate::data::codec::encode(&fields));
        let temporary = std::env::temp_dir();
        let file = tempfile::tempfile().context("write in", &temporary)?;
        let mut writer = ParquetWriter::new(&file, &fields);
        let mut batch = Lines::new(&fields);

        // The query may end in a comment. The server sends each row as a message of its own.
        let copy = format!("COPY ({query}\n) TO STDOUT");
        let mut lines = pin!(session.wait(session.client().copy_out(&copy))?);
        loop {
            let line = session.wait(async { lines.next().await.transpose() })?;
            if let Some(line) = &line {
                digest = digest.wrapping_add(XxHash3_64::oneshot(line));
                batch.push(line);
            }
            if line.is_none() || batch.bytes >= BATCH_BYTES {
                let rows = std::mem::replace(&mut batch, Lines::new(&fields)).finish(&fields);
                writer
                    .push(&rows.map_err(|reason| session.refusal(reason))?)
                    .map_err(unwritable)?;
            }
            if line.is_none() {
                break;
            }
        }
        writer.finish().map_err(unwritable)?;
        drop(statement);
        session.execute("COMMIT")?;

        // As for an object in a bucket, there is no device, and `born` stands for the content.
        let inode = XxHash3_64::oneshot(database.name.as_bytes());
        let identity = Identity { device: 0, inode, born: digest as i64 };
        let size = file.metadata().context("read in", &temporary)?.len();
        Ok(Self { file, stamp: Stamp { identity, size, modified: 0, changed: 0 } })
    }
}

fn unwritable(fault: WriteFault) -> Error {
    let place = format!("a snapshot in {}", std::env::temp_dir().display());
    Error::Unwritable { place, reason: fault.to_string() }
}

fn field(column: &tokio_postgres::Column) -> Field {
    let integer = |bits| StorageType::Integer { bits, is_signed: true };
    let timestamp = |is_utc| StorageType::Timestamp { unit: TimeUnit::Micros, is_utc };
    // The modifier of `numeric(p,s)` is `(p << 16 | s) + 4`, and that of a plain `numeric` is -1.
    let size = column.type_modifier() - 4;
    let (precision, scale) = (size >> 16, size & 0xffff);
    let storage = match *column.type_() {
        SqlType::INT2 => integer(16),
        SqlType::INT4 => integer(32),
        SqlType::INT8 => integer(64),
        SqlType::NUMERIC
            if (1..=Decimal::MAX_DIGITS.into()).contains(&precision) && scale <= precision =>
        {
            StorageType::Decimal { precision: precision as u8, scale: scale as u8 }
        }
        SqlType::FLOAT4 => StorageType::Float { bits: 32 },
        SqlType::FLOAT8 => StorageType::Float { bits: 64 },
        SqlType::BOOL => StorageType::Boolean,
        SqlType::DATE => StorageType::Date,
        SqlType::TIMESTAMP => timestamp(false),
        SqlType::TIMESTAMPTZ => timestamp(true),
        SqlType::UUID => StorageType::Uuid,
        SqlType::JSON | SqlType::JSONB => StorageType::Json,
        _ => StorageType::Text,
    };
    Field { name: column.name().into(), ty: storage.ty(), storage }
}

/// Collects lines in the text format of `COPY`, by column.
struct Lines {
    columns: Vec<(Type, TextBuilder)>,
    rows: usize,
    bytes: usize,
}

impl Lines {
    fn new(fields: &[Field]) -> Self {
        let columns = fields.iter().map(|field| (field.ty, TextBuilder::default())).collect();
        Self { columns, rows: 0, bytes: 0 }
    }

    /// The engine has no infinite times, so the years 1 and 9999 stand in for them.
    fn push(&mut self, line: &[u8]) {
        let mut cells = line.strip_suffix(b"\n").unwrap_or(line).split(|&byte| byte == b'\t');
        for (ty, column) in &mut self.columns {
            match (*ty, cells.next()) {
                (_, None | Some(br"\N")) => column.push(None),
                (Type::Date | Type::Timestamp, Some(b"infinity")) => {
                    column.push(Some(b"9999-12-31"))
                }
                (Type::Date | Type::Timestamp, Some(b"-infinity")) => {
                    column.push(Some(b"0001-01-01"))
                }
                (_, Some(cell)) => column.push_with(Style::Plain, |out| unescape(cell, out)),
            }
        }
        self.rows += 1;
        self.bytes += line.len();
    }

    fn finish(self, fields: &[Field]) -> Result<Batch, String> {
        let convert = |((ty, text), field): ((Type, TextBuilder), &Field)| {
            let (text, mut failures) =
                (Column::Text(text.finish(Specials::NONE)), Failures::default());
            let column = text.cast(ty, &TimeZone::UTC, &mut failures);
            failures.into_rows().first().map_or(Ok(column), |(_, reason)| {
                Err(format!("column `{}`: {reason}; cast it to text in `query`", field.name))
            })
        };
        let columns =
            self.columns.into_iter().zip(fields).map(convert).collect::<Result<_, _>>()?;
        Ok(Batch { rows: self.rows, columns, ..Batch::default() })
    }
}

/// `COPY TO` writes no escapes but these, and a backslash before a backslash.
fn unescape(mut cell: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', cell).filter(|at| at + 1 < cell.len()) {
        out.extend_from_slice(&cell[..at]);
        out.push(match cell[at + 1] {
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            other => other,
        });
        cell = &cell[at + 2..];
    }
    out.extend_from_slice(cell);
}

struct ParquetWriter<'a> {
    encoder: Encoder,
    assembler: Assembler,
    out: BufWriter<&'a File>,
}

impl<'a> ParquetWriter<'a> {
    fn new(file: &'a File, fields: &[Field]) -> Self {
        let options = WriteOptions { format: Format::Parquet, ..WriteOptions::default() };
        let (encoder, assembler) =
            (Encoder::new(&options, fields), Assembler::new(&options, fields));
        Self { encoder, assembler, out: BufWriter::new(file) }
    }

    fn push(&mut self, batch: &Batch) -> Result<(), WriteFault> {
        if batch.rows > 0 {
            self.encoder.push(batch)?;
        }
        if self.encoder.is_full() || self.encoder.weight() > ROW_GROUP_BYTES {
            self.drain()
        } else {
            Ok(())
        }
    }

    fn drain(&mut self) -> Result<(), WriteFault> {
        self.encoder
            .take()?
            .map_or(Ok(()), |mut chunk| self.assembler.add(&mut chunk, &mut self.out))
    }

    fn finish(mut self) -> Result<(), WriteFault> {
        self.drain()?;
        self.assembler.finish(&mut self.out)?;
        Ok(self.out.flush()?)
    }
}
